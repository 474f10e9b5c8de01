"""Training in several processes under torchrun. In a lone process all of this does nothing."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import timedelta

import torch
from torch import Tensor, distributed


def rank() -> int:
    return distributed.get_rank() if distributed.is_initialized() else 0


def world_size() -> int:
    return distributed.get_world_size() if distributed.is_initialized() else 1


@contextmanager
def process_group() -> Iterator[None]:
    if not distributed.is_torchelastic_launched():
        yield
        return
    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    # The others wait while the first process validates.
    distributed.init_process_group(timeout=timedelta(hours=2))
    try:
        yield
    finally:
        distributed.destroy_process_group()


def average(tensors: Sequence[Tensor]) -> None:
    """Replace each tensor by its mean over the processes, in one exchange.

    DistributedDataParallel fixes the set of trained weights, which stages and freezing change.
    """
    if world_size() > 1:
        flat = torch.cat([tensor.flatten() for tensor in tensors]) / world_size()
        distributed.all_reduce(flat)
        for tensor, part in zip(tensors, flat.split([t.numel() for t in tensors]), strict=True):
            tensor.copy_(part.view(tensor.shape))


def from_first(tensor: Tensor) -> Tensor:
    """The first process's values, in every process."""
    if world_size() > 1:
        distributed.broadcast(tensor, src=0)
    return tensor


def barrier() -> None:
    if world_size() > 1:
        distributed.barrier()

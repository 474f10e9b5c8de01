"""The torch runtime, which serves checkpoints and validates during training."""

from pathlib import Path

import numpy as np
import torch

from densecount.card import ModelCard
from densecount.errors import ModelError
from densecount.frames import MAX_SIDE
from densecount.runtimes import Density, Frames, OnnxRuntime, Runtime, version_of
from training.checkpoints import load_checkpoint
from training.network import CountingNetwork


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class TorchRuntime:
    """Runs the network as it is, on the device where it is."""

    name, max_side, batch_pixels = "torch", MAX_SIDE, OnnxRuntime.batch_pixels

    def __init__(self, network: CountingNetwork, card: ModelCard, version: str = "") -> None:
        self.network, self.card, self.version = network.eval(), card, version
        self.on_gpu = network.mean.is_cuda

    @torch.inference_mode()
    def run(self, frames: Frames) -> Density:
        pixels = torch.from_numpy(np.array(frames)).to(self.network.mean.device)
        density: Density = self.network(pixels).cpu().numpy()
        return density


def open_checkpoint(path: Path) -> TorchRuntime:
    """On the CPU."""
    return TorchRuntime(*load_checkpoint(path), version_of(path.read_bytes()))


def on_cuda(runtime: TorchRuntime) -> Runtime:
    if not torch.cuda.is_available():
        raise ModelError(f"torch {torch.__version__} finds no usable GPU")
    from training.cuda_runtime import TorchCudaRuntime  # only CUDA builds of torch have Triton

    return TorchCudaRuntime(runtime.network, runtime.card, runtime.version)

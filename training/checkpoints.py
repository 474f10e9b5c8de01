"""Checkpoints: safetensors files that hold weights, the architecture and the model card."""

from collections.abc import Mapping
from pathlib import Path

import safetensors
import safetensors.torch
from torch import Tensor

from densecount.card import ModelCard
from densecount.errors import ModelError
from densecount.files import write_atomically
from training.architecture import Architecture
from training.network import CountingNetwork

ARCHITECTURE_KEY = "densecount.architecture"


def write_tensors(path: Path, tensors: Mapping[str, Tensor], metadata: dict[str, str]) -> None:
    packed = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_atomically(path, safetensors.torch.save(packed, metadata))


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}, file.metadata() or {}
    except safetensors.SafetensorError as error:
        raise ModelError(f"{path} is not a whole safetensors checkpoint: {error}") from error


def save_checkpoint(path: Path, network: CountingNetwork, card: ModelCard) -> None:
    metadata = card.to_metadata() | {ARCHITECTURE_KEY: network.architecture.model_dump_json()}
    write_tensors(path, network.state_dict(), metadata)


def load_checkpoint(path: Path) -> tuple[CountingNetwork, ModelCard]:
    """The network, on the CPU and in evaluation mode, and its card. Nothing is downloaded."""
    tensors, metadata = read_tensors(path)
    card = ModelCard.from_metadata(metadata, path)
    try:
        network = CountingNetwork(Architecture.model_validate_json(metadata[ARCHITECTURE_KEY]))
        network.load_state_dict(tensors)
    except (KeyError, ValueError, RuntimeError) as error:
        raise ModelError(f"{path} does not match its own architecture: {error}") from error
    return network.eval(), card

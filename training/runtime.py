"""The torch runtime, which serves checkpoints and validates during training."""

from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray

from densecount.card import ModelCard
from densecount.runtimes import Density, OnnxRuntime, version_of
from training.checkpoints import load_checkpoint
from training.network import CountingNetwork


def best_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


class TorchRuntime:
    name = "torch"

    def __init__(self, network: CountingNetwork, card: ModelCard, version: str = "") -> None:
        self._network = network.eval()
        self._device = network.mean.device
        self.card = card
        self.version = version
        self.batch_pixels = 2**23 if self._device.type == "cuda" else OnnxRuntime.batch_pixels

    @torch.inference_mode()
    def run(self, batch: NDArray[np.uint8]) -> Density:
        density: Density = self._network(torch.from_numpy(batch).to(self._device)).cpu().numpy()
        return density


def open_checkpoint(path: Path) -> TorchRuntime:
    network, card = load_checkpoint(path)
    return TorchRuntime(network.to(best_device()), card, version_of(path.read_bytes()))

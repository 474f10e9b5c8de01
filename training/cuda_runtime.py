"""A checkpoint on CUDA: FP16, channels last, the Triton kernel, and CUDA graphs."""

import copy
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from densecount.card import ModelCard
from densecount.gpu.shapes import GpuRuntime, Shape, fixed_shapes
from densecount.runtimes import Density, Frames
from training.fused import current_sm, use_kernel
from training.network import CountingNetwork


class _Graph(NamedTuple):
    graph: torch.cuda.CUDAGraph
    pinned: Tensor
    pixels: Tensor
    density: Tensor


class TorchCudaRuntime(GpuRuntime):
    name = "torch-cuda"

    def __init__(self, network: CountingNetwork, card: ModelCard, version: str) -> None:
        super().__init__(fixed_shapes(card))
        self.card, self.version = card, version
        self._network = use_kernel(copy.deepcopy(network).half(), current_sm()).cuda()
        self._stream = torch.cuda.Stream()
        self._stream.wait_stream(torch.cuda.current_stream())  # which copied the weights
        # Graphs may share their memory, since each map is read before the next graph runs.
        self._pool = torch.cuda.graph_pool_handle()
        self._graphs: dict[Shape, _Graph] = {}

    def _capture(self, shape: Shape) -> _Graph:
        pinned = torch.empty(*shape, 3, dtype=torch.uint8, pin_memory=True)
        pixels, graph = torch.zeros_like(pinned, device="cuda"), torch.cuda.CUDAGraph()
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            self._network(pixels)  # choosing algorithms and compiling cannot be captured
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                density = self._network(pixels)
        return _Graph(graph, pinned, pixels, density)

    def _run_fixed(self, shape: Shape, frames: Frames) -> Density:
        with torch.inference_mode(), torch.cuda.stream(self._stream):
            if shape not in self._graphs:
                self._graphs[shape] = self._capture(shape)
            graph, pinned, pixels, density = self._graphs[shape]
            np.stack(list(frames), out=pinned.numpy())
            pixels.copy_(pinned, non_blocking=True)
            graph.replay()
            return density.cpu().numpy()

    def _run_any(self, shape: Shape, frames: Frames) -> Density:
        with torch.inference_mode(), torch.cuda.stream(self._stream):
            pixels = torch.from_numpy(np.array(frames)).cuda()
            density: Density = self._network(pixels).cpu().numpy()
            return density

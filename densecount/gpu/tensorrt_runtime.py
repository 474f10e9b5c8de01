"""The TensorRT runtime: pinned buffers, its own stream, and a CUDA graph for each fixed shape."""

import logging
import math
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tensorrt as trt
from numpy.typing import NDArray

from densecount.errors import ModelError
from densecount.gpu import cuda
from densecount.gpu.engine_file import EngineFile, Key, cache_folder
from densecount.gpu.shapes import GpuRuntime, Shape
from densecount.runtimes import ENGINE, INPUT, OUTPUT, Density, Frames, version_of

logger = logging.getLogger(__name__)


class _Log(trt.ILogger):  # type: ignore[misc]
    """TensorRT's calls return only None or False; the reason comes here."""

    last_error = "no reason given"

    def log(self, severity: Any, message: str) -> None:
        if severity in (trt.ILogger.INTERNAL_ERROR, trt.ILogger.ERROR):
            self.last_error = message
        logger.debug("%s", message)


LOG = _Log()  # TensorRT keeps the first logger for the life of the process


def require(result: Any, what: str) -> Any:
    if result is None or result is False:
        raise ModelError(f"TensorRT could not {what}: {LOG.last_error}")
    return result


def key_of(onnx: bytes) -> Key:
    """What an engine of this model must have been built for, to run here."""
    return Key(model=version_of(onnx), gpu=cuda.device().name, tensorrt=trt.__version__)


def find_engine(path: Path, name: str) -> EngineFile:
    """The engine at `path`, or the cached one of the ONNX file there."""
    if path.suffix.lower() == ENGINE:
        return EngineFile.read(path)
    key = key_of(path.read_bytes())
    cached = key.path(cache_folder(), name)
    if not cached.is_file() or (engine := EngineFile.read(cached)).manifest.key != key:
        raise ModelError(f"{cache_folder()} has no engine for {key}: run densecount engine")
    return engine


class TensorRT(GpuRuntime):
    name = "tensorrt"

    def __init__(self, engine: EngineFile) -> None:
        manifest = engine.manifest
        # First, for without a GPU trt.Runtime succeeds, and crashes the process later.
        if manifest.key != (key := key_of(engine.onnx)):
            raise ModelError(f"the engine is for {manifest.key}, not {key}: run densecount engine")
        super().__init__(manifest.shapes)
        self.card, self.version, self.max_side = manifest.card, key.model, manifest.max_side
        self._stream = stream = cuda.Stream()
        self._runtime = trt.Runtime(LOG)
        self._engines = [
            require(self._runtime.deserialize_cuda_engine(plan), "load the engine")
            for plan in (engine.general, *engine.fixed.values())
        ]

        # One run at a time, so all plans share the buffers and the scratch memory.
        pixels = max(self.max_side**2, *map(math.prod, engine.fixed))
        self._pixels = stream.pinned(3 * pixels, np.uint8)
        self._density = stream.pinned(pixels // self.card.stride**2, np.float32)
        self._addresses = {
            INPUT: stream.allocate(self._pixels.nbytes),
            OUTPUT: stream.allocate(self._density.nbytes),
        }
        scratch_bytes = max(plan.device_memory_size_v2 for plan in self._engines)
        scratch = stream.allocate(scratch_bytes), scratch_bytes
        self._contexts = [self._create_context(plan, scratch) for plan in self._engines]
        self._graphs = {}
        for shape, context in zip(engine.fixed, self._contexts[1:], strict=True):
            self._set_shape(context, shape)
            self._graphs[shape] = stream.capture(partial(self._enqueue, context, shape))

    def _create_context(self, plan: Any, scratch: tuple[int, int]) -> Any:
        strategy = trt.ExecutionContextAllocationStrategy.USER_MANAGED
        context = require(plan.create_execution_context(strategy), "create a context")
        context.set_device_memory(*scratch)
        for name, address in self._addresses.items():
            require(context.set_tensor_address(name, address), f"bind {name}")
        return context

    def _buffers(self, shape: Shape) -> tuple[NDArray[np.uint8], Density]:
        cells = shape.batch, *(side // self.card.stride for side in shape[1:])
        return (
            self._pixels[: 3 * math.prod(shape)].reshape(*shape, 3),
            self._density[: math.prod(cells)].reshape(cells),
        )

    def _set_shape(self, context: Any, shape: Shape) -> None:
        require(context.set_input_shape(INPUT, (*shape, 3)), f"take {shape}")
        # A larger map would overrun the buffer, and a smaller one leave old values in it.
        if tuple(context.get_tensor_shape(OUTPUT)) != self._buffers(shape)[1].shape:
            raise ModelError(f"the engine's map does not have its card's stride at {shape}")

    def _enqueue(self, context: Any, shape: Shape) -> None:
        pixels, density = self._buffers(shape)
        self._stream.upload(pixels, self._addresses[INPUT])
        require(context.execute_async_v3(int(self._stream.handle)), "run")
        self._stream.download(self._addresses[OUTPUT], density)

    def _run_fixed(self, shape: Shape, frames: Frames) -> Density:
        self._load(shape, frames)
        self._stream.replay(self._graphs[shape])
        return self._collect(shape)

    def _run_any(self, shape: Shape, frames: Frames) -> Density:
        self._load(shape, frames)
        self._set_shape(self._contexts[0], shape)
        self._enqueue(self._contexts[0], shape)
        return self._collect(shape)

    def _load(self, shape: Shape, frames: Frames) -> None:
        cuda.use_device()
        np.stack(list(frames), out=self._buffers(shape)[0])

    def _collect(self, shape: Shape) -> Density:
        self._stream.wait()
        return self._buffers(shape)[1].copy()

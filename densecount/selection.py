"""Choosing a runtime for a model. One on a GPU must first count as the CPU does."""

import ctypes
import logging
import os
from collections.abc import Callable
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, NamedTuple

from densecount.errors import ModelError, NotInstalledError, needs_extra, one_line
from densecount.frames import fitted_size
from densecount.gpu.onnxruntime_cuda import OnnxRuntimeCuda, load_provider
from densecount.parity import check_parity, crowd_batches
from densecount.runtimes import (
    CHECKPOINT,
    ENGINE,
    GPU_ONNX,
    ONNX,
    SHIPPED,
    OnnxRuntime,
    Runtime,
    find_model,
)

logger = logging.getLogger(__name__)

RuntimeName = Literal[
    "auto", "tensorrt", "torch-cuda", "onnxruntime-cuda", "onnxruntime-cpu", "torch"
]


def has_driver() -> bool:
    """Whether NVIDIA's driver is installed. Asking any GPU library would take seconds."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return False
    return True


def require_driver() -> None:
    if not has_driver():
        raise ModelError("no NVIDIA driver was found")


def open_for_gpu(path: Path) -> OnnxRuntime:
    """An ONNX file that is meant for a GPU, on the CPU: the reference for its counts."""
    reference = OnnxRuntime(path.read_bytes(), path)
    if reference.card.precision == "int8":
        raise ModelError(f"{path} is INT8, for CPUs: export its checkpoint with --precision fp16")
    return reference


def _checked(reference: Runtime, runtime: Runtime) -> Runtime:
    """Compares a GPU runtime's paths: a prepared size in batches of 4 and 1, and another size."""
    card = reference.card
    shapes = (
        (batch, *fitted_size(width, height, card.max_side, card.stride)[::-1])
        for batch, width, height in ((5, 640, 360), (1, 200, 136))
    )
    check_parity(reference, runtime, crowd_batches(shapes), "fp16")
    return runtime


def _tensorrt(path: Path, name: str) -> Runtime:
    with needs_extra("gpu"):
        from densecount.gpu.tensorrt_runtime import TensorRT, find_engine
    engine = find_engine(path, name)
    return _checked(OnnxRuntime(engine.onnx, path), TensorRT(engine))


def _onnxruntime_cuda(path: Path, _: str) -> Runtime:
    load_provider()
    reference = open_for_gpu(path)
    return _checked(reference, OnnxRuntimeCuda(path.read_bytes(), reference.card))


def _torch() -> Any:
    """The module training.runtime, which this package must not import."""
    with needs_extra("train"):
        return entry_points(group="densecount.runtimes")["torch"].load()


def _torch_cuda(path: Path, _: str) -> Runtime:
    reference = _torch().open_checkpoint(path)
    return _checked(reference, _torch().on_cuda(reference))


class _Kind(NamedTuple):
    open: Callable[[Path, str], Runtime]  # takes the file and the model's name
    shipped: str  # which file of a shipped model it takes
    suffixes: tuple[str, ...]
    on_gpu: bool


# In the order of their expected speed.
_KINDS = {
    "tensorrt": _Kind(_tensorrt, GPU_ONNX, (ONNX, ENGINE), True),
    "torch-cuda": _Kind(_torch_cuda, CHECKPOINT, (CHECKPOINT,), True),
    "onnxruntime-cuda": _Kind(_onnxruntime_cuda, GPU_ONNX, (ONNX,), True),
    "onnxruntime-cpu": _Kind(lambda p, _: OnnxRuntime(p.read_bytes(), p), ONNX, (ONNX,), False),
    "torch": _Kind(lambda p, _: _torch().open_checkpoint(p), CHECKPOINT, (CHECKPOINT,), False),
}


def _open(model: str | os.PathLike[str], runtime: str) -> Runtime:
    kind = _KINDS[runtime]
    path = find_model(model, kind.shipped)
    if path.suffix.lower() not in kind.suffixes:
        raise ModelError(
            f"runtime {runtime!r} cannot open {path}: it takes {' or '.join(kind.suffixes)} files"
        )
    if not kind.on_gpu:
        return kind.open(path, Path(model).stem)
    try:
        require_driver()
        return kind.open(path, Path(model).stem)
    except Exception as error:  # each GPU library has its own types
        failure = NotInstalledError if isinstance(error, NotInstalledError) else ModelError
        raise failure(f"runtime {runtime!r} cannot start: {one_line(error)}") from error


def _candidates(model: str | os.PathLike[str]) -> list[str]:
    """What `auto` tries. The last one's failure is the error."""
    suffix = find_model(model, ONNX).suffix.lower()
    names = [name for name, kind in _KINDS.items() if suffix in kind.suffixes]
    if not names:
        raise ModelError(f"cannot open {model}: a model is a {ONNX}, {CHECKPOINT} or {ENGINE} file")
    if not has_driver():
        return names[-1:]
    return [name for name in _KINDS if name != "torch"] if model in SHIPPED else names


def open_runtime(model: str | os.PathLike[str], runtime: RuntimeName = "auto") -> Runtime:
    if runtime not in ("auto", *_KINDS):
        raise ModelError(f"unknown runtime {runtime!r}; choose from auto, {', '.join(_KINDS)}")
    if runtime == "torch" and has_driver() and _torch().best_device().type == "cuda":
        runtime = "torch-cuda"
    *hopeful, last = _candidates(model) if runtime == "auto" else [runtime]
    for name in hopeful:
        try:
            return _open(model, name)
        except (ModelError, NotInstalledError) as error:
            level = logging.WARNING if isinstance(error, ModelError) else logging.INFO
            logger.log(level, "%s: %s; trying the next", Path(model).stem, error)
    return _open(model, last)

"""Finding a model's file and opening it on a runtime."""

import hashlib
import os
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import NDArray

from densecount.card import ModelCard
from densecount.errors import ModelError, needs_extra

Density = NDArray[np.float32]  # objects per cell
RuntimeName = Literal["auto", "onnxruntime-cpu", "torch"]

WEIGHTS = Path(__file__).parent / "weights"
SHIPPED = ("people",)
ONNX, CHECKPOINT = ".onnx", ".safetensors"
INPUT, OUTPUT = "pixels", "density"  # tensor names in an ONNX file


class Runtime(Protocol):
    name: str
    version: str
    card: ModelCard
    batch_pixels: int  # the most pixels that are worth running as one batch

    def run(self, batch: NDArray[np.uint8]) -> Density:
        """RGB pixels [N, H, W, 3] to objects per cell [N, H / stride, W / stride]."""


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def usable_cores() -> int:
    """Cores that this process may use. ONNX Runtime would count the host's."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return cores or 1


def open_session(content: bytes) -> Any:
    """An ONNX Runtime session on the CPU."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # before the library loads
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = usable_cores()
    options.log_severity_level = 3  # errors only
    # Threads that spin between frames take the cores from decoding.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    options.enable_mem_pattern = False  # it keeps a plan for every frame size
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])


class OnnxRuntime:
    name = "onnxruntime-cpu"
    # On a CPU only small frames gain from batching; large ones would just wait for each other.
    batch_pixels = 2**19

    def __init__(self, content: bytes, path: Path) -> None:
        try:
            self._session = open_session(content)
        except Exception as error:  # its errors share no base class
            raise ModelError(f"{path} is not a usable ONNX file: {error}") from error
        from onnxruntime import RunOptions

        # Otherwise one huge frame would set the process's size for good.
        self._then_shrink = RunOptions()
        self._then_shrink.add_run_config_entry("memory.enable_memory_arena_shrinkage", "cpu:0")
        self.card = ModelCard.from_metadata(self._session.get_modelmeta().custom_metadata_map, path)
        self.version = version_of(content)

    def run(self, batch: NDArray[np.uint8]) -> Density:
        options = self._then_shrink if max(batch.shape[1:3]) > self.card.max_side else None
        density: Density = self._session.run([OUTPUT], {INPUT: batch}, options)[0]
        return density


def find_model(model: str | os.PathLike[str], suffix: str) -> Path:
    """The file of a shipped name, in the form that `suffix` names, or the given path."""
    path = WEIGHTS / f"{model}{suffix}" if model in SHIPPED else Path(model)
    if not path.is_file():
        raise ModelError(f"no model file at {path} (shipped models: {', '.join(SHIPPED)})")
    return path


def open_runtime(model: str | os.PathLike[str], runtime: RuntimeName = "auto") -> Runtime:
    path = find_model(model, CHECKPOINT if runtime == "torch" else ONNX)
    suffix = path.suffix.lower()
    if suffix == ONNX and runtime in ("auto", "onnxruntime-cpu"):
        return OnnxRuntime(path.read_bytes(), path)
    if suffix == CHECKPOINT and runtime in ("auto", "torch"):
        with needs_extra("train"):
            opened: Runtime = entry_points(group="densecount.runtimes")["torch"].load()(path)
        return opened
    raise ModelError(
        f"runtime {runtime!r} cannot open {path}: "
        f"'onnxruntime-cpu' takes {ONNX} files and 'torch' takes {CHECKPOINT} files"
    )

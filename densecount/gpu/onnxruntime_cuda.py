"""ONNX Runtime's CUDA provider, from the onnxruntime-gpu package."""

from contextlib import redirect_stdout
from typing import Any

import numpy as np

from densecount.card import ModelCard
from densecount.errors import ModelError, NotInstalledError
from densecount.gpu.shapes import GpuRuntime, Shape, fixed_shapes
from densecount.runtimes import (
    INPUT,
    OUTPUT,
    Density,
    Frames,
    import_onnxruntime,
    open_session,
    version_of,
)

PROVIDER = "CUDAExecutionProvider"
# The default search times every algorithm again whenever the input's shape changes.
_OPTIONS = {"cudnn_conv_algo_search": "HEURISTIC", "arena_extend_strategy": "kSameAsRequested"}


def load_provider() -> None:
    onnxruntime = import_onnxruntime()
    if PROVIDER not in onnxruntime.get_available_providers():
        raise NotInstalledError("it needs the package onnxruntime-gpu in place of onnxruntime")
    onnxruntime.set_default_logger_severity(4)  # a failure to load is raised, not logged
    with redirect_stdout(None):  # where it lists what is missing
        onnxruntime.preload_dlls()  # CUDA and cuDNN, from NVIDIA's wheels


class OnnxRuntimeCuda(GpuRuntime):
    name = "onnxruntime-cuda"

    def __init__(self, content: bytes, card: ModelCard) -> None:
        super().__init__(fixed_shapes(card))
        self._content, self.card, self.version = content, card, version_of(content)
        self._general = self._open()
        # A session keeps its convolutions' plans for the last shape only.
        self._fixed: dict[Shape, Any] = {}

    def _open(self) -> Any:
        session = open_session(self._content, (PROVIDER, _OPTIONS))
        if PROVIDER not in session.get_providers():  # it only logs that, and uses the CPU
            raise ModelError(
                "ONNX Runtime could not load its CUDA provider, which needs a CUDA 13 driver "
                'and pip install "onnxruntime-gpu[cuda,cudnn]"'
            )
        return session

    def _run_fixed(self, shape: Shape, frames: Frames) -> Density:
        if shape not in self._fixed:
            self._fixed[shape] = self._open()
        return _run(self._fixed[shape], frames)

    def _run_any(self, shape: Shape, frames: Frames) -> Density:
        return _run(self._general, frames)


def _run(session: Any, frames: Frames) -> Density:
    density: Density = session.run([OUTPUT], {INPUT: np.asarray(frames)})[0]
    return density

"""Reading the dilation that a model's adaptive layers choose for a frame."""

import cv2
import numpy as np
import onnx
from numpy.typing import NDArray

from densecount.errors import ModelError
from densecount.frames import Pixels
from densecount.runtimes import ADAPTIVE_OP, CHECKPOINT, INPUT, ONNX, find_model, open_session
from export.graph import to_onnx
from training.checkpoints import load_checkpoint


class DilationReader:
    """Runs a copy of the model's graph that returns the rates instead of the density."""

    def __init__(self, model: str) -> None:
        path = find_model(model, ONNX)
        is_checkpoint = path.suffix.lower() == CHECKPOINT
        proto = to_onnx(load_checkpoint(path)[0]) if is_checkpoint else onnx.load(path)
        if not (
            rates := [node.input[1] for node in proto.graph.node if node.op_type == ADAPTIVE_OP]
        ):
            raise ModelError(f"{path} has no adaptive layers, and so no dilation map")
        del proto.graph.output[:]
        proto.graph.output.extend(onnx.ValueInfoProto(name=name) for name in rates)
        self._session = open_session(proto.SerializeToString())

    def __call__(self, fitted: Pixels) -> NDArray[np.float32]:
        """The distance between taps at each pixel [H, W], in pixels, as the mean of the layers."""
        height, width = fitted.shape[:2]
        maps = []
        for rate in self._session.run(None, {INPUT: fitted[None]}):
            # The layer's stride is a power of two, and its last cell may overhang the frame.
            stride = 2 ** int(np.ceil(np.log2(max(height, width) / max(rate.shape[2:]))))
            maps.append(
                stride * cv2.resize(rate[0, 0], None, fx=stride, fy=stride)[:height, :width]
            )
        mean: NDArray[np.float32] = np.mean(maps, axis=0, dtype=np.float32)
        return mean

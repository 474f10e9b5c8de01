"""Static INT8 quantisation of the trunk, which is nearly all of the time on a CPU."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
from onnxruntime import quantization

from densecount.frames import Pixels
from densecount.runtimes import INPUT


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Iterable[Pixels]) -> None:
        self._feeds = ({INPUT: crop[None]} for crop in crops)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


def _trunk_nodes(graph: onnx.GraphProto) -> list[str]:
    """From the first convolution up to those of the head that read the trunk's features."""
    nodes = list(graph.node)  # in topological order
    convolutions = [node for node in nodes if node.op_type == "Conv"]
    needed = {c.input[0] for c in convolutions if c.input[1].startswith(("fine.", "coarse."))}
    names = []
    for node in reversed(nodes[nodes.index(convolutions[0]) :]):
        if needed.intersection(node.output):
            names.append(node.name)
            needed.update(node.input)
    return names


def quantise(model: onnx.ModelProto, crops: Iterable[Pixels]) -> onnx.ModelProto:
    """`crops` set each activation's range."""
    logging.disable(logging.WARNING)  # advice to pre-process, which torch's exporter has done
    try:
        with tempfile.TemporaryDirectory() as folder:
            source, result = Path(folder, "fp32.onnx"), Path(folder, "int8.onnx")
            onnx.save(model, source)
            quantization.quantize_static(
                source,
                result,
                _Reader(crops),
                nodes_to_quantize=_trunk_nodes(model.graph),
                op_types_to_quantize=["Conv", "Add", "Relu", "MaxPool"],
                per_channel=True,
                # 7-bit weights. With 8, CPUs without VNNI saturate their sums and miscount.
                reduce_range=True,
                activation_type=quantization.QuantType.QUInt8,
                weight_type=quantization.QuantType.QInt8,
            )
            return onnx.load(result)
    finally:
        logging.disable(logging.NOTSET)

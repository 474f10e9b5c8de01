"""Static INT8 quantisation of the trunk, which is nearly all of the time on a CPU."""

import logging
import tempfile
from collections.abc import Iterable
from pathlib import Path

import onnx
import onnx_ir
from onnx_ir.passes.common import RemoveUnusedNodesPass
from onnxruntime import quantization

from densecount.frames import Pixels
from densecount.runtimes import INPUT
from export.stem import fold_stems, skip_normalising
from training.network import QUANTISED


class _Reader(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self, crops: Iterable[Pixels]) -> None:
        self._feeds = ({INPUT: crop[None]} for crop in crops)

    def get_next(self) -> dict[str, Pixels] | None:
        return next(self._feeds, None)


def _trunk_nodes(graph: onnx.GraphProto) -> list[str]:
    """The quantised parts' convolutions, and the sums and pools between them."""
    features: set[str] = set()
    names = []
    for node in graph.node:  # in topological order
        if node.op_type == "Conv":
            inside = not QUANTISED.isdisjoint(node.input[1].split("."))
        else:
            inside = node.op_type not in ("Shape", "Concat") and features.issuperset(node.input)
        if inside:
            names.append(node.name)
            features.update(node.output)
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
            model = onnx.load(result)
    finally:
        logging.disable(logging.NOTSET)
    skip_normalising(model.graph)
    fold_stems(model.graph)
    pruned: onnx.ModelProto = onnx_ir.to_proto(
        RemoveUnusedNodesPass()(onnx_ir.from_proto(model)).model
    )
    return pruned

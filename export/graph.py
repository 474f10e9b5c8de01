"""A network as one ONNX graph, for any batch and frame size."""

import copy
import logging
import warnings

import onnx
import torch
from onnx_ir.passes.common import ClearMetadataAndDocStringPass

from densecount.runtimes import INPUT, OUTPUT
from export.adaptive_function import OPSET, adaptive_function
from training.network import CountingNetwork


def to_onnx(network: CountingNetwork, *, half: bool = False) -> onnx.ModelProto:
    """With `half` all is FP16 but the sampling coordinates and the map."""
    if half:
        network = copy.deepcopy(network).half()
    axes = {0: "batch", 1: "height", 2: "width"}
    example = torch.zeros(2, 96, 128, 3, dtype=torch.uint8)
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about the exporter's own internals
        program = torch.onnx.export(
            network.eval(),
            (example,),
            input_names=[INPUT],
            output_names=[OUTPUT],
            dynamic_shapes=(axes,),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    ClearMetadataAndDocStringPass()(program.model)  # stack traces, with the exporter's paths
    model = program.model_proto
    del model.graph.value_info[:]
    rows, columns = model.graph.output[0].type.tensor_type.shape.dim[1:]
    rows.dim_param, columns.dim_param = "rows", "columns"
    model.functions.append(adaptive_function())
    return model

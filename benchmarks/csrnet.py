"""CSRNet (Li, Zhang, Chen, CVPR 2018) from its layer table, with random weights, for timing."""

from collections.abc import Iterator

import numpy as np
import onnx
from onnx import helper, numpy_helper

POOL = 0
FRONT = (64, 64, POOL, 128, 128, POOL, 256, 256, 256, POOL, 512, 512, 512)
BACK = (512, 512, 512, 256, 128, 64)  # dilation 2


def layers() -> Iterator[tuple[int, int, int, int]]:
    """Inputs, outputs (or POOL), kernel size and dilation."""
    channels = 3
    for outputs, size, dilation in [*((c, 3, 1) for c in FRONT), *((c, 3, 2) for c in BACK)]:
        yield channels, outputs, size, dilation
        channels = outputs or channels
    yield channels, 1, 1, 1


def csrnet(width: int, height: int) -> onnx.ModelProto:
    """Input `t0` is float32 [1, 3, height, width]."""
    rng = np.random.default_rng(0)
    nodes: list[onnx.NodeProto] = []
    weights: list[onnx.TensorProto] = []

    def add(op: str, *extra_inputs: str, **attributes: list[int]) -> None:
        node = helper.make_node(op, [f"t{len(nodes)}", *extra_inputs], [f"t{len(nodes) + 1}"])
        node.attribute.extend(helper.make_attribute(*item) for item in attributes.items())
        nodes.append(node)

    for channels, outputs, size, dilation in layers():
        if outputs == POOL:
            add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
            continue
        # He's scale keeps activations away from denormals, which would slow the peer unfairly.
        kernel = rng.normal(0, (2 / channels) ** 0.5 / size, (outputs, channels, size, size))
        names = f"w{len(nodes)}", f"b{len(nodes)}"
        for name, values in zip(names, (kernel, np.zeros(outputs)), strict=True):
            weights.append(numpy_helper.from_array(values.astype(np.float32), name))
        add("Conv", *names, dilations=[dilation] * 2, pads=[size // 2 * dilation] * 4)
        if size == 3:
            add("Relu")

    graph = helper.make_graph(
        nodes,
        "csrnet",
        [helper.make_tensor_value_info("t0", onnx.TensorProto.FLOAT, [1, 3, height, width])],
        [helper.make_tensor_value_info(f"t{len(nodes)}", onnx.TensorProto.FLOAT, None)],
        weights,
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)], ir_version=10)

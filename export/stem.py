"""Cheaper forms of a quantised ResNet's input and first layer, with the same result.

ONNX Runtime's fast INT8 kernel needs input channels in fours. Folding each 2x2 pixels into one of
12 channels gives it those, and turns the 7x7 kernel with stride 2 into a 4x4 one with stride 1.
"""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def _fold_kernel(kernel: onnx.TensorProto) -> None:
    """[O, 3, 7, 7] to [O, 12, 4, 4], whose channels run by row, column and colour."""
    padded = np.pad(numpy_helper.to_array(kernel), [(0, 0), (0, 0), (1, 0), (1, 0)])
    folded = padded.reshape(-1, 3, 4, 2, 4, 2).transpose(0, 3, 5, 1, 2, 4).reshape(-1, 12, 4, 4)
    kernel.CopyFrom(numpy_helper.from_array(folded, kernel.name))


def _fold_pixels(source: str, result: str) -> list[onnx.NodeProto]:
    """[N, 3, H, W] to [N, 12, H / 2, W / 2]. The outer transposes cancel against the runtime's."""
    nodes = onnx.parser.parse_graph("""fold () => () {
        last = Transpose <perm = [0, 2, 3, 1]> (source)
        size = Shape <end = 3> (last)
        by = Constant <value_ints = [1, 2, 2]> ()
        halved = Div (size, by)
        row_axes = Constant <value_ints = [0, 1]> ()
        rows = Gather (halved, row_axes)
        pair_axes = Constant <value_ints = [2, -1, 6]> ()
        pair_shape = Concat <axis = 0> (rows, pair_axes)
        pairs = Reshape (last, pair_shape)
        squares = Transpose <perm = [0, 1, 3, 2, 4]> (pairs)
        cell_shape = Constant <value_ints = [0, 0, 0, 12]> ()
        cells = Reshape (squares, cell_shape)
        result = Transpose <perm = [0, 3, 1, 2]> (cells)
    }""").node
    for names in (side for node in nodes for side in (node.input, node.output)):
        names[:] = [{"source": source, "result": result}.get(n, f"{result}.{n}") for n in names]
    return list(nodes)


def skip_normalising(graph: onnx.GraphProto) -> None:
    """In place. Pixels that are normalised and then quantised come out as they went in."""
    makers = {name: node for node in graph.node for name in node.output}
    values = {tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer}
    for node in [node for node in graph.node if node.op_type == "QuantizeLinear"]:
        steps = [node]
        while len(steps) < 5 and steps[-1].input and (step := makers.get(steps[-1].input[0])):
            steps.append(step)
        if [step.op_type for step in steps[1:]] != ["Div", "Sub", "Transpose", "Cast"]:
            continue
        _, divide, subtract, transpose, cast = steps
        scale, zero = (values[name] for name in node.input[1:])
        std, mean = values[divide.input[1]], values[subtract.input[1]]
        if zero == mean and np.isclose(scale * std, 1):  # calibration saw black and white
            planes = helper.make_node("Transpose", cast.input, node.output)
            planes.attribute.extend(transpose.attribute)
            node.CopyFrom(planes)


def fold_stems(graph: onnx.GraphProto) -> None:
    """In place. The frame's sides must then be even, as those of a fitted frame are."""
    makers = {name: node for node in graph.node for name in node.output}
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    wanted = {"strides": [2, 2], "pads": [3] * 4, "dilations": [1, 1], "group": 1}
    kernels = {}  # by name: views of one network share theirs
    for node in [node for node in graph.node if node.op_type == "Conv"]:
        settings = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if any(settings.get(name) != value for name, value in wanted.items()):
            continue
        pixels, weights = (makers.get(name) for name in node.input[:2])  # DequantizeLinear
        if not (pixels and weights) or tensors[weights.input[0]].dims[1:] != [3, 7, 7]:
            continue
        kernels[weights.input[0]] = tensors[weights.input[0]]
        del node.attribute[:]
        node.attribute.append(helper.make_attribute("pads", [2, 2, 1, 1]))
        at, folded = list(graph.node).index(pixels), f"{pixels.output[0]}.folded"
        for offset, step in enumerate(_fold_pixels(pixels.input[0], folded)):
            graph.node.insert(at + offset, step)
        pixels.input[0] = folded
    for kernel in kernels.values():
        _fold_kernel(kernel)
    del graph.value_info[:]

"""The adaptive layer in standard ONNX operators.

TensorRT replaces the custom node with a plugin if one is registered; every other runtime expands
this function of the same name. It mirrors training.adaptive.adaptive_conv2d.
"""

import onnx

from densecount.runtimes import ADAPTIVE_DOMAIN, ADAPTIVE_OP

OPSET = 19

_TEXT = f"""
<domain: "{ADAPTIVE_DOMAIN}", opset_import: ["" : {OPSET}]>
{ADAPTIVE_OP} <plugin_namespace, aot> (x, rate, weight, bias) => (y) {{
    one = Constant <value_float = 1.0> ()
    two = Constant <value_float = 2.0> ()
    height_axis = Constant <value_int = 2> ()
    width_axis = Constant <value_int = 3> ()
    shape = Shape (x)
    sizes = Cast <to = 1> (shape)
    height = Gather (sizes, height_axis)
    width = Gather (sizes, width_axis)

    # Where each tap reads, from -1 to 1 across the map: [N, 9, H, W].
    x_steps = Constant <value = float[1, 9, 1, 1] {{-1, 0, 1, -1, 0, 1, -1, 0, 1}}> ()
    y_steps = Constant <value = float[1, 9, 1, 1] {{-1, -1, -1, 0, 0, 0, 1, 1, 1}}> ()
    half = Constant <value_float = 0.5> ()
    second = Constant <value_ints = [1]> ()
    columns = Range (half, width, one)
    row_list = Range (half, height, one)
    rows = Unsqueeze (row_list, second)
    x_offsets = Mul (rate, x_steps)
    y_offsets = Mul (rate, y_steps)
    x_cells = Add (x_offsets, columns)
    y_cells = Add (y_offsets, rows)
    x_unit = Div (two, width)
    y_unit = Div (two, height)
    x_scaled = Mul (x_cells, x_unit)
    y_scaled = Mul (y_cells, y_unit)
    xs = Sub (x_scaled, one)
    ys = Sub (y_scaled, one)

    # One sampling for all nine taps: the grid is [N, 9 H W, 1, 2].
    list_shape = Constant <value_ints = [0, -1, 1, 1]> ()
    x_list = Reshape (xs, list_shape)
    y_list = Reshape (ys, list_shape)
    grid = Concat <axis = 3> (x_list, y_list)
    # TensorRT wants the map in the grid's type, and that must be FP32 to place the taps.
    maps = Cast <to = 1> (x)
    sampled = GridSample <align_corners = 0, mode = "bilinear", padding_mode = "zeros"> (maps, grid)
    samples = CastLike (sampled, x)

    # [N, 9 C, H, W], in the order of the flattened kernel.
    leading = Constant <value_ints = [0, -1]> ()
    map_size = Shape <start = 2> (x)
    taps_shape = Concat <axis = 0> (leading, map_size)
    taps = Reshape (samples, taps_shape)
    kernel = Reshape (weight, list_shape)
    y = Conv (taps, kernel, bias)
}}
"""


def adaptive_function() -> onnx.FunctionProto:
    return onnx.parser.parse_function(_TEXT)

"""The adaptive layer as an ahead-of-time TensorRT plugin. Importing this module registers it.

The engine holds the compiled kernel, so running it needs neither this module nor Triton.
TensorRT reads the functions' argument names and annotations, which must not be strings.
"""

import tensorrt as trt
import tensorrt.plugin as trtp
from tensorrt.plugin import TensorDesc

from densecount.gpu import cuda
from densecount.runtimes import ADAPTIVE_DOMAIN, ADAPTIVE_OP
from export.ptx import Layer, compile_kernel, layouts

PLUGIN_ID = f"{ADAPTIVE_DOMAIN}::{ADAPTIVE_OP}"


@trtp.register(PLUGIN_ID)
def describe(x: TensorDesc, rate: TensorDesc, weight: TensorDesc, bias: TensorDesc) -> TensorDesc:
    y = x.like()
    y.shape_expr[1] = weight.shape_expr[0]
    return y


@trtp.autotune(PLUGIN_ID)
def formats(
    x: TensorDesc,
    rate: TensorDesc,
    weight: TensorDesc,
    bias: TensorDesc,
    outputs: tuple[TensorDesc],
) -> list[trtp.AutoTuneCombination]:
    """The layouts that the builder may time. The types are the graph's."""
    kind, packed = ("FP16", "HWC8") if x.dtype == trt.float16 else ("FP32", "HWC")
    names = [packed if last else "LINEAR" for last in layouts(weight.shape[1], weight.shape[0])]
    return [
        trtp.AutoTuneCombination(
            f"{kind}, FP32, {kind}, {kind}, {kind}", f"{name}, LINEAR, {name}, LINEAR, {name}"
        )
        for name in names
    ]


@trtp.aot_impl(PLUGIN_ID)
def launch(
    x: TensorDesc,
    rate: TensorDesc,
    weight: TensorDesc,
    bias: TensorDesc,
    outputs: tuple[TensorDesc],
    tactic: int,
) -> tuple[bytes, bytes, trtp.KernelLaunchParams, trtp.SymIntExprs]:
    layer = Layer(
        inputs=weight.shape[1],
        outputs=weight.shape[0],
        half=x.dtype == trt.float16,
        channels_last=x.format != trt.TensorFormat.LINEAR,
    )
    kernel = compile_kernel(layer, cuda.device().sm)
    batch, _, height, width = x.shape_expr  # symbols, which TensorRT evaluates for each shape
    pixels = batch * height * width
    grid = trtp.KernelLaunchParams(
        grid_x=trtp.cdiv(pixels, kernel.tiles.pixels),
        grid_y=-(-layer.outputs // kernel.tiles.outputs),
        block_x=kernel.threads,
        shared_mem=kernel.shared_bytes,
    )
    scalars = trtp.SymIntExprs.from_tuple([trtp.SymInt32(n) for n in (pixels, height, width)])
    return kernel.name.encode(), kernel.ptx.encode(), grid, scalars

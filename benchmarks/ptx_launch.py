"""Launching the plugin's PTX as TensorRT does, on a GPU that has only torch."""

import ctypes
from collections.abc import Callable

import torch
import triton
from cuda.bindings import driver
from torch import Tensor

from densecount.gpu import cuda
from export.ptx import Layer, compile_kernel


def plugin_launcher(
    x: Tensor, rate: Tensor, weight: Tensor, bias: Tensor, channels_last: bool
) -> Callable[[], Tensor]:
    """Each call runs the layer on torch's current stream. No more shared memory is asked for."""
    (n, inputs, height, width), outputs = x.shape, len(weight)
    layer = Layer(inputs, outputs, x.dtype == torch.float16, channels_last)
    kernel = compile_kernel(layer, cuda.device().sm)
    cuda.use_device()
    module = cuda.checked(driver.cuModuleLoadData(kernel.ptx.encode() + b"\0"))
    function = cuda.checked(driver.cuModuleGetFunction(module, kernel.name.encode()))

    layout = torch.channels_last if channels_last else torch.contiguous_format
    y = x.new_full((n, outputs, height, width), torch.nan)
    x, weight, y = (tensor.contiguous(memory_format=layout) for tensor in (x, weight, y))
    sizes = n * height * width, height, width
    grid = triton.cdiv(sizes[0], kernel.tiles.pixels), triton.cdiv(outputs, kernel.tiles.outputs), 1
    types = (ctypes.c_void_p,) * 4 + (ctypes.c_int32,) * 3 + (ctypes.c_void_p,)

    def launch() -> Tensor:
        values = *(tensor.data_ptr() for tensor in (x, rate, weight, bias)), *sizes, y.data_ptr()
        stream = torch.cuda.current_stream().cuda_stream
        shape = *grid, kernel.threads, 1, 1, kernel.shared_bytes
        cuda.checked(driver.cuLaunchKernel(function, *shape, stream, (values, types), 0))
        return y

    return launch

"""The Triton kernel in place of torch's sampling, for inference."""

from functools import partial
from typing import TypeVar

import torch
import triton
from torch import Tensor, nn

from densecount.gpu.kernel import Tiles, adaptive_conv
from training.adaptive import AdaptiveDilatedConv2d

M = TypeVar("M", bound=nn.Module)


def fused_conv2d(x: Tensor, rate: Tensor, weight: Tensor, bias: Tensor, tiles: Tiles) -> Tensor:
    """training.adaptive.adaptive_conv2d, with no gradient. The result has channels last."""
    x, weight = (t.contiguous(memory_format=torch.channels_last) for t in (x, weight))
    (n, inputs, height, width), outputs = x.shape, len(weight)
    y = x.new_empty(n, height, width, outputs)
    pixels = n * height * width
    grid = triton.cdiv(pixels, tiles.pixels), triton.cdiv(outputs, tiles.outputs)
    arguments = x, rate.float().contiguous(), weight, bias, pixels, height, width, y
    adaptive_conv[grid](*arguments, **tiles.constants(inputs, outputs, True), **tiles.options)
    return y.permute(0, 3, 1, 2)


def current_sm() -> int:
    major, minor = torch.cuda.get_device_capability()
    return 10 * major + minor


def use_kernel(network: M, sm: int) -> M:
    for layer in network.modules():
        if isinstance(layer, AdaptiveDilatedConv2d):
            outputs, inputs = layer.weight.shape[:2]
            tiles = Tiles.choose(inputs, outputs, layer.weight.dtype == torch.float16, sm)
            layer.convolve = partial(fused_conv2d, tiles=tiles)
    network.to(memory_format=torch.channels_last)
    return network

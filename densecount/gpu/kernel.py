"""The adaptive dilated convolution as one Triton kernel, for the plugin and the torch runtime.

A program blends each tap of its pixels in registers and multiplies it by that tap's weights at
once, so the nine sampled maps never reach the GPU's memory.
"""

from typing import NamedTuple

import triton
import triton.language as tl


class Tiles(NamedTuple):
    """How much one program takes at a time. Each is a power of two, and tl.dot needs 16."""

    pixels: int
    outputs: int
    inputs: int
    warps: int

    @classmethod
    def choose(cls, inputs: int, outputs: int, half: bool, sm: int) -> "Tiles":
        """Wide in outputs, since each tile of them samples anew; yet all must fit in registers."""
        tensor_cores = half and sm >= 80  # Triton does not use those of sm_75
        wide = min(max(16, triton.next_power_of_2(outputs)), 256 if tensor_cores else 64)
        deep = 64 if tensor_cores and wide <= 64 else 32
        deep = min(max(16, triton.next_power_of_2(inputs)), deep)
        # Narrow layers run on small maps, where more programs keep more of the GPU busy.
        return cls(64, wide, deep, 8) if wide > 64 else cls(32, wide, deep, 4)

    def constants(self, inputs: int, outputs: int, channels_last: bool) -> dict[str, int]:
        return {
            "INPUTS": inputs,
            "OUTPUTS": outputs,
            "CHANNELS_LAST": channels_last,
            "TILE_PIXELS": self.pixels,
            "TILE_OUTPUTS": self.outputs,
            "TILE_INPUTS": self.inputs,
        }

    @property
    def options(self) -> dict[str, int]:
        # One stage: more would copy every gathered corner through shared memory.
        return {"num_warps": self.warps, "num_stages": 1, "enable_fp_fusion": True}


@triton.jit
def _corner(
    maps: tl.tensor,
    row: tl.tensor,
    column: tl.tensor,
    share: tl.tensor,
    wanted: tl.tensor,
    height: tl.tensor,
    width: tl.tensor,
    step: tl.tensor,
) -> tl.tensor:
    """`share` of the values at one whole cell for each pixel: [pixels, inputs], 0 outside."""
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    cell = tl.where(inside, row, 0).to(tl.int32) * width + tl.where(inside, column, 0).to(tl.int32)
    # Taps on the pixel's own row or column give corners no share: 25 reads are left of 36.
    read = wanted & (inside & (share != 0))[:, None]
    return tl.load(maps + (cell * step)[:, None], read, 0).to(tl.float32) * share[:, None]


# The order of the arguments is TensorRT's: input pointers, int32 scalars, output pointers.
@triton.jit(do_not_specialize=["pixels", "height", "width"])
def adaptive_conv(
    x: tl.tensor,  # [N, INPUTS, H, W]
    rate: tl.tensor,  # [N, 1, H, W], FP32
    weight: tl.tensor,  # [OUTPUTS, INPUTS, 3, 3]
    bias: tl.tensor,
    pixels: tl.tensor,  # N H W
    height: tl.tensor,
    width: tl.tensor,
    y: tl.tensor,  # [N, OUTPUTS, H, W]
    INPUTS: tl.constexpr,
    OUTPUTS: tl.constexpr,
    CHANNELS_LAST: tl.constexpr,  # of x, weight and y
    TILE_PIXELS: tl.constexpr,
    TILE_OUTPUTS: tl.constexpr,
    TILE_INPUTS: tl.constexpr,
) -> None:
    pixel = tl.program_id(0) * TILE_PIXELS + tl.arange(0, TILE_PIXELS)
    output = tl.program_id(1) * TILE_OUTPUTS + tl.arange(0, TILE_OUTPUTS)
    is_pixel, is_output = (pixel < pixels)[:, None], (output < OUTPUTS)[None, :]
    area = height * width
    frame, cell = pixel // area, pixel % area
    reach = tl.load(rate + pixel, pixel < pixels, 0)

    total = tl.zeros((TILE_PIXELS, TILE_OUTPUTS), tl.float32)
    for tap in range(9):
        row = (cell // width).to(tl.float32) + reach * (tap // 3 - 1)
        column = (cell % width).to(tl.float32) + reach * (tap % 3 - 1)
        top, left = tl.floor(row), tl.floor(column)
        down, right = row - top, column - left
        for first in range(0, INPUTS, TILE_INPUTS):
            channel = first + tl.arange(0, TILE_INPUTS)
            if CHANNELS_LAST:
                step, planes, kernels = INPUTS, channel, tap * INPUTS + channel
            else:
                step, planes, kernels = 1, channel * area, channel * 9 + tap
            maps = x + (frame * area * INPUTS)[:, None] + planes[None, :]
            wanted = is_pixel & (channel < INPUTS)[None, :]
            sampled = tl.zeros((TILE_PIXELS, TILE_INPUTS), tl.float32)
            for below in tl.static_range(2):
                for beside in tl.static_range(2):
                    share = (down if below else 1 - down) * (right if beside else 1 - right)
                    sampled += _corner(
                        maps, top + below, left + beside, share, wanted, height, width, step
                    )
            weights = tl.load(
                weight + kernels[:, None] + output[None, :] * (9 * INPUTS),
                (channel < INPUTS)[:, None] & is_output,
                0,
            )
            total = tl.dot(sampled.to(weights.dtype), weights, total, input_precision="ieee")

    total += tl.load(bias + output[None, :], is_output, 0).to(tl.float32)
    if CHANNELS_LAST:
        place = pixel[:, None] * OUTPUTS + output[None, :]
    else:
        place = (frame * area * OUTPUTS + cell)[:, None] + output[None, :] * area
    tl.store(y + place, total.to(y.dtype.element_ty), is_pixel & is_output)

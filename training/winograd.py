"""3x3 convolutions by Winograd's F(4x4, 3x3), for training in FP32 on a CPU.

It needs a quarter of the multiplications (Lavin and Gray, CVPR 2016), and oneDNN has no such
kernel for CPUs.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F


def _in_2d(rows: list[list[float]]) -> Tensor:
    matrix = torch.tensor(rows, dtype=torch.float32)
    return torch.kron(matrix, matrix)


# fmt: off
_INPUT = _in_2d([[4, 0, -5, 0, 1, 0], [0, -4, -4, 1, 1, 0], [0, 4, -4, -1, 1, 0],
                 [0, -2, -1, 2, 1, 0], [0, 2, -1, -2, 1, 0], [0, 4, 0, -5, 0, 1]])
_KERNEL = _in_2d([[1/4, 0, 0], [-1/6, -1/6, -1/6], [-1/6, 1/6, -1/6],
                  [1/24, 1/12, 1/6], [1/24, -1/12, 1/6], [0, 0, 1]])
_OUTPUT = _in_2d([[1, 1, 1, 1, 1, 0], [0, 1, -1, 2, -2, 0],
                  [0, 1, 1, 4, 4, 0], [0, 1, -1, 8, -8, 1]])
# fmt: on


def _tiles(x: Tensor, size: int) -> Tensor:
    """A view of [N, H, W, C] as [N, rows, columns, size, size, C], a tile every 4 pixels."""
    return x.unfold(1, size, 4).unfold(2, size, 4).movedim(3, -1)


def _transform(matrix: Tensor, tiles: Tensor) -> Tensor:
    """[A, B] times each of [T, B, C]. Many small products stay in the cache; one large does not."""
    return torch.bmm(matrix.expand(len(tiles), -1, -1), tiles)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor) -> Tensor:
        n, channels, height, width = x.shape
        padded = F.pad(x.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1))
        inputs = _transform(_INPUT, _tiles(padded, 6).reshape(-1, 36, channels)).transpose(0, 1)
        kernels = _transform(_KERNEL, weight.flatten(2).mT).transpose(0, 1)
        ctx.save_for_backward(inputs, kernels)  # [36, T, C], [36, O, C]
        y = torch.empty((n, len(weight), height, width), memory_format=torch.channels_last)
        tiles = _tiles(y.permute(0, 2, 3, 1), 4)
        tiles.copy_(_transform(_OUTPUT, (inputs @ kernels.mT).transpose(0, 1)).view(tiles.shape))
        return y

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, Tensor]:
        inputs, kernels = ctx.saved_tensors
        n, outputs, height, width = grads[0].shape
        grad = _tiles(grads[0].permute(0, 2, 3, 1), 4).reshape(-1, 16, outputs)
        grad = _transform(_OUTPUT.T, grad).transpose(0, 1)  # [36, T, O]
        grad_weight = _transform(_KERNEL.T, (grad.mT @ inputs).transpose(0, 1))  # [O, 9, C]

        padded = torch.zeros(n, height + 2, width + 2, inputs.shape[2])
        tiles = _tiles(padded, 6)
        parts = _transform(_INPUT.T, (grad @ kernels).transpose(0, 1)).view(tiles.shape)
        # Tiles overlap by 2 pixels, but none of these four pieces overlaps itself.
        for rows in (slice(0, 4), slice(4, 6)):
            for columns in (slice(0, 4), slice(4, 6)):
                tiles[..., rows, columns, :].add_(parts[..., rows, columns, :])
        return padded[:, 1:-1, 1:-1].permute(0, 3, 1, 2), grad_weight.mT.unflatten(2, (3, 3))


class WinogradConv2d(nn.Conv2d):
    """The same function and weights as its base class."""

    def forward(self, x: Tensor) -> Tensor:
        if x.shape[2] % 4 or x.shape[3] % 4:
            return super().forward(x)
        y: Tensor = _Convolution.apply(x, self.weight)
        return y


def use_winograd(network: nn.Module) -> None:
    """Switch the plain 3x3 convolutions that are wide enough to gain, in place."""
    for layer in network.modules():
        if (
            type(layer) is nn.Conv2d
            and (layer.kernel_size, layer.groups, layer.bias) == ((3, 3), 1, None)
            and layer.stride == layer.padding == layer.dilation == (1, 1)
            and min(layer.in_channels, layer.out_channels) >= 64
        ):
            layer.__class__ = WinogradConv2d

"""Losses between a predicted and a true map. Maps are [N, H, W]; each loss is [N]."""

import torch
from torch import Tensor
from torch.nn import functional as F

_BLOCKS = (4, 16)  # cells a side


def _block_sums(maps: Tensor, block: int) -> Tensor:
    return F.avg_pool2d(maps[:, None], block, ceil_mode=True, divisor_override=1)[:, 0]


def poisson_loss(density: Tensor, target: Tensor, mask: Tensor, block_weight: float) -> Tensor:
    """Poisson deviance per cell, plus the L1 error of counts in blocks."""
    deviance = density - target + torch.xlogy(target, target) - target * (density + 1e-8).log()
    loss = (deviance * mask).sum(dim=(1, 2))
    for block in _BLOCKS:
        errors = _block_sums((density - target) * mask, block)
        loss = loss + block_weight * errors.abs().sum(dim=(1, 2))
    return loss


def squared_loss(density: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    return ((density - target).square() * mask).sum(dim=(1, 2))


def euclidean_loss(density: Tensor, target: Tensor, mask: Tensor) -> Tensor:
    loss: Tensor = torch.linalg.vector_norm((density - target) * mask, dim=(1, 2))
    return loss


def pyramid_loss(
    density: Tensor, target: Tensor, mask: Tensor, threshold: float, block: int, levels: int
) -> Tensor:
    """ASNet's adaptive pyramid loss: each region's squared error over 1 + its true count.

    Regions start `block` cells wide. One that holds more than `threshold` is quartered, up to
    `levels` - 1 times.
    """
    rows, columns = target.shape[1:]
    divisor, splitting = torch.ones_like(target), torch.ones_like(target, dtype=torch.bool)
    for side in (block >> level for level in range(levels)):
        counts = _block_sums(target * mask, side)
        counts = counts.repeat_interleave(side, 1).repeat_interleave(side, 2)[:, :rows, :columns]
        divisor = torch.where(splitting, 1 + counts, divisor)
        splitting &= counts > threshold
    return squared_loss(density, target, mask / divisor)

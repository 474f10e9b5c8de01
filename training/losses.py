"""The training loss."""

import torch
from torch import Tensor
from torch.nn import functional as F

_BLOCKS = (4, 16)  # cells a side


def counting_loss(
    density: Tensor, target: Tensor, mask: Tensor, block_weight: float, balance: float
) -> Tensor:
    """Poisson deviance per cell, plus the L1 error of counts in blocks. All maps are [N, H, W].

    A crop's loss is divided by (1 + count / 20) ** balance, so that one dense crowd does not
    drown out the sparse scenes in its batch.
    """
    deviance = density - target + torch.xlogy(target, target) - target * (density + 1e-8).log()
    loss = (deviance * mask).sum(dim=(1, 2))
    error = ((density - target) * mask)[:, None]
    for block in _BLOCKS:
        block_errors = F.avg_pool2d(error, block, ceil_mode=True, divisor_override=1)
        loss = loss + block_weight * block_errors.abs().sum(dim=(1, 2, 3))
    crowding: Tensor = (1 + (target * mask).sum(dim=(1, 2)) / 20) ** balance
    return (loss / crowding).mean()

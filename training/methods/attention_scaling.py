"""ASNet's density levels and attention scaling (Jiang et al., CVPR 2020)."""

import itertools

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

WINDOW = 8  # cells a side: the paper's 64 pixels
NOBODY = 0.01  # a smaller local count is only the tail of a Gaussian


def _pad_for(maps: Tensor, size: int) -> Tensor:
    """Pad so that a window of this even size gives one value for each cell."""
    return F.pad(maps, 2 * (size // 2 - 1, size // 2))


def local_counts(target: Tensor, mask: Tensor) -> Tensor:
    """The count in the window around each cell, scaled up where it is only partly labelled."""
    mass, labelled = (
        F.avg_pool2d(_pad_for(maps, WINDOW), WINDOW, stride=1) for maps in (target * mask, mask)
    )
    return WINDOW**2 * mass / labelled.clamp(min=1e-6)


def recursive_means(counts: NDArray[np.float32], levels: int) -> list[float]:
    """The thresholds between levels: the mean, then the means of both halves, and so on."""
    thresholds: list[float] = []
    while len(thresholds) + 1 < levels:
        for low, high in itertools.pairwise([-np.inf, *thresholds, np.inf]):
            part = counts[(counts > low) & (counts <= high)]
            thresholds.append(float(part.mean()) if len(part) else low)
        thresholds.sort()
    return thresholds


def level_labels(target: Tensor, mask: Tensor, thresholds: list[float]) -> Tensor:
    """Each cell's class: 0 is background, and 1 the sparsest level."""
    return torch.bucketize(local_counts(target, mask), target.new_tensor([NOBODY, *thresholds]))


def level_masks(scores: Tensor) -> Tensor:
    """DANet's scores [N, 1 + L, H, W] to masks [N, L, H, W], each grown within the foreground."""
    classes = scores.argmax(dim=1, keepdim=True)
    levels = torch.arange(1, scores.shape[1], device=scores.device).view(1, -1, 1, 1)
    grown = F.max_pool2d(_pad_for((classes == levels).float(), 4), 4, stride=1)
    return grown * (classes > 0).float()


def fuse_levels(maps: Tensor, scales: Tensor, masks: Tensor) -> Tensor:
    """The mean of the scaled maps [N, L, H, W] whose masks cover a cell; 0 where none does."""
    return (scales * maps * masks).sum(dim=1) / masks.sum(dim=1).clamp(min=1)


class ScaleBranch(nn.Module):
    """The latent map to one factor from 0 to 2 for each level: [N, L, 1, 1]."""

    def __init__(self, hidden: nn.Module, channels: int, levels: int) -> None:
        super().__init__()
        self.hidden, self.output = hidden, nn.Conv2d(channels, levels, 1)
        for weight in self.output.parameters():
            nn.init.zeros_(weight)  # start at 1: a saturated clip passes no gradient

    def forward(self, latent: Tensor) -> Tensor:
        scores: Tensor = self.output(self.hidden(latent))
        return 1 + scores.float().mean(dim=(2, 3), keepdim=True).clamp(-1, 1)

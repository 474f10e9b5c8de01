"""ADSCNet's self-correction supervision (Bai et al., CVPR 2020).

Each head's Gaussian is the product of one along the rows and one along the columns. Every sum
over heads and cells is then a matrix product, and the heads-by-cells responsibilities are never
stored: memory grows with heads x (rows + columns). All lengths are in cells.
"""

from typing import NamedTuple

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor

from training.methods.settings import Settings, Share

# Of the log density along one axis. Two such factors are still far from FP64's smallest number,
# so every cell belongs to some head, however far away it is.
_LOG_FLOOR = -300


class SelfCorrection(Settings):
    rounds: int = Field(2, ge=0, le=20)
    variance: tuple[PositiveFloat, PositiveFloat] = (0.5, 5.0)  # the start and floor; the cap
    max_shift: float = Field(1.0, ge=0)
    mass_weight: float = Field(1.0, ge=0)
    start_at: Share = 0.1


class Mixture(NamedTuple):
    """One Gaussian for each head, all of equal weight."""

    means: Tensor  # [K, 2]: x, y
    variances: Tensor  # [K, 2]

    def _factors(self, grid: Tensor) -> tuple[Tensor, Tensor]:
        """The Gaussians along the rows [K, H] and the columns [K, W] of a map."""

        def along(axis: int, cells: int) -> Tensor:
            variance = self.variances[:, axis, None]
            distance = _centres(cells, grid) - self.means[:, axis, None]
            return (-0.5 * (distance**2 / variance + variance.log())).clamp(min=_LOG_FLOOR).exp()

        return along(1, grid.shape[0]), along(0, grid.shape[1])

    def assign(self, density: Tensor) -> tuple[Tensor, Tensor]:
        """The E step: the mass that each head draws from each column [K, W] and row [K, H]."""
        down, across = self._factors(density)
        ratio = density / (down.T @ across)
        return across * (down @ ratio), down * (across @ ratio.T)

    def masses(self, density: Tensor) -> Tensor:
        return self.assign(density)[0].sum(dim=1)

    def render(self, mask: Tensor) -> Tensor:
        """The target map, in which each head sums to 1 over the labelled cells."""
        down, across = self._factors(mask)
        totals = ((down @ mask) * across).sum(dim=1, keepdim=True)
        return (down / totals).T @ across


def _centres(cells: int, like: Tensor) -> Tensor:
    return torch.arange(cells, dtype=like.dtype, device=like.device) + 0.5


@torch.no_grad()
def refit(points: Tensor, density: Tensor, settings: SelfCorrection) -> Mixture:
    """Move and widen the labelled points' Gaussians to explain the prediction."""
    floor, cap = settings.variance
    mixture = Mixture(points, torch.full_like(points, floor))
    for _ in range(settings.rounds):
        means, variances = mixture.means.clone(), mixture.variances.clone()
        for axis, drawn in enumerate(mixture.assign(density)):
            mass = drawn.sum(dim=1)
            seen = mass > 1e-12  # the others keep their Gaussian
            shares, centres = drawn[seen] / mass[seen, None], _centres(drawn.shape[1], drawn)
            mean = shares @ centres
            spread = (shares * (centres - mean[:, None]) ** 2).sum(dim=1)
            means[seen, axis], variances[seen, axis] = mean, spread.clamp(floor, cap)
        # With no background component, a distant false response would drag a head away.
        shift = (means - points).clamp(-settings.max_shift, settings.max_shift)
        mixture = Mixture(points + shift, variances)
    return mixture


def self_correction_loss(
    density: Tensor, points: Tensor, mask: Tensor, settings: SelfCorrection
) -> Tensor:
    """For one map [H, W]: the L1 distance to the refitted target, plus each head's mass error."""
    if not len(points):
        return (density * mask).sum()
    density, mask = density.double(), mask.double()
    mixture = refit(points.double(), density * mask, settings)
    distance = ((density - mixture.render(mask)).abs() * mask).sum()
    mass_error = (mixture.masses(density * mask) - 1).abs().sum()
    return (distance + settings.mass_weight * mass_error).float()

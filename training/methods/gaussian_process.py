"""Pseudo-labels from a Gaussian process over latents (Sindagi et al., ECCV 2020)."""

import torch
from pydantic import Field, PositiveFloat
from torch import Tensor, nn
from torch.nn import functional as F

from training.methods.settings import Settings, Share


class GaussianProcess(Settings):
    weight: float = Field(0.15, ge=0)
    keep_count: bool = True
    neighbours: int = Field(16, ge=1, le=256)
    noise: PositiveFloat = 1.0
    bank_crops: int = Field(64, ge=1)
    patch: int | None = Field(2, ge=1)  # cells a side; None is the whole crop
    start_at: Share = 0.5


def regress(
    latents: Tensor, bank: Tensor, maps: Tensor, settings: GaussianProcess
) -> tuple[Tensor, Tensor]:
    """The mean [Q, M] and variance [Q] at `latents` [Q, D], given unit `bank` [B, D] and `maps`.

    The kernel is the cosine. Only the variance carries a gradient.
    """
    latents = F.normalize(latents, dim=1)
    nearest = (latents.detach() @ bank.T).topk(min(settings.neighbours, len(bank))).indices
    neighbours = bank[nearest]  # [Q, n, D]
    similarity = neighbours @ latents[:, :, None]
    noise = settings.noise * torch.eye(nearest.shape[1], device=bank.device)
    factor = torch.linalg.cholesky(neighbours @ neighbours.mT + noise)
    weights = torch.cholesky_solve(similarity, factor)  # [Q, n, 1]
    explained = (similarity * weights).sum(dim=(1, 2))
    variance = latents.square().sum(dim=1) - explained + settings.noise
    return (weights.detach() * maps[nearest]).sum(dim=1), variance


def unlabelled_loss(residual: Tensor, variance: Tensor) -> Tensor:
    """|y - mean| / v + log v for each crop, from residuals [N, P, M] and variances [N, P]."""
    distance: Tensor = torch.linalg.vector_norm(residual / variance[..., None], dim=(1, 2))
    return distance + variance.log().mean(dim=1)


class LatentBank(nn.Module):
    """The latest labelled crops' latents, each with the true map of the same crop."""

    latents: Tensor  # [crops, patches, D], unit length
    maps: Tensor  # [crops, patches, M]
    added: Tensor

    def __init__(self, settings: GaussianProcess, channels: int, cells: int) -> None:
        super().__init__()
        self.settings, self._side = settings, settings.patch or cells
        shape, area = (settings.bank_crops, (cells // self._side) ** 2), self._side**2
        self.register_buffer("latents", torch.zeros(*shape, channels * area))
        self.register_buffer("maps", torch.zeros(*shape, area))
        self.register_buffer("added", torch.tensor(0))

    def _patches(self, maps: Tensor, mask: Tensor) -> Tensor:
        """[N, C, H, W] to [N, patches, C side side], zero where the crop shows no image."""
        return F.unfold(maps.float() * mask[:, None], self._side, stride=self._side).mT

    @torch.no_grad()
    def add(self, latent: Tensor, target: Tensor, mask: Tensor) -> None:
        latents = F.normalize(self._patches(latent, mask), dim=2)
        for entry in zip(latents, self._patches(target[:, None], mask), strict=True):
            slot = self.added % len(self.latents)
            self.latents[slot], self.maps[slot] = entry
            self.added += 1

    def loss(self, latent: Tensor, density: Tensor, mask: Tensor) -> Tensor:
        """The loss of each unlabelled crop."""
        bank, maps = (stored[: self.added].flatten(0, 1) for stored in (self.latents, self.maps))
        mean, variance = regress(
            self._patches(latent, mask).flatten(0, 1), bank, maps, self.settings
        )
        predicted = self._patches(density[:, None], mask)
        labels = mean.view_as(predicted) * self._patches(mask[:, None], mask)
        if self.settings.keep_count:
            labels = labels.clamp(min=0)
            # Labels above the prediction move the latents toward denser ones, and counts run away.
            totals = [maps.sum(dim=(1, 2), keepdim=True) for maps in (predicted.detach(), labels)]
            labels = labels * totals[0] / totals[1].clamp(min=1e-6)
        return unlabelled_loss(predicted - labels, variance.view(len(density), -1))

"""DKPNet's variational attention, VA, and its intrinsic form, InVA (Chen et al., ICCV 2021)."""

from typing import NamedTuple

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional as F

from training.methods.settings import Settings, StageShare

_CENTRE_DROPOUT = 0.2


class Variational(Settings):
    weight: float = Field(1.0, ge=0)
    clusters: int | None = Field(3, ge=1, le=64)  # None stops at VA
    centres: int = Field(3, ge=1, le=64)
    first_stage_share: StageShare = 0.5


class Posterior(NamedTuple):
    mean: Tensor  # [N, d]
    log_variance: Tensor
    sample: Tensor
    gates: Tensor  # [N, C]: the attention


class VariationalAttention(nn.Module):
    """Channel gates from a Gaussian latent: drawn in training, and its mean in evaluation."""

    def __init__(self, channels: int, size: int) -> None:
        super().__init__()
        self.mean, self.log_variance = nn.Linear(channels, size), nn.Linear(channels, size)
        self.gates = nn.Linear(size, channels)
        for weight in (*self.log_variance.parameters(), *self.gates.parameters()):
            nn.init.zeros_(weight)  # the prior's variance, and every gate at 1

    def forward(self, latent: Tensor) -> Posterior:
        pooled = latent.float().mean(dim=(2, 3)).to(latent.dtype)  # an FP16 sum could overflow
        mean, log_variance = self.mean(pooled).float(), self.log_variance(pooled).float()
        sample = (
            mean + (0.5 * log_variance).exp() * torch.randn_like(mean) if self.training else mean
        )
        gates = 2 * self.gates(sample.to(latent.dtype)).sigmoid()
        return Posterior(mean, log_variance, sample, gates)


def divergence(mean: Tensor, log_variance: Tensor, centre: Tensor, log_prior: Tensor) -> Tensor:
    """KL(N(mean, e^log_variance) || N(centre, e^log_prior)) for each row."""
    spread = (log_variance.exp() + (centre - mean) ** 2) / log_prior.exp()
    return 0.5 * (log_prior - log_variance - 1 + spread).sum(dim=1)


class DomainPriors(nn.Module):
    """For each domain, learned centres that share one diagonal covariance."""

    def __init__(self, domains: int, centres: int, size: int) -> None:
        super().__init__()
        self.centres = nn.Parameter(torch.randn(domains, centres, size))  # equal ones would tie
        self.log_variance = nn.Parameter(torch.zeros(domains, size))

    def forward(self, posterior: Posterior, domain: Tensor) -> Tensor:
        """KL + L_reg for each crop."""
        scores = torch.einsum("nd,ckd->nck", posterior.mean, self.centres)
        chosen = F.dropout(scores, _CENTRE_DROPOUT, self.training).argmax(dim=2)
        centres = self.centres[torch.arange(len(self.centres)), chosen]  # [N, domains, d]
        centre, log_prior = centres[torch.arange(len(domain)), domain], self.log_variance[domain]
        logits = torch.einsum("nd,ncd->nc", posterior.sample, centres)
        separation = F.cross_entropy(logits, domain, reduction="none")
        kl = divergence(posterior.mean, posterior.log_variance, centre, log_prior)
        return kl + separation + log_prior.sum(dim=1) ** 2


def cluster(gates: Tensor, clusters: int, seed: int) -> Tensor:
    """New domain labels: a Gaussian mixture over the images' attention vectors [images, C]."""
    from sklearn.mixture import GaussianMixture  # a second to import, and serving needs none of it

    clusters = min(clusters, len(gates.unique(dim=0)))
    if clusters == 1:
        return torch.zeros(len(gates), dtype=torch.long)
    # In units of their spread, or the floor on the mixture's variances could hide small gates.
    centred = (gates - gates.mean(dim=0)).double()
    mixture = GaussianMixture(
        clusters, covariance_type="diag", max_iter=1000, n_init=3, random_state=seed % 2**32
    )
    return torch.from_numpy(mixture.fit_predict((centred / centred.std()).cpu().numpy()))

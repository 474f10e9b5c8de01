"""What a step minimises: the recipe's losses and methods, with the state that they keep."""

from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional as F

from training import losses
from training.architecture import STRIDE
from training.corpus import Corpus
from training.crops import Batch
from training.methods import attention_scaling
from training.methods.gaussian_process import LatentBank
from training.methods.self_correction import self_correction_loss
from training.methods.variational import DomainPriors, Posterior
from training.network import CountingNetwork
from training.recipe import LossName, Recipe
from training.stages import StageName

Terms = dict[str, Tensor]  # weighted scalars, whose sum is the loss


class Objective(nn.Module):
    clusters: Tensor  # each training image's domain in InVA

    def __init__(self, recipe: Recipe, network: CountingNetwork, corpus: Corpus) -> None:
        super().__init__()
        self.recipe, self._corpus = recipe, corpus
        self.bank: LatentBank | None = None
        if corpus.unlabelled and recipe.gaussian_process.weight:
            cells = recipe.crop // STRIDE
            self.bank = LatentBank(recipe.gaussian_process, network.latent_channels, cells)
        if (variational := recipe.variational) and (size := network.architecture.attention_size):
            names, domains = np.unique([s.domain for s in corpus.training], return_inverse=True)
            self._domains = torch.from_numpy(domains)
            self.domain_priors = DomainPriors(len(names), 1, size)
            if variational.clusters:
                self.cluster_priors = DomainPriors(variational.clusters, variational.centres, size)
                self.register_buffer("clusters", torch.zeros_like(self._domains))

    def wants_unlabelled(self, stage: StageName, done: float) -> bool:
        started = stage != "levels" and done >= self.recipe.gaussian_process.start_at
        return self.bank is not None and started

    def forward(
        self,
        network: CountingNetwork,
        stage: StageName,
        done: float,
        batch: Batch,
        unlabelled: Batch | None,
    ) -> Terms:
        """`done` is the share of the stage that is spent."""

        if stage == "levels":
            assert network.danet is not None
            return {"levels": self._level_loss(network.danet(batch.pixels), batch)}
        pixels = (
            batch.pixels if unlabelled is None else torch.cat([batch.pixels, unlabelled.pixels])
        )
        density, latent, posterior = network.predict(pixels)
        n = len(batch.pixels)
        with torch.autocast(pixels.device.type, enabled=False):
            # So that one dense crowd does not drown out the sparse scenes in its batch.
            count = (batch.target * batch.mask).sum(dim=(1, 2))
            crowding = (1 + count / 20) ** self.recipe.crowd_balance
            terms: Terms = {
                name: weight * (self._map_loss(name, density[:n], batch, done) / crowding).mean()
                for name, weight in self.recipe.losses.items()
            }
            if self.recipe.variational and posterior is not None:
                labelled = Posterior(*(part[:n] for part in posterior))
                terms["variational"] = self._prior_loss(labelled, batch.sample, stage)
            if self.bank is not None:
                self.bank.add(latent[:n], batch.target, batch.mask)
                if unlabelled is not None:
                    loss = self.bank.loss(latent[n:], density[n:], unlabelled.mask).mean()
                    terms["unlabelled"] = self.recipe.gaussian_process.weight * loss
        return terms

    def _map_loss(self, name: LossName, density: Tensor, batch: Batch, done: float) -> Tensor:
        recipe, maps = self.recipe, (density, batch.target, batch.mask)
        match name:
            case "poisson":
                return losses.poisson_loss(*maps, recipe.block_loss_weight)
            case "squared":
                return losses.squared_loss(*maps)
            case "euclidean":
                return losses.euclidean_loss(*maps)
            case "pyramid":
                mean = float(self._local_counts.mean())
                return losses.pyramid_loss(
                    *maps, mean, attention_scaling.WINDOW, recipe.pyramid_levels
                )
            case "self-correction":
                settings = recipe.self_correction
                if done < settings.start_at:  # the first predictions can correct nothing
                    settings = settings.model_copy(update={"rounds": 0})
                crops = zip(density, batch.points, batch.mask, strict=True)
                return torch.stack([self_correction_loss(*crop, settings) for crop in crops])

    def _prior_loss(self, posterior: Posterior, samples: Tensor, stage: StageName) -> Tensor:
        assert self.recipe.variational is not None
        if self.recipe.variational.clusters and stage == "count":
            loss: Tensor = self.cluster_priors(posterior, self.clusters[samples])
        else:
            loss = self.domain_priors(posterior, self._domains.to(samples.device)[samples])
        return self.recipe.variational.weight * loss.mean()

    def _level_loss(self, scores: Tensor, batch: Batch) -> Tensor:
        labels = attention_scaling.level_labels(batch.target, batch.mask, self.thresholds)
        return (F.cross_entropy(scores, labels, reduction="none") * batch.mask).mean()

    @cached_property
    def thresholds(self) -> list[float]:
        """The local counts that part the density levels."""
        levels = self.recipe.architecture.density_levels
        return attention_scaling.recursive_means(self._local_counts, levels or 1)

    @cached_property
    def _local_counts(self) -> NDArray[np.float32]:
        """The counts of all non-empty windows of the training images."""
        parts = []
        for sample in self._corpus.training:
            target = torch.from_numpy(self._corpus.whole_target(sample))[None]
            counts = attention_scaling.local_counts(target, torch.ones_like(target))
            parts.append(counts[counts > attention_scaling.NOBODY].numpy())
        return np.concatenate(parts)

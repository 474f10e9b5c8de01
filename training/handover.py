"""What an early stage's network is asked before the next stage begins.

It sees one crop of each image: whole images would use up a budget of minutes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from training.crops import one_crop_each
from training.methods.variational import cluster
from training.network import CountingNetwork
from training.recipe import Recipe
from training.samples import Sample


@torch.no_grad()
def relabel(network: CountingNetwork, samples: Sequence[Sample], recipe: Recipe) -> Tensor:
    """Each image's cluster, by the attention that it gets."""
    assert network.attention is not None
    assert recipe.variational is not None
    assert recipe.variational.clusters is not None
    gates = [
        network.attention(network.encode(batch.pixels)).gates
        for batch in one_crop_each(samples, recipe, network.mean.device)
    ]
    return cluster(torch.cat(gates), recipe.variational.clusters, recipe.seed)


@torch.no_grad()
def missed_share(network: CountingNetwork, samples: Sequence[Sample], recipe: Recipe) -> float:
    """The share of the objects that DANet calls background, where they can never be counted."""
    assert network.danet is not None
    missed = total = 0.0
    for batch in one_crop_each(samples, recipe, network.mean.device):
        objects = batch.target * batch.mask
        missed += objects[network.danet(batch.pixels).argmax(dim=1) == 0].sum().item()
        total += objects.sum().item()
    return missed / total if total else 0.0

"""The optimisers and their rates: Muon or AdamW for convolution kernels, Adam for the rest."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from training.recipe import Recipe


def orthogonalise(matrix: Tensor) -> Tensor:
    """Bring all singular values near 1, by Muon's five Newton-Schulz steps.

    The steps run on the small Gram matrix and in FP32. torch's and timm's run on the whole matrix
    in BF16, which most CPUs only emulate.
    """
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalise(matrix.T).T
    x = matrix / (matrix.norm() + 1e-12)
    gram = x @ x.T
    factor = identity = torch.eye(len(x), device=x.device)
    for _ in range(5):
        step = 3.4445 * identity - 4.7750 * gram + 2.0315 * gram @ gram
        factor, gram = step @ factor, step @ gram @ step
    return torch.mm(factor, x)


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum (Jordan et al., 2024), scaled to take AdamW's learning rates."""

    def __init__(self, groups: Iterable[dict[str, Any]], weight_decay: float) -> None:
        super().__init__(groups, {"weight_decay": weight_decay, "momentum": 0.9})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in group["params"]:
                if weight.grad is None:
                    continue
                grad = weight.grad.flatten(1)
                average = self.state[weight].setdefault("momentum", torch.zeros_like(grad))
                average.lerp_(grad, 1 - group["momentum"])
                update = orthogonalise(grad.lerp(average, group["momentum"]))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                size = 0.2 * max(update.shape) ** 0.5
                weight.sub_(update.reshape(weight.shape), alpha=group["lr"] * size)


def create_optimizers(model: nn.Module, recipe: Recipe) -> list[torch.optim.Optimizer]:
    """Each parameter group has a `peak_lr`, from which the trainer sets `lr`."""

    def groups(kernels: bool) -> list[dict[str, Any]]:
        return [
            {
                "peak_lr": recipe.trunk_lr if trunk else recipe.head_lr,
                "params": [
                    weight
                    for name, weight in model.named_parameters()
                    if ("trunk" in name.split(".")) == trunk
                    and (weight.ndim == 4 and min(weight.shape[:2]) > 3) == kernels
                ],
            }
            for trunk in (True, False)
        ]

    muon = recipe.optimizer == "muon"
    adam = partial(torch.optim.AdamW, betas=(0.9, 0.99 if muon else 0.999))
    return [
        (Muon if muon else adam)(groups(kernels=True), weight_decay=recipe.weight_decay),
        adam(groups(kernels=False), weight_decay=0),
    ]


def lr_share(recipe: Recipe, done: float) -> float:
    """A linear rise, then a linear fall to zero, or else the recipe's steps down."""
    rise = max(done / recipe.warmup_share, 0.01)
    if recipe.lr_steps is None:
        return min(rise, (1 - done) / (1 - recipe.warmup_share))
    return min(rise, 1) * math.prod(by for at, by in recipe.lr_steps.items() if done >= at)

"""One network being optimised: its steps, its frozen parts and its averaged weights."""

import copy
import math

import torch
from torch import Tensor, nn

from densecount.errors import DataError, ModelError
from training import parallel
from training.crops import Batch
from training.network import CountingNetwork
from training.objective import Objective
from training.optimizer import create_optimizers, lr_share
from training.runtime import best_device
from training.stages import StageName
from training.winograd import use_winograd


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in BF16. Emulating it is slower than FP32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


class Learner:
    def __init__(self, network: CountingNetwork, objective: Objective) -> None:
        self.recipe, self.device = objective.recipe, best_device()
        if unknown := self.recipe.freeze_trunk_at.keys() - dict(network.trunk.named_children()):
            raise DataError(f"freeze_trunk_at: the trunk has no {', '.join(sorted(unknown))}")
        self.network = network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.objective = objective.to(self.device)
        self.average = copy.deepcopy(network).eval()
        self.bf16 = has_bf16(self.device)
        if self.device.type == "cpu" and not self.bf16:
            use_winograd(network)
        self._modules = nn.ModuleDict({"network": network, "objective": objective})
        self.optimizers = create_optimizers(self._modules, self.recipe)

    @property
    def modules(self) -> dict[str, nn.Module]:
        """All that a resumed run needs, beside the optimisers."""
        return {**self._modules, "average": self.average}

    def step(
        self, stage: StageName, steps: int, done: float, batch: Batch, unlabelled: Batch | None
    ) -> dict[str, float]:
        """Learn from one batch, after `steps` steps and `done` of the stage; return the losses."""
        self._freeze(stage, done)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            terms = self.objective(self.network, stage, done, batch, unlabelled)
        self._modules.zero_grad()
        torch.autograd.backward(list(terms.values()))
        weights = [weight for weight in self._modules.parameters() if weight.grad is not None]
        losses = torch.stack(list(terms.values())).detach()
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        parallel.average([losses, *gradients, *self._learning_statistics()])
        norm = nn.utils.clip_grad_norm_(weights, self.recipe.max_gradient_norm or math.inf)
        if not norm.isfinite():
            raise ModelError(f"training diverged after {steps} steps: lower the rates")
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * lr_share(self.recipe, done)
            optimizer.step()

        decay = min(self.recipe.average_decay, steps / (steps + 10))
        current = self.network.state_dict()
        for name, average in self.average.state_dict().items():
            if average.is_floating_point():
                average.lerp_(current[name], 1 - decay)
        return dict(zip(terms, losses.tolist(), strict=True))

    def restart(self, fresh: CountingNetwork) -> None:
        """Begin the next stage from these weights. Only DANet carries over, in its average."""
        fresh.danet = self.average.danet
        for network in (self.network, self.average):
            network.load_state_dict(fresh.state_dict())
        for optimizer in self.optimizers:
            optimizer.state.clear()
        if self.objective.bank is not None:
            self.objective.bank.added.zero_()

    def _freeze(self, stage: StageName, done: float) -> None:
        """Early layers that stop learning need no backward pass."""
        self.network.train()
        for trunk in self.network.trunks:
            for name, layer in trunk.named_children():
                frozen = done >= self.recipe.freeze_trunk_at.get(name, math.inf)
                layer.requires_grad_(not frozen).train(not frozen)
        if done >= self.recipe.freeze_norm_at:  # end on the statistics that are served
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()
        if self.network.danet is not None and stage != "levels":
            self.network.danet.requires_grad_(False).eval()

    def _learning_statistics(self) -> list[Tensor]:
        return [
            statistic
            for layer in self.network.modules()
            if isinstance(layer, nn.BatchNorm2d) and layer.training
            for statistic in layer.buffers()
            if statistic.is_floating_point()
        ]

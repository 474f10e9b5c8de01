"""The training loop."""

import copy
import hashlib
import itertools
import math
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import torch
from rich.progress import Progress
from torch import Tensor, nn
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter

from densecount import Counter, frames
from densecount.card import Accuracy, ModelCard
from densecount.errors import DataError, ModelError
from densecount.runtimes import usable_cores, version_of
from training import datasets, run
from training.checkpoints import load_checkpoint, save_checkpoint
from training.crops import Crops
from training.evaluation import evaluate_domains
from training.losses import counting_loss
from training.network import STRIDE, CountingNetwork
from training.optimizer import create_optimizers
from training.recipe import Recipe
from training.runtime import TorchRuntime, best_device
from training.winograd import use_winograd

_CACHE_BYTES = 3 * 2**30  # decoded images, over all loader processes


def has_bf16(device: torch.device) -> bool:
    """Whether the hardware computes in BF16. Emulating it is slower than FP32."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


def score(validation: dict[str, Accuracy]) -> float:
    """Lower is better: each domain's GAME(2), relative to its crowd size.

    On a few dozen images MAE is too noisy to choose by, since errors cancel within a frame.
    """
    return sum(a.game[2] / (a.mean_count + 20) for a in validation.values()) / len(validation)


def _check_images(samples: Sequence[datasets.Sample]) -> None:
    """Find a bad file now, and not hours into the run."""

    def check(sample: datasets.Sample) -> None:
        datasets.check_points(sample, *frames.load(sample.image).shape[1::-1])

    with ThreadPoolExecutor(usable_cores()) as pool:
        list(pool.map(check, samples))


class Trainer:
    """Trains into `out`, or resumes the run that is there."""

    def __init__(
        self, recipe: Recipe, data: Sequence[Path], out: Path, start_from: Path | None = None
    ) -> None:
        self.recipe, self.out, self.device = recipe, out, best_device()
        samples = datasets.read(data, "train")
        if not any(len(sample.points) for sample in samples):
            raise DataError("the training data has no labelled objects")
        self.training, self.validation = datasets.cut_validation(samples, recipe.validation_share)
        labels = hashlib.sha256()
        for sample in self.training:
            labels.update(sample.image.name.encode() + sample.points.tobytes())
        settings = run.RunSettings(
            recipe=recipe,
            data=[path.resolve() for path in data],
            labels_hash=labels.hexdigest(),
            start_from=version_of(start_from.read_bytes()) if start_from else None,
        )
        _check_images(samples)
        run.claim(out, settings)
        resuming = (out / run.STATE).exists()

        torch.manual_seed(recipe.seed)
        sources = datasets.sources_of(samples)
        serving: dict[str, Any] = {"objects": recipe.objects, "max_side": recipe.max_side}
        if start_from:
            self.network, parent = load_checkpoint(start_from)
            known = {source.name for source in parent.data}
            sources = parent.data + [source for source in sources if source.name not in known]
            serving |= parent.model_dump(include=serving.keys() - recipe.model_fields_set)
            self.recipe = recipe.model_copy(update=serving)
        else:
            pretrained = recipe.pretrained and not resuming
            self.network = CountingNetwork(recipe.architecture, pretrained=pretrained)
        if unknown := recipe.freeze_trunk_at.keys() - dict(self.network.trunk.named_children()):
            raise DataError(f"freeze_trunk_at: the trunk has no {', '.join(sorted(unknown))}")
        self.card = ModelCard(stride=STRIDE, data=sources, **serving)
        self.network.to(self.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.average = copy.deepcopy(self.network).eval()
        self.bf16 = has_bf16(self.device)
        if self.device.type == "cpu" and not self.bf16:
            use_winograd(self.network)
        self.optimizers = create_optimizers(self.network, recipe)
        self._modules = {"network": self.network, "average": self.average}
        self.position = (
            run.restore_state(out, self._modules, self.optimizers) if resuming else run.Position()
        )
        self._fine_tuning = start_from is not None

    @property
    def done(self) -> float:
        """The share of the budget that is spent."""
        if self.recipe.minutes is not None:
            return min(1.0, self.position.elapsed_s / (60 * self.recipe.minutes))
        assert self.recipe.steps is not None
        return min(1.0, self.position.step / self.recipe.steps)

    def train(self, progress: Progress) -> Path:
        """Spend the rest of the budget; return the best checkpoint's path."""
        recipe, position = self.recipe, self.position
        task = progress.add_task("training", total=1)
        if position.step:
            progress.print(f"resuming at step {position.step}, {self.done:.0%} of the budget")
        with SummaryWriter(self.out / "tensorboard", purge_step=position.step + 1) as curves:
            saved = time.monotonic()
            origin = saved - position.elapsed_s
            self._save()
            if self._fine_tuning and position.best_score is None:
                self._validate(curves, progress)  # the score to beat
            batches = self._batches()
            while self.done < 1:
                period = int(self.done * recipe.validations)
                loss = self._step(*next(batches))
                position.step += 1
                position.elapsed_s = time.monotonic() - origin
                curves.add_scalar("train/loss", loss, position.step)
                curves.add_scalar("train/lr_share", self._lr_share(), position.step)
                description = f"step {position.step}, loss {loss:.1f}"
                progress.update(task, completed=self.done, description=description)
                if int(self.done * recipe.validations) > period:
                    self._validate(curves, progress)
                elif time.monotonic() - saved >= recipe.save_every_s:
                    self._save()
                    saved = time.monotonic()
            if position.validated_step != position.step:
                self._validate(curves, progress)
        return self.out / run.BEST

    def _batches(self) -> Iterator[list[Tensor]]:
        # On a CPU the cores are better spent on the network.
        workers = min(12, usable_cores() - 1) if self.device.type == "cuda" else 0
        loader = DataLoader(
            Crops(self.training, self.recipe, _CACHE_BYTES // max(1, workers)),
            self.recipe.batch_size,
            sampler=itertools.count(self.position.step * self.recipe.batch_size),
            num_workers=workers,
            pin_memory=self.device.type == "cuda",
        )
        for batch in loader:
            yield [tensor.to(self.device, non_blocking=True) for tensor in batch]

    def _lr_share(self) -> float:
        """A linear rise, then a linear fall to zero."""
        warmup = self.recipe.warmup_share
        return min(max(self.done / warmup, 0.01), (1 - self.done) / (1 - warmup))

    def _freeze(self) -> None:
        """Early layers that stop learning need no backward pass."""
        self.network.train()
        for name, layer in self.network.trunk.named_children():
            frozen = self.done >= self.recipe.freeze_trunk_at.get(name, math.inf)
            layer.requires_grad_(not frozen).train(not frozen)
        if self.done >= self.recipe.freeze_norm_at:  # end on the statistics that are served
            for layer in self.network.modules():
                if isinstance(layer, nn.BatchNorm2d):
                    layer.eval()

    def _step(self, pixels: Tensor, target: Tensor, mask: Tensor) -> float:
        recipe = self.recipe
        self._freeze()
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.bf16):
            density = self.network(pixels)
        loss = counting_loss(density, target, mask, recipe.block_loss_weight, recipe.crowd_balance)
        self.network.zero_grad()
        torch.autograd.backward(loss)
        # So low a limit acts on every step: each batch gets the same say, however crowded.
        if not nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            raise ModelError(f"training diverged at step {self.position.step}: lower the rates")
        for optimizer in self.optimizers:
            for group in optimizer.param_groups:
                group["lr"] = group["peak_lr"] * self._lr_share()
            optimizer.step()

        decay = min(recipe.average_decay, self.position.step / (self.position.step + 10))
        current = self.network.state_dict()
        for name, average in self.average.state_dict().items():
            if average.is_floating_point():
                average.lerp_(current[name], 1 - decay)
        return loss.item()

    def _validate(self, curves: SummaryWriter, progress: Progress) -> None:
        position = self.position
        results = evaluate_domains(Counter(TorchRuntime(self.average, self.card)), self.validation)
        for domain, accuracy in results.items():
            curves.add_scalar(f"mae/{domain}", accuracy.mae, position.step)
            curves.add_scalar(f"bias/{domain}", accuracy.bias, position.step)
        current = score(results)
        curves.add_scalar("validation/score", current, position.step)
        errors = ", ".join(f"{domain} {a.mae:.2f}" for domain, a in results.items())
        line = f"step {position.step}: validation MAE {errors}; score {current:.4f}"
        if position.best_score is None or current < position.best_score:
            card = self.card.model_copy(update={"validation": results})
            save_checkpoint(self.out / run.BEST, self.average, card)
            position.best_score = current
            line += " (best)"
        position.validated_step = position.step
        self._save()
        progress.print(line, markup=False, soft_wrap=True)

    def _save(self) -> None:
        run.save_state(self.out, self.position, self._modules, self.optimizers)

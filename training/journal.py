"""What a run shows of itself: a progress bar, lines of text and TensorBoard curves."""

from pathlib import Path
from typing import Self

from rich.progress import Progress
from torch.utils.tensorboard import SummaryWriter

from densecount.card import Accuracy
from training import parallel


class Journal:
    """Silent in every process but the first."""

    def __init__(self, out: Path, step: int, progress: Progress) -> None:
        self._progress, self._task = progress, progress.add_task("training", total=1)
        first = parallel.rank() == 0
        self._curves = SummaryWriter(out / "tensorboard", purge_step=step + 1) if first else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        if self._curves:
            self._curves.close()

    def say(self, line: str) -> None:
        if self._curves:
            self._progress.print(line, markup=False, soft_wrap=True)

    def step(
        self, step: int, stage: str, losses: dict[str, float], rate: float, done: float
    ) -> None:
        loss = sum(losses.values())
        self._plot(step, {"train/loss": loss, "train/lr_share": rate})
        self._plot(step, {f"loss/{name}": value for name, value in losses.items()})
        description = f"{stage}: step {step}, loss {loss:.1f}"
        self._progress.update(self._task, completed=done, description=description)

    def validation(self, step: int, results: dict[str, Accuracy], score: float, best: bool) -> None:
        for domain, accuracy in results.items():
            self._plot(step, {f"mae/{domain}": accuracy.mae, f"bias/{domain}": accuracy.bias})
        self._plot(step, {"validation/score": score})
        errors = ", ".join(f"{domain} {a.mae:.2f}" for domain, a in results.items())
        self.say(f"step {step}: validation MAE {errors}; score {score:.4f}" + best * " (best)")

    def _plot(self, step: int, values: dict[str, float]) -> None:
        if self._curves:
            for name, value in values.items():
                self._curves.add_scalar(name, value, step)

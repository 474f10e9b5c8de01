"""A run's folder: its settings, its best checkpoint and the state that it resumes from."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from pydantic import BaseModel, ValidationError
from torch import nn

from densecount.errors import DataError, describe
from densecount.files import write_atomically
from training.checkpoints import read_tensors, write_tensors
from training.recipe import Recipe

SETTINGS, BEST, STATE = "run.json", "best.safetensors", "resume.state"


class RunSettings(BaseModel):
    recipe: Recipe
    data: list[Path]
    labels_hash: str
    start_from: str | None  # the version of the checkpoint that is fine-tuned


class Position(BaseModel):
    step: int = 0
    elapsed_s: float = 0
    validated_step: int | None = None
    best_score: float | None = None
    stage: int = 0
    stage_start_step: int = 0
    stage_start_s: float = 0


def read_settings(folder: Path) -> RunSettings | None:
    path = folder / SETTINGS
    try:
        return RunSettings.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError as error:
        raise DataError(f"{path} is damaged: {describe(error.errors())}") from error


def claim(folder: Path, settings: RunSettings) -> None:
    """Record the settings, unless that would overwrite another run. The budget may change."""
    if (folder / BEST).exists() or (folder / STATE).exists():
        old = read_settings(folder)
        if old is None or not (folder / STATE).exists():
            raise DataError(f"{folder} holds a model but no run to resume: choose another --out")
        before, now = (
            run.recipe.model_dump(exclude={"minutes", "steps"})
            | {"data": run.labels_hash, "starting model": run.start_from}
            for run in (old, settings)
        )
        if changed := [name for name in now if now[name] != before[name]]:
            raise DataError(
                f"{folder} holds a run with different {', '.join(changed)}: choose another --out"
            )
    write_atomically(folder / SETTINGS, settings.model_dump_json(indent=2).encode())


def save_state(
    folder: Path,
    position: Position,
    modules: Mapping[str, nn.Module],
    optimizers: Sequence[torch.optim.Optimizer],
) -> None:
    tensors = nn.ModuleDict(modules).state_dict()
    for number, optimizer in enumerate(optimizers):
        for index, slots in optimizer.state_dict()["state"].items():
            tensors |= {f"{number}/{index}/{slot}": value for slot, value in slots.items()}
    write_tensors(folder / STATE, tensors, {"position": position.model_dump_json()})


def restore_state(
    folder: Path, modules: Mapping[str, nn.Module], optimizers: Sequence[torch.optim.Optimizer]
) -> Position:
    tensors, metadata = read_tensors(folder / STATE)
    states = [optimizer.state_dict() for optimizer in optimizers]
    for name in [name for name in tensors if "/" in name]:
        number, index, slot = name.split("/")
        states[int(number)]["state"].setdefault(int(index), {})[slot] = tensors.pop(name)
    nn.ModuleDict(modules).load_state_dict(tensors)
    for optimizer, state in zip(optimizers, states, strict=True):
        optimizer.load_state_dict(state)
    return Position.model_validate_json(metadata["position"])

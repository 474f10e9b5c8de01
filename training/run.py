"""A run's folder: its settings, its best checkpoint and the state that it resumes from."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from pydantic import BaseModel, ValidationError
from torch import nn

from densecount.card import ModelCard
from densecount.errors import DataError, describe
from densecount.files import write_atomically
from training.checkpoints import read_tensors, write_tensors
from training.recipe import Recipe, load_recipe, override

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
    start_error: float | None = None  # of the model that is fine-tuned
    stage: int = 0
    stage_start_step: int = 0
    stage_start_s: float = 0


def read_settings(folder: Path) -> RunSettings | None:
    path = folder / SETTINGS
    try:
        return RunSettings.model_validate_json(path.read_bytes()) if path.is_file() else None
    except ValidationError as error:
        raise DataError(f"{path} is damaged: {describe(error.errors())}") from error


def recipe_for(folder: Path, name: str | None, fine_tuning: bool, **overrides: Any) -> Recipe:
    """The named recipe; else that of the run which is resumed, since defaults change."""
    if name is None and (folder / STATE).exists() and (old := read_settings(folder)):
        return override(old.recipe.model_dump(exclude_defaults=True), str(folder), overrides)
    return load_recipe(name or ("finetune" if fine_tuning else "people"), **overrides)


def recipe_of(model: Path, card: ModelCard, labels: list[str] | None = None) -> Recipe:
    """How to read data for a model: as the run in its folder did, or else by default."""
    settings = read_settings(model.parent) if model.is_file() else None
    recipe = settings.recipe if settings else load_recipe("people")
    serving = card.model_dump(include={"objects", "max_side"})
    return recipe.model_copy(update=serving | {"labels": labels or recipe.labels})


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

"""A recipe: every setting of a training run, checked before it starts."""

from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, ValidationError, model_validator

from densecount.errors import DataError, describe
from densecount.frames import MAX_SIDE, MIN_SIDE
from training.datasets import VALIDATION_SHARE
from training.network import Architecture

RECIPES = Path(__file__).parent / "recipes"

Share = Annotated[float, Field(ge=0, le=1)]


class Recipe(BaseModel):
    """The fields are explained in docs/training.md."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    objects: str = "people"
    max_side: int = Field(1024, ge=MIN_SIDE, le=MAX_SIDE)
    architecture: Architecture = Architecture()
    pretrained: bool = True
    seed: int = Field(0, ge=0, lt=2**63)

    minutes: PositiveFloat | None = None
    steps: int | None = Field(None, ge=1)
    validation_share: float = Field(VALIDATION_SHARE, gt=0, le=0.5)
    validations: int = Field(4, ge=1)
    save_every_s: float = Field(60, ge=0)

    batch_size: int = Field(8, ge=1)
    crop: int = Field(256, ge=64, multiple_of=32)
    domain_weights: dict[str, PositiveFloat] = {}
    scale: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.4)
    on_point_share: Share = 0.5
    grey_share: Share = 0.1
    degraded_share: Share = 0.15
    sigma: PositiveFloat = 4.0

    block_loss_weight: float = Field(0.5, ge=0)
    crowd_balance: Share = 0.5
    trunk_lr: PositiveFloat = 6e-3
    head_lr: PositiveFloat = 1.5e-3
    weight_decay: float = Field(0.01, ge=0)
    warmup_share: float = Field(0.03, gt=0, lt=1)
    average_decay: float = Field(0.995, ge=0, lt=1)
    freeze_trunk_at: dict[str, Share] = {}
    freeze_norm_at: Share = 0.65

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.minutes is None) == (self.steps is None):
            raise ValueError("give one budget, either minutes or steps")
        if self.scale[0] > self.scale[1]:
            raise ValueError("scale is [smallest, largest]")
        return self


def load_recipe(name: str, **overrides: Any) -> Recipe:
    """A built-in recipe or a YAML file. Overrides that are None are ignored."""
    built_in = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise DataError(f"no recipe file at {name} (built-in recipes: {', '.join(built_in)})")
    try:
        fields = yaml.safe_load(path.read_bytes())
    except yaml.YAMLError as error:
        raise DataError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(fields, dict):
        raise DataError(f"{path} must hold settings as 'name: value' lines")
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.keys() & {"minutes", "steps"}:
        fields |= {"minutes": None, "steps": None}
    try:
        return Recipe.model_validate(fields | given)
    except ValidationError as error:
        raise DataError(f"recipe {name}: {describe(error.errors())}") from error

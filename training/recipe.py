"""A recipe: every setting of a training run, checked before it starts."""

from pathlib import Path
from typing import Any, Literal, Self

import yaml
from pydantic import Field, PositiveFloat, ValidationError, model_validator

from densecount.card import ModelCard
from densecount.errors import DataError, describe
from densecount.frames import MAX_SIDE, MIN_SIDE
from densecount.yaml_text import yaml_text
from training.architecture import STRIDE, Architecture
from training.holdout import HoldOut
from training.methods.gaussian_process import GaussianProcess
from training.methods.self_correction import SelfCorrection
from training.methods.settings import Settings, Share, StageShare
from training.methods.variational import Variational

RECIPES = Path(__file__).parent / "recipes"

LossName = Literal["poisson", "squared", "euclidean", "self-correction", "pyramid"]


class Recipe(Settings):
    """The fields are explained in docs/training.md and docs/methods.md."""

    objects: str = Field("people", min_length=1)
    labels: list[str] = []
    max_side: int = Field(1024, ge=MIN_SIDE, le=MAX_SIDE)
    architecture: Architecture = Architecture()
    pretrained: bool = True
    seed: int = Field(0, ge=0, lt=2**63)

    minutes: PositiveFloat | None = None
    steps: int | None = Field(None, ge=1)
    most_views: PositiveFloat | None = None
    validation_share: float = Field(0.08, gt=0, le=0.5)
    hold_out: HoldOut = "name"
    validations: int = Field(4, ge=1)
    save_every_s: float = Field(60, ge=0)

    batch_size: int = Field(8, ge=1)
    crop: int = Field(256, ge=64, multiple_of=16)
    domain_weights: dict[str, PositiveFloat] = {}
    scale: tuple[PositiveFloat, PositiveFloat] = (0.7, 1.4)
    stretch: tuple[PositiveFloat, PositiveFloat] = (1, 1)
    tiled: bool = False
    empty_scale: tuple[PositiveFloat, PositiveFloat] | None = None
    on_point_share: Share = 0.5
    grey_share: Share = 0.1
    degraded_share: Share = 0.15
    harsh_share: Share = 0
    distorted_share: Share = 0
    sigma: PositiveFloat = 4.0
    labelled_share: float = Field(1, gt=0, le=1)

    losses: dict[LossName, PositiveFloat] = Field({"poisson": 1.0}, min_length=1)
    self_correction: SelfCorrection = SelfCorrection()
    pyramid_levels: int = Field(2, ge=1, le=4)
    levels_stage_share: StageShare = 0.25
    gaussian_process: GaussianProcess = GaussianProcess()
    variational: Variational | None = None
    block_loss_weight: float = Field(0.5, ge=0)
    crowd_balance: Share = 0.5

    optimizer: Literal["muon", "adam"] = "muon"
    trunk_lr: PositiveFloat = 6e-3
    head_lr: PositiveFloat = 1.5e-3
    weight_decay: float = Field(0.01, ge=0)
    warmup_share: float = Field(0.03, gt=0, lt=1)
    lr_steps: dict[Share, PositiveFloat] | None = None
    # So low a limit acts on every step: each batch gets the same say, however crowded.
    max_gradient_norm: PositiveFloat | None = 1.0
    average_decay: float = Field(0.995, ge=0, lt=1)
    freeze_trunk_at: dict[str, Share] = {}
    freeze_norm_at: Share = 0.65

    @model_validator(mode="after")
    def _check(self) -> Self:
        if (self.minutes is None) == (self.steps is None):
            raise ValueError("give one budget, either minutes or steps")
        for name in ("scale", "stretch", "empty_scale"):
            if (limits := getattr(self, name)) and limits[0] > limits[1]:
                raise ValueError(f"{name} is [smallest, largest]")
        if self.self_correction.variance[0] > self.self_correction.variance[1]:
            raise ValueError("self_correction.variance is [smallest, largest]")
        if self.crop // STRIDE % (self.gaussian_process.patch or 1):
            raise ValueError(
                f"gaussian_process.patch must divide the crop's {STRIDE} px cells evenly"
            )
        if self.variational and not self.architecture.attention_size:
            raise ValueError("variational needs architecture.attention_size")
        return self

    def inherit(self, architecture: Architecture, card: ModelCard) -> Self:
        """For fine-tuning: the parent's network, plus the parts and limits that it lacks."""
        optional = "density_levels", "attention_size", "max_dilation", "block_share"
        parts = {
            name: getattr(architecture, name) or getattr(self.architecture, name)
            for name in optional
        }
        serving = card.model_dump(include={"objects", "max_side"} - self.model_fields_set)
        return self.model_copy(
            update={"architecture": architecture.model_copy(update=parts), **serving}
        )


def load_recipe(name: str, **overrides: Any) -> Recipe:
    """A built-in recipe or a YAML file. Overrides that are None are ignored."""
    built_in = {path.stem: path for path in sorted(RECIPES.glob("*.yaml"))}
    path = built_in.get(name, Path(name))
    if not path.is_file():
        raise DataError(f"no recipe file at {name} (built-in recipes: {', '.join(built_in)})")
    try:
        fields = yaml.safe_load(yaml_text(path.read_bytes()))
    except yaml.YAMLError as error:
        raise DataError(f"{path} is not valid YAML: {error}") from error
    if not isinstance(fields, dict):
        raise DataError(f"{path} must hold settings as 'name: value' lines")
    return override(fields, name, overrides)


def override(fields: dict[str, Any], name: str, overrides: dict[str, Any]) -> Recipe:
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.keys() & {"minutes", "steps"}:
        fields |= {"minutes": None, "steps": None}
    try:
        return Recipe.model_validate(fields | given)
    except ValidationError as error:
        raise DataError(f"recipe {name}: {describe(error.errors())}") from error

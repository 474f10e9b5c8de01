"""The model card, which every model file carries in its metadata."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict, Field

from densecount.errors import ModelError
from densecount.frames import MAX_SIDE, MIN_SIDE

FORMAT_VERSION = 1
CARD_KEY = "densecount.card"

Precision = Literal["fp32", "fp16", "int8"]


class Source(BaseModel):
    """A data set that a model was trained on."""

    model_config = ConfigDict(frozen=True)

    name: str
    credit: str
    terms: str


class Accuracy(BaseModel):
    """Error of the count over a set of images, in objects unless stated."""

    images: int
    uncounted: int = Field(0, description="Further images that got no count, for a fault.")
    mean_count: float = Field(description="Mean true count.")
    mae: float
    rmse: float
    nae: float | None = Field(description="Mean of |error| / count, over images with objects.")
    bias: float = Field(description="Mean of predicted minus true count.")
    game: list[float] = Field(description="GAME(0) to GAME(3): summed error of 4^level regions.")


class ModelCard(BaseModel):
    model_config = ConfigDict(frozen=True)

    format_version: int = FORMAT_VERSION
    objects: str = Field(description="What the model counts.")
    stride: int = Field(ge=1, le=MIN_SIDE, description="Input pixels per density cell.")
    max_side: int = Field(ge=MIN_SIDE, le=MAX_SIDE, description="Longer frames are shrunk to this.")
    precision: Precision = "fp32"
    data: list[Source] = []
    validation: dict[str, Accuracy] = Field({}, description="Error on held-out training images.")

    @classmethod
    def from_metadata(cls, metadata: Mapping[str, str], path: Path) -> Self:
        if CARD_KEY not in metadata:
            raise ModelError(f"{path} is not a densecount model: it has no model card")
        try:
            fields = json.loads(metadata[CARD_KEY])
            if fields["format_version"] != FORMAT_VERSION:
                raise ModelError(
                    f"{path} has format version {fields['format_version']}, but this densecount "
                    f"reads version {FORMAT_VERSION}: upgrade densecount"
                )
            return cls.model_validate(fields)
        except (ValueError, KeyError, TypeError) as error:
            raise ModelError(f"{path} has a damaged model card: {error}") from error

    def to_metadata(self) -> dict[str, str]:
        return {CARD_KEY: self.model_dump_json()}

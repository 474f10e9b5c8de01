"""The one path from an image to its count: decode, fit, infer, sum."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from densecount import frames
from densecount.contrast import restore_contrast
from densecount.errors import BadInputError, ModelError
from densecount.faults import Fault, find_faults
from densecount.glance import Look
from densecount.runtimes import Density, Runtime
from densecount.selection import RuntimeName, open_runtime


@dataclass(frozen=True, eq=False)
class Frame:
    """An image that is ready for the model."""

    pixels: frames.Pixels  # fitted to the model
    width: int  # of the upright original
    height: int
    faults: list[Fault]


class ZoneCount(TypedDict):
    """A value is null if the frame has no count, or the zone no known size."""

    count: float | None
    per_m2: float | None
    level: str | None  # A to F
    peak_per_m2: NotRequired[float]  # in the densest 2 by 2 metres; needs a calibration
    per_km_lane: NotRequired[float | None]  # of a road, averaged over time


@dataclass(frozen=True, eq=False)
class Result:
    """`count` and `density` are None when `faults` says that the frame shows nothing."""

    count: float | None
    density: Density | None  # [rows, columns], spanning the upright frame; sums to count
    faults: list[Fault]
    width: int
    height: int
    zones: dict[str, ZoneCount] = field(default_factory=dict)


def total(density: Density) -> float:
    return round(float(density.sum(dtype=np.float64)), 3)


class Counter:
    """Counts objects with one model: a shipped name, an ONNX file, an engine or a checkpoint."""

    max_pixels = frames.MAX_PIXELS

    def __init__(
        self, model: str | os.PathLike[str] | Runtime = "people", runtime: RuntimeName = "auto"
    ) -> None:
        if isinstance(model, str | os.PathLike):
            self.runtime, self.name = open_runtime(model, runtime), Path(model).stem
        else:
            self.runtime, self.name = model, model.card.objects
        self.card = self.runtime.card

    def count(self, image: frames.ImageSource, max_side: int | None = None) -> Result:
        """Count in an image file, its bytes, or an RGB uint8 array of [height, width, 3]."""
        frame = self.prepare(image, max_side)
        return self.finish(frame, None if frame.faults else self.infer([frame])[0])

    # The three stages of count(), apart, so that a server can batch the middle one.

    def prepare(self, image: frames.ImageSource, max_side: int | None = None) -> Frame:
        side = self.card.max_side if max_side is None else max_side
        if not frames.MIN_SIDE <= side <= frames.MAX_SIDE:
            limits = f"{frames.MIN_SIDE} to {frames.MAX_SIDE}"
            raise BadInputError(f"max_side must be from {limits}, not {side}")
        side = min(side, self.runtime.max_side)
        pixels, width, height = frames.load_reduced(image, side, self.max_pixels)
        fitted = frames.resize(pixels, *frames.fitted_size(width, height, side, self.card.stride))
        look = Look(fitted)
        return Frame(restore_contrast(look), width, height, find_faults(look))

    def infer(self, batch: Sequence[Frame]) -> Density:
        """Raw maps [N, rows, columns] for frames of one fitted size."""
        return self.runtime.run([frame.pixels for frame in batch])

    def finish(self, frame: Frame, raw: Density | None) -> Result:
        if raw is None:
            return Result(None, None, frame.faults, frame.width, frame.height)
        if not np.isfinite(raw).all():
            raise ModelError(f"model {self.name!r} returned NaN or infinity")
        density = np.maximum(raw, 0)
        return Result(total(density), density, frame.faults, frame.width, frame.height)

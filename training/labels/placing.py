"""A label file's coordinates, as pixels of the upright image."""

import io
from collections.abc import Collection
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from densecount import frames
from densecount.errors import DataError
from training.labels.entry import Entry, Kind
from training.samples import NO_POINTS, Points, outside

Size = tuple[float, float]  # width, height


def as_points(rows: Any, source: object) -> Points:
    try:
        points = np.asarray(rows, np.float64)
        if points.size and (points.shape[1:] != (2,) or not (np.abs(points) < 1e30).all()):
            raise ValueError
    except (TypeError, ValueError):
        raise DataError(f"{source} does not hold rows of two finite numbers, x and y") from None
    return points.reshape(-1, 2).astype(np.float32)


def _alike(first: Size, second: Size) -> bool:
    """Whether one could be the other, resized."""
    return min(first) > 0 and abs(first[0] * second[1] / (first[1] * second[0]) - 1) < 0.02


def _check(entry: Entry, points: Points, size: Size, image: Path) -> None:
    strays = outside(points, *size)
    if outside(points, *size, margin=0.5) or strays > max(1, 0.25 * len(points)):
        raise DataError(
            f"{entry}: {strays} of {len(points)} points lie far outside the "
            f"{size[0]:.0f}x{size[1]:.0f} pixels of {image}"
        )
    if not entry.relative and len(points) > 1 and points.max() <= 1 < min(size) / 20:
        raise DataError(f"{entry}: the points of {image.name} run from 0 to 1; give them in pixels")


def place(
    entry: Entry, kinds: Collection[Kind], image: Path, content: bytes | None
) -> tuple[Points, NDArray[np.bool_] | None]:
    """The points and the mask. Marks are on the upright image, unless they fit only the stored."""
    try:
        with Image.open(io.BytesIO(content) if content else image, formats=frames.FORMATS) as file:
            stored, turn = file.size, frames.turn_of(file)
            if file.format == "TIFF" and turn[0]:  # Pillow gives its upright size
                stored = stored[::-1]
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise DataError(f"cannot read the image {image}: {error}") from error
    upright = stored[::-1] if turn[0] else stored
    parts = (as_points(rows, entry) for kind, rows in entry.marks.items() if kind in kinds)
    points = np.concatenate([NO_POINTS, *parts])

    if entry.size:
        on_stored = not (
            _alike(entry.size, upright) or _alike(entry.size, entry.coded_size or upright)
        )
        if on_stored and not _alike(entry.size, stored):
            raise DataError(
                f"{entry} is for a picture of {entry.size[0]:.0f}x{entry.size[1]:.0f} pixels, "
                f"but {image} has {upright[0]}x{upright[1]}"
            )
    else:
        on_stored = outside(points, *upright) > 0 == outside(points, *stored)
    size = entry.size or (stored if on_stored else upright)
    if entry.relative:
        points = (points * size).astype(np.float32)
    if not entry.strays:
        _check(entry, points, size, image)

    mask = entry.mask(round(size[0]), round(size[1])) if entry.mask else None
    if on_stored:
        points, size = (points / size).astype(np.float32)[:, ::-1], (1, 1)
        points = np.where(turn[1:], 1 - points, points)
        mask = None if mask is None else frames.upright(mask, turn)
    if mask is not None and mask.shape != upright[::-1]:
        mask = np.asarray(cv2.resize(mask, upright, interpolation=cv2.INTER_NEAREST), np.uint8)
    points = (points * np.divide(upright, size)).astype(np.float32)
    return points, None if mask is None else mask.view(np.bool_)

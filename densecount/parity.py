"""Checking that two runtimes count alike."""

from collections.abc import Iterable, Iterator

import cv2
import numpy as np
from numpy.typing import NDArray

from densecount.card import Precision
from densecount.errors import ModelError
from densecount.frames import Pixels
from densecount.runtimes import Runtime

# For one frame: the share by which the count may differ, and the share of the map that may move.
# Each is of the count plus a floor in objects, so that a nearly empty frame is not held to nothing.
_LIMITS: dict[Precision, tuple[float, float, float]] = {
    "fp32": (0.001, 0.002, 0.1),
    "fp16": (0.01, 0.03, 1),
    "int8": (0.05, 0.25, 20),
}


def draw_crowd(width: int, height: int, seed: int = 0) -> Pixels:
    """Figures that grow toward the bottom. On noise a model counts 0, as a broken one may."""
    rng = np.random.default_rng(seed)
    pixels = np.full((height, width, 3), 150, np.uint8)
    places = rng.uniform((0, 0), (width, height), (1 + width * height // 1200, 2)).astype(int)
    for x, y in sorted(places.tolist(), key=lambda place: place[1]):  # the nearest last
        r = 3 + 7 * y // height
        clothes, skin = rng.integers(256, size=3), rng.uniform(0.5, 1) * np.array([235, 185, 155])
        for down, across, tall, colour in (
            (4 * r, 2 * r, 3 * r, clothes.tolist()),
            (0, r, r, (30, 25, 20)),  # hair
            (r // 2, 3 * r // 4, r, skin.tolist()),
        ):
            cv2.ellipse(pixels, (x, y + down), (across, tall), 0, 0, 360, colour, -1, cv2.LINE_AA)
    return pixels


def crowd_batches(shapes: Iterable[tuple[int, int, int]]) -> Iterator[NDArray[np.uint8]]:
    """A batch for each (batch, height, width). No two frames are alike, so stale output shows."""
    seed = 0
    for batch, height, width in shapes:
        yield np.stack([draw_crowd(width, height, seed + index) for index in range(batch)])
        seed += batch


def check_parity(
    reference: Runtime, tested: Runtime, batches: Iterable[NDArray[np.uint8]], limits: Precision
) -> float:
    """The largest difference of a count, in objects. Raises if any frame is past the limits."""
    count_limit, map_limit, floor = _LIMITS[limits]
    worst = 0.0
    for batch in batches:
        for wanted, got in zip(reference.run(batch), tested.run(batch), strict=True):
            count_error = float(abs(got.sum() - wanted.sum()) / (wanted.sum() + floor))
            map_error = float(np.abs(got - wanted).sum() / (wanted.sum() + floor))
            if not (count_error <= count_limit and map_error <= map_limit):  # NaN fails too
                raise ModelError(
                    f"on a {batch.shape[2]}x{batch.shape[1]} frame {tested.name} counts "
                    f"{got.sum():.3f} where {reference.name} counts {wanted.sum():.3f}, "
                    f"and {map_error:.1%} of the map moved"
                )
            worst = max(worst, float(abs(got.sum() - wanted.sum())))
    return worst

"""Frames that show nothing. They get no count, since a blind camera is not an empty platform."""

from typing import Literal

import cv2
import numpy as np

from densecount.frames import Pixels

Fault = Literal["dark", "washed_out", "covered"]

_GRID = 32  # averaging to this many blocks a side removes sensor noise
_MARGIN = 5  # blocks; cameras draw their name, a clock and black bars here
_TOLERANCE = 2  # grey levels
_FLAT_SHARE = 0.9  # the rest may be a "no signal" caption
_GLANCE_ROWS, _GLANCE_TOLERANCE = 96, 20  # fewer rows average less noise away


def _flat_level(pixels: Pixels, tolerance: float) -> float | None:
    """The one grey level of nearly all of the frame, if there is one."""
    height, width = pixels.shape[:2]
    top, left = height * _MARGIN // _GRID, width * _MARGIN // _GRID
    grey = cv2.cvtColor(pixels[top : height - top, left : width - left], cv2.COLOR_RGB2GRAY)
    side = _GRID - 2 * _MARGIN
    blocks = np.sort(cv2.resize(grey, (side, side), interpolation=cv2.INTER_AREA), axis=None)
    level = float(blocks[blocks.size // 2])
    near = np.count_nonzero(np.abs(blocks - level) <= tolerance)
    return level if near >= _FLAT_SHARE * blocks.size else None


def find_faults(pixels: Pixels) -> list[Fault]:
    """Why the frame cannot be counted; empty for a usable one."""
    # A few rows clear most frames. Reading all would take a quarter as long as decoding.
    if _flat_level(pixels[:: max(1, len(pixels) // _GLANCE_ROWS)], _GLANCE_TOLERANCE) is None:
        return []
    if (level := _flat_level(pixels, _TOLERANCE)) is None:
        return []
    return ["dark" if level < 40 else "washed_out" if level > 215 else "covered"]

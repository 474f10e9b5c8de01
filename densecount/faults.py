"""Frames that show nothing. They get no count, since a blind camera is not an empty platform."""

from typing import Literal

import cv2
import numpy as np

from densecount.frames import Pixels

Fault = Literal["dark", "washed_out", "covered"]

_GRID = 32  # averaging to this many blocks a side removes sensor noise
_MIN_CONTRAST = 4  # grey levels


def find_faults(pixels: Pixels) -> list[Fault]:
    """Why the frame cannot be counted; empty for a usable one."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    blocks = cv2.resize(grey, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    # Percentiles, so that a burnt-in clock or a "no signal" caption does not pass for a scene.
    low, middle, high = np.percentile(blocks, (5, 50, 95))
    if high - low >= _MIN_CONTRAST:
        return []
    return ["dark" if middle < 40 else "washed_out" if middle > 215 else "covered"]

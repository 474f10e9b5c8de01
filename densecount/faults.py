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


def find_faults(pixels: Pixels) -> list[Fault]:
    """Why the frame cannot be counted; empty for a usable one."""
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    blocks = cv2.resize(grey, (_GRID, _GRID), interpolation=cv2.INTER_AREA)
    inner = blocks[_MARGIN:-_MARGIN, _MARGIN:-_MARGIN].astype(np.float32)
    level = np.median(inner)
    if np.mean(np.abs(inner - level) <= _TOLERANCE) < _FLAT_SHARE:
        return []
    return ["dark" if level < 40 else "washed_out" if level > 215 else "covered"]

"""Frames that show too little. They get no count, since a blind camera is not an empty platform."""

from typing import Literal

import cv2
import numpy as np

from densecount import contrast
from densecount.glance import GRID, MARGIN, Look, glance, middle, sharpness

# One frame shows the first four. The others are of a camera, over time.
Fault = Literal["dark", "washed_out", "covered", "blurred", "frozen", "silent", "offline"]

_TOLERANCE, _GLANCE_TOLERANCE = 2, 20  # grey levels; fewer rows average less noise away
_FLAT_SHARE = 0.9  # the rest may be a "no signal" caption
_SHADING = 80  # grey levels, from a cover's darkest part to its lightest
_LEAST_SHARP = 0.22  # as with a Gaussian blur of 3.5 px, which loses a third of a crowd

_SIDE = GRID - 2 * MARGIN
_y, _x = np.mgrid[:_SIDE, :_SIDE].reshape(2, -1)
# An orthonormal basis [blocks, 6] of the quadratic surfaces: light that falls off to a side or rim.
_SMOOTH = np.linalg.qr(np.column_stack([_x**0, _x, _y, _x * _y, _x**2, _y**2]))[0]


def _flat_level(grey: cv2.typing.MatLike, tolerance: float) -> float | None:
    """The grey level, if nearly all of the picture is even or smoothly shaded."""
    blocks = cv2.resize(grey, (_SIDE, _SIDE), interpolation=cv2.INTER_AREA).ravel()
    level = float(np.sort(blocks)[blocks.size // 2])
    shaded = _SMOOTH @ (blocks @ _SMOOTH)
    for surface in (level, shaded) if np.ptp(shaded) <= _SHADING else (level,):
        if np.count_nonzero(np.abs(blocks - surface) <= tolerance) >= _FLAT_SHARE * blocks.size:
            return level
    return None


def _blank_level(look: Look) -> float | None:
    if look.contrast < contrast.LEAST:
        return (look.darkest + look.lightest) / 2
    if _flat_level(look.rows, _GLANCE_TOLERANCE) is None:  # which clears most frames
        return None
    return _flat_level(cv2.cvtColor(middle(look.pixels), cv2.COLOR_RGB2GRAY), _TOLERANCE)


def find_faults(look: Look) -> list[Fault]:
    """Why the frame cannot be counted; empty for a usable one."""
    if (level := _blank_level(look)) is not None:
        return ["dark" if level < 40 else "washed_out" if level > 215 else "covered"]
    # Rails may leave no edge along the rows, so the columns must agree.
    turned = look.pixels.swapaxes(0, 1)
    if sharpness(look.rows) < _LEAST_SHARP and sharpness(glance(turned)) < _LEAST_SHARP:
        return ["blurred"]
    return []

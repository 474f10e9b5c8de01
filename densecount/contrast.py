"""Contrast for dim and hazy frames, in which a model would see nobody."""

import cv2
import numpy as np

from densecount.frames import Pixels
from densecount.glance import Look, middle

_WANTED = 100  # grey levels; an ordinary frame spans more
_CLEAR = 90  # haze adds light, so a brighter mean is drawn toward this level
LEAST = 20  # below this, stretching shows little but noise


def restore_contrast(look: Look) -> Pixels:
    """Stretched about its mean colour, so that a tint does not grow."""
    pixels = look.pixels
    if not LEAST <= look.contrast < _WANTED:
        return pixels
    gain, grey = _WANTED / look.contrast, look.rows.mean()
    floor = grey - gain * (grey - look.darkest)
    colour = np.array(cv2.mean(middle(pixels))[:3])
    veil = max(0, grey - _CLEAR) * (1 - 1 / gain)
    shift = np.clip(floor - veil, 0, 255 - _WANTED) - floor
    curves = gain * (np.arange(256)[:, None] - colour) + colour + shift
    return np.asarray(cv2.LUT(pixels, curves.round().clip(0, 255).astype(np.uint8)[None]))

"""Making the same few people look like others.

A model that can recognise each person in its training frames learns to count only them, and
undercounts strangers.
"""

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from densecount.frames import Pixels
from training.samples import Points

GREY = 114  # of pixels outside the image
_TURN_DEGREES, _STRETCH = 20, 0.25
_BENDS, _BEND_PIXELS = 12, 3  # control points a side, and how far each moves


def _recoloured(pixels: Pixels, rng: Generator) -> Pixels:
    hue, saturation, value = cv2.split(cv2.cvtColor(pixels, cv2.COLOR_RGB2HSV_FULL))
    hue = hue + np.uint8(rng.integers(256))  # it wraps round
    saturation = cv2.convertScaleAbs(saturation, alpha=rng.uniform(0.3, 1.6))
    curve = np.cumsum(rng.uniform(0.3, 1, 5))  # rising, so that dark hair stays dark
    tones = np.interp(np.arange(256), np.linspace(0, 255, 6), [0, *255 * curve / curve[-1]])
    channels = [hue, saturation, cv2.LUT(value, tones.astype(np.uint8))]
    return np.asarray(cv2.cvtColor(cv2.merge(channels), cv2.COLOR_HSV2RGB_FULL), np.uint8)


def distort(
    pixels: Pixels, labelled: NDArray[np.float32], points: Points, rng: Generator
) -> tuple[Pixels, NDArray[np.float32], Points]:
    """A square crop turned, stretched, bent and recoloured. Bends are too small to move a label."""
    size = len(pixels)
    turn = cv2.getRotationMatrix2D((0, 0), rng.uniform(-1, 1) * _TURN_DEGREES, 1)[:, :2]
    forward = turn * np.exp(rng.uniform(-1, 1) * _STRETCH * np.array([0.5, -0.5]))
    moved = ((points - size / 2) @ forward.T + size / 2).astype(np.float32)

    centres = np.dstack(np.meshgrid(*[np.arange(size) + 0.5 - size / 2] * 2))
    sources = (centres @ np.linalg.inv(forward).T + size / 2 - 0.5).astype(np.float32)
    bends = rng.uniform(-_BEND_PIXELS, _BEND_PIXELS, (_BENDS, _BENDS, 2)).astype(np.float32)
    bent = sources + cv2.resize(bends, (size, size), interpolation=cv2.INTER_CUBIC)
    pixels = _recoloured(pixels, rng)
    picture = cv2.remap(
        pixels, bent[..., 0], bent[..., 1], cv2.INTER_LINEAR, borderValue=[GREY] * 3
    )
    region = cv2.remap(labelled, sources[..., 0], sources[..., 1], cv2.INTER_NEAREST)
    kept = ((moved >= 0) & (moved < size)).all(axis=1)
    return np.asarray(picture, np.uint8), np.asarray(region, np.float32), moved[kept]

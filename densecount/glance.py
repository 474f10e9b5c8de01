"""Cheap measures of a frame, from a few rows. All rows would take a quarter of a decoding."""

import cv2
import numpy as np

from densecount.frames import Pixels

GRID = 32  # averaging to this many blocks a side removes sensor noise
MARGIN = 5  # blocks; cameras draw their name, a clock and black bars here
_ROWS = 96
_RUN = 8  # pixels that are averaged against noise
_SHORT, _LONG = 2, 16  # pixels, in a frame of about 1024


def middle(pixels: Pixels) -> Pixels:
    height, width = pixels.shape[:2]
    top, left = height * MARGIN // GRID, width * MARGIN // GRID
    return pixels[top : height - top, left : width - left]


def glance(pixels: Pixels) -> Pixels:
    """Some rows of the frame's middle, in grey."""
    rows = middle(pixels[:: max(1, len(pixels) // _ROWS)])
    return np.asarray(cv2.cvtColor(rows, cv2.COLOR_RGB2GRAY), np.uint8)


def _quantiles(grey: cv2.typing.MatLike, *shares: float) -> list[int]:
    below = cv2.calcHist([grey], [0], None, [256], [0, 256]).cumsum()
    return [int(below.searchsorted(share * below[-1])) for share in shares]


def tones(rows: Pixels) -> list[int]:
    """The darkest and the lightest grey level, less a hundredth of the rows at each end."""
    return _quantiles(cv2.blur(rows, (_RUN, 1)), 0.01, 0.99)


class Look:
    """A frame, with the measures that its faults and its contrast both need."""

    def __init__(self, pixels: Pixels) -> None:
        self.pixels, self.rows = pixels, glance(pixels)
        self.darkest, self.lightest = tones(self.rows)
        self.contrast = self.lightest - self.darkest


def sharpness(rows: Pixels) -> float:
    """How much of the strongest edges' rise comes within two pixels: 1/8 for a ramp, up to 1."""
    step = max(1, rows.shape[1] // 700)
    if rows.shape[1] < 2 * _LONG:
        return 1
    (short,), (long,) = (
        _quantiles(cv2.absdiff(rows[:, span:], rows[:, :-span]), 0.999)
        for span in (step * _SHORT, step * _LONG)
    )
    return short / long if long else 1

"""A density map drawn over its frame."""

import cv2
import numpy as np

from densecount.frames import Pixels
from densecount.runtimes import Density

FULL_SCALE = 0.5  # objects per cell. Fixed, so that a colour means the same in every frame.


def heatmap_png(pixels: Pixels, density: Density | None) -> bytes:
    """A PNG of the frame's size; the bare frame if there is no map."""
    picture = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if density is not None:
        levels = (255 * np.sqrt(np.minimum(density / FULL_SCALE, 1))).astype(np.uint8)
        spread = cv2.resize(levels, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        opacity = np.minimum(spread * np.float32(1 / 100), np.float32(0.65))
        colours = cv2.applyColorMap(spread, cv2.COLORMAP_TURBO)
        picture = cv2.blendLinear(colours, picture, opacity, 1 - opacity)
    return cv2.imencode(".png", picture)[1].tobytes()

"""Maps drawn over their frame."""

import cv2
import numpy as np
from numpy.typing import NDArray

from densecount.frames import Pixels
from densecount.runtimes import Density

FULL_SCALE = 0.5  # objects per cell. Fixed, so that a colour means the same in every frame.


def heatmap_bgr(pixels: Pixels, density: Density | None) -> Pixels:
    """A picture of the frame's size, in OpenCV's order; the bare frame if there is no map."""
    picture = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    if density is not None:
        levels = (255 * np.sqrt(np.minimum(density / FULL_SCALE, 1))).astype(np.uint8)
        spread = cv2.resize(levels, pixels.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        opacity = np.minimum(spread * np.float32(1 / 100), np.float32(0.65))
        colours = cv2.applyColorMap(spread, cv2.COLORMAP_TURBO)
        picture = cv2.blendLinear(colours, picture, opacity, 1 - opacity)
    return np.asarray(picture, np.uint8)


def heatmap_png(pixels: Pixels, density: Density | None) -> bytes:
    return cv2.imencode(".png", heatmap_bgr(pixels, density))[1].tobytes()


def dilation_png(pixels: Pixels, dilation: NDArray[np.float32]) -> bytes:
    """The frame in grey, coloured by a map of distances in pixels, above a legend."""
    height, width = pixels.shape[:2]
    low, high = np.floor(dilation.min()), np.floor(dilation.max()) + 1
    levels = (255 * (dilation - low) / (high - low)).astype(np.uint8)
    colours = cv2.applyColorMap(cv2.resize(levels, (width, height)), cv2.COLORMAP_TURBO)
    grey = np.dstack([cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)] * 3)
    bar = max(20, width // 40)
    ramp = np.tile(np.linspace(0, 255, width).astype(np.uint8), (bar, 1))
    legend = cv2.applyColorMap(ramp, cv2.COLORMAP_TURBO)
    font, scale = cv2.FONT_HERSHEY_SIMPLEX, bar / 40
    right = width - cv2.getTextSize(f"{high:.0f} px", font, scale, 1)[0][0] - 4
    for value, x in ((low, 4), (high, right)):
        at = x, round(0.75 * bar)
        cv2.putText(legend, f"{value:.0f} px", at, font, scale, (255, 255, 255), 1, cv2.LINE_AA)
    picture = np.vstack([cv2.addWeighted(colours, 0.55, grey, 0.45, 0), legend])
    return cv2.imencode(".png", picture)[1].tobytes()

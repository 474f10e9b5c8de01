"""What the GPU runtimes share: a few shapes are prepared once, and the rest run one by one.

No frame is padded to fit a prepared shape, since that changes its count.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from densecount.card import ModelCard
from densecount.frames import MAX_SIDE, fitted_size
from densecount.runtimes import Density, Frames

# Width and height. Fitting makes the first two stand for all larger 16:9 and 4:3 frames.
CAMERA_SIZES = (1920, 1080), (1600, 1200), (704, 576), (640, 480), (640, 360)
_BATCHES = 4, 1


class Shape(NamedTuple):
    batch: int
    height: int
    width: int


def fixed_shapes(card: ModelCard, sizes: Iterable[tuple[int, int]] = ()) -> list[Shape]:
    """The shapes in which frames of the usual sizes, and of `sizes`, reach the model."""
    fitted = {fitted_size(*size, card.max_side, card.stride) for size in (*CAMERA_SIZES, *sizes)}
    return sorted(Shape(batch, height, width) for width, height in fitted for batch in _BATCHES)


class GpuRuntime(ABC):
    on_gpu = True
    batch_pixels = 2**23
    max_side = MAX_SIDE

    def __init__(self, shapes: Iterable[Shape]) -> None:
        self._shapes = frozenset(shapes)
        self._lock = threading.Lock()  # the buffers serve one run at a time

    def run(self, frames: Frames) -> Density:
        height, width = frames[0].shape[:2]
        batches = [n for n in _BATCHES if Shape(n, height, width) in self._shapes]
        maps = []
        with self._lock:
            while len(frames):
                batch = next((n for n in batches if n <= len(frames)), 1)
                run = self._run_fixed if batches else self._run_any
                maps.append(run(Shape(batch, height, width), frames[:batch]))
                frames = frames[batch:]
        return np.concatenate(maps)

    @abstractmethod
    def _run_fixed(self, shape: Shape, frames: Frames) -> Density:
        """Maps, in memory of their own, for one of the prepared shapes."""

    @abstractmethod
    def _run_any(self, shape: Shape, frames: Frames) -> Density:
        """The same for one frame of any size."""

"""One frame with its labels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from densecount import frames
from densecount.errors import DataError

Points = NDArray[np.float32]  # [K, 2]: x, y in pixels from the upright image's top left corner
Split = Literal["train", "val", "test"]
T = TypeVar("T")

NO_POINTS: Points = np.empty((0, 2), np.float32)
MAX_PIXELS = 85_000_000  # NWPU's largest photograph has 77 million


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    points: Points
    domain: str
    mask: NDArray[np.bool_] | None = None  # [H, W]: True where objects are labelled
    content: bytes | None = None  # the encoded frame, if it is from a video and `image` only a name
    split: Split | None = None
    camera: str | None = None  # "" if it has no name; None in a set of separate photographs
    objects: str | None = None  # what the points mark, if their classes' names tell

    def load(self) -> frames.Pixels:
        return frames.load(self.content or self.image, MAX_PIXELS)

    @property
    def view(self) -> str:
        """The camera's name, or else the set's."""
        return self.camera or self.domain


def grouped(items: Iterable[T], key: Callable[[T], str]) -> dict[str, list[T]]:
    groups: dict[str, list[T]] = {}
    for item in items:
        groups.setdefault(key(item), []).append(item)
    return dict(sorted(groups.items()))


def by_domain(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    return grouped(samples, lambda sample: sample.domain)


def outside(points: Points, width: float, height: float, margin: float = 0.05) -> int:
    """How many points lie further than `margin` of the frame beyond an edge."""
    return int((np.abs(points / (width, height) - 0.5) > 0.5 + margin).any(axis=1).sum())


def check_points(sample: Sample, width: int, height: int) -> None:
    """Public sets have a few stray points; many mean that the labels are for another size."""
    if (strays := outside(sample.points, width, height)) > max(5, 0.25 * len(sample.points)):
        raise DataError(
            f"{sample.image}: {strays} of {len(sample.points)} points lie far outside its "
            f"{width}x{height} pixels; was it resized or rotated after labelling?"
        )

"""What a label file says about one image, before that image is found."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Mask = NDArray[np.uint8]  # [H, W]: 1 where objects are labelled


class Kind(NamedTuple):
    """How some objects were marked."""

    label: str = ""
    box: bool = False


@dataclass(eq=False)
class Entry:
    file: Path  # the label file
    image: str  # a path or a name, with or without its suffix
    part: str = ""  # of the file, such as "task 7"
    # Rows of x and y: points, or the centres of boxes.
    marks: dict[Kind, Any] = field(default_factory=lambda: defaultdict(list))
    outlines: set[str] = field(default_factory=set)  # classes of polygons, which are not counted
    size: tuple[float, float] | None = None  # the width and height on which the marks were made
    coded_size: tuple[int, int] | None = None  # of a video, whose pixels may be oblong
    relative: bool = False  # marks run from 0 to 1
    mask: Callable[[int, int], Mask] | None = None  # takes that width and height
    top: float = math.inf  # the upper edge of the highest box
    subset: str = ""
    camera: str | None = ""  # "" if it is to be told from the image's name; else as in a Sample
    video: tuple[str | None, int] | None = (
        None  # its file ("" if unnamed; None if unsure) and frame
    )
    optional: bool = False  # its image need not exist
    strays: bool = False  # of a public set, where a few points lie anywhere

    def __str__(self) -> str:
        return f"{self.file}, {self.part}" if self.part else str(self.file)

    def add_point(self, label: object, x: Any, y: Any) -> None:
        self.marks[Kind(str(label))].append((float(x), float(y)))

    def add_box(self, label: object, xs: list[Any], ys: list[Any]) -> None:
        """Given by opposite corners, or by its whole outline."""
        x, y = ((min(map(float, side)) + max(map(float, side))) / 2 for side in (xs, ys))
        self.marks[Kind(str(label), box=True)].append((x, y))
        self.top = min(self.top, *map(float, ys))

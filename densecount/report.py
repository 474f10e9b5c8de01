"""`densecount count`: counting files and folders, and printing each result."""

import itertools
import json
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray
from typer import format_filename

from densecount import frames
from densecount.counter import Counter, Result
from densecount.errors import BadInputError, DataError
from densecount.files import write_atomically
from densecount.footage import DILATION, HEATMAP, Shot, files_of, shots_of
from densecount.heatmap import dilation_png, heatmap_png
from densecount.series import Row

if TYPE_CHECKING:  # shapely is slow to load
    from densecount.zones import View


def _row(path: Path, shot: Shot, result: Result) -> Row:
    row: Row = {"path": str(path), "count": result.count, "faults": result.faults}
    row["image"] = {"width": result.width, "height": result.height}
    if shot.time_s is not None:
        row["time_s"] = shot.time_s
    return row | ({"zones": result.zones} if result.zones else {})


def _line(row: Row) -> str:
    words = [format_filename(row["path"])]
    words += [f"{row['time_s']:.2f} s"] if "time_s" in row else []
    if row["count"] is None:
        return "\t".join([*words, f"unknown ({', '.join(row['faults'])})"])
    words.append(str(row["count"]))
    for name, zone in row.get("zones", {}).items():
        words.append(f"{name}: {zone['count']}" + (f" ({zone['level']})" if zone["level"] else ""))
    return "\t".join(words)


@contextmanager
def _progress(files: int) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the files done. Only a terminal shows it."""
    if not sys.stderr.isatty():
        yield lambda _: None
        return
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True, soft_wrap=True)
    with Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty()) as bar:
        task = bar.add_task("counting", total=files)
        yield lambda done: bar.update(task, completed=done)


@dataclass
class Report:
    counter: Counter
    view: "View | None"
    as_json: bool
    heatmaps: Path | None
    dilation: Callable[[frames.Pixels], NDArray[np.float32]] | None
    max_side: int | None
    rows: list[Row] = field(default_factory=list)
    failed: bool = False
    _stems: set[str] = field(default_factory=set)

    def count(self, paths: Iterable[Path], rate: float, every: int) -> None:
        """Print a line for each frame. A bad file is reported, and the rest are counted."""
        files: list[Path] = []
        for given in paths:
            if not (found := files_of(given, every)):
                self._fail(f"{given}: no images or videos in this folder")
            files += found
        with _progress(len(files)) as show:
            for number, path in enumerate(files):
                try:
                    for done in self._count_file(path, rate):
                        show(number + done)
                except (BadInputError, DataError) as error:
                    self._fail(error)

    def _fail(self, cause: object) -> None:
        print(f"error: {cause}", file=sys.stderr)
        self.failed = True

    def _count_file(self, path: Path, rate: float) -> Iterator[float]:
        stems = (f"{path.stem}-{n}" if n > 1 else path.stem for n in itertools.count(1))
        stem = next(stem for stem in stems if stem.lower() not in self._stems)
        if self.view:
            self.view.restart()
        for shot in shots_of(path, rate):
            result = self.counter.count(shot.image, self.max_side)
            if self.view:
                result = self.view.apply(result, shot.time_s)
            self.rows.append(row := _row(path, shot, result))
            print(json.dumps(row) if self.as_json else _line(row), flush=True)
            if self.heatmaps:
                self._stems.add(stem.lower())
                at = "" if shot.time_s is None else f".{shot.time_s:010.3f}s"
                self._draw(f"{self.heatmaps / stem}{at}", frames.load(shot.image), result)
            yield shot.done

    def _draw(self, stem: str, pixels: frames.Pixels, result: Result) -> None:
        write_atomically(Path(stem + HEATMAP), heatmap_png(pixels, result.density))
        if self.dilation:
            fitted = self.counter.prepare(pixels, self.max_side).pixels
            distances = self.dilation(fitted) * np.float32(result.width / fitted.shape[1])
            write_atomically(Path(stem + DILATION), dilation_png(pixels, distances))

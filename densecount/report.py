"""`densecount count`: counting files and folders, and printing each result."""

import itertools
import json
import sys
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from typer import format_filename

from densecount import frames
from densecount.counter import Counter, Result
from densecount.errors import BadInputError
from densecount.files import files_below, write_atomically
from densecount.heatmap import dilation_png, heatmap_png

_HEATMAP, _DILATION = ".heatmap.png", ".dilation.png"
_UNREADABLE = {".avif", ".gif", ".heic", ".heif"}  # pictures all the same: report, never skip


def _images(path: Path) -> list[Path]:
    """The file itself, or the images in and below a folder, less hidden ones and heat maps."""
    files = files_below(path, frames.SUFFIXES | _UNREADABLE)
    return [file for file in files if file == path or not file.name.endswith((_HEATMAP, _DILATION))]


def _line(path: Path, result: Result, as_json: bool) -> str:
    if as_json:
        size = {"width": result.width, "height": result.height}
        return json.dumps(
            {"path": str(path), "count": result.count, "faults": result.faults, "image": size}
        )
    count = f"unknown ({', '.join(result.faults)})" if result.count is None else result.count
    return f"{format_filename(path)}\t{count}"


def count_files(
    counter: Counter,
    paths: Iterable[Path],
    *,
    as_json: bool,
    heatmaps: Path | None,
    dilation: Callable[[frames.Pixels], NDArray[np.float32]] | None,
    max_side: int | None,
) -> bool:
    """Print a line for each image. A bad file is reported and skipped; True if there was none."""
    all_good = True
    taken: set[str] = set()
    for given in paths:
        if not (images := _images(given)):
            print(f"error: {given}: no images in this folder", file=sys.stderr)
            all_good = False
        for path in images:
            try:
                pixels = frames.load(path)
            except BadInputError as error:
                print(f"error: {error}", file=sys.stderr)
                all_good = False
                continue
            result = counter.count(pixels, max_side)
            print(_line(path, result, as_json), flush=True)
            if heatmaps:
                stems = (f"{path.stem}-{n}" if n > 1 else path.stem for n in itertools.count(1))
                stem = next(stem for stem in stems if stem.lower() not in taken)
                taken.add(stem.lower())
                write_atomically(heatmaps / (stem + _HEATMAP), heatmap_png(pixels, result.density))
                if dilation:
                    fitted = counter.prepare(pixels, max_side).pixels
                    distances = dilation(fitted) * np.float32(result.width / fitted.shape[1])
                    write_atomically(heatmaps / (stem + _DILATION), dilation_png(pixels, distances))
    return all_good

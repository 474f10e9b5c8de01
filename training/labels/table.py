"""CSV files with a row for each point."""

import csv
from collections.abc import Iterator
from pathlib import Path

from densecount import frames
from training.labels.entry import Entry
from training.labels.text import read_text

_TITLE_LINES = 10  # the header may come after a title
_HEADINGS = {
    "image": "image img file filename file_name image_name image_path path frame name",
    "x": "x",
    "y": "y",
    "label": "label class",
    "camera": "camera",
    "size": "w width",
}


def _columns(first_row: list[str]) -> dict[str, int]:
    words = [word.strip().lower().replace(" ", "_") for word in first_row]
    return {
        column: words.index(found[0])
        for column, headings in _HEADINGS.items()
        if (found := [heading for heading in headings.split() if heading in words])
    }


def _header(lines: list[str]) -> tuple[str, dict[str, int], int, int] | None:
    """The delimiter, the columns, their number, and how many lines come before the points."""
    for number, line in enumerate(lines[:_TITLE_LINES]):
        delimiter = max(",;\t", key=line.count)
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
        if {"x", "y"} <= (columns := _columns(cells)).keys():
            if "size" in columns:
                raise ValueError("it holds boxes, whose x and y may be a corner: give centres only")
            return delimiter, columns, len(cells), number + 1
        if not number and len(cells) == 3 and Path(cells[0]).suffix.lower() in frames.SUFFIXES:
            return delimiter, {"image": 0, "x": 1, "y": 2}, 3, 0
    return None


def read_csv(path: Path) -> Iterator[Entry]:
    lines = read_text(path).splitlines(keepends=True)
    if not (header := _header(lines)):
        return
    delimiter, columns, width, start = header
    rows = csv.reader(lines[start:], delimiter=delimiter, skipinitialspace=True)
    # Without a column of images, the file is named after its one image.
    entries = {} if "image" in columns else {path.stem: Entry(path, path.stem)}
    for number, row in enumerate(rows, start + 1):
        if not any(cell.strip() for cell in row):
            continue
        if any(cell.strip() for cell in row[width:]):
            raise ValueError(f"row {number} has more cells than the header")
        cells = {name: row[index].strip() for name, index in columns.items() if index < len(row)}
        image = cells.get("image", path.stem)
        first = Entry(path, image, f"row {number}", camera=cells.get("camera", ""))
        entry = entries.setdefault(image, first)
        x, y = (cells.get(axis, "").replace(",", ".") for axis in "xy")
        try:
            if x or y:
                entry.add_point(cells.get("label", ""), x, y)
        except ValueError:
            raise ValueError(f"row {number}: x and y must be numbers, not {x!r}, {y!r}") from None
    yield from entries.values()

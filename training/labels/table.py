"""CSV files with a row for each point."""

import csv
import io
from collections.abc import Iterator
from pathlib import Path

from densecount import frames
from training.labels.entry import Entry
from training.labels.text import read_text

_HEADINGS = {
    "image": "image img file filename file_name image_name image_path path frame name",
    "x": "x",
    "y": "y",
    "label": "label class",
    "camera": "camera",
}


def _columns(first_row: list[str]) -> dict[str, int]:
    words = [word.strip().lower().replace(" ", "_") for word in first_row]
    return {
        column: words.index(found[0])
        for column, headings in _HEADINGS.items()
        if (found := [heading for heading in headings.split() if heading in words])
    }


def read_csv(path: Path) -> Iterator[Entry]:
    text = read_text(path).lstrip("\n")
    delimiter = max(",;\t", key=text.partition("\n")[0].count)
    rows = list(csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True)) or [[]]
    columns, start = _columns(rows[0]), 1
    if len(rows[0]) == 3 and Path(rows[0][0]).suffix.lower() in frames.SUFFIXES:
        columns, start = {"image": 0, "x": 1, "y": 2}, 0
    if not {"x", "y"} <= columns.keys():
        return
    # Without a column of images, the file is named after its one image.
    entries = {} if "image" in columns else {path.stem: Entry(path, path.stem)}
    for number, row in enumerate(rows[start:], start + 1):
        if not any(cell.strip() for cell in row):
            continue
        if any(cell.strip() for cell in row[len(rows[0]) :]):
            raise ValueError(f"row {number} has more cells than the first")
        cells = {name: row[index].strip() for name, index in columns.items() if index < len(row)}
        image = cells.get("image", path.stem)
        entry = entries.setdefault(image, Entry(path, image, camera=cells.get("camera", "")))
        x, y = (cells.get(axis, "").replace(",", ".") for axis in "xy")
        try:
            if x or y:
                entry.add_point(cells.get("label", ""), x, y)
        except ValueError:
            raise ValueError(f"row {number}: x and y must be numbers, not {x!r}, {y!r}") from None
    yield from entries.values()

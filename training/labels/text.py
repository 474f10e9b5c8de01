"""A text file for each image: YOLO, JHU-Crowd++ and TRANCOS."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import yaml

from densecount.errors import DataError
from training.labels import matlab
from training.labels.entry import Entry, Kind
from training.labels.names import split_named

_NUMBERS = re.compile(r"[-+.,\deE\s]+")
_NAME_FILES = "data.yaml", "data.yml", "dataset.yaml", "classes.txt", "obj.names"


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise DataError(f"{path} is not UTF-8 text: save it as UTF-8") from error


def class_names(folder: Path) -> dict[int, str]:
    """YOLO's, from the nearest file of names at most two folders up."""
    for place in [folder, *folder.resolve().parents[:2]]:
        for path in filter(Path.is_file, (place / name for name in _NAME_FILES)):
            text = read_text(path)
            is_yaml = path.suffix.startswith(".y")
            names = yaml.safe_load(text).get("names", []) if is_yaml else text.splitlines()
            pairs = names.items() if isinstance(names, dict) else enumerate(names)
            return {int(number): str(name).strip() for number, name in pairs}
    return {}


def holds_labels(path: Path, has_image: bool) -> bool:
    """Read-me files, class names and lists of a split's images end in .txt too."""
    if has_image:
        return True
    start = path.read_bytes()[:1000].decode("utf-8-sig", "replace")
    is_list = split_named(path.stem) or path.stem.lower() in ("classes", "image_labels", "trainval")
    return not is_list and bool(_NUMBERS.fullmatch(start.strip()))


def read_txt(path: Path, names: dict[int, str]) -> Iterator[Entry]:
    lines = filter(str.strip, read_text(path).splitlines())
    rows = [[float(word) for word in line.split()] for line in lines]
    entry, mask_file = Entry(path, path.stem), path.with_name(f"{path.stem}mask.mat")
    if mask_file.exists():  # TRANCOS
        mask = (np.asarray(matlab.load(mask_file)["BW"]) > 0).astype(np.uint8)
        entry.mask = lambda width, height: mask
    if entry.mask or path.parent.name == "gt":  # JHU-Crowd++ adds a size, occlusion and blur
        entry.marks[Kind()], entry.camera, entry.strays = [row[:2] for row in rows], None, True
    elif rows and all(len(row) == 2 for row in rows):
        entry.marks[Kind()] = rows
    else:
        entry.relative = True
        for number, *values in rows:
            if len(values) < 4 or not number.is_integer():
                raise ValueError("a row is not YOLO's: class, x, y, width, height")
            # A box may be followed by a confidence or by key points; an outline has even length.
            corners = values if len(values) > 5 and len(values) % 2 == 0 else values[:2]
            entry.add_box(names.get(int(number), int(number)), corners[::2], corners[1::2])
    yield entry

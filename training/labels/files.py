"""Telling label files from others, by their content."""

import csv
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from pathlib import Path
from xml.etree.ElementTree import ParseError

import yaml

from densecount.errors import DataError
from training.labels import cvat, json_files, matlab, table, text
from training.labels.entry import Entry
from training.labels.images import Images

_READERS: dict[str, Callable[[Path], Iterator[Entry]]] = {
    ".xml": cvat.read_xml,
    ".json": json_files.read_json,
    ".csv": table.read_csv,
    ".tsv": table.read_csv,
    ".mat": matlab.read_mat,
}
SUFFIXES = frozenset({*_READERS, ".txt"})
_MALFORMED = ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RuntimeError


def read_entries(paths: Iterable[Path], images: Images, yolo: Path | None) -> list[Entry]:
    """A file of another kind gives none. A damaged one is an error, since it may be labels."""
    entries: list[Entry] = []
    yolo_for = cache(lambda folder: text.read_yolo(yolo) if yolo else text.yolo_near(folder))
    for path in paths:
        try:
            if (suffix := path.suffix.lower()) in _READERS:
                entries += _READERS[suffix](path)
            elif suffix == ".txt" and text.holds_labels(path, path.stem in images):
                entries += text.read_txt(path, yolo_for(path.parent))
        except (*_MALFORMED, ParseError, csv.Error, yaml.YAMLError) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise DataError(f"cannot read labels from {path}: {cause}") from error
    return entries

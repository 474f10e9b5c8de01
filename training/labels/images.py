"""Finding the image that a label file names."""

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from pathlib import Path, PurePosixPath

from densecount import frames
from densecount.errors import DataError
from training.labels.entry import Entry
from training.labels.names import UPLOAD_PREFIX, split_among


def _key(stem: str) -> str:
    """macOS stores an accented letter as two characters, and tools may write it as one."""
    return unicodedata.normalize("NFC", stem).lower()


def _shared(first: Iterable[str], second: Iterable[str]) -> int:
    """How many words the two begin with alike."""
    pairs = zip(first, second, strict=False)
    return len(list(takewhile(lambda pair: pair[0].lower() == pair[1].lower(), pairs)))


class Images:
    """The images below a folder. Of a tool's paths, made on another machine, the ends count."""

    def __init__(self, root: Path, files: Iterable[Path]) -> None:
        self.root = root
        self.paths = [file for file in files if file.suffix.lower() in frames.SUFFIXES]
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for path in self.paths:
            self._by_stem[_key(path.stem)].append(path)

    def __contains__(self, stem: str) -> bool:
        return _key(stem) in self._by_stem

    def find(self, entry: Entry) -> Path | None:
        name = PurePosixPath(entry.image.strip().replace("\\", "/"))
        stem = name.stem if name.suffix.lower() in frames.SUFFIXES else name.name
        near = [entry.subset, *entry.file.relative_to(self.root).with_suffix("").parts]
        split = split_among(near)

        def fit(image: Path) -> tuple[int, ...]:
            folders = image.parent.relative_to(self.root).parts
            return (
                _shared(folders[::-1], name.parent.parts[::-1]),
                len({word.lower() for word in folders} & {word.lower() for word in near}),
                image.parent == entry.file.parent,
                split_among(folders) == split,
                image.name == name.name,
            )

        if stem != name.name and (exact := entry.file.parent / name).is_file():
            return exact
        stems = _key(stem), UPLOAD_PREFIX.sub("", _key(stem))
        found = [
            image
            for image in self._by_stem.get(stems[0]) or self._by_stem.get(stems[1], [])
            # Names repeat between splits, and a lost image must not be replaced by its namesake.
            if not split or split_among(image.parent.relative_to(self.root).parts) in (None, split)
        ]
        found.sort(key=fit, reverse=True)
        if len(found) > 1 and fit(found[0]) == fit(found[1]):
            raise DataError(f"{entry}: {entry.image} could be {found[0]} or {found[1]}")
        return found[0] if found else None

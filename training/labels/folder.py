"""A folder of images and label files, in any arrangement, as samples."""

import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path, PurePath, PureWindowsPath
from typing import NamedTuple

from densecount import frames, video
from densecount.errors import DataError
from densecount.files import files_below
from densecount.footage import is_output
from training.labels import classes, files, known_sets, names
from training.labels.entry import Entry
from training.labels.images import LABEL_FOLDERS, Images
from training.labels.placing import place
from training.labels.text import read_text
from training.samples import Sample, Split

logger = logging.getLogger(__name__)

_RANKS = None, "train", "val", "test"  # where files disagree on a split, the later one holds


class _Found(NamedTuple):
    entry: Entry
    image: Path
    content: bytes | None = None


def _from_video(entries: list[Entry], videos: Sequence[Path]) -> Iterator[_Found]:
    """For the entries of one label file. A job's export does not name its video."""
    source = entries[0].video[0] if entries[0].video else None
    named = source and PureWindowsPath(source).name.lower()
    beside = [path for path in videos if path.parent == entries[0].file.parent]
    paths = [path for path in [*beside, *videos] if path.name.lower() == named]
    if not paths and (named != "" or len(paths := beside) != 1):
        if needed := [entry for entry in entries if not entry.optional]:
            raise DataError(f"{needed[0]} has no image: {needed[0].image!r} was not found")
        return
    every = -(-len(entries) // video.MOST_FRAMES)
    wanted = {entry.video[1]: entry for entry in entries[::every] if entry.video}
    for number, still in enumerate(video.decode(paths[0])):
        if entry := wanted.pop(number, None):
            entry.size, entry.coded_size = entry.size or still.coded_size, still.coded_size
            yield _Found(entry, paths[0] / f"frame_{number:06}", still.as_jpeg())
        if not wanted:
            return
    raise DataError(f"{entries[0]} labels frame {min(wanted)}, but {paths[0]} ends before it")


def _with_images(entries: Sequence[Entry], images: Images) -> Iterator[_Found]:
    lost: dict[Path, list[Entry]] = {}
    for entry in entries:
        if image := images.find(entry):
            yield _Found(entry, Path(os.path.normpath(image)))
        else:
            lost.setdefault(entry.file, []).append(entry)
    for group in lost.values():
        yield from _from_video(group, images.videos)


def _tail(path: PurePath, folders: int) -> tuple[str, ...]:
    return tuple(word.lower() for word in (*path.parent.parts, path.stem)[-folders - 1 :])


def _listed_splits(paths: Sequence[Path]) -> dict[tuple[str, ...], Split]:
    """From lists such as NWPU's val.txt and TRANCOS's training.txt, by folder and stem or stem."""
    return {
        _tail(PureWindowsPath(name), folders): split
        for path in paths
        if path.suffix.lower() == ".txt" and (split := names.split_named(path.stem))
        for line in filter(str.strip, read_text(path).splitlines())
        for name in (line.strip(), line.split()[0])
        for folders in (0, 1)
    }


def _backgrounds(found: Sequence[_Found], images: Images) -> list[_Found]:
    """Images without labels beside labelled ones. Only YOLO defines them as empty."""
    labelled = {item.image for item in found}
    entries = {item.image.parent: item.entry for item in found}
    rest = [
        path
        for path in images.paths
        if path.parent in entries and path not in labelled
        if not (path.stem.endswith("dots") or is_output(path))
    ]
    yolo = {folder for folder, e in entries.items() if e.relative and e.file.suffix == ".txt"}
    empty = [path for path in rest if path.parent in yolo]
    if surplus := Counter(path.parent for path in empty) - Counter(p.parent for p in labelled):
        raise DataError(
            f"most images in {min(surplus)} have no label file: "
            "give each one with nobody in it an empty file, and move the others away"
        )
    if rest:
        fate = "count as empty, as in YOLO" if empty else "are left out"
        logger.warning("%d images without labels, such as %s, %s", len(rest), rest[0], fate)
    return [_Found(Entry(entries[path.parent].file, path.name), path) for path in empty]


def read_set(path: Path, wanted: classes.Wanted) -> list[Sample]:
    """Every split of a folder, or what one label file in it holds. None if no file is labels."""
    path = Path(os.path.abspath(path))  # noqa: PTH100 (a link keeps its own name)
    yolo = path if path.suffix.lower() in (".yaml", ".yml") and path.is_file() else None
    path = path.parent if yolo else path
    root = path if path.is_dir() else path.parent
    if root.name.lower() in LABEL_FOLDERS and not files_below(root, frames.SUFFIXES):
        root = root.parent
    paths = files_below(root, frames.SUFFIXES | frames.VIDEO_SUFFIXES | files.SUFFIXES)
    images, given = Images(root, paths), (file for file in paths if file.is_relative_to(path))
    entries = files.read_entries(given, images, yolo)
    kinds = classes.choose(entries, wanted, path)
    found = list(_with_images(entries, images))
    found += _backgrounds(found, images)

    if road := known_sets.road_set([item.image for item in found]):
        logger.warning("%s omits distant vehicles: using the rows from its highest box down", road)
        for item in found:
            item.entry.mask = partial(known_sets.near_rows, item.entry.top)

    listed = _listed_splits(paths)
    within = [
        image.relative_to(root) if image.is_relative_to(root) else PurePath(image.name)
        for _, image, _ in found
    ]
    home = root.parent if names.split_named(root.name) else root
    objects = classes.objects_of(kinds)
    samples: dict[Path, tuple[Sample, Entry]] = {}
    for item, short, camera in zip(found, within, names.cameras_of(within), strict=True):
        entry, image, content = item
        points, mask = place(entry, kinds, image, content)
        folders = *short.parent.parts[::-1], *entry.file.parent.relative_to(root).parts, root.name
        own_file = entry.file.stem.lower() == image.stem.lower()
        words = entry.subset, *folders, "" if own_file else entry.file.stem
        sample = Sample(
            image=image,
            points=points,
            domain=road or home.name,
            objects=objects,
            mask=mask,
            content=content,
            split=names.split_among(words)
            or listed.get(_tail(image, 1))
            or listed.get(_tail(image, 0)),
            camera=camera if entry.camera == "" else entry.camera,
        )
        # NWPU has every label twice, and so has a folder with two exports of one task.
        first, other = samples.setdefault(image, (sample, entry))
        if len(first.points) != len(points):
            raise DataError(
                f"{other} gives {image} {len(first.points)} objects, but {entry} gives it "
                f"{len(points)}: remove one, or name one label file in place of the folder"
            )
        if _RANKS.index(sample.split) > _RANKS.index(first.split):
            samples[image] = sample, entry
    return [sample for sample, _ in samples.values()]

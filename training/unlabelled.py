"""Frames without labels, from folders and videos."""

from collections.abc import Iterable
from pathlib import Path

from densecount import frames, video
from densecount.errors import DataError
from densecount.files import files_below
from densecount.footage import is_output
from training.samples import NO_POINTS, Sample

UNLABELLED = "unlabelled"  # their domain
_KEY_FRAMES_AFTER_S = 600  # decoding every frame of a longer video would take minutes


def _read_file(path: Path, max_side: int) -> list[Sample]:
    """An image, or frames that are evenly spread over a video."""
    if path.suffix.lower() in frames.SUFFIXES:
        return [Sample(path, NO_POINTS, UNLABELLED)]
    kept: list[bytes] = []
    every = 1
    for number, still in enumerate(video.decode(path, _KEY_FRAMES_AFTER_S)):
        if number % every == 0:
            kept.append(still.as_jpeg(max_side))
        if len(kept) > video.MOST_FRAMES:  # many containers do not state their length
            kept, every = kept[::2], 2 * every
    return [Sample(path, NO_POINTS, UNLABELLED, content=content) for content in kept]


def read_unlabelled(paths: Iterable[Path], max_side: int) -> list[Sample]:
    """Each path is a video, an image, or a folder with either in or below it."""
    samples = []
    for path in paths:
        if not path.exists():
            raise DataError(f"no folder or video at {path}")
        files = files_below(path, frames.SUFFIXES | frames.VIDEO_SUFFIXES)
        files = [file for file in files if not is_output(file)]
        if not (found := [sample for file in files for sample in _read_file(file, max_side)]):
            raise DataError(f"{path} holds no images or video frames")
        samples += found
    return samples

"""The frames in the files and folders that `densecount count` is given."""

import itertools
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from densecount import frames
from densecount.errors import DataError
from densecount.files import files_below, naturally
from densecount.series import is_plot

HEATMAP, DILATION = ".heatmap.png", ".dilation.png"
_UNREADABLE = {".avif", ".gif", ".heic", ".heif"}  # pictures all the same: report, never skip


class Shot(NamedTuple):
    image: frames.ImageSource
    time_s: float | None = None  # within a video
    done: float = 1  # the share of its file


def _is_video(path: Path) -> bool:
    return path.suffix.lower() in frames.VIDEO_SUFFIXES


def is_output(path: Path) -> bool:
    """Whether `count` drew it. It is then no frame to count or to learn from."""
    return path.name.endswith((HEATMAP, DILATION)) or is_plot(path)


def files_of(path: Path, every: int) -> list[Path]:
    """The file itself, or a folder's videos and each `every`-th image, in their numbers' order."""
    found = files_below(path, frames.SUFFIXES | frames.VIDEO_SUFFIXES | _UNREADABLE)
    found = [file for file in found if file == path or not is_output(file)]
    found.sort(key=lambda file: [*map(naturally, file.parts)])
    images = itertools.count()
    return [file for file in found if _is_video(file) or next(images) % every == 0]


def shots_of(path: Path, rate: float) -> Iterator[Shot]:
    """An image, or `rate` frames for each second of a video."""
    if not _is_video(path):
        yield Shot(path)
        return
    from densecount import video  # FFmpeg is slow to load

    with video.open_file(path) as stream:
        length_s, time_s = video.duration_s(stream), None
        for time_s, frame in video.sample(stream, rate):
            done = min(1, time_s / length_s) if length_s else 0
            yield Shot(video.pixels_of(frame, stream), round(time_s, 3), done)
        if time_s is None:
            raise DataError(f"cannot read the video {path}: it has no whole frame")

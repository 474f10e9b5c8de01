"""Frames without labels, from folders and videos."""

from collections.abc import Iterable
from pathlib import Path

import av
import numpy as np
import simplejpeg

from densecount import frames
from densecount.errors import DataError
from densecount.files import files_below
from training.datasets import NO_POINTS, Sample

UNLABELLED = "unlabelled"  # their domain
VIDEO_SUFFIXES = frozenset(
    {".asf", ".avi", ".flv", ".h264", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".ts", ".webm", ".wmv"}
)
VIDEO_FRAMES = 400  # the most that are kept of one video
_KEY_FRAMES_AFTER_S = 600  # decoding every frame of a longer video would take minutes


def _video_frames(path: Path, max_side: int) -> list[bytes]:
    """JPEGs, evenly spread over the video. They stay in memory: no frame is written to disk."""
    kept: list[bytes] = []
    every = 1
    # A playlist under a video's name must not make FFmpeg open a connection.
    with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
        if not container.streams.video:
            return []
        stream = container.streams.video[0]
        stream.thread_type = "AUTO"
        if (container.duration or 0) > _KEY_FRAMES_AFTER_S * av.time_base:
            stream.codec_context.skip_frame = "NONKEY"
        for number, frame in enumerate(container.decode(stream)):
            if number % every:
                continue
            upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
            pixels = frames.fit(np.ascontiguousarray(upright, np.uint8), max_side, stride=1)
            kept.append(simplejpeg.encode_jpeg(pixels, quality=95))
            if len(kept) > VIDEO_FRAMES:  # many containers do not state their length
                kept, every = kept[::2], 2 * every
    return kept


def _read_file(path: Path, max_side: int) -> list[Sample]:
    if path.suffix.lower() in frames.SUFFIXES:
        return [Sample(path, NO_POINTS, UNLABELLED)]
    try:
        encoded = _video_frames(path, max_side)
    except av.FFmpegError as error:
        raise DataError(f"cannot read the video {path}: {error.strerror}") from error
    return [Sample(path, NO_POINTS, UNLABELLED, content=content) for content in encoded]


def read_unlabelled(paths: Iterable[Path], max_side: int) -> list[Sample]:
    """Each path is a video, an image, or a folder with either in or below it."""
    samples = []
    for path in paths:
        if not path.exists():
            raise DataError(f"no folder or video at {path}")
        files = files_below(path, frames.SUFFIXES | VIDEO_SUFFIXES)
        if not (found := [sample for file in files for sample in _read_file(file, max_side)]):
            raise DataError(f"{path} holds no images or video frames")
        samples += found
    return samples

"""Frames from a video file. They stay in memory: none is written to disk."""

from collections.abc import Iterator
from pathlib import Path

import av
import numpy as np
import simplejpeg

from densecount import frames
from densecount.errors import DataError

SUFFIXES = frozenset(
    {".asf", ".avi", ".flv", ".h264", ".m4v", ".mjpeg", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg"}
    | {".mts", ".ts", ".webm", ".wmv"}
)
MOST_FRAMES = 400  # that are kept of one video


def decode(path: Path, key_frames_after_s: float = np.inf) -> Iterator[av.VideoFrame]:
    """Every frame; of a video that is longer than the limit, only the key frames."""
    try:
        # A playlist under a video's name must not make FFmpeg open a connection.
        with av.open(f"file:{path}", options={"protocol_whitelist": "file"}) as container:
            for stream in container.streams.video[:1]:
                stream.codec_context.thread_type = "AUTO"
                if (container.duration or 0) > key_frames_after_s * av.time_base:
                    stream.codec_context.skip_frame = "NONKEY"
                yield from container.decode(stream)
    except av.FFmpegError as error:
        raise DataError(f"cannot read the video {path}: {error.strerror}") from error


def as_jpeg(frame: av.VideoFrame, max_side: int = frames.MAX_SIDE) -> bytes:
    """Upright, as a player shows it."""
    upright = np.rot90(frame.to_ndarray(format="rgb24"), round(frame.rotation / 90))
    pixels = frames.fit(np.ascontiguousarray(upright, np.uint8), max_side, stride=1)
    content: bytes = simplejpeg.encode_jpeg(pixels, quality=95)
    return content

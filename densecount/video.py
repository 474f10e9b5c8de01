"""Frames from a video file. They stay in memory: none is written to disk."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
import simplejpeg

from densecount import frames
from densecount.errors import DataError

MOST_FRAMES = 400  # that training keeps of one video
# FFmpeg then refuses a frame before it takes the memory.
DECODER_OPTIONS = {"max_pixels": str(frames.MAX_PIXELS)}
_EARLY_S = 1e-4  # time stamps are rounded


@contextmanager
def open_file(path: Path) -> Iterator[av.VideoStream]:
    """The file's first video stream."""
    try:
        # A playlist under a video's name must not make FFmpeg open a connection.
        options = {"protocol_whitelist": "file"} | DECODER_OPTIONS
        with av.open(f"file:{path}", options=options) as container:
            if not container.streams.video or container.streams.video[0].codec_context is None:
                raise DataError(f"cannot read the video {path}: it holds no pictures")
            yield container.streams.video[0]
    except av.FFmpegError as error:
        raise DataError(f"cannot read the video {path}: {error.strerror}") from error


def packets_of(stream: av.VideoStream) -> Iterator[Any]:
    """The last one is empty, and makes the decoder give up the frames that it holds."""
    assert isinstance(stream.container, av.container.InputContainer)
    return stream.container.demux(stream)


class Still(NamedTuple):
    frame: av.VideoFrame
    stream: av.VideoStream

    @property
    def coded_size(self) -> tuple[int, int]:
        """Upright, but before oblong pixels are made square."""
        width, height = self.frame.width, self.frame.height
        return (height, width) if round(self.frame.rotation / 90) % 2 else (width, height)

    def as_jpeg(self, max_side: int = frames.MAX_SIDE) -> bytes:
        pixels = frames.fit(pixels_of(self.frame, self.stream), max_side, stride=1)
        content: bytes = simplejpeg.encode_jpeg(pixels, quality=95)
        return content


def decode(path: Path, key_frames_after_s: float = np.inf) -> Iterator[Still]:
    """Every frame; of a video that is longer than the limit, only the key frames."""
    with open_file(path) as stream:
        stream.codec_context.thread_type = "AUTO"
        if duration_s(stream) > key_frames_after_s:
            stream.codec_context.skip_frame = "NONKEY"
        for packet in packets_of(stream):
            yield from (Still(frame, stream) for frame in packet.decode())


def duration_s(stream: av.VideoStream) -> float:
    """As the file states it, or 0."""
    if stream.duration and stream.time_base:
        return float(stream.duration * stream.time_base)
    return float(getattr(stream.container, "duration", None) or 0) / av.time_base


class Decoder:
    """FFmpeg paints over lost data, and flags only the first such frame. Paint is no count."""

    def __init__(self, codec: av.VideoCodecContext) -> None:
        self.codec, self.damaged = codec, False
        if codec.name == "mjpeg":  # it flags nothing. H.264 would refuse sound open GOPs.
            codec.options = {**codec.options, "err_detect": "explode"}

    def decode(self, packet: Any) -> list[av.VideoFrame]:
        """The frames that are whole: after damage, none until a whole key frame."""
        try:
            decoded = self.codec.decode(packet)
        except av.FFmpegError:
            decoded, self.damaged = [], True
        whole = []
        for frame in decoded:
            self.damaged = frame.is_corrupt or (self.damaged and not frame.key_frame)
            whole += [] if self.damaged else [frame]
        return whole


def frame_rate(stream: av.VideoStream) -> float:
    return float(stream.guessed_rate or stream.average_rate or 25)


def _groups(stream: av.VideoStream) -> Iterator[list[Any]]:
    """Runs of packets from one key frame up to the next, stamped from 0 and never backwards."""
    second = 1 / float(stream.time_base or 1)
    shift, latest = -(stream.start_time or 0), -math.inf
    group: list[Any] = []
    for packet in packets_of(stream):
        if packet.pts is not None:
            # Recordings were joined. At a low rate, other frames are reordered by as much.
            if packet.is_keyframe and packet.pts + shift < latest - second:
                shift = round(latest + second / frame_rate(stream)) - packet.pts
            packet.pts += shift
            latest = max(latest, packet.pts)
        if group and packet.is_keyframe:
            yield group
            group = []
        group.append(packet)
    yield group


def sample(stream: av.VideoStream, rate: float) -> Iterator[tuple[float, av.VideoFrame]]:
    """The first whole frame at or after every 1 / `rate` seconds, with its time from the start.

    A group of pictures is decoded only as far as its last wanted frame. Damage is raised last.
    """
    unit, fps, kind = float(stream.time_base or 0), frame_rate(stream), stream.container.format.name
    decoder, name = Decoder(stream.codec_context), stream.container.name.removeprefix("file:")
    # These do not say when a frame is shown, so their frames are counted.
    counted = kind in ("h264", "hevc") or (kind == "avi" and decoder.codec.has_b_frames)
    due, number, latest, damaged_at = 0.0, 0, 0.0, None
    for group in _groups(stream):
        stamps = [packet.pts for packet in group if packet.size]
        last = max(stamps) * unit if stamps and not counted and None not in stamps else math.inf
        latest, time_s = max(latest, last), -math.inf
        for packet in group:
            if due > last > time_s:
                decoder.codec.flush_buffers()
                break
            decoded = decoder.decode(packet)
            if decoder.damaged:
                damaged_at, number = number / fps if damaged_at is None else damaged_at, number + 1
            for frame in decoded:
                time_s = number / fps if counted or frame.pts is None else frame.pts * unit
                number = round(time_s * fps) + 1
                if time_s >= due:
                    yield time_s, frame
                    due = (math.floor((time_s + _EARLY_S) * rate) + 1) / rate - _EARLY_S
    its_own_length = stream.duration or len(stream.container.streams) == 1  # and not the sound's
    if its_own_length and latest < duration_s(stream) - max(2, 2 / fps):
        raise DataError(f"{name} is cut off after {latest:.0f} of {duration_s(stream):.0f} s")
    if damaged_at is not None:
        raise DataError(f"{name} is damaged after {damaged_at:.0f} s: such frames were left out")


def _pixel_aspect(stream: av.VideoStream) -> float:
    """A container's own holds for the whole file. Elsewhere it can change with the resolution."""
    stated = {"mp4", "matroska", "avi", "asf"} & {*stream.container.format.name.split(",")}
    return float((stream if stated else stream.codec_context).sample_aspect_ratio or 1)


def pixels_of(frame: av.VideoFrame, stream: av.VideoStream | None = None) -> frames.Pixels:
    """Upright, as a player shows it. Given its stream, oblong pixels are made square too."""
    width = round(frame.width * _pixel_aspect(stream)) if stream else frame.width
    pixels = frame.to_ndarray(format="rgb24", width=min(max(1, width), 3 * frame.width))
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)), np.uint8)

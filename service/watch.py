"""What is known of one camera now. A count that can no longer be trusted is withdrawn."""

import math
import threading
import time
import zlib
from collections import Counter
from dataclasses import replace
from typing import Literal, NamedTuple

from densecount.counter import Frame, Result
from densecount.faults import Fault
from densecount.frames import Pixels
from densecount.glance import middle
from densecount.zones import View

Drop = Literal["busy", "damaged", "error"]
_FROZEN_FRAMES = 3


class _Run(NamedTuple):
    """Identical frames in a row."""

    checksum: int = -1
    first: float = 0
    last: float = 0
    frames: int = 1


class Status(NamedTuple):
    result: Result  # without a count unless it is current
    faults: list[Fault]
    age_s: float | None


class Watch:
    def __init__(self, view: View, model: str, keeps_picture: bool) -> None:
        self.view, self.model = view, model
        self.offline = False  # set by the camera's stream
        self.dropped: Counter[Drop] = Counter()
        self.timestamp: float | None = None  # of the last frame, in Unix time
        self.picture: Pixels | None = None
        self._keeps_picture, self._lock = keeps_picture, threading.Lock()
        self._unknown = view.apply(Result(None, None, [], 0, 0))
        self._result, self._taken_at = self._unknown, -math.inf
        self._began, self._run = time.monotonic(), _Run()

    def record(
        self, frame: Frame, result: Result, taken_at: float, independent: bool = True
    ) -> Result:
        """The frame's result, with masks, zones and faults. `taken_at` is monotonic time.

        Only frames that were encoded `independent` of the one before can show a frozen camera.
        """
        checksum = zlib.crc32(middle(frame.pixels)[::8].tobytes())  # clocks are in the margin
        camera = self.view.camera
        with self._lock:
            if taken_at < self._taken_at:  # a later frame has overtaken it
                return self.view.apply(result)
            result = self.view.apply(result, taken_at)
            if independent and checksum != self._run.checksum:
                self._run = _Run(checksum, taken_at)
            elif independent:
                self._run = self._run._replace(last=taken_at, frames=self._run.frames + 1)
            still = self._run.last - self._run.first >= (camera.frozen_s or camera.expire_s)
            if still and self._run.frames >= _FROZEN_FRAMES and not result.faults:
                result = replace(result, faults=["frozen"])
            self._result, self._taken_at = result, taken_at
            self.timestamp = time.time() - (time.monotonic() - taken_at)
            self.picture = frame.pixels if self._keeps_picture else None
        return result

    def status(self) -> Status:
        with self._lock:
            now, result, taken_at = time.monotonic(), self._result, self._taken_at
            silent = now - max(taken_at, self._began) > self.view.camera.expire_s
            if silent:
                self.picture = None
        faults: list[Fault] = ["silent"] if silent else [*result.faults]
        age_s = round(now - taken_at, 3) if self.timestamp else None
        current = self._unknown if faults else result
        return Status(current, [*faults, "offline"] if self.offline else faults, age_s)

    def continue_from(self, old: "Watch") -> None:
        """After an edit of its settings, a camera that was silent or frozen still is."""
        self.offline, self.dropped = old.offline and bool(self.view.camera.source), old.dropped
        self.timestamp, self._taken_at, self._began = old.timestamp, old._taken_at, old._began
        self._run = old._run
        self._result = replace(self._unknown, faults=old._result.faults)

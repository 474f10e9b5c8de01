"""A frame's way through the service: admission, decoding and inference, off the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import TypeVar

from densecount import Counter, Result
from densecount.errors import BusyError, ModelError, UnknownNameError
from densecount.runtimes import usable_cores
from service.batching import Batcher
from service.metrics import Metrics
from service.schemas import Timing
from service.settings import Settings

T = TypeVar("T")


class Pipeline:
    def __init__(self, counters: Sequence[Counter], settings: Settings, metrics: Metrics) -> None:
        self.counters: dict[str, Counter] = {}
        for counter in counters:
            if self.counters.setdefault(counter.name, counter) is not counter:
                raise ModelError(f"two models are named {counter.name!r}: rename one file")
            metrics.model_info.labels(
                counter.name, counter.runtime.version, counter.runtime.name
            ).set(1)
        self.batcher = Batcher(settings.max_batch, metrics.batch_size.observe)
        self._codecs = ThreadPoolExecutor(usable_cores(), "codec")
        self._metrics, self._places, self._taken = metrics, settings.queue_size, 0
        metrics.queue_depth.set_function(lambda: self._taken)

    def close(self) -> None:
        self.batcher.close()
        self._codecs.shutdown()

    def counter(self, name: str | None) -> Counter:
        """The named model, or the first."""
        if name is None:
            return next(iter(self.counters.values()))
        if name not in self.counters:
            raise UnknownNameError(f"unknown model {name!r}; served: {', '.join(self.counters)}")
        return self.counters[name]

    @contextmanager
    def place(self) -> Iterator[None]:
        """Hold a place in the queue. Only the event loop calls this, so it needs no lock."""
        if self._taken >= self._places:
            raise BusyError(f"the queue is full ({self._places} frames): retry shortly")
        self._taken += 1
        try:
            yield
        finally:
            self._taken -= 1

    async def off_loop(self, work: Callable[[], T]) -> T:
        return await asyncio.wrap_future(self._codecs.submit(work))

    async def count(
        self, counter: Counter, image: bytes, max_side: int | None
    ) -> tuple[Result, Timing]:
        started = time.perf_counter()
        frame = await self.off_loop(lambda: counter.prepare(image, max_side))
        seconds, raw = {"decode": time.perf_counter() - started}, None
        if not frame.faults:
            done = await asyncio.wrap_future(self.batcher.submit(counter, frame))
            seconds, raw = (
                seconds | {"queue": done.queue_s, "inference": done.inference_s},
                done.raw,
            )
        for stage, duration in seconds.items():
            self._metrics.stage_duration.labels(stage).observe(duration)
        timing = Timing(**{stage: round(1000 * duration, 2) for stage, duration in seconds.items()})
        return counter.finish(frame, raw), timing

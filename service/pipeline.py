"""A frame's way through the service: admission, decoding and inference, off the event loop."""

import asyncio
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, InvalidStateError, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import TypeVar

from densecount import Counter, Result
from densecount.errors import BusyError, ModelError, UnknownNameError
from densecount.frames import ImageSource
from densecount.runtimes import usable_cores
from service.batching import Batcher, Inference, Job
from service.metrics import Metrics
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
        self.batcher = Batcher(counters, settings.max_batch, metrics.batch_size.observe)
        self._codecs = ThreadPoolExecutor(usable_cores(), "codec")
        self._metrics, self._places, self._taken = metrics, settings.queue_size, 0
        metrics.queue_depth.set_function(lambda: self._taken)

    def close(self) -> None:
        self._codecs.shutdown()
        self.batcher.close()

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

    def start(
        self, counter: Counter, read: Callable[[], ImageSource], max_side: int | None
    ) -> asyncio.Future[Inference]:
        """Decode what `read` returns, and infer. Cancelling the result drops the frame.

        The decoding thread hands it to the batcher, since every change of thread costs time.
        """
        future: Future[Inference] = Future()
        started = time.perf_counter()

        def decode() -> None:
            if future.cancelled():
                return
            with suppress(InvalidStateError):  # cancelled meanwhile
                try:
                    frame = counter.prepare(read(), max_side)
                except Exception as error:
                    future.set_exception(error)
                    return
                seconds = {"decode": time.perf_counter() - started}
                if frame.faults:
                    future.set_result(Inference(frame, None, seconds))
                else:
                    self.batcher.submit(Job(counter, frame, future, seconds))

        self._codecs.submit(decode)
        return asyncio.wrap_future(future)

    def finish(self, counter: Counter, done: Inference) -> Result:
        for stage, duration in done.seconds.items():
            self._metrics.stages[stage].observe(duration)
        return counter.finish(done.frame, done.raw)

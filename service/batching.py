"""Dynamic batching: one thread runs whatever has gathered, and never waits for more."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field

from densecount.counter import Counter, Frame
from densecount.errors import ModelError
from densecount.runtimes import Density


@dataclass(frozen=True)
class Inference:
    raw: Density
    queue_s: float
    inference_s: float


@dataclass(eq=False)
class _Job:
    counter: Counter
    frame: Frame
    future: Future[Inference] = field(default_factory=Future)
    queued_at: float = field(default_factory=time.perf_counter)


class Batcher:
    def __init__(self, max_batch: int, on_batch: Callable[[int], None]) -> None:
        self._max_batch, self._on_batch = max_batch, on_batch
        self._jobs: list[_Job] = []
        self._changed = threading.Condition()
        self._closed = False
        self._thread = threading.Thread(target=self._work, name="inference", daemon=True)
        self._thread.start()

    @property
    def alive(self) -> bool:
        return self._thread.is_alive()

    def submit(self, counter: Counter, frame: Frame) -> Future[Inference]:
        job = _Job(counter, frame)
        with self._changed:
            # Frames whose clients have gone hold no place in the queue, so must not pile up here.
            self._jobs = [other for other in self._jobs if not other.future.cancelled()]
            self._jobs.append(job)
            self._changed.notify()
        return job.future

    def close(self) -> None:
        """Finish the queued frames, then stop."""
        with self._changed:
            self._closed = True
            self._changed.notify()
        self._thread.join()

    def _work(self) -> None:
        while batch := self._take():
            if wanted := [job for job in batch if job.future.set_running_or_notify_cancel()]:
                self._run(wanted)

    def _take(self) -> list[_Job]:
        """The oldest job, and others of its model and size: padding would change their counts."""
        with self._changed:
            self._changed.wait_for(lambda: self._jobs or self._closed)
            if not self._jobs:
                return []
            counter, shape = self._jobs[0].counter, self._jobs[0].frame.pixels.shape
            room = min(self._max_batch, counter.runtime.batch_pixels // (shape[0] * shape[1]))
            batch = [
                job
                for job in self._jobs
                if job.counter is counter and job.frame.pixels.shape == shape
            ][: max(1, room)]
            self._jobs = [job for job in self._jobs if job not in batch]
            return batch

    def _run(self, batch: list[_Job]) -> None:
        counter, started = batch[0].counter, time.perf_counter()
        try:
            maps = counter.infer([job.frame for job in batch])
        except Exception as error:
            if len(batch) == 1:
                batch[0].future.set_exception(ModelError(f"model {counter.name!r} failed: {error}"))
            else:  # one frame must not fail the others
                for job in batch:
                    self._run([job])
            return
        inference_s = time.perf_counter() - started
        self._on_batch(len(batch))
        for job, raw in zip(batch, maps, strict=True):
            job.future.set_result(Inference(raw, started - job.queued_at, inference_s))

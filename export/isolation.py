"""Calling a function in a process of its own, whose crash or hang is an ordinary error."""

import multiprocessing
import signal
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from densecount.errors import ModelError, one_line

T = TypeVar("T")


def _answer(pipe: Connection, work: Callable[[], Any]) -> None:
    try:
        pipe.send((work(), None))
    except Exception as error:
        pipe.send((None, one_line(error)))


def isolated(work: Callable[[], T], timeout_s: float) -> T:
    context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
    answers, pipe = context.Pipe(duplex=False)
    process = context.Process(target=_answer, args=(pipe, work))
    process.start()
    pipe.close()  # so that the child's death ends the wait
    try:
        if not answers.poll(timeout_s):
            raise ModelError(f"it took longer than {timeout_s:g} s")
        result: T
        result, failure = answers.recv()
    except EOFError:
        process.join()
        code = process.exitcode or 0
        cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
        raise ModelError(f"its process crashed ({cause})") from None
    finally:
        process.kill()
        process.join()
        answers.close()
    if failure:
        raise ModelError(failure)
    return result

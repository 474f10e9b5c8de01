"""Starting the server process."""

import ctypes
import gc
import platform
from collections.abc import Sequence
from typing import Any

import numpy as np
import uvicorn
from pydantic import ValidationError

from densecount import Counter
from densecount.errors import BadInputError, describe
from service.app import create_app
from service.settings import Settings


def _keep_freed_memory() -> None:
    """glibc returns a frame's buffers to the system, and the next frame faults them in again."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3  # from malloc.h
        ctypes.CDLL(None).mallopt(mmap_threshold, 8 * 2**20)  # a 1080p frame fits
        ctypes.CDLL(None).mallopt(trim_threshold, 64 * 2**20)


def serve(**options: Any) -> None:
    """Serve until stopped. Options that are None come from the environment or the defaults."""
    try:
        settings = Settings(**{name: value for name, value in options.items() if value is not None})
    except ValidationError as error:
        raise BadInputError(f"bad setting: {describe(error.errors())}") from error
    run([Counter(model, settings.runtime) for model in settings.model], settings)


def run(counters: Sequence[Counter], settings: Settings) -> None:
    noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
    for counter in counters:
        counter.count(noise)  # a model that cannot run stops the start
    app = create_app(counters, settings)
    _keep_freed_memory()
    gc.freeze()  # or every full collection would stop all threads to visit the libraries' objects
    options: dict[str, Any] = {"access_log": False, "proxy_headers": False, "ws": "none"}
    uvicorn.run(app, host=settings.host, port=settings.port, **options)

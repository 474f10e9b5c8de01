"""A real `densecount serve` process on a free loopback port."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import httpx

DENSECOUNT = str(Path(sys.executable).with_name("densecount"))


def densecount(*words: object) -> None:
    """Run a command. What it prints goes to standard error, apart from a benchmark's table."""
    subprocess.run([DENSECOUNT, *map(str, words)], stdout=sys.stderr, check=True)


def free_port() -> int:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port: int = probe.getsockname()[1]
    return port


@contextmanager
def listening(
    command: Sequence[str], port: int, ready_path: str, **popen: Any
) -> Iterator[httpx.Client]:
    """Start a server, wait until it is ready, and give a client for it."""
    with (
        subprocess.Popen(command, **popen) as process,
        httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=120, trust_env=False) as client,
    ):
        try:
            deadline = time.monotonic() + 90
            while not _answers(client, ready_path):
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RuntimeError(f"{command[0]} did not start")
                time.sleep(0.02)
            yield client
        finally:
            process.terminate()


def _answers(client: httpx.Client, path: str) -> bool:
    try:
        return client.get(path).is_success
    except httpx.TransportError:
        return False


@contextmanager
def serving(*options: str, **popen: Any) -> Iterator[httpx.Client]:
    port = free_port()
    command = [sys.executable, "-m", "densecount", "serve", "--port", str(port), *options]
    with listening(command, port, "/readyz", **popen) as client:
        yield client

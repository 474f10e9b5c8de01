"""Clients that keep a server on loopback busy, and cost little themselves."""

import itertools
import re
import socket
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import typer
from PIL import Image

SIZE = 1024, 768


def jpegs(folder: Path, most: int) -> list[bytes]:
    """The folder's first files that have the size `SIZE`."""
    images = []
    for path in sorted(folder.glob("*.jpg"))[:most]:
        with Image.open(path) as image:
            if image.size == SIZE:
                images.append(path.read_bytes())
    if not images:
        raise typer.BadParameter(f"no 1024x768 .jpg file in {folder}")
    return images


def rate(workers: Sequence[Callable[[], object]], seconds: float) -> float:
    """Calls a second, when a thread repeats each worker."""
    started = time.perf_counter()

    def repeat(work: Callable[[], object]) -> int:
        calls = 0
        while time.perf_counter() < started + seconds:
            work()
            calls += 1
        return calls

    with ThreadPoolExecutor(len(workers)) as threads:
        return sum(threads.map(repeat, workers)) / (time.perf_counter() - started)


class _Client:
    """Sends ready-made requests and reads whole answers. httpx would cost more than a decode."""

    def __init__(self, port: int, requests: Sequence[bytes]) -> None:
        self.socket = socket.create_connection(("127.0.0.1", port))
        self._requests, self._buffer = itertools.cycle(requests), bytearray(2**23)

    def __call__(self) -> None:
        self.socket.sendall(next(self._requests))
        received = self.socket.recv_into(self._buffer)
        header = re.match(rb"(?s)HTTP/1.1 200 .*?content-length: (\d+).*?\r\n\r\n", self._buffer)
        if not received or not header:
            raise RuntimeError(f"the server answered {bytes(self._buffer[:received])[:300]!r}")
        if missing := header.end() + int(header[1]) - received:
            self.socket.recv_into(self._buffer, missing, socket.MSG_WAITALL)


def requests_per_second(
    server: httpx.Client, images: Sequence[bytes], query: str, clients: int, seconds: float
) -> float:
    """POST /count, with each image as a form field. Every answer must be a 200."""
    requests = []
    for image in images:
        request = server.build_request("POST", f"/count{query}", files={"image": image})
        lines = [b"POST %b HTTP/1.1" % request.url.raw_path, *map(b": ".join, request.headers.raw)]
        requests.append(b"\r\n".join([*lines, b"", request.read()]))
    workers = [_Client(server.base_url.port or 80, requests) for _ in range(clients)]
    try:
        return rate(workers, seconds)
    finally:
        for worker in workers:
            worker.socket.close()

"""Whole requests against one CSRNet forward pass, and each interface at three frame sizes.

python -m benchmarks.speed FOLDER_OF_1024x768_JPEGS
"""

import itertools
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import httpx
import numpy as np
import typer
from PIL import Image

from benchmarks.csrnet import csrnet
from benchmarks.load import SIZE, jpegs
from benchmarks.server import DENSECOUNT, serving
from densecount import Counter, frames
from densecount.runtimes import open_session, usable_cores

OTHER_SIZES = (640, 360), (1920, 1080), (3840, 2160)


def times_ms(calls: Iterable[Callable[[], object]]) -> list[float]:
    times = []
    for call in calls:
        started = time.perf_counter()
        call()
        times.append(1000 * (time.perf_counter() - started))
    return times


def post(client: httpx.Client, image: bytes, query: str = "") -> None:
    response = client.post(f"/count{query}", files={"image": image}).raise_for_status()
    if not query:
        assert response.json()["density"]["values"]


def against_csrnet(client: httpx.Client, images: list[bytes], rounds: int) -> None:
    session = open_session(csrnet(*SIZE).SerializeToString())
    feed = {"t0": np.random.default_rng(0).random((1, 3, *SIZE[::-1]), np.float32)}
    forward = partial(session.run, None, feed)
    requests = (partial(post, client, image) for image in itertools.cycle(images))

    times_ms([forward, next(requests)])  # warm up
    theirs, ours = [], []
    for _ in range(rounds):  # in turns, so that both see the same machine
        theirs += times_ms([forward])
        ours += times_ms(itertools.islice(requests, 20))
    peer, median = statistics.median(theirs), statistics.median(ours)
    print(f"CSRNet forward pass, ONNX Runtime {version('onnxruntime')}: {peer:.0f} ms")
    print(f"POST /count with the map: {median:.1f} ms (95th: {np.percentile(ours, 95):.1f} ms)")
    print(f"ratio of medians: {peer / median:.1f} times faster, on {usable_cores()} cores")


def interfaces(client: httpx.Client, model: str, original: bytes, folder: Path) -> None:
    counter = Counter(model)
    print("\nmedian ms   Python  HTTP json   HTTP npy   HTTP png    command  frames/s, 16 clients")
    for width, height in OTHER_SIZES:
        path = folder / f"{width}.jpg"
        Image.fromarray(frames.resize(frames.load(original), width, height)).save(path, quality=90)
        image = path.read_bytes()
        command = [DENSECOUNT, "count", "--model", model, str(path)]
        calls: list[Callable[[], object]] = [
            partial(counter.count, image),
            *(partial(post, client, image, q) for q in ("", "?format=npy", "?format=png")),
            partial(subprocess.run, command, check=True, capture_output=True),
        ]
        medians = [statistics.median(times_ms([call] * 7)) for call in calls]
        with ThreadPoolExecutor(16) as clients:
            started = time.perf_counter()
            done = len(list(clients.map(partial(post, client), [image] * 48)))
            rate = done / (time.perf_counter() - started)
        cells = " ".join(f"{median:10.0f}" for median in medians)
        print(f"{width:4}x{height:<4}{cells[1:]} {rate:10.1f}")


def main(
    folder: Annotated[Path, typer.Argument(help="Holds 1024x768 JPEG files.")],
    model: str = "people",
    rounds: int = 5,
    all_interfaces: bool = True,
) -> None:
    images = jpegs(folder, 20 * rounds)
    with serving("--model", model) as client, tempfile.TemporaryDirectory() as scratch:
        against_csrnet(client, images, rounds)
        if all_interfaces:
            interfaces(client, model, images[0], Path(scratch))


if __name__ == "__main__":
    typer.run(main)

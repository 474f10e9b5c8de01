"""Whole requests against one forward pass of CSRNet, and of any other peer's ONNX file.

python -m benchmarks.speed FOLDER_OF_1024x768_JPEGS [--peer FILE.onnx]... [--openvino]
"""

import itertools
import statistics
from collections.abc import Callable
from functools import partial
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

import httpx
import numpy as np
import orjson
import typer
from numpy.typing import NDArray

from benchmarks.csrnet import csrnet
from benchmarks.load import SIZE, jpegs, times_ms
from benchmarks.server import serving
from densecount.runtimes import SHIPPED, open_session, usable_cores


def post(client: httpx.Client, image: bytes, model: str) -> None:
    response = client.post(f"/count?model={model}", files={"image": image}).raise_for_status()
    assert orjson.loads(response.content)["density"]["values"]


def on_onnxruntime(graph: bytes, pixels: NDArray[np.float32]) -> Callable[[], object]:
    session = open_session(graph)
    return partial(session.run, None, {session.get_inputs()[0].name: pixels})


def on_openvino(graph: bytes, pixels: NDArray[np.float32]) -> Callable[[], object]:
    """In the precision that it chooses, which is BF16 where the CPU has that."""
    core = import_module("openvino").Core()
    return partial(core.compile_model(core.read_model(graph), "CPU"), pixels)


def main(
    folder: Annotated[Path, typer.Argument(help="Holds 1024x768 JPEG files.")],
    model: Annotated[list[str] | None, typer.Option(show_default="the shipped ones")] = None,
    peer: Annotated[
        list[Path] | None, typer.Option(help="A graph that takes float32 [1, 3, 768, 1024].")
    ] = None,
    openvino: Annotated[bool, typer.Option(help="Run the peers on OpenVINO too.")] = False,
    rounds: int = 5,
) -> None:
    images, models = itertools.cycle(jpegs(folder, 20 * rounds)), model or SHIPPED
    pixels = np.random.default_rng(0).random((1, 3, *SIZE[::-1]), np.float32)
    passes = {"CSRNet": on_onnxruntime(csrnet(*SIZE).SerializeToString(), pixels)}
    for path in peer or []:
        passes[path.stem] = on_onnxruntime(path.read_bytes(), pixels)
        if openvino:
            passes[f"{path.stem}, OpenVINO"] = on_openvino(path.read_bytes(), pixels)
    times: dict[str, list[float]] = {name: [] for name in [*passes, *models]}
    with serving(*(f"--model={name}" for name in models)) as client:
        for turn in range(rounds + 1):  # in turns, so that all see the same machine
            for name, measured in times.items():
                if forward := passes.get(name):
                    calls = [forward] * (1 if name == "CSRNet" else 10)
                else:
                    calls = [
                        partial(post, client, next(images), Path(name).stem) for _ in range(20)
                    ]
                measured += times_ms(calls)[: None if turn else 0]  # the first turn warms up
    print(f"ONNX Runtime {version('onnxruntime')} on {usable_cores()} cores\n")
    print(
        "| | Timed | Median ms | 95th percentile | Times as fast as CSRNet |\n|---|---|---|---|---|"
    )
    for name, measured in times.items():
        median, timed = (
            statistics.median(measured),
            "forward pass" if name in passes else "request",
        )
        ratio = statistics.median(times["CSRNet"]) / median
        print(
            f"| {name} | {timed} | {median:.1f} | {np.percentile(measured, 95):.1f} | {ratio:.1f} |"
        )


if __name__ == "__main__":
    typer.run(main)

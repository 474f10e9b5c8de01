"""Error on test splits, through HTTP with default settings.

python -m benchmarks.accuracy DATA_SET...
"""

from collections.abc import Iterable
from pathlib import Path

import httpx
import numpy as np
import typer

from benchmarks.server import serving
from densecount import Result
from densecount.card import Accuracy
from training import datasets
from training.evaluation import region_counts, summarise
from training.samples import Sample, by_domain


def count_over_http(client: httpx.Client, image: Path) -> Result:
    body = client.post("/count", files={"image": image.read_bytes()}).raise_for_status().json()
    density = body["density"] and np.array(body["density"]["values"], np.float32)
    return Result(body["count"], density, body["faults"], **body["image"])


def measure(client: httpx.Client, samples: Iterable[Sample]) -> Accuracy:
    return summarise(region_counts(count_over_http(client, s.image), s) for s in samples)


def main(data: list[Path], model: str = "people") -> None:
    with serving("--model", model) as client:
        print("| Test set | Images | Mean count | MAE | RMSE | NAE | Bias | GAME(1), (2), (3) |")
        print("|---" * 8 + "|")
        for domain, samples in by_domain(datasets.read(data, "test")).items():
            a = measure(client, samples)
            assert not a.uncounted, f"{a.uncounted} images of {domain} got no count"
            nae = "" if a.nae is None else f"{a.nae:.3f}"
            game = ", ".join(f"{error:.1f}" for error in a.game[1:])
            print(
                f"| {domain} | {a.images} | {a.mean_count:.1f} | {a.mae:.2f} | {a.rmse:.2f} "
                f"| {nae} | {a.bias:+.2f} | {game} |",
                flush=True,
            )


if __name__ == "__main__":
    typer.run(main)

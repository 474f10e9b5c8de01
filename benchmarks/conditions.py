"""How a model's count changes with a frame's size, and its error with poor pictures. Through HTTP.

python -m benchmarks.conditions DATA_SET [--model M]
"""

from collections.abc import Callable
from pathlib import Path

import cv2
import numpy as np
import simplejpeg
import typer

from benchmarks.server import serving
from densecount.frames import Pixels
from training import datasets

_RNG = np.random.default_rng(0)


def _noisy(values: np.ndarray, sigma: float) -> Pixels:
    return np.asarray((values + _RNG.normal(0, sigma, values.shape)).clip(0, 255), np.uint8)


def _wide(pixels: Pixels, width: int) -> np.ndarray:
    size = width, round(width * pixels.shape[0] / pixels.shape[1])
    method = cv2.INTER_CUBIC if width > pixels.shape[1] else cv2.INTER_AREA
    return cv2.resize(pixels, size, interpolation=method)


# What is done to the picture, and the quality of the JPEG that is then sent.
CONDITIONS: dict[str, tuple[Callable[[Pixels], np.ndarray], int]] = {
    "1024 px wide": (lambda p: _wide(p, 1024), 95),
    "1920 px wide": (lambda p: _wide(p, 1920), 95),
    "3840 px wide": (lambda p: _wide(p, 3840), 95),
    "640 px wide": (lambda p: _wide(p, 640), 95),
    "JPEG quality 10": (lambda p: p, 10),
    "Blur of 2 px": (lambda p: cv2.GaussianBlur(p, (0, 0), 2), 95),
    "Blur of 3 px": (lambda p: cv2.GaussianBlur(p, (0, 0), 3), 95),
    "A quarter of the light, noise of 6 levels": (lambda p: _noisy(p / 4, 6), 60),
    "An eighth of the light, noise of 3 levels": (lambda p: _noisy(p / 8, 3), 80),
    "Haze that leaves a sixth of the contrast": (lambda p: _noisy(p / 6 + 160, 1.5), 80),
    "Grey from red alone, noise of 8 levels": (lambda p: _noisy(p[..., :1], 8).repeat(3, 2), 60),
}


def main(data: Path, model: str = "people", every: int = 5) -> None:
    samples = datasets.read([data], "test")[::every]
    true, first = np.array([len(sample.points) for sample in samples]), None
    print(f"| {len(samples)} frames | No count | MAE | Bias | Mean change from 1024 px |")
    print("|---|---|---|---|---|")
    with serving("--model", model) as client:
        for name, (change, quality) in CONDITIONS.items():
            pictures = (np.ascontiguousarray(change(sample.load())) for sample in samples)
            bodies = (simplejpeg.encode_jpeg(picture, quality) for picture in pictures)
            answers = (client.post("/count?density=false", content=body) for body in bodies)
            counts = np.array([answer.json()["count"] for answer in answers], float)
            first = counts if first is None else first
            errors, drift = counts - true, np.nanmean(np.abs(counts / first - 1))
            print(
                f"| {name} | {np.isnan(counts).sum()} | {np.nanmean(np.abs(errors)):.1f} "
                f"| {np.nanmean(errors):+.1f} | {drift:.1%} |"
            )


if __name__ == "__main__":
    typer.run(main)

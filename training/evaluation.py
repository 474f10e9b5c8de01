"""Measuring a model's error through the path that serves."""

import copy
from collections.abc import Iterable
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from densecount import Counter, Result
from densecount.card import Accuracy
from densecount.errors import DataError
from training.samples import MAX_PIXELS, Sample, by_domain, check_points
from training.targets import clamp

GAME_LEVELS = 3
_GRID = 2**GAME_LEVELS

Regions = NDArray[np.float64]  # [8, 8] counts in equal parts of a frame


class Measured(NamedTuple):
    sample: Sample
    regions: tuple[Regions, Regions] | None  # predicted and true; None for a frame with a fault

    @property
    def predicted(self) -> float:
        return float(self.regions[0].sum()) if self.regions else np.nan

    @property
    def true(self) -> float:
        return float(self.regions[1].sum()) if self.regions else np.nan


def _overlap(cells: int) -> NDArray[np.float64]:
    """[_GRID, cells]: the share of each cell that lies in each region."""
    edges = np.linspace(0, cells, _GRID + 1)[:, None]
    return np.diff(np.clip(edges - np.arange(cells), 0, 1), axis=0)


def region_counts(result: Result, sample: Sample) -> tuple[Regions, Regions] | None:
    """(predicted, true) counts, within the sample's mask if it has one; None for a fault."""
    check_points(sample, result.width, result.height)
    if result.density is None:
        return None
    density, (rows, columns) = result.density, result.density.shape
    xs, ys = clamp(sample.points, result.width, result.height).T
    if sample.mask is not None:
        labelled = sample.mask[ys.astype(int), xs.astype(int)]
        xs, ys = xs[labelled], ys[labelled]
        mask = sample.mask.astype(np.float32)
        density = density * cv2.resize(mask, (columns, rows), interpolation=cv2.INTER_AREA)
    true = np.histogram2d(ys, xs, _GRID, [(0, result.height), (0, result.width)])[0]
    return _overlap(rows) @ density @ _overlap(columns).T, true.astype(np.float64)


def summarise(pairs: Iterable[tuple[Regions, Regions] | None]) -> Accuracy:
    seen = list(pairs)
    if not (counted := [pair for pair in seen if pair is not None]):
        raise DataError("no image got a count: all are dark, washed out, covered or blurred")
    predicted, true = np.array(counted).swapaxes(0, 1)  # each [images, 8, 8]
    counts, difference = true.sum(axis=(1, 2)), predicted - true
    errors = difference.sum(axis=(1, 2))
    game = []
    for side in 2 ** np.arange(GAME_LEVELS + 1):
        regions = difference.reshape(-1, side, _GRID // side, side, _GRID // side).sum(axis=(2, 4))
        game.append(np.abs(regions).sum(axis=(1, 2)).mean())
    occupied = counts > 0
    return Accuracy(
        images=len(counts),
        uncounted=len(seen) - len(counted),
        mean_count=counts.mean(),
        mae=np.abs(errors).mean(),
        rmse=np.sqrt(np.square(errors).mean()),
        nae=np.abs(errors[occupied] / counts[occupied]).mean() if occupied.any() else None,
        bias=errors.mean(),
        game=game,
    )


def measure(
    counter: Counter, samples: Iterable[Sample], max_side: int | None = None
) -> list[Measured]:
    counter = copy.copy(counter)
    counter.max_pixels = MAX_PIXELS
    results = ((s, counter.count(s.content or s.image, max_side)) for s in samples)
    return [Measured(sample, region_counts(result, sample)) for sample, result in results]


def evaluate(counter: Counter, samples: Iterable[Sample], max_side: int | None = None) -> Accuracy:
    return summarise(frame.regions for frame in measure(counter, samples, max_side))


def evaluate_domains(counter: Counter, samples: Iterable[Sample]) -> dict[str, Accuracy]:
    return {domain: evaluate(counter, group) for domain, group in by_domain(samples).items()}

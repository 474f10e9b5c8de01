"""Choosing the frames of one set that training holds out for validation."""

import hashlib
from collections.abc import Sequence
from typing import Literal

from densecount.errors import DataError
from training.labels.names import in_time
from training.samples import Sample, grouped

HoldOut = Literal["name", "scene"]
_MANY_CAMERAS = 5  # with fewer, the model cannot spare one


def _hash(name: str) -> bytes:
    return hashlib.sha256(name.encode()).digest()


def _unseen_scenes(samples: Sequence[Sample], wanted: int) -> list[Sample]:
    """Whole cameras, or else each one's latest frames. Neighbours in time are near copies."""
    cameras = grouped(samples, lambda sample: sample.view)
    held_out: list[Sample] = []
    if len(cameras) >= _MANY_CAMERAS:
        for camera in sorted(cameras, key=_hash):
            if len(held_out) < wanted and len(held_out) + len(cameras[camera]) <= 1.5 * wanted:
                held_out += cameras[camera]
        if len(held_out) >= wanted / 2:
            return held_out
    ages: dict[Sample, float] = {}  # among its camera's frames: near 0 for the latest, up to 1
    for group in cameras.values():
        latest_first = sorted(group, key=lambda sample: in_time(sample.image.name), reverse=True)
        ages |= {sample: (index + 0.5) / len(group) for index, sample in enumerate(latest_first)}
    return sorted(ages, key=ages.__getitem__)[:wanted]


def cut_validation(
    samples: Sequence[Sample], share: float, hold_out: HoldOut = "name"
) -> tuple[list[Sample], list[Sample]]:
    """(training, validation), by names alone: every run holds out alike."""
    if len(samples) < 2:
        raise DataError(f"{samples[0].domain} has one image: training needs another to validate on")
    samples = sorted(samples, key=lambda sample: _hash(sample.image.name))
    wanted = max(1, round(share * len(samples)))
    by_scene = hold_out == "scene" and all(sample.camera is not None for sample in samples)
    held_out = set(_unseen_scenes(samples, wanted) if by_scene else samples[:wanted])
    return [s for s in samples if s not in held_out], [s for s in samples if s in held_out]

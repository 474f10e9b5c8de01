"""Checking an exported graph against its checkpoint."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import NDArray

from densecount import frames
from densecount.card import Precision
from densecount.errors import ModelError
from densecount.runtimes import Runtime

# For one frame: the share by which the count may differ, and the share of the map that may move.
# Each is of the count plus a floor in objects, so that a nearly empty frame is not held to nothing.
_LIMITS: dict[Precision, tuple[float, float, float]] = {
    "fp32": (0.001, 0.002, 0.1),
    "fp16": (0.01, 0.03, 1),
    "int8": (0.05, 0.25, 20),
}


def synthetic_batches() -> Iterator[NDArray[np.uint8]]:
    """Textures in batch and frame sizes that the export has not seen, odd cell counts included."""
    rng = np.random.default_rng(0)
    for batch, height, width in ((1, 8, 8), (3, 72, 200), (1, 360, 264)):
        coarse = rng.integers(256, size=(batch, height // 4, width // 4, 3), dtype=np.uint8)
        yield np.stack([frames.resize(image, width, height) for image in coarse])


def check_parity(
    reference: Runtime, exported: Runtime, batches: Iterable[NDArray[np.uint8]]
) -> float:
    """The largest difference of a count. Raises if any frame is past the limits."""
    count_limit, map_limit, floor = _LIMITS[exported.card.precision]
    worst = 0.0
    for batch in batches:
        for wanted, got in zip(reference.run(batch), exported.run(batch), strict=True):
            count_error = float(abs(got.sum() - wanted.sum()) / (wanted.sum() + floor))
            map_error = float(np.abs(got - wanted).sum() / (wanted.sum() + floor))
            if not (count_error <= count_limit and map_error <= map_limit):  # NaN fails too
                raise ModelError(
                    f"the {exported.card.precision} export differs from its checkpoint on a "
                    f"{batch.shape[2]}x{batch.shape[1]} frame: it counts {got.sum():.3f} for "
                    f"{wanted.sum():.3f}, and {map_error:.1%} of the map moved; nothing was written"
                )
            worst = max(worst, float(abs(got.sum() - wanted.sum())))
    return worst

"""Points to density maps that sum to the number of points."""

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax

from densecount.runtimes import Density
from training.samples import Points


def clamp(points: Points, width: int, height: int) -> Points:
    """Move stray points just inside the image: they are still objects."""
    return np.clip(points, 0, (width - 0.01, height - 0.01)).astype(np.float32)


def density_target(points: Points, rows: int, columns: int, stride: int, sigma: float) -> Density:
    """[rows, columns] of objects per cell: a Gaussian of `sigma` pixels for each point."""

    def spread(positions: NDArray[np.float32], cells: int) -> NDArray[np.float64]:
        # [K, cells]. Softmax normalises on the grid, so nothing is lost over a border.
        centres = (np.arange(cells) + 0.5) * stride
        weights = softmax(-0.5 * ((centres - positions[:, None]) / sigma) ** 2, axis=1)
        return np.where(weights > 1e-9, weights, 0)  # denormal floats are slow

    down, across = spread(points[:, 1], rows), spread(points[:, 0], columns)
    # einsum rather than @, whose BLAS threads would spin against torch's.
    density: Density = np.einsum("kr,kc->rc", down, across).astype(np.float32)
    return density

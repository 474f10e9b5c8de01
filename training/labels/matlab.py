"""MATLAB files: UCF-QNRF, UCF_CC_50, NWPU-Crowd, WorldExpo'10, ShanghaiTech and Beijing BRT."""

from collections.abc import Iterator
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

import cv2
import h5py
import numpy as np
from scipy.io import loadmat

from densecount.errors import DataError
from training.labels.entry import Entry, Kind, Mask


def load(path: Path) -> dict[str, Any]:
    try:
        if not h5py.is_hdf5(path):
            return dict(loadmat(path))
        with h5py.File(path) as file:  # version 7.3, which a part of WorldExpo'10 has
            return {
                name: [] if item.attrs.get("MATLAB_empty") else item[()].T
                for name, item in file.items()
                if isinstance(item, h5py.Dataset)
            }
    except Exception as error:  # SciPy raises many types for a damaged file
        raise DataError(f"cannot read points from {path}: {error!r}") from error


def points_in(variables: dict[str, Any]) -> Any:
    """Rows of x and y under any of the sets' names, or None."""
    if "image_info" in variables:
        return variables["image_info"][0, 0][0, 0][0]
    names = variables.keys() & {"annPoints", "loc", "point_position"}
    return variables[min(names)] if names else None


@lru_cache(maxsize=1)  # a scene's frames come together, and share one array
def _polygon_mask(corners: tuple[tuple[int, int], ...], width: int, height: int) -> Mask:
    mask = np.zeros((height, width), np.uint8)
    cv2.fillPoly(mask, [np.array(corners, np.int32)], [1])
    return mask


def read_mat(path: Path) -> Iterator[Entry]:
    if path.stem.lower() == "roi" or path.stem.endswith("mask"):
        return
    variables = load(path)
    if (points := points_in(variables)) is None:
        return
    image = path.stem.removesuffix("_ann").removeprefix("GT_")
    entry = Entry(path, image, marks={Kind(): points}, strays=True)
    if "annPoints" in variables:
        entry.camera = None
    elif "point_position" in variables:  # WorldExpo'10 has a folder and a region for each scene
        region = load(path.with_name("roi.mat"))
        xs, ys = (np.ravel(region[f"maskVertices{axis}Coordinates"]).tolist() for axis in "XY")
        corners = tuple((round(x) - 1, round(y) - 1) for x, y in zip(xs, ys, strict=True))
        entry.camera, entry.mask = path.parent.name, partial(_polygon_mask, corners)
    yield entry

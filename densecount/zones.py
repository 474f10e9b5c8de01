"""A camera's masks and zones, applied to a count."""

import bisect
import math
from dataclasses import replace
from functools import lru_cache
from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from densecount.cameras import LEVELS, Cameras, Zone
from densecount.counter import Result, ZoneCount, total
from densecount.coverage import coverage
from densecount.errors import ConfigError, UnknownNameError
from densecount.head_plane import HeadPlane

_BIN_M, _WINDOW = 0.5, 4  # the densest place is sought in squares of 4 bins, or 2 m, a side


class _Peak:
    """Finds the densest four square metres of a zone, on maps of one size."""

    def __init__(
        self,
        plane: HeadPlane,
        shares: NDArray[np.float32],
        centres: NDArray[np.float64],
        map_cells: int,
    ) -> None:
        metres = plane.metres(centres)
        bins = ((metres - metres.min(axis=0)) / _BIN_M).astype(np.intp)
        self._shape = tuple(bins.max(axis=0) + 1)
        self._bins = np.ravel_multi_index(tuple(bins.T), self._shape)
        # The cells' own area, since a distant one can be larger than a square.
        areas = self._sums(shares * plane.m2_per_frame(centres) / map_cells)
        # A sliver at the zone's edge would make a crush of one head.
        enough = areas >= 0.75 * min(areas.max(), (_BIN_M * _WINDOW) ** 2)
        self._per_m2 = np.divide(1, areas, out=np.zeros_like(areas), where=enough)

    def _sums(self, values: NDArray[np.floating]) -> NDArray[np.float64]:
        grid = np.bincount(self._bins, values, math.prod(self._shape)).reshape(self._shape)
        size, border = (_WINDOW, _WINDOW), cv2.BORDER_CONSTANT
        return np.asarray(cv2.boxFilter(grid, -1, size, normalize=False, borderType=border))

    def __call__(self, counts: NDArray[np.float32]) -> float:
        return float((self._sums(counts) * self._per_m2).max())


class _Cells(NamedTuple):
    places: NDArray[np.int32]  # into the flat map
    shares: NDArray[np.float32]
    peak: _Peak | None


class View:
    """What one camera counts. It keeps the roads' averages, so give it frames in order."""

    def __init__(self, cameras: Cameras, name: str) -> None:
        if name not in cameras.cameras:
            raise UnknownNameError(f"unknown camera {name!r}; known: {', '.join(cameras.cameras)}")
        self.name = name
        self.camera = camera = cameras.cameras[name]
        self.limits = {name: cameras.limits(zone) for name, zone in camera.zones.items()}
        self._plane = camera.calibration.plane() if camera.calibration else None
        self._areas_m2 = {
            name: zone.area_m2 or (self._plane and self._plane.area_m2(camera.shape(zone)))
            for name, zone in camera.zones.items()
            if zone.kind != "road"
        }
        self._averages: dict[str, tuple[float, float, float]] = {}  # mean, its weight and time
        self._layout = lru_cache(maxsize=2)(self._lay_out)

    def check_objects(self, objects: str) -> None:
        """Refuse to grade people as traffic, or vehicles as a crowd."""
        for name, zone in self.camera.zones.items():
            road = zone.kind == "road"
            if (road or self._areas_m2[name]) and objects == ("people" if road else "vehicles"):
                raise ConfigError(
                    f"cameras.{self.name}.zones.{name}: its kind is {zone.kind}, "
                    f"but the camera's model counts {objects}"
                )

    def _lay_out(self, rows: int, columns: int) -> tuple[NDArray[np.float32], list[_Cells]]:
        zones = []
        for zone in self.camera.zones.values():
            covered = coverage(shape := self.camera.shape(zone), rows, columns).ravel()
            index = np.flatnonzero(covered).astype(np.int32)
            peak = None
            if self._plane and zone.kind != "road":
                centres = (np.column_stack([index % columns, index // columns]) + 0.5) / (
                    columns,
                    rows,
                )
                # A coarse cell that the zone only clips can have its centre beyond the horizon.
                centres = centres.clip(*np.reshape(shape.bounds, (2, 2)))
                if len(index) and not self._plane.reaches_horizon(centres):
                    peak = _Peak(self._plane, covered[index], centres, rows * columns)
            zones.append(_Cells(index, covered[index], peak))
        return coverage(self.camera.visible, rows, columns), zones

    def apply(self, result: Result, time_s: float | None = None) -> Result:
        """The result less the masks, with its zones. Roads are averaged over `time_s`, if given."""
        if result.density is None:
            return replace(result, zones={n: _unknown(z) for n, z in self.camera.zones.items()})
        visible, layout = self._layout(*result.density.shape)
        zones = {}
        for (name, zone), cells in zip(self.camera.zones.items(), layout, strict=True):
            counts = result.density.take(cells.places) * cells.shares
            count, zones[name] = total(counts), _unknown(zone)
            reading, crowding = zones[name], None
            reading["count"] = count
            if zone.length_m and zone.lanes:
                now = count / (zone.length_m / 1000 * zone.lanes)
                crowding = reading["per_km_lane"] = round(self._average(name, now, time_s), 3)
            elif area_m2 := self._areas_m2[name]:
                crowding = reading["per_m2"] = round(count / area_m2, 3)
                if cells.peak:
                    reading["peak_per_m2"] = max(crowding, round(cells.peak(counts), 3))
            if crowding is not None:
                reading["level"] = LEVELS[bisect.bisect_left(self.limits[name], crowding)]
        density = result.density * visible
        return replace(result, count=total(density), density=density, zones=zones)

    def restart(self) -> None:
        """Forget the roads' averages, as another recording begins."""
        self._averages.clear()

    def _average(self, name: str, value: float, time_s: float | None) -> float:
        """Older frames fade by e every `average_s`. One car can make a short road look jammed."""
        if time_s is None:
            return value
        mean, weight, then = self._averages.get(name, (0.0, 0.0, time_s))
        weight = 1 + weight * math.exp(-abs(time_s - then) / self.camera.average_s)
        mean += (value - mean) / weight
        self._averages[name] = mean, weight, time_s
        return mean


def _unknown(zone: Zone) -> ZoneCount:
    reading = ZoneCount(count=None, per_m2=None, level=None)
    if zone.kind == "road":
        reading["per_km_lane"] = None
    return reading

"""Random augmented crops with their density targets."""

import itertools
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from densecount import frames
from densecount.contrast import restore_contrast
from densecount.frames import Pixels
from densecount.glance import Look
from densecount.runtimes import Density, usable_cores
from training import parallel
from training.architecture import STRIDE
from training.conditions import log_uniform, vary
from training.distortion import GREY, distort
from training.recipe import Recipe
from training.samples import Points, Sample, by_domain
from training.targets import clamp, density_target

_CACHE_BYTES = 3 * 2**30  # decoded images, over all processes

Pair = NDArray[np.int64]  # x, y


class Crop(NamedTuple):
    pixels: Pixels
    target: Density
    mask: NDArray[np.float32]  # the labelled share of each cell
    points: Points  # in cells
    sample: int  # which image it shows


class Batch(NamedTuple):
    """Crops, stacked."""

    pixels: Tensor
    target: Tensor
    mask: Tensor
    points: list[Tensor]
    sample: Tensor

    @classmethod
    def of(cls, crops: Sequence[Crop]) -> "Batch":
        pixels, target, mask, points, sample = zip(*crops, strict=True)
        maps = [torch.from_numpy(np.stack(part)) for part in (pixels, target, mask)]
        return cls(
            maps[0], maps[1], maps[2], [*map(torch.from_numpy, points)], torch.tensor(sample)
        )

    def to(self, device: torch.device) -> "Batch":
        def move(tensor: Tensor) -> Tensor:
            return tensor.to(device, non_blocking=True)

        pixels, target, mask, points, sample = self
        return Batch(move(pixels), move(target), move(mask), [*map(move, points)], move(sample))


def _repeat(image: NDArray[Any], corner: Pair, window: Pair) -> NDArray[Any]:
    """The window's part of an image that repeats to the right and below."""
    (left, top), (width, height) = corner, window
    part = image[top : top + height, left : left + width]
    below, right = height - part.shape[0], width - part.shape[1]
    return cv2.copyMakeBorder(part, 0, below, 0, right, cv2.BORDER_WRAP) if below or right else part


class Crops(Dataset[Crop]):
    """Endless. Crop i depends on the seed and i alone, so a resumed run sees the same crops."""

    def __init__(self, samples: Sequence[Sample], recipe: Recipe, cache_bytes: int) -> None:
        domains = by_domain(samples)
        weights = np.array([recipe.domain_weights.get(domain, 1.0) for domain in domains])
        numbers = {sample: number for number, sample in enumerate(samples)}
        self._samples = samples
        self._groups = [[numbers[sample] for sample in group] for group in domains.values()]
        self._shares = weights / weights.sum()
        self._recipe = recipe
        self._cache: dict[Sample, Pixels] = {}
        self._cache_room = cache_bytes

    def __getitem__(self, index: int) -> Crop:
        rng = np.random.default_rng([self._recipe.seed, index])
        group = self._groups[rng.choice(len(self._groups), p=self._shares)]
        return self.cut(group[rng.integers(len(group))], rng)

    def cut(self, number: int, rng: Generator) -> Crop:
        """A crop of the sample with this number."""
        recipe, size, cells = self._recipe, self._recipe.crop, self._recipe.crop // STRIDE
        sample = self._samples[number]
        image = self._load(sample)
        extent = np.array(image.shape[1::-1])
        points = clamp(sample.points, *extent)

        corner, window = self._place(points, extent, rng)
        # An image smaller than the window is tiled, or else the rest of the crop is unlabelled.
        taken = window if recipe.tiled else np.minimum(window, extent)
        width, height = np.maximum(1, (taken * size / window).round().astype(int)).tolist()
        pixels = np.full((size, size, 3), GREY, np.uint8)
        pixels[:height, :width] = frames.resize(_repeat(image, corner, taken), width, height)
        labelled = np.zeros((size, size), np.float32)
        if sample.mask is None:
            labelled[:height, :width] = 1
        else:
            region = _repeat(sample.mask.view(np.uint8), corner, taken).astype(np.float32)
            labelled[:height, :width] = cv2.resize(region, (width, height))

        tiles = np.array(list(np.ndindex(*-(-taken // extent))))
        points = (points + tiles[:, None] * extent).reshape(-1, 2)
        inside = ((points >= corner) & (points < corner + taken)).all(axis=1)
        points = ((points[inside] - corner) * (width, height) / taken).astype(np.float32)
        if recipe.distorted_share and rng.random() < recipe.distorted_share:
            pixels, labelled, points = distort(pixels, labelled, points, rng)
            width = height = size
        target = np.zeros((cells, cells), np.float32)
        rows, columns = -(-height // STRIDE), -(-width // STRIDE)
        target[:rows, :columns] = density_target(points, rows, columns, STRIDE, recipe.sigma)
        mask = labelled.reshape(cells, STRIDE, cells, STRIDE).mean(axis=(1, 3))
        if sample.mask is None:
            mask = np.ceil(mask)  # a cell on the image's edge holds all of its objects

        points = (points / STRIDE).astype(np.float32)
        xs, ys = points.astype(int).clip(max=cells - 1).T
        points = points[mask[ys, xs] >= 0.5]

        pixels = vary(pixels, recipe, rng)
        if rng.random() < 0.5:
            pixels, target, mask = pixels[:, ::-1], target[:, ::-1], mask[:, ::-1]
            points[:, 0] = cells - points[:, 0]
        return Crop(pixels.copy(), target.copy(), mask.copy(), points, number)

    def _place(self, points: Points, extent: Pair, rng: Generator) -> tuple[Pair, Pair]:
        """The corner and the sides, in the image's pixels, of the part to crop."""
        recipe = self._recipe
        scale = np.full(2, min(1.0, recipe.max_side / extent.max()))  # as served
        if rng.random() < 0.8:  # the others stay as sharp as a frame that needs no resizing
            limits = recipe.scale if len(points) else recipe.empty_scale or recipe.scale
            scale *= log_uniform(rng, *limits)
            if recipe.stretch != (1, 1):
                scale *= log_uniform(rng, *recipe.stretch) ** np.array([0.5, -0.5])
        window = np.maximum(1, np.round(recipe.crop / scale)).astype(np.int64)
        if len(points) and rng.random() < recipe.on_point_share:
            corner = points[rng.integers(len(points))] - rng.uniform(0.1, 0.9, 2) * window
        else:  # reaching past the edges, which plain uniform placing would rarely show
            corner = rng.uniform(-0.25 * window, np.maximum(extent - 0.75 * window, 0))
        return corner.clip(0, np.maximum(extent - window, 0)).astype(np.int64), window

    def _load(self, sample: Sample) -> Pixels:
        if sample in self._cache:
            return self._cache[sample]
        image = restore_contrast(Look(sample.load()))  # as served
        if image.nbytes <= self._cache_room:
            self._cache[sample] = image
            self._cache_room -= image.nbytes
        return image


def batches(
    samples: Sequence[Sample], recipe: Recipe, step: int, device: torch.device
) -> Iterator[Batch]:
    """This process's part of every batch from `step` on."""
    processes = parallel.world_size()
    # On a CPU the cores are better spent on the network.
    workers = min(12, usable_cores() // processes - 1) if device.type == "cuda" else 0
    loader = DataLoader(
        Crops(samples, recipe, _CACHE_BYTES // (max(1, workers) * processes)),
        recipe.batch_size // processes,
        sampler=itertools.count(step * recipe.batch_size + parallel.rank(), processes),
        num_workers=max(0, workers),
        collate_fn=Batch.of,
        pin_memory=device.type == "cuda",
    )
    return (batch.to(device) for batch in loader)


def one_crop_each(
    samples: Sequence[Sample], recipe: Recipe, device: torch.device
) -> Iterator[Batch]:
    """The samples in order, at their own scale and undegraded."""
    shares = dict.fromkeys(["grey_share", "degraded_share", "harsh_share", "distorted_share"], 0)
    plain = recipe.model_copy(
        update=shares | dict.fromkeys(["scale", "stretch", "empty_scale"], (1, 1))
    )
    crops, rng = Crops(samples, plain, cache_bytes=0), np.random.default_rng(recipe.seed)
    for start in range(0, len(samples), recipe.batch_size):
        numbers = range(len(samples))[start : start + recipe.batch_size]
        yield Batch.of([crops.cut(number, rng) for number in numbers]).to(device)

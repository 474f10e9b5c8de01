"""Readers for labelled data sets. A set's format is recognised from its files."""

import hashlib
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray
from scipy.io import loadmat

from densecount import frames
from densecount.card import Source
from densecount.errors import DataError

Points = NDArray[np.float32]  # [K, 2]: x, y in pixels from the upright image's top left corner
Split = Literal["train", "val", "test"]

VALIDATION_SHARE = 0.08
NO_POINTS: Points = np.empty((0, 2), np.float32)

_BRT_FILES = r"\d-\d{14}"  # camera and time
_SHANGHAITECH = r"IMG_\d+", "Zhang, Zhou, Chen, Gao, Ma, CVPR 2016", "BSD 2-Clause"
# Public sets by domain: the pattern of their file names, credit and terms.
_PUBLIC = {
    "shanghaitech-a": _SHANGHAITECH,
    "shanghaitech-b": _SHANGHAITECH,
    "beijing-brt": (_BRT_FILES, "Ding, Lin, He, Wang, Huang, ICASSP 2018", "none stated"),
    "empty": (
        r"(cid22|grocery)-.+",
        "Cloudinary CID22; Klasson, Zhang, Kjellström, WACV 2019; model-labelled as empty",
        "CC BY-SA 4.0; MIT",
    ),
}


@dataclass(frozen=True, eq=False)
class Sample:
    image: Path
    points: Points
    domain: str
    mask: NDArray[np.bool_] | None = None  # [H, W]: True where objects are labelled
    content: bytes | None = None  # the encoded frame, if `image` is a video

    def load(self) -> frames.Pixels:
        return frames.load(self.content or self.image)


def _all_named(images: Iterable[Path], pattern: str) -> bool:
    return all(re.fullmatch(pattern, image.stem) for image in images)


def sources_of(samples: Iterable[Sample]) -> list[Source]:
    """Credit for a card. A user's own images in a public set's layout are not that set."""
    sources = []
    for domain, group in by_domain(samples).items():
        pattern, credit, terms = _PUBLIC.get(domain, ("", "", ""))
        if not _all_named((sample.image for sample in group), pattern):
            credit = terms = "not recorded"
        sources.append(Source(name=domain, credit=credit, terms=terms))
    return sources


def check_points(sample: Sample, width: int, height: int) -> None:
    """Public sets have a few stray points; many mean that the labels are for another size."""
    outside = (np.abs(sample.points / (width, height) - 0.5) > 0.55).any(axis=1).sum()
    if outside > max(5, 0.25 * len(sample.points)):
        raise DataError(
            f"{sample.image}: {outside} of {len(sample.points)} points lie far outside its "
            f"{width}x{height} pixels; was it resized or rotated after labelling?"
        )


def _visible(folder: Path) -> list[Path]:
    """A folder's entries, without the dot files that file managers and archivers leave."""
    return sorted(path for path in folder.glob("*") if not path.name.startswith("."))


def _images(folder: Path) -> list[Path]:
    return [path for path in _visible(folder) if path.suffix.lower() in frames.SUFFIXES]


def _read_points(path: Path, select: Callable[[Any], Any]) -> Points:
    try:
        points = np.asarray(select(loadmat(path)), dtype=np.float32)
    except Exception as error:  # SciPy raises many types for a damaged file
        raise DataError(f"cannot read points from {path}: {error!r}") from error
    if points.size and (points.shape[1:] != (2,) or not np.isfinite(points).all()):
        raise DataError(f"{path} does not hold rows of two finite numbers, x and y")
    return points.reshape(-1, 2)


def _read_labelled(
    images: Path, labels: Path, prefix: str, select: Callable[[Any], Any], domain: str
) -> list[Sample]:
    """Pair each image with labels/<prefix><stem>.mat; either one alone is an error."""
    unused = {p.name.lower(): p for p in _visible(labels) if p.suffix.lower() == ".mat"}
    samples = []
    for image in _images(images):
        name = f"{prefix}{image.stem}.mat"
        if name.lower() not in unused:
            raise DataError(f"{image} has no labels: expected {labels / name}")
        samples.append(Sample(image, _read_points(unused.pop(name.lower()), select), domain))
    if unused:
        raise DataError(f"{min(unused.values())} has no image in {images}")
    return samples


def _read_folder(folder: Path) -> list[Sample]:
    """The samples of one split's folder; none if its layout is unknown."""
    labels = next(iter(folder.glob("ground[-_]truth")), folder / "ground_truth")
    name = folder.resolve().parent.name
    if (folder / "frame").is_dir() and labels.is_dir():
        domain = "beijing-brt" if _all_named(_images(folder / "frame"), _BRT_FILES) else name
        return _read_labelled(folder / "frame", labels, "", lambda mat: mat["loc"], domain)
    if (folder / "images").is_dir() and labels.is_dir():
        part = name.lower().removesuffix("_final")
        domain = f"shanghaitech-{part[-1]}" if part in ("part_a", "part_b") else name
        return _read_labelled(
            folder / "images", labels, "GT_", lambda mat: mat["image_info"][0, 0][0, 0][0], domain
        )
    # By name only: a folder whose labels are merely missing must not teach "nobody is here".
    if name.lower() == "empty":
        return [Sample(image, NO_POINTS, "empty") for image in _images(folder)]
    return []


def split_named_by(folder: Path) -> Split | None:
    """The split that a folder such as `test_data` holds."""
    splits: dict[str, Split] = {"train": "train", "test": "test"}
    return splits.get(folder.resolve().name.lower().removesuffix("_data"))


def read(paths: Iterable[Path], split: Split) -> list[Sample]:
    """Each path is a set, one split of it, or ShanghaiTech's root. `val` is a part of `train`."""
    if split == "val":
        return cut_validation(read(paths, "train"), VALIDATION_SHARE)[1]
    samples: dict[Path, Sample] = {}  # by file, so that a set given twice is read once
    for path in paths:
        if not path.is_dir():
            raise DataError(f"no folder at {path}")
        candidates = [path, *_visible(path), *sorted(path.glob("[Pp]art_*/*"))]
        found = [s for f in candidates if split_named_by(f) == split for s in _read_folder(f)]
        if not found:
            raise DataError(
                f"no {split} split found in {path}: expected ShanghaiTech ({split}_data/images and "
                f"ground-truth), Beijing BRT ({split}/frame and ground_truth) or empty/{split}"
            )
        samples |= {sample.image.resolve(): sample for sample in found}
    return list(samples.values())


def by_domain(samples: Iterable[Sample]) -> dict[str, list[Sample]]:
    groups: dict[str, list[Sample]] = {}
    for sample in samples:
        groups.setdefault(sample.domain, []).append(sample)
    return dict(sorted(groups.items()))


def cut_validation(samples: Sequence[Sample], share: float) -> tuple[list[Sample], list[Sample]]:
    """(training, validation), cut in each domain by file name alone: every run holds out alike."""
    training: list[Sample] = []
    validation: list[Sample] = []
    for domain, group in by_domain(samples).items():
        if len(group) < 2:
            raise DataError(f"{domain} has one image: training needs another to validate on")
        group.sort(key=lambda sample: hashlib.sha256(sample.image.name.encode()).digest())
        held_out = max(1, round(share * len(group)))
        validation += group[:held_out]
        training += group[held_out:]
    return training, validation

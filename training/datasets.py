"""Labelled data sets, and their splits. A set's format is recognised from its files."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from densecount.errors import DataError
from densecount.files import files_below
from training.holdout import cut_validation
from training.labels import known_sets
from training.labels.classes import Wanted
from training.labels.files import SUFFIXES
from training.labels.folder import read_set
from training.recipe import Recipe
from training.samples import Sample, Split, by_domain

logger = logging.getLogger(__name__)

_DEFAULT = Recipe(steps=1)
_FORMATS = (
    "CVAT XML, Label Studio JSON, LabelMe, COCO, YOLO, a CSV file with the columns image, x and y, "
    "or a public data set's own layout"
)


def _read(path: Path, splits: Sequence[Split], recipe: Recipe, prefix: str = "") -> list[Sample]:
    """The samples of these splits. Those of no split are for training."""
    if not path.exists():
        raise DataError(f"no folder or file at {path}")
    if path.suffix.lower() == ".zip":
        raise DataError(f"{path} is an archive: unpack it, and give the folder")
    if known := [sample for split in splits for sample in known_sets.read_split(path, split)]:
        return known
    if not (samples := read_set(path, Wanted(recipe.objects, recipe.labels))):
        unknown = "".join(f"; {file} is none of them" for file in files_below(path, SUFFIXES)[:1])
        raise DataError(
            f"no {splits[0]} split or other labels in {path}: expected {_FORMATS}{unknown}"
        )
    return [replace(s, domain=prefix + s.domain) for s in samples if (s.split or "train") in splits]


def _read_all(paths: Iterable[Path], splits: Sequence[Split], recipe: Recipe) -> list[Sample]:
    samples: dict[Path, Sample] = {}  # by file, so that a set given twice is read once
    paths = list(paths)
    for path in paths:
        # Two exports of one name are still two sets.
        twins = sum(other.name == path.name for other in {*paths}) > 1
        if not (found := _read(path, splits, recipe, f"{path.parent.name}/" * twins)):
            raise DataError(f"no {splits[0]} split in {path}: its frames belong to other splits")
        samples |= {sample.image.resolve(): sample for sample in found}
    if paths and not any((sample.split or "train") == splits[0] for sample in samples.values()):
        raise DataError(f"no {splits[0]} split in {paths[0]}: its frames belong to other splits")
    return list(samples.values())


def for_training(paths: Iterable[Path], recipe: Recipe) -> tuple[list[Sample], list[Sample]]:
    """(training, validation). A set without a validation split of its own gives up a part."""
    training: list[Sample] = []
    validation: list[Sample] = []
    samples = _read_all(paths, ("train", "val"), recipe)
    for group in by_domain(samples).values():
        rest, own = ([s for s in group if (s.split == "val") == side] for side in (False, True))
        if not own:
            rest, own = cut_validation(rest, recipe.validation_share, recipe.hold_out)
        training += rest
        validation += own
    return training, validation


def read(paths: Iterable[Path], split: Split, recipe: Recipe = _DEFAULT) -> list[Sample]:
    """One split. `val` is what the recipe holds out, and `train` may include it."""
    return for_training(paths, recipe)[1] if split == "val" else _read_all(paths, [split], recipe)


def for_evaluation(path: Path, split: Split | None, recipe: Recipe) -> list[Sample]:
    samples = read([path], split, recipe) if split else _held_out_or_all(path, recipe)
    if (marked := samples[0].objects) not in (None, recipe.objects):
        logger.warning("%s marks %s, but the model counts %s", path, marked, recipe.objects)
    return samples


def _held_out_or_all(path: Path, recipe: Recipe) -> list[Sample]:
    """The test split, or else the set's own validation split, or else every frame."""
    samples = known_sets.read_split(path, "test") or _read(path, ("test", "val", "train"), recipe)
    for name in ("test", "val"):
        if found := [sample for sample in samples if sample.split == name]:
            if len(found) < len(samples):
                logger.warning("%s: using its %s split of %d frames", path, name, len(found))
            return found
    logger.warning("%s has no test split: counting all frames, even any that were trained on", path)
    return samples

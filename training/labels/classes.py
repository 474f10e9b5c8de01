"""Which of a set's marks are the objects to count."""

import logging
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import NamedTuple

from densecount.errors import DataError
from training.labels.entry import Entry, Kind

logger = logging.getLogger(__name__)

_WORDS = {
    "people": "person people pedestrian passenger human head man woman adult child",
    "vehicles": "vehicle car bus buses truck lorry van taxi pickup motorcycle motorbike",
}
_OBJECTS = {w + s: name for name, words in _WORDS.items() for w in words.split() for s in ("", "s")}


class Wanted(NamedTuple):
    objects: str = "people"  # what the model counts
    labels: Collection[str] = ()  # the classes, if the user has named them


def objects_of(kinds: Collection[Kind]) -> str | None:
    """`people` or `vehicles`, if all the classes are known names of one of them."""
    found = {_OBJECTS.get(kind.label.lower()) for kind in kinds}
    return found.pop() if len(found) == 1 else None


def _listed(kinds: Collection[Kind]) -> str:
    return ", ".join(sorted({repr(kind.label) for kind in kinds}))


def _unless_ambiguous(kinds: set[Kind], objects: str, root: Path) -> set[Kind]:
    known = {kind for kind in kinds if objects_of([kind])}
    if len(kinds) == 1 or not known:
        return kinds
    chosen = {kind for kind in kinds if objects_of([kind]) == objects} or kinds
    # A head and its body are one person.
    twice = len(chosen) > 1 and any(kind.label.lower().startswith("head") for kind in chosen)
    if known != kinds or twice or not objects_of(chosen):
        raise DataError(f"{root} has the classes {_listed(kinds)}: choose with --label")
    return chosen


def choose(entries: Sequence[Entry], wanted: Wanted, root: Path) -> set[Kind]:
    present = kinds = {kind for entry in entries for kind in entry.marks}
    if wanted.labels and any(kind.label for kind in present):
        names = {label.lower() for label in wanted.labels}
        kinds = {kind for kind in present if kind.label.lower() in {*names, ""}}
        if not any(kind.label for kind in kinds):
            raise DataError(f"{root} has no class {min(names)!r}; it has {_listed(present)}")
    # Where there are points, boxes are of other things, or of the same ones again.
    kinds = {kind for kind in kinds if not kind.box} or kinds
    if not kinds and any(entry.outlines for entry in entries):
        raise DataError(f"{root} has only outlines: mark each object with a point or a box")
    if (named := {kind for kind in kinds if kind.label}) and not wanted.labels:
        kinds = kinds - named | _unless_ambiguous(named, wanted.objects, root)
    labels = {kind.label for kind in kinds}
    for entry in entries:
        if kinds.isdisjoint(entry.marks) and (
            lost := labels & {*entry.outlines, *(kind.label for kind in entry.marks)}
        ):
            raise DataError(
                f"{entry} marks {min(lost)!r} in {entry.image} with another shape than other "
                "frames do, so it would count as empty: use points throughout, or boxes"
            )
    if len(present) > 1 and (not wanted.labels or len(kinds) < len(wanted.labels)):
        shape = "boxes" if next(iter(kinds)).box else "points"
        rest = f", not the other marks of {_listed(present - kinds)}" * (present != kinds)
        logger.warning("%s: counting the %s of %s%s", root, shape, _listed(kinds), rest)
    return kinds

"""CVAT's XML, for images and for video."""

import logging
import re
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree
from xml.etree.ElementTree import Element

from densecount.errors import DataError
from training.labels.entry import Entry

logger = logging.getLogger(__name__)

_FEW_FRAMES, _MOST_FRAMES = 10, 1_000_000


def _add(entry: Entry, shape: Element, label: str) -> None:
    fields = shape.attrib
    if fields.get("outside") == "1":
        return
    if shape.tag == "points":
        for point in filter(None, fields["points"].split(";")):
            entry.add_point(label, *point.split(","))
    elif shape.tag == "box":
        entry.add_box(label, [fields["xtl"], fields["xbr"]], [fields["ytl"], fields["ybr"]])
    elif shape.tag == "ellipse":
        entry.add_box(label, [fields["cx"]], [fields["cy"]])
    elif shape.tag not in ("tag", "polyline"):
        entry.outlines.add(label)


def _several_tasks(root: Element) -> bool:
    return len(root.findall("meta/project/tasks/task")) > 1


def _subset(root: Element) -> str:
    """A project's export names one for each image; a task's or a job's has only this."""
    return root.findtext("meta//subset", "")


def _images(path: Path, root: Element) -> Iterator[Entry]:
    source = None if _several_tasks(root) else root.findtext("meta//source", "")
    subset = _subset(root)
    for image in root.iterfind("image"):
        name, fields = image.attrib["name"], image.attrib
        entry = Entry(path, name, subset=fields.get("subset", subset))
        if "width" in fields:
            entry.size = float(fields["width"]), float(fields["height"])
        if number := re.fullmatch(r"frame_(\d+)(\.\w+)?", name):
            entry.video = source, int(number[1])
        for shape in image:
            _add(entry, shape, shape.get("label", ""))
        yield entry


def _video(path: Path, root: Element) -> Iterator[Entry]:
    """CVAT writes a track out on every frame, so nothing is left to interpolate."""
    if _several_tasks(root):
        raise DataError(f"{path} holds several videos: export each task on its own")
    entries: dict[int, Entry] = {}
    source, subset = root.findtext("meta//source", ""), _subset(root)
    sides = [root.findtext(f"meta//original_size/{side}") for side in ("width", "height")]
    size = (float(sides[0]), float(sides[1])) if sides[0] and sides[1] else None

    def frame(number: int) -> Entry:
        new = Entry(path, f"frame_{number:06}", size=size, subset=subset, video=(source, number))
        return entries.setdefault(number, new)

    first, last = (int(root.findtext(f"meta//{end}_frame") or 0) for end in ("start", "stop"))
    step = int((root.findtext("meta//frame_filter") or "step=1").removeprefix("step="))
    if len(numbers := range(first, last + 1, step)) > _MOST_FRAMES:
        raise DataError(f"{path} has more than {_MOST_FRAMES:,} frames")
    for track in root.iterfind("track"):
        for shape in track:
            _add(frame(int(shape.attrib["frame"])), shape, track.get("label", ""))
    for number in sorted({*numbers, *entries}):
        entry = frame(number)
        entry.optional = not entry.marks
        yield entry


def read_xml(path: Path) -> Iterator[Entry]:
    root = ElementTree.parse(path).getroot()
    if root.tag != "annotations":
        return
    entries = list((_video if root.find("image") is None else _images)(path, root))
    # A video's export lists every frame, whether or not anybody has looked at it.
    blank = {entry for entry in entries if entry.video and not (entry.marks or entry.outlines)}
    if len(blank) > max(_FEW_FRAMES, len(entries) / 2):
        logger.warning("%s: leaving out the %d frames without shapes", path, len(blank))
        entries = [entry for entry in entries if entry not in blank]
    yield from entries

"""The JSON of Label Studio, LabelMe, COCO and NWPU-Crowd."""

import base64
import json
import math
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from training.labels.entry import Entry, Kind, Mask


def _label_studio(path: Path, task: dict[str, Any]) -> Iterator[Entry]:
    done = [work for work in task["annotations"] if not work.get("was_cancelled")]
    if not done:  # nobody has looked at it, so it is not known to be empty
        return
    url = urlsplit(task["data"].get("image") or next(iter(task["data"].values())))
    query = parse_qs(url.query)  # local storage names the file in d, and cloud storage in fileuri
    image = query.get("d", [unquote(url.path)])[0]
    if "fileuri" in query:
        image = base64.urlsafe_b64decode(query["fileuri"][0]).decode()
    entry = Entry(path, image, f"task {task.get('id', image)}", relative=True)
    latest = max(reversed(done), key=lambda work: work.get("updated_at", ""))
    # With a separate <Labels> tag, a shape's class is in a second result of the same id.
    apart = {r.get("id"): r["value"]["labels"] for r in latest["result"] if r["type"] == "labels"}
    for result in latest["result"]:
        kind, value = result["type"], result.get("value", {})
        if "original_width" in result:
            entry.size = float(result["original_width"]), float(result["original_height"])
        label = next(iter(value.get(kind) or apart.get(result.get("id")) or []), "")
        if kind.startswith("keypoint"):
            entry.add_point(label, value["x"] / 100, value["y"] / 100)
        elif kind.startswith("ellipse"):
            entry.add_box(label, [value["x"] / 100], [value["y"] / 100])
        elif kind.startswith("rectangle"):  # it turns about its first corner, in pixels
            width, height = entry.size or (1, 1)
            diagonal = complex(value["width"] * width, value["height"] * height)
            angle = math.radians(value.get("rotation", 0))
            half = diagonal / 2 * complex(math.cos(angle), math.sin(angle))
            x, y = value["x"] + half.real / width, value["y"] + half.imag / height
            entry.add_box(label, [x / 100], [y / 100])
        elif kind.startswith(("polygon", "brush")):
            entry.outlines.add(label)
    yield entry


def _labelme(path: Path, content: dict[str, Any]) -> Entry:
    entry = Entry(path, content["imagePath"])
    if content.get("imageWidth"):
        entry.size = float(content["imageWidth"]), float(content["imageHeight"])
    for shape in content["shapes"]:
        kind, points = shape.get("shape_type"), shape["points"]
        if kind in ("point", "points"):
            for x, y in points:
                entry.add_point(shape["label"], x, y)
        elif kind in ("rectangle", "circle"):  # a circle's first point is its centre
            corners = points[:1] if kind == "circle" else points
            entry.add_box(shape["label"], [x for x, _ in corners], [y for _, y in corners])
        elif kind not in ("line", "linestrip"):
            entry.outlines.add(shape["label"])
    return entry


def _without(boxes: list[list[int]], width: int, height: int) -> Mask:
    mask = np.ones((height, width), np.uint8)
    for left, top, right, bottom in boxes:
        mask[top:bottom, left:right] = 0
    return mask


def _coco(path: Path, content: dict[str, Any]) -> Iterator[Entry]:
    labels = {category["id"]: category["name"] for category in content.get("categories", [])}
    entries, crowds = {}, dict[Any, list[list[int]]]()
    for image in content["images"]:
        entries[image["id"]] = entry = Entry(path, str(image["file_name"]), f"image {image['id']}")
        if image.get("width"):
            entry.size = float(image["width"]), float(image["height"])
    for note in content["annotations"]:
        if note["image_id"] not in entries:
            raise ValueError(f"an annotation has the unknown image_id {note['image_id']!r}")
        entry, label = entries[note["image_id"]], labels.get(note.get("category_id"), "")
        crowd = note.get("iscrowd") in (1, "1")  # a region whose objects nobody has counted
        if len(point := note.get("keypoints") or []) == 3 and point[2] and not crowd:
            entry.add_point(label, *point[:2])
            continue
        x, y, width, height = map(float, note["bbox"])
        if crowd:
            corners = [max(0, round(end)) for end in (x, y, x + width, y + height)]
            crowds.setdefault(note["image_id"], []).append(corners)
        else:
            entry.add_box(label, [x, x + width], [y, y + height])
    for number, boxes in crowds.items():
        entries[number].mask = partial(_without, boxes)
    yield from entries.values()


def read_json(path: Path) -> Iterator[Entry]:
    match json.loads(path.read_bytes()):
        case [{"data": dict(), "annotations": list()}, *_] as tasks:
            for task in tasks:
                yield from _label_studio(path, task)
        case {"data": dict(), "annotations": list()} as task:
            yield from _label_studio(path, task)
        case {"shapes": list(), "imagePath": str()} as content:
            yield _labelme(path, content)
        case {"images": list(), "annotations": list()} as content:
            yield from _coco(path, content)
        case {"img_id": str(image), "points": list(points)}:
            yield Entry(path, image, marks={Kind(): points}, camera=None, strays=True)

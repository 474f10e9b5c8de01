"""Test error on Beijing BRT after fine-tuning on a few of its frames, by the commands users run.

python -m benchmarks.fine_tuning CHECKPOINT_THAT_NEVER_SAW_BRT Beijing-BRT-dataset --out runs/curve
"""

import random
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
from xml.etree import ElementTree

import typer

from benchmarks.server import DENSECOUNT, densecount
from training import datasets, run
from training.breakdown import Breakdown
from training.samples import Sample


def write_cvat(samples: Sequence[Sample], folder: Path) -> Path:
    """As "CVAT for images 1.1" exports a task."""
    (folder / "images").mkdir(parents=True, exist_ok=True)
    root = ElementTree.Element("annotations")
    for sample in samples:
        shutil.copyfile(sample.image, folder / "images" / sample.image.name)
        height, width = map(str, sample.load().shape[:2])
        image = ElementTree.SubElement(root, "image", name=sample.image.name)
        image.attrib |= {"width": width, "height": height}
        for x, y in sample.points.clip(0, (int(width), int(height))):  # as the tool would
            ElementTree.SubElement(image, "points", label="person", points=f"{x:.2f},{y:.2f}")
    ElementTree.ElementTree(root).write(folder / "annotations.xml")
    return folder


def row(name: object, model: Path, data: Path) -> str:
    command = [DENSECOUNT, "evaluate", str(data), "--model", str(model), "--json"]
    result = Breakdown.model_validate_json(subprocess.check_output(command))
    cells = (f"{a.mae:.2f} ({a.bias:+.2f})" for a in (result, *result.by_camera.values()))
    return f"| {name} | {' | '.join(cells)} |"


def main(
    start: Path,
    brt: Path,
    out: Annotated[Path, typer.Option()],
    frames: Annotated[list[int] | None, typer.Option(show_default="5, 20, 100")] = None,
    seed: int = 0,
) -> None:
    samples = datasets.read([brt], "train")
    random.Random(seed).shuffle(samples)
    rows = [row(0, start, brt)]
    for count in frames or (5, 20, 100):
        labels, folder = write_cvat(samples[:count], out / f"labels-{count}"), out / str(count)
        densecount("train", "--from", start, "--data", labels, "--out", folder)
        rows.append(row(count, folder / run.BEST, brt))
    print("| Labelled frames | MAE (bias) | Camera 1 | Camera 2 |\n" + "|---" * 4 + "|")
    print(*rows, sep="\n")


if __name__ == "__main__":
    typer.run(main)

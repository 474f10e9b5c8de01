"""What `train` prints last: the gain over the starting model, and how to serve the result."""

import re
import shlex
from collections.abc import Sequence
from pathlib import Path

from densecount import Counter
from densecount.card import ModelCard
from training.breakdown import break_down, text_table
from training.checkpoints import load_checkpoint
from training.evaluation import measure
from training.runtime import TorchRuntime, best_device
from training.samples import Sample


def before_and_after(start: Path, best: Path, card: ModelCard, frames: Sequence[Sample]) -> str:
    results = []
    for path in (start, best):
        counter = Counter(TorchRuntime(load_checkpoint(path)[0].to(best_device()), card))
        results.append(break_down(measure(counter, frames)))
    before, after = results
    pairs = [(name, old, after.by_camera[name]) for name, old in before.by_camera.items()]
    if len(pairs) > 1:
        pairs.append(("all", before, after))
    rows = (
        [name, str(old.images), f"{old.mean_count:.1f}", f"{old.mae:.2f}", f"{new.mae:.2f}"]
        + [f"{accuracy.bias:+.2f}" for accuracy in (old, new)]
        for name, old, new in pairs
    )
    headings = (
        "held-out frames",
        "mean count",
        "MAE before",
        "MAE after",
        "bias before",
        "bias after",
    )
    table = text_table(("camera", *headings), rows)
    if before == after:
        return f"{table}\n\nTraining did not beat the starting model, which is kept as the best."
    return table


def next_steps(best: Path, card: ModelCard) -> str:
    """The file is named after what it counts, since the service names a model by its file."""
    stem = re.sub(r"\W+", "-", card.objects)
    checkpoint, model = (shlex.quote(str(path)) for path in (best, best.with_name(f"{stem}.onnx")))
    return (
        f"best checkpoint: {best}\n"
        "To serve it on a CPU (for a GPU, export with --precision fp16):\n\n"
        f"  densecount export {checkpoint} --out {model} --precision int8\n"
        f"  densecount serve --model {model}"
    )

"""`densecount export`: convert a checkpoint, check the result, and only then write it."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import onnx

from densecount import Counter
from densecount.card import ModelCard, Precision
from densecount.errors import BadInputError, DataError, ModelError
from densecount.files import write_atomically
from densecount.parity import check_parity, crowd_batches
from densecount.runtimes import CHECKPOINT, ONNX, SHIPPED, OnnxRuntime, find_model
from export.graph import to_onnx
from export.int8 import quantise
from export.rounding import round_trunk
from training import datasets, run
from training.checkpoints import load_checkpoint
from training.crops import Crops
from training.evaluation import evaluate_domains
from training.runtime import TorchRuntime
from training.samples import by_domain

_CALIBRATION_CROPS = 128
_CHECKED_PER_DOMAIN = 4
_UNSEEN_SHAPES = (1, 8, 8), (3, 72, 200), (1, 360, 264)  # odd cell counts included


def _serialise(model: onnx.ModelProto, card: ModelCard) -> bytes:
    onnx.helper.set_model_props(model, card.to_metadata())
    content: bytes = model.SerializeToString()
    return content


def export(checkpoint: str, out: Path, precision: Precision, data: Sequence[Path]) -> str:
    """Write `out`, and return a line that says how it was checked."""
    if out.suffix.lower() != ONNX:
        raise BadInputError(f"--out must end in {ONNX}, not {out.name!r}")
    path = find_model(checkpoint, CHECKPOINT)
    if checkpoint in SHIPPED and precision == "int8" and not data:
        write_atomically(out, find_model(checkpoint, ONNX).read_bytes())
        return f"wrote {out}: the shipped INT8 file; pass --data to calibrate anew"

    network, card = load_checkpoint(path)
    settings = run.read_settings(path.parent)
    recipe = run.recipe_of(path, card)
    if not data and settings and all(source.exists() for source in settings.data):
        data = settings.data
    if precision == "int8" and not data:
        raise DataError("INT8 is calibrated on training images: pass --data")
    training, validation = datasets.for_training(data, recipe)

    if precision == "int8":
        source = Crops(training, recipe, cache_bytes=0)
        crops = [source[index].pixels for index in range(_CALIBRATION_CROPS)]
        model = quantise(to_onnx(round_trunk(network, crops)), crops)
    else:
        model = to_onnx(network, half=precision == "fp16")
    onnx.checker.check_model(model, full_check=True)

    card = card.model_copy(update={"precision": precision})
    counter = Counter(OnnxRuntime(_serialise(model, card), out))
    checked = [
        sample for group in by_domain(validation).values() for sample in group[:_CHECKED_PER_DOMAIN]
    ]
    real = (counter.prepare(sample.load()).pixels[None].copy() for sample in checked)
    # Drawings lie outside the ranges that INT8 was calibrated for.
    batches = itertools.chain(crowd_batches(() if precision == "int8" else _UNSEEN_SHAPES), real)
    try:
        worst = check_parity(TorchRuntime(network, card), counter.runtime, batches, precision)
    except ModelError as error:
        raise ModelError(
            f"the {precision} export differs from its checkpoint: {error}; nothing was written"
        ) from error
    if precision == "int8":  # the checkpoint's figures no longer hold
        card = card.model_copy(update={"validation": evaluate_domains(counter, validation)})

    write_atomically(out, _serialise(model, card))
    images = f"{len(checked)} held-out images" if checked else "synthetic frames"
    return f"wrote {out} ({precision}): counts within {worst:.3f} of the checkpoint's on {images}"

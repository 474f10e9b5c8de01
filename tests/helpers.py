import io
import shutil
import subprocess
import time
from pathlib import Path

import cv2
import numpy as np
import onnx
import pytest
import yaml
from PIL import Image
from rich.progress import Progress
from scipy.io import savemat

from benchmarks.server import DENSECOUNT
from densecount.card import ModelCard
from training.architecture import Architecture
from training.checkpoints import read_tensors
from training.recipe import Recipe
from training.trainer import Trainer

ROOT = Path(__file__).parents[1]
SHARED = ROOT.parent / "shared"
CARD = ModelCard(objects="dots", stride=8, max_side=1024)
TINY = Recipe(
    objects="dots",
    architecture=Architecture(trunk="test_resnet", width=16),
    pretrained=False,
    steps=6,
    crop=64,
    batch_size=4,
    validation_share=0.25,
    validations=2,
    trunk_lr=3e-3,
    head_lr=5e-3,
    degraded_share=0,
    freeze_trunk_at={},
)
EVERY_METHOD = {
    "architecture": {"density_levels": 2, "attention_size": 4},
    "losses": {"poisson": 1, "self-correction": 0.1, "pyramid": 1},
    "variational": {"weight": 0.1, "clusters": 2, "centres": 2},
    "labelled_share": 0.5,
}


def scene(width=160, height=120, seed=0):
    """A smooth random picture, with one sharp edge so that it is in focus."""
    coarse = np.random.default_rng(seed).integers(256, size=(6, 8, 3), dtype=np.uint8)
    pixels = cv2.resize(coarse, (width, height), interpolation=cv2.INTER_CUBIC)
    pixels[:, width // 2 :] = 255 - pixels[:, width // 2 :]
    return pixels


def encode(pixels, kind="PNG", **options):
    file = io.BytesIO()
    image = pixels if isinstance(pixels, Image.Image) else Image.fromarray(pixels)
    image.save(file, kind, **options)
    return file.getvalue()


def write_brt(root, images=16):
    """White dots on a dim background, in Beijing BRT's layout."""
    rng = np.random.default_rng(0)
    for split in ("train", "test"):
        (root / split / "frame").mkdir(parents=True)
        (root / split / "ground_truth").mkdir()
        for number in range(images):
            pixels = scene(128, 96, seed=rng.integers(1000)) // 3
            points = rng.uniform((4, 4), (124, 92), (rng.integers(2, 30), 2))
            for x, y in points.astype(int).tolist():
                cv2.circle(pixels, (x, y), 2, (255, 255, 255), -1)
            (root / split / f"frame/{number}.png").write_bytes(encode(pixels))
            savemat(root / split / f"ground_truth/{number}.mat", {"loc": points})
    return root


def train(recipe, data, out, start_from=None, unlabelled=()):
    return Trainer(recipe, [data], out, start_from, unlabelled).train(Progress(disable=True))


def tiny(architecture=None, **changes):
    """TINY with other settings, validated."""
    fields = TINY.model_dump(exclude_unset=True) | changes
    fields["architecture"] |= architecture or {}
    return Recipe.model_validate(fields)


def write_recipe(path, recipe):
    path.write_text(yaml.safe_dump(recipe.model_dump(mode="json")))
    return path


def state_of(folder):
    return read_tensors(folder / "resume.state")[0]


def write_model(path, expression="density = Div(level, white)", metadata=None):
    """An ONNX model whose map is a function of `level`, each cell's mean brightness."""
    model = onnx.parser.parse_model(f"""
        <ir_version: 10, opset_import: ["" : 19]>
        stub (uint8[n, h, w, 3] pixels) => (float[n, r, c] density)
        <float white = {{255}}, float bright = {{170}}, int64[1] axis = {{1}}> {{
            floats = Cast <to = 1> (pixels)
            planes = Transpose <perm = [0, 3, 1, 2]> (floats)
            cells = AveragePool <kernel_shape = [8, 8], strides = [8, 8]> (planes)
            level = ReduceMean <keepdims = 0> (cells, axis)
            {expression}
        }}""")
    onnx.helper.set_model_props(model, CARD.to_metadata() if metadata is None else metadata)
    onnx.save(model, path)
    return path


def densecount(*arguments, timeout=300, **options):
    command = [DENSECOUNT, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=timeout, **options)


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def wait_for(condition, timeout_s=60):
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return value

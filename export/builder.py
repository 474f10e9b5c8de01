"""Building and checking one engine file. A process of its own runs this, since TensorRT can crash.

The plugin cannot be unregistered, so a process builds once.
"""

import importlib
import sys
from pathlib import Path

from densecount.frames import fitted_size
from densecount.gpu import cuda
from densecount.gpu.engine_file import EngineFile, Manifest
from densecount.gpu.shapes import CAMERA_SIZES, Shape
from densecount.gpu.tensorrt_runtime import TensorRT, key_of
from densecount.parity import check_parity, crowd_batches
from densecount.runtimes import OnnxRuntime
from densecount.selection import open_for_gpu
from export.plans import Planner

GENERAL_SIDE = 2048  # scratch memory for the largest frame is always held


def verify(engine: EngineFile, reference: OnnxRuntime) -> float:
    """Run every plan; return the largest difference from ONNX Runtime's count, in objects."""
    stride, side = reference.card.stride, engine.manifest.max_side
    general = [(1, stride, stride), (1, 17 * stride, side), (1, side, side)]
    shapes = [*engine.manifest.shapes, *general]
    return check_parity(reference, TensorRT(engine), crowd_batches(shapes), "fp16")


def build(source: Path, out: Path, shapes: list[Shape], plugin_layers: int) -> float:
    """Write `out` if it counts as ONNX Runtime does, and return what `verify` does."""
    reference, onnx = open_for_gpu(source), source.read_bytes()
    card = reference.card
    manifest = Manifest(
        key=key_of(onnx),
        card=card,
        plugin=plugin_layers > 0,
        shapes=shapes,
        max_side=max(GENERAL_SIDE, card.max_side) // card.stride * card.stride,
    )
    cuda.use_device()
    planner = Planner(onnx)
    usual = fitted_size(*CAMERA_SIZES[0], card.max_side, card.stride)[::-1]
    sizes = (card.stride,) * 2, usual, (manifest.max_side,) * 2
    smallest, common, largest = (Shape(1, *size) for size in sizes)
    print("building the general plan", file=sys.stderr, flush=True)
    general = planner.build(smallest, common, largest, plugin_layers=0)
    if plugin_layers:
        importlib.import_module("export.plugin")
    fixed = {}
    for shape in shapes:
        print(f"building {shape.batch} x {shape.width}x{shape.height}", file=sys.stderr, flush=True)
        fixed[shape] = planner.build(shape, shape, shape, plugin_layers)
    engine = EngineFile(manifest, onnx, fixed, general)
    worst = verify(engine, reference)
    engine.write(out)
    return worst


def recheck(path: Path) -> float:
    engine = EngineFile.read(path)
    return verify(engine, OnnxRuntime(engine.onnx, path))

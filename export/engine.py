"""`densecount engine`: reuse a good engine, or build one with the plugin, or else one without."""

import importlib.util
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path

import onnx

from densecount.errors import BadInputError, ModelError, needs_extra
from densecount.files import write_atomically
from densecount.gpu.engine_file import EngineFile, Key
from densecount.gpu.shapes import Shape, fixed_shapes
from densecount.parity import crowd_batches
from densecount.runtimes import ADAPTIVE_OP, GPU_ONNX, ONNX, find_model
from densecount.selection import open_for_gpu, require_driver
from export.isolation import isolated
from export.ptx import Layer, compile_kernel, layouts

ARCHITECTURES = 75, 80, 86, 89, 90, 100, 120  # T4; A100; A10; L4; H100; B200; RTX 50
_TIMEOUT_S = 2 * 3600


def _find_onnx(model: str) -> Path:
    path = find_model(model, GPU_ONNX)
    if path.suffix.lower() != ONNX:
        raise BadInputError(f"{path} is not an ONNX file: run densecount export --precision fp16")
    return path


def _adaptive_weights(path: Path) -> list[onnx.TensorProto]:
    """One for each adaptive layer: [outputs, inputs, 3, 3]."""
    graph = onnx.load_model_from_string(path.read_bytes()).graph
    tensors = {tensor.name: tensor for tensor in graph.initializer}
    return [tensors[node.input[2]] for node in graph.node if node.op_type == ADAPTIVE_OP]


def check(model: str, out: Path) -> Iterator[str]:
    """All that needs no GPU. Yields lines for the user."""
    path = _find_onnx(model)
    reference = open_for_gpu(path)
    count = reference.run(next(crowd_batches([(1, 360, 640)]))).sum()
    yield f"{path.name} ({reference.card.precision}) counts {count:.1f} in the test picture"
    weights = _adaptive_weights(path)
    layers = {
        Layer(w.dims[1], w.dims[0], w.data_type == onnx.TensorProto.FLOAT16, channels_last)
        for w in weights
        for channels_last in layouts(w.dims[1], w.dims[0])
    }
    yield f"{len(weights)} adaptive layers need {len(layers)} kernels on each architecture"
    for layer in sorted(layers):
        for sm in ARCHITECTURES:
            kernel = compile_kernel(layer, sm)
            kind = ("fp16" if layer.half else "fp32") + ("-hwc" if layer.channels_last else "-chw")
            file = out / f"adaptive-{layer.inputs}to{layer.outputs}-{kind}-sm{sm}.ptx"
            write_atomically(file, kernel.ptx.encode())
            yield f"wrote {file} ({kernel.shared_bytes} bytes of shared memory)"
    if importlib.util.find_spec("tensorrt"):
        importlib.import_module("export.plugin")
        yield "TensorRT accepts the plugin's definition"
    else:
        yield "TensorRT is not installed, so the plugin's registration was not checked"


def _check_cached(path: Path, key: Key, shapes: Sequence[Shape]) -> None:
    manifest = EngineFile.read(path).manifest
    if manifest.key != key:
        raise ModelError(f"it is for {manifest.key}")
    if not set(shapes) <= set(manifest.shapes):
        raise ModelError("it lacks a frame size")


def build(model: str, out: Path, sizes: Sequence[tuple[int, int]]) -> Iterator[str]:
    """Leave a checked engine below `out`. Yields lines for the user."""
    source = _find_onnx(model)
    card = open_for_gpu(source).card
    require_driver()
    with needs_extra("gpu"):
        from densecount.gpu.tensorrt_runtime import key_of
        from export import builder

    def report(verb: str, worst: float) -> str:
        plugin = "with" if EngineFile.read(path).manifest.plugin else "without"
        return (
            f"{verb} {path} ({card.precision}, {plugin} the plugin): "
            f"counts within {worst:.3f} of ONNX Runtime's"
        )

    key, shapes = key_of(source.read_bytes()), fixed_shapes(card, sizes)
    path = key.path(out, Path(model).stem)
    path.parent.mkdir(parents=True, exist_ok=True)  # fail now, and not after the build
    if path.exists():
        try:
            _check_cached(path, key, shapes)
            yield report("kept", isolated(partial(builder.recheck, path), _TIMEOUT_S))
            return
        except ModelError as error:
            yield f"rebuilding the cached engine: {error}"
    if card.precision != "fp16":
        yield f"{source} is {card.precision}: export with --precision fp16 for a faster engine"

    attempt = partial(builder.build, source, path, shapes)
    if layers := len(_adaptive_weights(source)):
        try:
            yield report("wrote", isolated(partial(attempt, layers), _TIMEOUT_S))
            return
        except ModelError as error:
            yield f"the plugin engine failed, so building one without the plugin: {error}"
    try:
        yield report("wrote", isolated(partial(attempt, 0), _TIMEOUT_S))
    except ModelError as error:
        raise ModelError(f"no engine was written: {error}") from error

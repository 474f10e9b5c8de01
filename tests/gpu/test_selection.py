"""Choosing a runtime where there is no GPU, and what all GPU runtimes share."""

from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densecount import Counter, ModelError, selection
from densecount.gpu.shapes import GpuRuntime, Shape, fixed_shapes
from densecount.parity import check_parity, crowd_batches
from densecount.runtimes import GPU_ONNX, SHIPPED, find_model
from tests.gpu.helpers import without_gpu
from tests.helpers import CARD, densecount, scene
from training.adaptive import AdaptiveDilatedConv2d, adaptive_conv2d

pytestmark = without_gpu


@pytest.mark.parametrize(
    "arguments",
    [
        "serve --port 0 --runtime tensorrt",
        "count a.jpg --runtime torch-cuda",
        "count a.jpg --runtime onnxruntime-cuda",
        "engine people",
    ],
)
def test_asking_for_a_gpu_without_one_is_a_one_line_error(arguments):
    done = densecount(*arguments.split())
    (line,) = done.stderr.splitlines()
    assert (done.returncode, line.endswith("no NVIDIA driver was found")) == (1, True)


def test_with_a_driver_but_no_usable_gpu_auto_reports_the_cpu(monkeypatch, caplog):
    monkeypatch.setattr(selection, "has_driver", lambda: True)
    assert Counter().runtime.name == "onnxruntime-cpu"
    assert "finds no usable GPU; trying the next" in caplog.text
    with pytest.raises(ModelError, match="'torch-cuda' cannot start"):
        Counter(runtime="torch-cuda")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([find_model("people", ".onnx")], "is INT8"),
        ([find_model("people", ".safetensors")], "not an ONNX file"),
        (["people", "--size", "1920"], "WIDTHxHEIGHT"),
    ],
)
def test_engine_names_what_is_wrong_with_its_input(arguments, cause):
    assert cause in densecount("engine", *arguments).stderr


@pytest.mark.parametrize("model", SHIPPED)
def test_the_shipped_fp16_file_is_the_shipped_checkpoint(model):
    fp16 = Counter(find_model(model, GPU_ONNX)).runtime
    checkpoint = Counter(model, "torch").runtime
    assert check_parity(checkpoint, fp16, crowd_batches([(1, 136, 200)]), "fp16") < 0.3


@pytest.mark.parametrize(
    "wrong",
    [
        lambda x, rate, weight, bias: adaptive_conv2d(x, rate, weight.mT, bias),
        lambda x, rate, weight, bias: adaptive_conv2d(x, rate * 0 + 2, weight, bias),
        lambda x, rate, weight, bias: adaptive_conv2d(x, rate, weight, bias) * 0,
    ],
    ids=["taps transposed", "rate ignored", "nothing written"],
)
@pytest.mark.parametrize("model", SHIPPED)
def test_the_start_up_check_notices_a_wrong_kernel(model, wrong):
    reference, tested = (Counter(model, "torch").runtime for _ in range(2))
    for layer in tested.network.modules():
        if isinstance(layer, AdaptiveDilatedConv2d):
            layer.convolve = wrong
    with pytest.raises(ModelError, match="of the map moved"):
        selection._checked(reference, tested)


def test_every_large_16_to_9_or_4_to_3_camera_has_prepared_shapes():
    runtime = SimpleNamespace(card=CARD, max_side=2048)
    for size in (1280, 720), (2560, 1440), (3840, 2160), (1024, 768), (2592, 1944):
        height, width, _ = Counter(runtime).prepare(scene(*size)).pixels.shape
        assert Shape(4, height, width) in fixed_shapes(CARD)


class Recording(GpuRuntime):
    def _run_fixed(self, shape, frames):
        assert shape in self._shapes
        return self._run_any(shape, frames)

    def _run_any(self, shape, frames):
        assert np.shape(frames) == (*shape, 3)
        return np.asarray(frames)[..., 0]


@given(st.integers(1, 13), st.sampled_from([8, 16]))
def test_any_batch_is_split_without_padding_and_keeps_its_order(batch, side):
    frames = [scene(side, side, seed) for seed in range(batch)]
    maps = Recording([Shape(1, 8, 8), Shape(4, 8, 8)]).run(frames)
    assert (maps == np.asarray(frames)[..., 0]).all()

import shutil

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from densecount import Counter, ModelError, frames
from densecount.errors import DataError
from densecount.runtimes import find_model
from densecount.selection import open_runtime
from export import exporter
from export.rounding import LEVELS, round_kernel
from tests.helpers import ROOT, densecount
from training import datasets
from training.evaluation import evaluate


@pytest.fixture(scope="module")
def exported(tmp_path_factory):
    out = tmp_path_factory.mktemp("export") / "people.onnx"
    done = densecount("export", "people", "--out", out)
    assert (done.returncode, done.stderr) == (0, "")
    return out


@pytest.fixture(scope="module")
def both(exported):
    return open_runtime("people", "torch"), open_runtime(exported)


def test_adaptive_layers_are_custom_nodes_with_a_function_body(exported):
    for path in (exported, find_model("people", ".onnx")):
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        nodes = [node for node in model.graph.node if node.domain == "densecount"]
        assert [(node.op_type, len(node.input)) for node in nodes] == [
            ("AdaptiveDilatedConv", 4)
        ] * 2
        attributes = {a.name: onnx.helper.get_attribute_value(a) for a in nodes[0].attribute}
        assert attributes == {"plugin_namespace": b"densecount", "aot": 1}
        assert [(f.domain, f.name) for f in model.functions] == [("densecount", nodes[0].op_type)]
        assert str(ROOT).encode() not in path.read_bytes()


@given(batch=st.integers(1, 3), width=st.integers(1, 300), height=st.integers(1, 300))
def test_one_file_serves_any_size_and_batch(both, street, batch, width, height):
    pixels = frames.load(street)
    crops = np.stack([pixels[:height, 300 * n : 300 * n + width] for n in range(batch)])
    wanted, got = (runtime.run(crops) for runtime in both)
    np.testing.assert_allclose(got, wanted, rtol=1e-3, atol=1e-5)


def test_a_wrong_graph_fails_the_export_and_writes_nothing(trained, tmp_path, monkeypatch):
    convert = exporter.to_onnx

    def one_percent_off(network, half):
        model = convert(network, half=half)
        model.graph.node[-1].output[0] = "right"
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.float32(1.01), "gain"))
        model.graph.node.append(onnx.helper.make_node("Mul", ["right", "gain"], ["density"]))
        return model

    monkeypatch.setattr(exporter, "to_onnx", one_percent_off)
    with pytest.raises(ModelError, match="differs from its checkpoint"):
        exporter.export(str(trained), tmp_path / "m.onnx", "fp32", [])
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(("precision", "operator"), [("int8", "QuantizeLinear"), ("fp16", "Cast")])
def test_lower_precisions_count_like_the_checkpoint(trained, dots, tmp_path, precision, operator):
    exporter.export(str(trained), tmp_path / "m.onnx", precision, [])
    assert sum(n.op_type == operator for n in onnx.load(tmp_path / "m.onnx").graph.node) > 2
    counter, samples = Counter(tmp_path / "m.onnx"), datasets.read([dots], "test")
    assert counter.card.precision == precision
    wanted = evaluate(Counter(trained), samples).bias
    assert evaluate(counter, samples).bias == pytest.approx(wanted, abs=0.5)


def test_rounding_lands_on_the_grid_and_beats_the_nearest_value():
    torch.manual_seed(0)
    weight, inputs = torch.randn(8, 40), torch.randn(40, 6) @ torch.randn(6, 500)
    step = weight.abs().amax(dim=1, keepdim=True) / LEVELS
    rounded, nearest = round_kernel(weight, inputs @ inputs.T), (weight / step).round() * step
    torch.testing.assert_close(rounded / step, (rounded / step).round())
    torch.testing.assert_close(rounded.abs().amax(dim=1), weight.abs().amax(dim=1))
    assert ((rounded - weight) @ inputs).norm() < 0.6 * ((nearest - weight) @ inputs).norm()


def test_int8_without_images_says_what_it_needs(trained, tmp_path):
    with pytest.raises(DataError, match="--data"):
        exporter.export(shutil.copy(trained, tmp_path), tmp_path / "m.onnx", "int8", [])


def test_the_shipped_model_exports_as_int8_without_images(tmp_path):
    exporter.export("people", tmp_path / "m.onnx", "int8", [])
    assert Counter(tmp_path / "m.onnx").runtime.version == Counter("people").runtime.version

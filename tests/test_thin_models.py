"""What the shipped models' recipes use: thinning, a capped dilation, tiling and the road sets."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from densecount import Counter, ModelError
from densecount.runtimes import SHIPPED, WEIGHTS, OnnxRuntime
from export import exporter, int8
from tests.helpers import encode, scene, tiny
from training import datasets
from training.adaptive import AdaptiveDilatedConv2d
from training.architecture import Architecture
from training.checkpoints import ARCHITECTURE_KEY, load_checkpoint, read_tensors, write_tensors
from training.crops import Crops
from training.labels.known_sets import sources_of
from training.network import CountingNetwork
from training.samples import Sample


def test_thinning_keeps_the_channels_that_matter():
    parent = CountingNetwork(Architecture(max_dilation=5)).eval()
    for name, layer in parent.trunk.named_modules():
        if name.endswith(".bn2"):
            layer.weight.data.fill_(1)
        elif name.endswith(".bn1"):
            layer.weight.data[::2] = 0  # these channels are dead
    child = CountingNetwork(Architecture(max_dilation=5, block_share=0.5)).eval()
    child.start_from(parent)
    pixels = torch.from_numpy(scene())[None]
    torch.testing.assert_close(child(pixels), parent(pixels))
    sizes = [sum(weight.numel() for weight in net.parameters()) for net in (child, parent)]
    assert sizes[0] < 0.55 * sizes[1]
    with pytest.raises(ModelError, match="basic blocks"):
        CountingNetwork(Architecture(trunk="resnet50", block_share=0.5))


def test_the_shipped_weights_stay_under_30_mb():
    files = list(WEIGHTS.iterdir())
    assert len(files) == 3 * len(SHIPPED)
    assert sum(file.stat().st_size for file in files) < 30e6


def test_a_capped_dilation_never_passes_its_cap():
    layer, rates = AdaptiveDilatedConv2d(4, 4, max_rate=5), []
    layer.convolve = lambda x, rate, *_: rates.append(rate)
    layer(x := torch.randn(1, 4, 9, 9))
    layer.rate.weight.data.normal_(0, 100)
    layer(x)
    assert (rates[0] == 2.5).all()
    assert 0 <= rates[1].min() < 1 < 4 < rates[1].max() <= 5


@given(st.integers(0, 10_000))
def test_tiled_and_stretched_crops_keep_each_label_on_its_object(seed):
    pixels, points = np.zeros((40, 56, 3), np.uint8), np.float32([[12, 12], [40, 28]])
    for x, y in points.astype(int):
        pixels[y - 6 : y + 6, x - 6 : x + 6] = 255
    recipe = tiny(tiled=True, scale=(0.4, 2), stretch=(0.6, 1.7))
    sample = Sample("a.png", points, "dots", content=encode(pixels))
    crop = Crops([sample], recipe, 0)[seed]
    xs, ys = (crop.points * 8).astype(int).clip(max=63).T
    assert (crop.pixels[ys, xs] > 100).all()
    assert crop.mask.all()
    assert crop.target.sum() == pytest.approx(len(crop.points), abs=0.001)


def test_harsh_conditions_move_no_label(dots):
    samples = datasets.read([dots], "train")
    plain, harsh = (Crops(samples, tiny(harsh_share=share), 0) for share in (0, 1))
    for index in range(30):
        assert harsh[index].target.sum() == pytest.approx(plain[index].target.sum())
        assert (harsh[index].pixels != plain[index].pixels).any()


def test_the_road_set_is_labelled_from_its_highest_box_down(shared):
    samples = datasets.read([shared / "data/vehicles"], "val")
    assert sources_of(samples)[0].terms == "CC BY 4.0"
    for sample in samples:
        labels = sample.image.parents[1] / "labels" / f"{sample.image.stem}.txt"
        _, _, y, _, height = np.loadtxt(labels, ndmin=2).T
        assert sample.mask.all(axis=1).argmax() == pytest.approx(
            640 * (y - height / 2).min(), abs=1
        )


@pytest.mark.parametrize("white", [255, 200])
def test_the_cheaper_stem_changes_no_count(monkeypatch, tmp_path, white):
    graph = exporter.to_onnx(CountingNetwork(Architecture(width=8)))
    crop = np.random.default_rng(0).integers(white + 1, size=(64, 64, 3), dtype=np.uint8)
    cheap = int8.quantise(graph, [crop])
    for rewrite in ("fold_stems", "skip_normalising"):
        monkeypatch.setattr(int8, rewrite, lambda _: None)
    plain = int8.quantise(graph, [crop])
    assert [64, 12, 4, 4] in [tensor.dims for tensor in cheap.graph.initializer]
    assert any("mean" in node.input for node in cheap.graph.node) == (white < 255)
    batch, card = np.stack([scene(136, 72, seed) for seed in range(2)]), Counter().card
    maps = (OnnxRuntime(exporter._serialise(m, card), tmp_path).run(batch) for m in (cheap, plain))
    np.testing.assert_allclose(*maps, rtol=1e-3)


def test_a_checkpoint_with_only_the_first_releases_fields_opens(tmp_path):
    tensors = CountingNetwork(Architecture()).state_dict()
    first = '{"trunk":"resnet18.a1_in1k","width":64,"adaptive_layers":2}'
    metadata = Counter().card.to_metadata() | {ARCHITECTURE_KEY: first}
    write_tensors(path := tmp_path / "old.safetensors", tensors, metadata)
    loaded = load_checkpoint(path)[0].state_dict()
    assert all((loaded[name] == tensor).all() for name, tensor in read_tensors(path)[0].items())

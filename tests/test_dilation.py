import numpy as np
import pytest
import torch
from PIL import Image

from densecount.errors import ModelError
from export.dilation import DilationReader
from tests.helpers import CARD, TINY, densecount, encode, scene, write_model
from training.checkpoints import save_checkpoint
from training.network import CountingNetwork


def test_the_map_is_the_mean_rate_in_pixels(tmp_path):
    network = CountingNetwork(TINY.architecture)
    network.context[1][0].rate.bias.data = torch.tensor([5.0])
    save_checkpoint(tmp_path / "model.safetensors", network, CARD)
    reader = DilationReader(str(tmp_path / "model.safetensors"))
    for width, height in ((160, 120), (72, 200), (24, 8)):
        np.testing.assert_allclose(reader(scene(width, height)), np.full((height, width), 3.5 * 16))


def test_a_model_without_adaptive_layers_says_so(tmp_path):
    with pytest.raises(ModelError, match="no adaptive layers"):
        DilationReader(str(write_model(tmp_path / "plain.onnx")))


def test_count_draws_the_shipped_models_dilation_and_never_counts_the_drawing(tmp_path):
    (tmp_path / "a.png").write_bytes(encode(scene(1300, 500)))
    assert densecount("count", tmp_path, "--heatmaps", tmp_path, "--dilation").returncode == 0
    assert Image.open(tmp_path / "a.dilation.png").convert("RGB").size == (1300, 500 + 32)
    assert len(densecount("count", tmp_path).stdout.splitlines()) == 1
    assert "--heatmaps" in densecount("count", tmp_path, "--dilation").stderr

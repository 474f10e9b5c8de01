"""The kernel in Triton's interpreter, which cannot share a process with its compiler."""

import numpy as np
import pytest
import torch
import triton

from densecount.gpu.kernel import Tiles, adaptive_conv
from densecount.parity import draw_crowd
from densecount.runtimes import CHECKPOINT, find_model
from tests.gpu.helpers import SHAPES, assert_matches, random_layer
from training.checkpoints import load_checkpoint
from training.fused import fused_conv2d, use_kernel

pytestmark = pytest.mark.parametrize("dtype", [torch.float32, torch.float16], ids=str)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_channels_last(shape, dtype):
    *layer, wanted = random_layer(shape, dtype)
    tiles = Tiles.choose(*shape[1:3], dtype == torch.float16, 90)
    assert_matches(fused_conv2d(*layer, tiles), wanted)


@pytest.mark.parametrize("shape", SHAPES[:3], ids=str)
def test_channels_first_writes_its_output_and_no_further(shape, dtype):
    *layer, wanted = random_layer(shape, dtype)
    (n, inputs, outputs, height, width), tiles = shape, Tiles(16, 16, 16, 4)
    y = torch.full([wanted.numel() + 999], torch.nan, dtype=dtype)
    pixels, constants = n * height * width, tiles.constants(inputs, outputs, False)
    grid = triton.cdiv(pixels, 16), triton.cdiv(outputs, 16)
    adaptive_conv[grid](*layer, pixels, height, width, y, **constants)
    assert_matches(y[:-999].view_as(wanted), wanted)
    assert y[-999:].isnan().all()


def test_coordinates_keep_their_fractions_on_a_wide_map(dtype):
    *layer, wanted = random_layer((1, 8, 8, 1, 500), dtype)
    y = fused_conv2d(*layer, Tiles(256, 16, 16, 4))
    torch.testing.assert_close(y.double(), wanted, rtol=0, atol=5e-3)  # FP16 would give 0.1


@torch.inference_mode()
def test_the_shipped_model_counts_alike(dtype):
    network, _ = load_checkpoint(find_model("people", CHECKPOINT))
    pixels = torch.from_numpy(np.stack([draw_crowd(88, 56)]))
    wanted = network.eval()(pixels)
    density = use_kernel(network.to(dtype), 90)(pixels)
    assert (density - wanted).abs().sum() < 0.01 * wanted.sum()

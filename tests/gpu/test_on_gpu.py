"""What only a real GPU can show: pytest -m gpu."""

import io
from concurrent.futures import ThreadPoolExecutor
from functools import cache

import numpy as np
import pytest
import torch

from benchmarks.server import serving
from densecount.parity import check_parity, crowd_batches, draw_crowd
from densecount.runtimes import CHECKPOINT, find_model, import_onnxruntime
from densecount.selection import open_runtime
from tests.gpu.helpers import SHAPES, assert_matches, needs, random_layer
from tests.helpers import densecount, encode
from training.runtime import open_checkpoint

pytestmark = [
    pytest.mark.gpu,
    pytest.mark.skipif(not torch.cuda.is_available(), reason="torch finds no NVIDIA GPU"),
]
layers = pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        (shape, dtype)
        for shape in [*SHAPES, (4, 64, 64, 9, 16), (1, 512, 512, 12, 16)]
        for dtype in (torch.float32, torch.float16)
    ],
    ids=str,
)


@cache
def on_cpu():
    return open_checkpoint(find_model("people", CHECKPOINT))


def check_runtime(name):
    # Prepared shapes twice, so that graphs are replayed; a batch that is split; any other shape.
    shapes = [(1, 576, 1024), (6, 360, 640), (2, 72, 200), (1, 8, 8)] * 2
    runtime = open_runtime("people", name)
    assert runtime.name == name
    check_parity(on_cpu(), runtime, crowd_batches(shapes), "fp16")


@layers
@pytest.mark.parametrize("channels_last", [True, False])
def test_the_plugins_ptx_matches_the_torch_layer(shape, dtype, channels_last):
    from benchmarks.ptx_launch import plugin_launcher

    *layer, wanted = random_layer(shape, dtype)
    assert_matches(plugin_launcher(*(t.cuda() for t in layer), channels_last)(), wanted)


@layers
def test_the_kernel_under_torch_matches_the_torch_layer(shape, dtype):
    from training.fused import Tiles, current_sm, fused_conv2d

    *layer, wanted = random_layer(shape, dtype)
    tiles = Tiles.choose(*shape[1:3], dtype == torch.float16, current_sm())
    assert_matches(fused_conv2d(*(t.cuda() for t in layer), tiles), wanted)


def test_a_graph_of_the_drivers_stream_copies_there_and_back():
    from densecount.gpu.cuda import Stream

    stream = Stream()
    sent, received = stream.pinned(64, np.float32), stream.pinned(64, np.float32)
    address = stream.allocate(sent.nbytes)
    graph = stream.capture(
        lambda: (stream.upload(sent, address), stream.download(address, received))
    )
    sent[:] = np.arange(64)
    stream.replay(graph)
    stream.wait()
    assert received.tolist() == list(range(64))


def test_torch_cuda_counts_as_the_cpu_does():
    check_runtime("torch-cuda")


def test_onnxruntime_cuda_counts_as_the_cpu_does():
    if "CUDAExecutionProvider" not in import_onnxruntime().get_available_providers():
        pytest.skip("onnxruntime-gpu is not installed")
    check_runtime("onnxruntime-cuda")


@needs("tensorrt")
def test_an_engine_with_the_plugin_counts_as_the_cpu_does(tmp_path, monkeypatch):
    monkeypatch.setenv("DENSECOUNT_ENGINES", str(tmp_path))
    done = densecount("engine", "people", timeout=3600)
    assert "(fp16, with the plugin)" in done.stdout, done.stdout + done.stderr
    check_runtime("tensorrt")


def test_by_default_the_service_uses_the_gpu_and_each_client_gets_its_own_map():
    frames = [draw_crowd(640, 360 - 8 * (seed % 3 == 0), seed) for seed in range(24)]
    with serving() as client, ThreadPoolExecutor(12) as pool:
        assert client.get("/models").json()[0]["runtime"] != "onnxruntime-cpu"
        answers = pool.map(lambda f: client.post("/count?format=npy", content=encode(f)), frames)
        maps = [np.load(io.BytesIO(answer.content)) for answer in answers]
    for density, frame in zip(maps, frames, strict=True):
        (wanted,) = on_cpu().run([frame])
        assert np.abs(density - wanted).sum() < 0.03 * wanted.sum()

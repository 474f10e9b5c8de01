"""On an NVIDIA GPU: the kernel, the shipped model and the service, each beside its peers.

python -m benchmarks.gpu [FOLDER_OF_1024x768_JPEGS] [--sweep]
"""

import itertools
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated

import numpy as np
import simplejpeg
import torch
import typer
from torch import Tensor, nn
from torchvision.ops import deform_conv2d
from triton.runtime.errors import OutOfResources
from triton.testing import do_bench, do_bench_cudagraph

from benchmarks import csrnet
from benchmarks.load import SIZE, jpegs, rate, requests_per_second
from benchmarks.ptx_launch import plugin_launcher
from benchmarks.server import serving
from benchmarks.throughput import QUERIES
from densecount import DensecountError
from densecount.gpu.kernel import Tiles
from densecount.parity import draw_crowd
from densecount.runtimes import usable_cores
from densecount.selection import RuntimeName, open_runtime
from training.adaptive import adaptive_conv2d
from training.fused import fused_conv2d

# Batch, inputs, outputs, height, width, for 1024x768 frames: the shipped model's, then ADSCNet's.
LAYERS = [(1, 64, 64, 48, 64), (4, 64, 64, 48, 64)] + [
    (1, inputs, outputs, 96, 128)
    for inputs, outputs in itertools.pairwise((512, 512, 256, 128, 64))
]
RUNTIMES: tuple[RuntimeName, ...] = "tensorrt", "torch-cuda", "onnxruntime-cuda"
_BATCH = 4


def microseconds(call: Callable[[], object]) -> float:
    """Inside a CUDA graph, so that nobody pays for Python."""
    return 1000 * float(do_bench_cudagraph(call, return_mode="median"))


def random_layer(n: int, inputs: int, outputs: int, height: int, width: int) -> list[Tensor]:
    """x, rate, weight and bias, in FP16. Rates are fractional, as learned ones are."""
    shapes = (n, inputs, height, width), (outputs, inputs, 3, 3), (outputs,)
    x, weight, bias = (torch.randn(shape).half().cuda() for shape in shapes)
    return [x, 1 + 3 * torch.rand(n, 1, height, width).cuda(), weight / inputs, bias]


def channels_last(layer: list[Tensor]) -> list[Tensor]:
    return [t.contiguous(memory_format=torch.channels_last) if t.dim() == 4 else t for t in layer]


def deformable(x: Tensor, rate: Tensor, weight: Tensor, bias: Tensor) -> Callable[[], Tensor]:
    """The same layer through torchvision. Making its offsets is not timed."""
    taps = torch.cartesian_prod(*[torch.arange(-1, 2, device=x.device)] * 2).view(1, 18, 1, 1)
    return partial(deform_conv2d, x, ((rate - 1) * taps).to(x.dtype), weight, bias, padding=(1, 1))


def kernel_table() -> None:
    print(
        "\n| Layer, FP16 | Plugin's PTX, µs | `grid_sample` | `deform_conv2d`, no graph |\n"
        + "|---" * 4
    )
    for shape in LAYERS:
        layer = random_layer(*shape)
        x, dilation, weight, bias = layer
        launch = plugin_launcher(x, dilation, weight, bias, channels_last=True)
        torch.testing.assert_close(launch(), adaptive_conv2d(*layer), rtol=0, atol=0.01)
        ours = microseconds(launch)
        peers = (
            min(
                microseconds(partial(adaptive_conv2d, *it)) for it in (layer, channels_last(layer))
            ),
            # Some torchvision releases launch it on the default stream, which a graph would miss.
            1000 * do_bench(deformable(*layer), return_mode="median"),
        )
        cells = " | ".join(f"{peer:.1f} ({peer / ours:.1f}x)" for peer in peers)
        print(f"| {shape} | {ours:.1f} | {cells} |")


def sweep_tiles() -> None:
    """The fastest tiles, as input for Tiles.choose. The plugin may refuse the largest."""
    for shape in LAYERS:
        x, dilation, weight, bias = channels_last(random_layer(*shape))
        times = {}
        wide = {min(shape[2], 256), min(shape[2], 128)}
        for tiles in itertools.starmap(Tiles, itertools.product((32, 64), wide, (32, 64), (4, 8))):
            try:
                times[tiles] = microseconds(partial(fused_conv2d, x, dilation, weight, bias, tiles))
            except OutOfResources:
                continue
        best = sorted(times, key=times.__getitem__)[:3]
        print(shape, *(f"{tiles}: {times[tiles]:.1f} µs" for tiles in best), sep="\n    ")


def csrnet_module() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, size, dilation in csrnet.layers():
        if outputs == csrnet.POOL:
            layers.append(nn.MaxPool2d(2))
        else:
            layers.append(nn.Conv2d(inputs, outputs, size, 1, size // 2 * dilation, dilation))
            layers.append(nn.ReLU(inplace=True))
    return nn.Sequential(*layers[:-1]).to(memory_format=torch.channels_last)


def model_table(images: list[bytes], seconds: float) -> list[RuntimeName]:
    """Our runtimes copy pixels in and maps out, and CSRNet does not. Returns those that start."""
    peer = csrnet_module().half().cuda()
    (batch,) = channels_last([torch.rand(_BATCH, 3, *SIZE[::-1]).half().cuda()])
    with torch.backends.cudnn.flags(enabled=True, benchmark=True):
        theirs = max(1e6 * n / microseconds(partial(peer, batch[:n])) for n in (1, _BATCH))
    print(f"\n| Model, FP16 | Frames a second |\n|---|---|\n| CSRNet, torch | {theirs:.0f} |")
    frames, started = [simplejpeg.decode_jpeg(images[0])] * _BATCH, []
    for name in RUNTIMES:
        try:
            run = partial(open_runtime("people", name).run, frames)
        except DensecountError as error:
            print(f"| people, {name} | not run: {error} |")
            continue
        assert np.isfinite(run()).all()  # and its graph is captured
        ours = _BATCH * rate([run], seconds)
        print(f"| people, {name} | {ours:.0f} ({ours / theirs:.1f}x) |")
        started.append(name)
    return started


def service_table(runtimes: list[RuntimeName], images: list[bytes], seconds: float) -> None:
    print(f"\n| Service, {usable_cores()} cores | {' | '.join(QUERIES)} |\n" + "|---" * 4)
    for name in runtimes:
        with serving("--runtime", name) as client:
            requests_per_second(client, images, "", 32, 2)  # to warm up
            rates = [requests_per_second(client, images, q, 32, seconds) for q in QUERIES.values()]
        print(f"| {name} | {' | '.join(f'{value:.0f}' for value in rates)} |")


def main(
    folder: Annotated[Path | None, typer.Argument(help="Default: drawn crowds.")] = None,
    sweep: Annotated[bool, typer.Option(help="Also try other tile sizes.")] = False,
    seconds: float = 3,
) -> None:
    if not torch.cuda.is_available():
        raise SystemExit("error: torch finds no NVIDIA GPU")
    drawn = (simplejpeg.encode_jpeg(draw_crowd(*SIZE, seed)) for seed in range(16))
    images = jpegs(folder, 100) if folder else list(drawn)
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    with torch.inference_mode():
        kernel_table()
        if sweep:
            sweep_tiles()
        runtimes = model_table(images, seconds)
    service_table(runtimes, images, seconds)


if __name__ == "__main__":
    typer.run(main)

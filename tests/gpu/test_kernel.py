"""The kernel without a GPU: its numbers in the interpreter, and its compiled code."""

import os
import re
import subprocess

import pytest

triton = pytest.importorskip("triton")

from export.ptx import Layer, compile_kernel  # noqa: E402
from tests.gpu.helpers import run_tests  # noqa: E402

LAYERS = [
    Layer(64, 64, half=True, channels_last=True),  # the shipped model's
    Layer(512, 512, half=True, channels_last=True),  # ADSCNet's, with the largest tiles
    Layer(512, 512, half=True, channels_last=False),
    Layer(512, 512, half=False, channels_last=True),
]


def test_the_interpreted_kernel_matches_the_torch_layer():
    run_tests("interpreted.py", os.environ | {"TRITON_INTERPRET": "1"})


@pytest.mark.parametrize("sm", [75, 86, 89, 90])
@pytest.mark.parametrize("layer", LAYERS, ids=str)
def test_the_ptx_is_what_tensorrt_can_launch(layer, sm):
    kernel = compile_kernel(layer, sm)  # which refuses a kernel that needs scratch memory
    ptx = kernel.ptx
    assert re.search(rf"^\.target sm_{sm}a?$", ptx, re.M)
    assert float(re.search(r"^\.version (\S+)", ptx, re.M)[1]) <= 9.0
    assert kernel.shared_bytes <= 48 * 1024
    assert not re.search(r"^\s*\.shared ", ptx, re.M)  # static memory would come on top
    assert re.search(rf"\.reqntid {kernel.threads}\b", ptx)
    arguments = re.search(rf"\.entry {kernel.name}\((.*?)\)", ptx, re.S)[1]
    # x, rate, weight, bias; pixels, height, width; y. No scratch pointers follow.
    assert re.findall(r"\.param \.u(\d+)", arguments) == ["64"] * 4 + ["32"] * 3 + ["64"]
    assert ("mma" in ptx) == (layer.half and sm >= 80)
    assert ("ld.global.v4" in ptx) or not layer.channels_last


@pytest.mark.parametrize("sm", [75, 86, 89, 90])
def test_the_ptx_assembles_without_its_scratch_pointers(sm, tmp_path):
    ptx = compile_kernel(LAYERS[0], sm).ptx
    (tmp_path / "kernel.ptx").write_text(ptx)
    target = re.search(r"^\.target (\w+)", ptx, re.M)[1]
    command = [triton.knobs.nvidia.ptxas.path, "-v", f"--gpu-name={target}", "kernel.ptx"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    assert " 0 bytes spill stores" in done.stderr

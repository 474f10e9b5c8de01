import importlib.util
import os
import subprocess
import sys

import pytest
import torch

from densecount.selection import has_driver
from tests.helpers import ROOT
from training.adaptive import adaptive_conv2d

# Batch, inputs, outputs, height, width. Tiles end inside rows, frames and channels.
SHAPES = [(1, 8, 8, 1, 1), (2, 24, 40, 5, 7), (3, 5, 3, 2, 9), (1, 72, 136, 6, 3)]
TOLERANCE = {torch.float32: 2e-5, torch.float16: 5e-3}


def needs(*modules):
    missing = [name for name in modules if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"not installed: {', '.join(missing)}")


without_gpu = pytest.mark.skipif(has_driver(), reason="this machine has an NVIDIA driver")


def simulated(**variables):
    """The environment of a process with the simulated GPU."""
    path = os.pathsep.join([str(ROOT / "tests/gpu/simulator"), str(ROOT)])
    return os.environ | {"PYTHONPATH": path} | {k: str(v) for k, v in variables.items()}


def run_tests(file, env):
    """For tests that need a process of their own."""
    command = [sys.executable, "-m", "pytest", "-q", "--noconftest", f"tests/gpu/{file}"]
    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def random_layer(shape, dtype, seed=0):
    """x, rate, weight, bias, and the torch layer's answer in FP64."""
    torch.manual_seed(seed)
    n, inputs, outputs, height, width = shape
    rate = 4 * torch.rand(n, 1, height, width)
    special = torch.tensor([0, 1, 2, 0.5, max(height, width), 1e4, 65504, 1e12])
    chosen = special[torch.randint(len(special), rate.shape)]
    rate = torch.where(torch.rand_like(rate) < 0.4, chosen, rate)
    x, bias = torch.randn(n, inputs, height, width).to(dtype), torch.randn(outputs).to(dtype)
    weight = (torch.randn(outputs, inputs, 3, 3) / (3 * inputs**0.5)).to(dtype)
    return x, rate, weight, bias, adaptive_conv2d(x.double(), rate, weight.double(), bias.double())


def assert_matches(y, wanted):
    torch.testing.assert_close(y.cpu().double(), wanted, rtol=0, atol=TOLERANCE[y.dtype])

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F
from torchvision.ops import deform_conv2d

from training.adaptive import AdaptiveDilatedConv2d, adaptive_conv2d
from training.winograd import WinogradConv2d, use_winograd

sides = st.integers(1, 11)


def inputs(height, width):
    torch.manual_seed(0)
    return torch.randn(2, 3, height, width), torch.randn(4, 3, 3, 3), torch.randn(4)


def close(a, b):
    torch.testing.assert_close(a, b, atol=1e-4, rtol=1e-4)


@given(sides, sides, st.integers(1, 13))
def test_a_whole_rate_is_an_ordinary_dilation(height, width, rate):
    x, weight, bias = inputs(height, width)
    got = adaptive_conv2d(x, torch.full((2, 1, height, width), float(rate)), weight, bias)
    close(got, F.conv2d(x, weight, bias, padding=rate, dilation=rate))


def test_rate_zero_is_a_1x1_convolution():
    x, weight, bias = inputs(5, 7)
    got = adaptive_conv2d(x, torch.zeros(2, 1, 5, 7), weight, bias)
    close(got, F.conv2d(x, weight.sum(dim=(2, 3), keepdim=True), bias))


@given(sides, sides)
def test_fractional_rates_match_a_deformable_convolution(height, width):
    x, weight, bias = inputs(height, width)
    rate = 5 * torch.rand(2, 1, height, width)
    taps = torch.cartesian_prod(*[torch.tensor([-1.0, 0, 1])] * 2).view(1, 18, 1, 1)
    wanted = deform_conv2d(x, (rate - 1) * taps, weight, bias, padding=(1, 1))
    close(adaptive_conv2d(x, rate, weight, bias), wanted)


def test_the_layer_starts_at_dilation_two_and_its_rate_can_learn():
    x, layer = inputs(9, 9)[0], AdaptiveDilatedConv2d(3, 4)
    y = layer(x)
    close(y, F.conv2d(x, layer.weight, layer.bias, padding=2, dilation=2))
    y.square().sum().backward()
    assert layer.rate.weight.grad.abs().sum() > 0


def test_mixed_precision_keeps_the_coordinates_exact():
    x, weight, bias = inputs(3, 600)
    rate = torch.full((2, 1, 3, 600), 1.5)
    with torch.autocast("cpu", torch.bfloat16):
        got = adaptive_conv2d(x.bfloat16(), rate.bfloat16(), weight, bias)
    assert (got - adaptive_conv2d(x, rate, weight, bias)).abs().max() < 0.15


@pytest.mark.parametrize("size", [(4, 4), (8, 20), (6, 9)])
def test_winograd_has_a_convolutions_values_and_gradients(size):
    torch.manual_seed(0)
    layer = nn.Conv2d(64, 72, 3, padding=1, bias=False)
    x, grad = torch.randn(2, 64, *size, requires_grad=True), torch.randn(2, 72, *size)

    def both_ways():
        y = layer(x)
        return y, *torch.autograd.grad(y, (x, layer.weight), grad)

    wanted = both_ways()
    use_winograd(layer)
    assert isinstance(layer, WinogradConv2d)
    torch.testing.assert_close(both_ways(), wanted, atol=2e-3, rtol=1e-4)

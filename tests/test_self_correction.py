import subprocess
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from training.methods.self_correction import Mixture, SelfCorrection, refit, self_correction_loss

FREE = SelfCorrection(rounds=1, max_shift=99)
heads = st.lists(st.tuples(st.floats(0, 40), st.floats(0, 30)), min_size=1, max_size=20)


def points(rows):
    return torch.tensor(rows, dtype=torch.float64).reshape(-1, 2)


def prediction(masses, shape=(8, 8)):
    """A map with a mass in each cell (x, y), whose centre is (x + 0.5, y + 0.5)."""
    density = torch.zeros(shape, dtype=torch.float64)
    for (x, y), mass in masses.items():
        density[y, x] = mass
    return density


def noise(*shape):
    return torch.rand(shape, generator=torch.Generator().manual_seed(0), dtype=torch.float64)


@given(heads)
def test_all_mass_is_shared_out_and_the_target_keeps_the_count(rows):
    density = noise(30, 40)
    mixture = refit(points(rows), density, SelfCorrection())
    assert mixture.masses(density).sum() == pytest.approx(density.sum())
    assert mixture.render(torch.ones_like(density)).sum() == pytest.approx(len(rows))


@pytest.mark.parametrize("cell", [(0, 0), (3, 3), (199, 199)])
def test_a_cells_responsibilities_sum_to_one_however_far_it_is(cell):
    mixture = Mixture(points([(0, 0), (5, 2)]), points([(0.5, 0.5), (0.5, 5)]))
    assert mixture.masses(prediction({cell: 1}, (200, 200))).sum() == pytest.approx(1)


def test_one_round_equals_textbook_em():
    density, means = noise(9, 12), noise(7, 2) * torch.tensor([12, 9])
    cells = torch.cartesian_prod(torch.arange(9), torch.arange(12)).flip(1) + 0.5
    drawn = (-((cells - means[:, None]) ** 2).sum(dim=2)).softmax(dim=0) * density.flatten()
    shares = (drawn / drawn.sum(dim=1, keepdim=True))[..., None]
    wanted = (shares * cells).sum(dim=1)
    variances = (shares * (cells - wanted[:, None]) ** 2).sum(dim=1).clamp(0.5, 5)
    assert_close(tuple(refit(means, density, FREE)), (wanted, variances))


def test_a_head_moves_between_two_responses():
    density = prediction({(2, 3): 0.5, (4, 3): 0.5})
    mixture = refit(points([(3, 4)]), density, FREE)
    assert_close(mixture.means, points([(3.5, 3.5)]))
    assert_close(mixture.variances, points([(1, 0.5)]))
    assert mixture.masses(density) == pytest.approx([1])


def test_errors_that_cancel_in_the_count_are_penalised():
    density = prediction({(1, 1): 1.5, (30, 30): 0.5}, (32, 32))
    arguments = density, points([(1.5, 1.5), (30.5, 30.5)]), torch.ones_like(density)
    without = self_correction_loss(*arguments, SelfCorrection(mass_weight=0))
    assert self_correction_loss(*arguments, SelfCorrection()) - without == pytest.approx(1)


@given(heads, st.floats(0.01, 100))
def test_the_fit_ignores_the_scale_of_the_prediction(rows, factor):
    density = noise(30, 40) + 0.1
    assert_close(refit(points(rows), density, FREE), refit(points(rows), factor * density, FREE))


def test_a_distant_false_response_cannot_drag_a_head_away():
    mixture = refit(points([(1, 1)]), prediction({(7, 7): 9}), SelfCorrection())
    assert_close(mixture.means, points([(2, 2)]))


def test_a_head_with_no_response_keeps_its_gaussian():
    mixture = refit(points([(1, 2)]), prediction({}), SelfCorrection())
    assert_close(tuple(mixture), (points([(1, 2)]), points([(0.5, 0.5)])))


def test_with_no_heads_the_loss_is_the_labelled_mass():
    density, mask = prediction({(1, 1): 2, (5, 5): 3}), prediction({(1, 1): 1})
    assert self_correction_loss(density, points([]), mask, SelfCorrection()) == 2


def test_the_gradient_raises_a_missed_head_and_lowers_a_doubled_one():
    density = (prediction({(1, 1): 2}, (16, 16)) + 1e-3).requires_grad_()
    heads = points([(1.5, 1.5), (12.5, 12.5)])
    self_correction_loss(density, heads, torch.ones(16, 16), SelfCorrection()).backward()
    assert density.grad[12, 12] < 0 < density.grad[1, 1]


@pytest.mark.skipif(sys.platform != "linux", reason="ru_maxrss is in KiB only on Linux")
def test_3000_heads_need_no_heads_by_cells_array():
    script = """
import resource, torch
from training.methods.self_correction import SelfCorrection, self_correction_loss
def peak_mb(heads):
    density, points = torch.rand(256, 256, requires_grad=True), 256 * torch.rand(heads, 2)
    self_correction_loss(density, points, torch.ones(256, 256), SelfCorrection()).backward()
    assert density.grad.isfinite().all()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024
print(-peak_mb(1) + peak_mb(3000))
"""
    growth_mb = int(subprocess.check_output([sys.executable, "-c", script]))
    assert growth_mb < 200  # one such array is 750 MB in FP32

import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from training.methods.gaussian_process import GaussianProcess, LatentBank, regress, unlabelled_loss

PAPER = GaussianProcess(patch=None, neighbours=8)
Z = torch.tensor([[0.6, 0.8, 0]])


def test_one_equal_neighbour_gives_half_its_map():
    mean, variance = regress(Z, Z, torch.tensor([[4.0, 2.0]]), PAPER)
    assert_close((mean, variance), (torch.tensor([[2.0, 1.0]]), torch.tensor([1.5])))
    loss = unlabelled_loss(torch.tensor([[[3.0, 0.0]]]), variance[None])
    assert loss.item() == pytest.approx(2 + math.log(1.5))


@pytest.mark.parametrize("n", [2, 5, 8])
def test_equal_neighbours_are_averaged_with_the_prior(n):
    maps = torch.arange(2.0 * n).view(n, 2)
    mean, variance = regress(Z, Z.expand(n, 3), maps, PAPER)
    assert_close(mean[0], maps.sum(dim=0) / (n + 1))
    assert variance.item() == pytest.approx(1 + 1 / (n + 1))


def test_an_orthogonal_latent_gets_the_prior():
    mean, variance = regress(Z, torch.tensor([[0.0, 0, 1]]), torch.ones(1, 2), PAPER)
    assert (mean.tolist(), variance.item()) == ([[0, 0]], pytest.approx(2))


def problem(seed):
    torch.manual_seed(seed)
    return torch.randn(4, 6), F.normalize(torch.randn(20, 6)), torch.rand(20, 3)


@given(st.integers(0, 999), st.floats(0.01, 100))
def test_the_order_of_the_bank_and_the_length_of_a_latent_do_not_matter(seed, factor):
    latents, bank, maps = problem(seed)
    mean, variance = regress(latents, bank, maps, PAPER)
    assert ((variance > 1) & (variance <= 2)).all()
    order = torch.randperm(20)
    assert_close(regress(factor * latents, bank[order], maps[order], PAPER), (mean, variance))


def test_only_the_nearest_neighbours_speak():
    bank, maps = torch.cat([Z, torch.tensor([[1.0, 0, 0]])]), torch.tensor([[2.0], [99.0]])
    assert regress(Z, bank, maps, PAPER.model_copy(update={"neighbours": 1}))[0] == pytest.approx(1)


def test_only_the_variance_passes_a_gradient_and_a_zero_latent_is_safe():
    latents, bank, maps = problem(0)
    latents[0] = 0
    mean, variance = regress(latents.requires_grad_(), bank, maps, PAPER)
    variance.sum().backward()
    assert not mean.requires_grad
    assert latents.grad.isfinite().all()
    assert latents.grad[1:].abs().min() > 0


@pytest.mark.parametrize("patch", [None, 1, 2])
def test_the_bank_pairs_each_latent_with_its_own_map_and_forgets_the_oldest(patch):
    torch.manual_seed(0)
    bank = LatentBank(
        GaussianProcess(patch=patch, neighbours=1, bank_crops=2, keep_count=False), 16, cells=4
    )
    latent, maps, mask = torch.randn(3, 16, 4, 4), torch.rand(3, 4, 4), torch.ones(3, 4, 4)
    bank.add(5 * latent, maps, mask)
    forgotten, *kept = bank.loss(latent, maps / 2, mask).tolist()
    assert kept == pytest.approx(2 * [math.log(1.5)], abs=1e-5)
    assert forgotten > 0.7


def test_by_default_pseudo_labels_move_objects_but_do_not_change_their_number():
    torch.manual_seed(0)
    bank = LatentBank(GaussianProcess(patch=None), 16, cells=4)
    latent, mask = torch.randn(1, 16, 4, 4), torch.ones(1, 4, 4)
    bank.add(latent, 9 + torch.rand(1, 4, 4), mask)
    density = torch.rand(1, 4, 4, requires_grad=True)
    bank.loss(latent, density, mask).sum().backward()
    assert density.grad.abs().sum() > 1
    assert density.grad.sum() == pytest.approx(0, abs=1e-4)

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional as F

from training.architecture import Architecture
from training.losses import pyramid_loss
from training.methods.attention_scaling import (
    ScaleBranch,
    fuse_levels,
    level_labels,
    level_masks,
    local_counts,
    recursive_means,
)
from training.network import CountingNetwork


@pytest.mark.parametrize(("levels", "thresholds"), [(2, [5]), (4, [2, 5, 8])])
def test_thresholds_are_recursive_means(levels, thresholds):
    assert recursive_means(np.float32([1, 3, 6, 10]), levels) == thresholds


def test_equal_counts_give_usable_thresholds():
    assert recursive_means(np.float32([3, 3]), 4) == [3, 3, 3]


def test_a_cell_takes_the_level_of_its_window():
    target = torch.zeros(1, 16, 60)
    target[0, 8, 8], target[0, 8, 30] = 1, 9
    labels = level_labels(target, torch.ones_like(target), [5])[0, 8]
    assert labels.tolist() == 4 * [0] + 8 * [1] + 14 * [0] + 8 * [2] + 26 * [0]


def test_an_even_crowd_has_the_same_level_at_the_edges():
    mask = torch.ones(1, 12, 12)
    mask[:, :, 9:] = 0
    counts = local_counts(torch.full((1, 12, 12), 0.5), mask)
    assert counts[mask > 0] == pytest.approx(32)


def test_scales_start_at_one_and_are_clipped():
    branch, latent = ScaleBranch(nn.Identity(), 4, 3), torch.randn(1, 4, 5, 6)
    assert branch(latent).flatten().tolist() == [1, 1, 1]
    branch.output.bias.data = torch.tensor([-3, 0.25, 3])
    assert branch(latent).flatten().tolist() == [0, 1.25, 2]


def test_background_counts_exactly_zero():
    architecture = Architecture(trunk="test_resnet", width=8, density_levels=2)
    network = CountingNetwork(architecture).eval()
    network.danet.output.bias.data = torch.tensor([1e6, 0, 0])
    assert network(torch.full((1, 40, 40, 3), 99, dtype=torch.uint8)).sum() == 0


def test_overlapping_masks_are_averaged():
    maps = torch.tensor([1.0, 3.0]).view(1, 2, 1, 1)
    assert fuse_levels(maps, torch.ones_like(maps), torch.ones_like(maps)) == 2


def test_masks_grow_into_each_other_but_not_into_the_background():
    classes = torch.tensor([[[0, 0, 1, 1, 1, 1, 2, 2, 2, 0]]])
    masks = level_masks(F.one_hot(classes).movedim(-1, 1).float())[0, :, 0]
    assert masks.tolist() == [[0, 0, 1, 1, 1, 1, 1, 0, 0, 0], [0, 0, 0, 0, 1, 1, 1, 1, 1, 0]]


@pytest.mark.parametrize(("threshold", "loss"), [(3, 3.5), (5, 3.2)])
def test_the_pyramid_splits_crowded_regions(threshold, loss):
    truth = torch.zeros(1, 4, 4)
    truth[0, :2, :2] = 1
    got = pyramid_loss(truth + 0.5, truth, torch.ones_like(truth), threshold, block=2, levels=2)
    assert got.item() == pytest.approx(loss)


def regions(truth, threshold, side, levels, top=0, left=0):
    region = slice(top, top + side), slice(left, left + side)
    if levels == 1 or truth[region].sum() <= threshold:
        return [region]
    half = side // 2
    corners = [(top + down, left + across) for down in (0, half) for across in (0, half)]
    return [r for corner in corners for r in regions(truth, threshold, half, levels - 1, *corner)]


@given(st.integers(0, 999), st.integers(1, 4), st.floats(0, 30), st.integers(1, 8))
def test_pyramid_regions_tile_the_map_once_and_depend_on_the_truth_alone(
    seed, levels, threshold, columns
):
    torch.manual_seed(seed)
    truth, density = torch.rand(2, 1, 8, columns, dtype=torch.float64) ** 3
    mask = torch.ones_like(truth)
    wanted = sum(
        (density - truth)[0][region].square().sum() / (1 + truth[0][region].sum())
        for region in regions(truth[0], threshold, 8, levels)
    )
    assert pyramid_loss(density, truth, mask, threshold, 8, levels).item() == pytest.approx(wanted)
    assert wanted > 0
    assert pyramid_loss(truth, truth, mask, threshold, 8, levels) == 0

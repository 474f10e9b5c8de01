import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from tests.helpers import TINY, encode
from training.crops import Crops
from training.distortion import distort
from training.losses import poisson_loss
from training.samples import Sample
from training.targets import density_target


def target(points, sigma=4):
    return density_target(np.array(points, np.float32).reshape(-1, 2), 6, 8, 8, sigma)


@pytest.mark.parametrize(
    "points", [[], [(20, 20)], [(0, 0), (64, 0), (0, 48), (64, 48)], [(9, 9), (9, 9)]]
)
def test_targets_keep_the_count(points):
    assert target(points).sum() == pytest.approx(len(points), abs=1e-4)


@given(st.lists(st.tuples(st.floats(-99, 199), st.floats(-99, 199))), st.floats(0.1, 50))
def test_targets_keep_the_count_for_any_points(points, sigma):
    density = target(points, sigma)
    assert density.min() >= 0
    assert density.sum() == pytest.approx(len(points), abs=1e-3)


def test_a_point_lands_in_its_cell():
    assert np.unravel_index(target([(44, 12)]).argmax(), (6, 8)) == (1, 5)


@pytest.mark.parametrize("seed", range(12))
def test_a_distorted_crop_keeps_each_point_on_its_object(seed):
    pixels, spot = np.zeros((128, 128, 3), np.uint8), np.array([[92, 44]], np.float32)
    pixels[41:47, 89:95] = 255
    labelled, rng = np.ones((128, 128), np.float32), np.random.default_rng(seed)
    picture, region, (point,) = distort(pixels, labelled, spot, rng)
    centre = np.argwhere(picture[..., 0] > 200).mean(axis=0)[::-1] + 0.5
    assert centre == pytest.approx(point, abs=4)
    assert 0.7 < region.mean() < 1


def one_dot(tmp_path, width, height, mask=None):
    pixels = np.zeros((height, width, 3), np.uint8)
    pixels[18:22, 28:32] = 255
    (tmp_path / "dot.png").write_bytes(encode(pixels))
    sample = Sample(tmp_path / "dot.png", np.array([[30, 20]], np.float32), "dots", mask)
    return Crops([sample], TINY, cache_bytes=0)


@pytest.mark.parametrize("size", [(100, 70), (41, 27)])
def test_targets_follow_the_pixels_through_scaling_and_flips(tmp_path, size):
    crops, seen = one_dot(tmp_path, *size), 0
    for pixels, density, mask, points, _ in (crops[index] for index in range(40)):
        if density.any():
            seen += 1
            assert (density * mask).sum() == pytest.approx(1, abs=1e-4)
            dot = np.argwhere(pixels[..., 1] > 0.9 * pixels[..., 1].max()).mean(axis=0)
            cell = np.array(np.unravel_index(density.argmax(), density.shape))
            assert np.abs(dot + 0.5 - (cell + 0.5) * 8).max() < 6
            assert np.abs(dot + 0.5 - points[0, ::-1] * 8).max() < 2
    assert seen > 20


def test_a_mask_follows_its_image(tmp_path):
    labelled = np.ones((70, 100), bool)
    labelled[:, :55] = False
    crops = [one_dot(tmp_path, 100, 70, labelled)[index] for index in range(20)]
    assert max((density * mask).sum() for _, density, mask, *_ in crops) < 0.01
    assert max(crop.mask.max() for crop in crops) == 1
    assert not any(len(crop.points) for crop in crops)


def test_the_loss_is_zero_at_the_truth_and_ignores_unlabelled_cells():
    truth = torch.from_numpy(target([(9, 9), (50, 30)]))[None]
    mask = torch.ones_like(truth)
    wrong = truth.clone()
    wrong[0, 0, 7] += 1
    assert poisson_loss(truth, truth, mask, 0.5) == pytest.approx(0, abs=1e-5)
    assert poisson_loss(wrong, truth, mask, 0.5) == pytest.approx(1 + 2 * 0.5, abs=1e-3)
    mask[0, 0, 7] = 0
    assert poisson_loss(wrong, truth, mask, 0.5) == pytest.approx(0, abs=1e-5)

"""A crowd in a poor picture gets about its count, or a fault, and never a false zero."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densecount import Counter, frames
from densecount.contrast import restore_contrast
from densecount.faults import find_faults
from densecount.glance import Look, glance, tones
from tests.helpers import scene


@pytest.fixture(scope="module")
def counter():
    return Counter()


@pytest.fixture(scope="module")
def crowd(shared):
    return frames.load(shared / "data/shanghaitech/part_B/train_data/images/IMG_1.jpg")


def spoilt(pixels, gain=1.0, veil=0, blur=0):
    pixels = cv2.GaussianBlur(pixels, (0, 0), blur) if blur else pixels
    noise = np.random.default_rng(0).normal(0, 2, pixels.shape)
    return (gain * pixels + veil + noise).round().clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize(("gain", "veil"), [(0.12, 0), (0.12, 170), (0.2, 200)])
def test_a_dim_or_hazy_crowd_is_counted(counter, crowd, gain, veil):
    clear, poor = (counter.count(p).count for p in (crowd, spoilt(crowd, gain, veil)))
    assert poor == pytest.approx(clear, rel=0.2)


@pytest.mark.parametrize(
    ("flaw", "fault"),
    [
        ({"gain": 0.05}, "dark"),
        ({"gain": 0.06, "veil": 150}, "covered"),
        ({"gain": 0.06, "veil": 235}, "washed_out"),
        ({"blur": 5}, "blurred"),
        ({"blur": 15}, "blurred"),
    ],
)
def test_a_crowd_that_cannot_be_seen_is_a_fault(counter, crowd, flaw, fault):
    pixels = spoilt(crowd, **flaw)
    cv2.putText(pixels, "Platform 2  07:41:09", (20, 50), 0, 1.5, (255, 255, 255), 3)
    result = counter.count(pixels)
    assert (result.count, result.faults) == (None, [fault])


@pytest.mark.parametrize("side", [1024, 4096])
def test_an_enlarged_small_picture_is_not_blurred(crowd, side):
    assert (
        find_faults(Look(frames.resize(frames.resize(crowd, 352, 288), side, side * 3 // 4))) == []
    )


@pytest.mark.parametrize("turns", [0, 1])
def test_edges_in_one_direction_are_enough(turns):
    y, x = np.mgrid[:400, :400]
    rails = (100 + 60 * np.sin(x / 40) + 80 * (y // 30 % 2)).astype(np.uint8)
    assert find_faults(Look(np.dstack([np.rot90(rails, turns)] * 3))) == []


def test_an_ordinary_frame_is_left_as_it_is(crowd):
    assert restore_contrast(Look(crowd)) is crowd


@given(st.integers(0, 1000), st.floats(0.2, 0.4), st.floats(0, 1))
def test_restored_tones_stay_in_range(seed, gain, place):
    grey = np.dstack([scene(seed=seed)[..., 0]] * 3)
    poor = (gain * grey + place * 255 * (1 - gain)).astype(np.uint8)
    assert 90 <= np.ptp(tones(glance(restore_contrast(Look(poor))))) <= 105

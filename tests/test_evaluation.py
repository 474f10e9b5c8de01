from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from densecount import Result
from densecount.errors import DataError
from training.evaluation import region_counts, summarise
from training.samples import Sample


def pair(density, points, mask=None):
    density = np.array(density, np.float32)
    sample = Sample(Path("a.jpg"), np.array(points, np.float32).reshape(-1, 2), "dots", mask)
    return region_counts(Result(density.sum(), density, [], 100, 60), sample)


def test_the_figures_of_a_worked_example():
    accuracy = summarise([pair([[1]], [(1, 1)] * 4), pair([[3]], [(1, 1)] * 2), pair([[1]], [])])
    assert (accuracy.images, accuracy.mean_count) == (3, 2)
    assert accuracy.mae == pytest.approx(5 / 3)
    assert accuracy.rmse == pytest.approx((11 / 3) ** 0.5)
    assert accuracy.nae == pytest.approx((3 / 4 + 1 / 2) / 2)
    assert accuracy.bias == pytest.approx(-1 / 3)


def test_game_sees_a_person_in_the_wrong_quadrant():
    assert summarise([pair([[0, 1], [0, 0]], [(10, 50)])]).game[:2] == [0, 2]
    assert summarise([pair([[0, 1], [0, 0]], [(90, 10)])]).game[:2] == [0, 0]


@given(
    st.integers(1, 30),
    st.integers(1, 30),
    st.lists(st.tuples(st.floats(-4, 104), st.floats(-2, 62))),
)
def test_game_starts_at_mae_and_never_falls(rows, columns, points):
    density = np.random.default_rng(0).random((rows, columns))
    accuracy = summarise([pair(density, points)])
    assert accuracy.bias == pytest.approx(density.sum() - len(points), abs=1e-3)
    assert accuracy.game[0] == pytest.approx(accuracy.mae)
    assert np.diff(accuracy.game).min() > -1e-6


def test_a_mask_applies_to_both_sides():
    left = np.zeros((60, 100), bool)
    left[:, :50] = True
    predicted, true = pair([[2, 5]], [(10, 10), (90, 10)], left)
    assert (predicted.sum(), true.sum()) == (2, 1)


def test_a_frame_without_a_count_is_not_scored_as_zero():
    sample = Sample(Path("a.jpg"), np.zeros((0, 2), np.float32), "dots")
    unknown = region_counts(Result(None, None, ["dark"], 8, 8), sample)
    accuracy = summarise([unknown, pair([[3]], [])])
    assert (accuracy.images, accuracy.uncounted, accuracy.mae) == (1, 1, 3)
    with pytest.raises(DataError, match="no image got a count"):
        summarise([unknown])

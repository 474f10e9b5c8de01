"""From a user's labels to a served model: the held-out frames, the gain, and the report."""

import base64
import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.io import loadmat

from densecount import Counter, frames
from densecount.card import Accuracy
from tests.helpers import densecount, tiny, train
from tests.label_files import write
from training import run
from training.checkpoints import load_checkpoint, read_tensors
from training.holdout import cut_validation
from training.samples import NO_POINTS, Sample

CAMERAS = "gate", "<b>[red]hall"


def held_out(sizes, share=0.2):
    samples = [
        Sample(Path(f"c{camera}_{number}.jpg"), NO_POINTS, "mine", camera=f"c{camera}")
        for camera, size in enumerate(sizes)
        for number in range(size)
    ]
    training, validation = cut_validation(samples, share, "scene")
    assert sorted(training + validation, key=samples.index) == samples
    return training, validation


def test_a_few_cameras_each_give_up_their_latest_frames():
    names = {sample.image.stem for sample in held_out([15, 5])[1]}
    assert names == {"c0_12", "c0_13", "c0_14", "c1_4"}


def test_of_many_cameras_whole_ones_are_held_out():
    training, validation = ({sample.camera for sample in part} for part in held_out([4] * 10))
    assert (len(validation), training & validation) == (2, set())


@given(st.lists(st.integers(1, 30), min_size=2, max_size=9), st.floats(0.01, 0.5))
def test_both_parts_always_have_frames(sizes, share):
    assert all(held_out(sizes, share))


@pytest.fixture(scope="module")
def mine(dots, tmp_path_factory):
    """Two cameras, on which every dot is labelled as three cars: the starting model undercounts."""
    root, rows = tmp_path_factory.mktemp("my labels"), ["image,x,y,label,camera"]
    for number in range(16):
        write(root / f"{number}.png", (dots / f"test/frame/{number}.png").read_bytes())
        points = loadmat(dots / f"test/ground_truth/{number}.mat")["loc"].repeat(3, axis=0)
        rows += [f"{number}.png,{x},{y},car,{CAMERAS[number % 2]}" for x, y in points]
    return write(root / "points.csv", "\n".join(rows)).parent


def test_fine_tuning_prints_the_gain_and_commands_that_work(trained, mine, tmp_path):
    out = tmp_path / "my run"
    done = densecount("train", "--from", trained, "--data", mine, "--out", out, "--steps", 60)
    assert done.returncode == 0, done.stderr
    rows = {line.split()[0]: line.split()[1:] for line in done.stdout.splitlines() if line.strip()}
    assert set(CAMERAS) <= rows.keys()
    frames_held_out, _, before, after, bias_before, _ = map(float, rows["all"])
    assert (frames_held_out, after < before, bias_before < 0) == (3, True, True)

    evaluate = "evaluate", mine, "--model", out / run.BEST, "--split", "val", "--json"
    assert json.loads(densecount(*evaluate).stdout)["mae"] == pytest.approx(after, abs=0.01)
    export, serve = (shlex.split(line)[1:] for line in done.stdout.splitlines()[-2:])
    assert densecount(*export).returncode == 0
    assert serve[:2] == ["serve", "--model"]
    counter = Counter(serve[2])
    assert (counter.name, counter.card.objects) == ("vehicles", "vehicles")


def test_a_better_map_with_a_worse_count_does_not_replace_the_starting_model(
    trained, dots, tmp_path, monkeypatch
):
    def accuracy(mae, game):
        figures = {"images": 1, "mean_count": 9, "rmse": mae, "nae": 0, "bias": 0}
        return {"dots": Accuracy(mae=mae, game=[mae, game, game, game], **figures)}

    results = iter([accuracy(1, 5), accuracy(2, 3), accuracy(0.5, 6)])
    monkeypatch.setattr("training.trainer.evaluate_domains", lambda *_: next(results))
    best, card = load_checkpoint(train(tiny(steps=2), dots, tmp_path, start_from=trained))
    assert card.validation["dots"].mae == 1
    assert (best.output.weight == load_checkpoint(trained)[0].output.weight).all()


def test_a_time_budget_ends_early_when_the_frames_have_been_seen_enough(dots, tmp_path):
    recipe = tiny(steps=None, minutes=60, most_views=12)  # 12 images of 3 crops; 4 crops a step
    train(recipe, dots, tmp_path)
    position = read_tensors(tmp_path / run.STATE)[1]["position"]
    assert json.loads(position)["step"] == 12 * 12 * 3 / 4


def test_a_run_resumes_with_its_own_recipe_when_none_is_named(trained):
    recipe = run.recipe_for(trained.parent, None, fine_tuning=True, steps=200, seed=None)
    assert recipe.model_dump() == tiny(steps=200).model_dump()


def test_evaluate_breaks_the_error_down_and_reports_it(trained, mine, tmp_path):
    report = tmp_path / "report.html"
    done = densecount("evaluate", mine, "--model", trained, "--json", "--report", report)
    result = json.loads(done.stdout)
    assert set(result["by_camera"]) == set(CAMERAS)
    for groups in result["by_camera"], result["by_crowd_size"]:
        sizes, errors = np.array([(group["images"], group["mae"]) for group in groups.values()]).T
        assert (sizes.sum(), sizes @ errors / 16) == pytest.approx((16, result["mae"]))
    for band, group in result["by_crowd_size"].items():
        least, most = map(int, band.split("-"))
        assert least <= group["mean_count"] <= most

    page = report.read_text()
    assert (page.count("<circle"), "<b>[red]" in page, "&lt;b&gt;[red]" in page) == (
        16,
        False,
        True,
    )
    assert not re.search(r"https?:|<script", page)
    pictures = re.findall(r'src="data:image/jpeg;base64,(.+?)"', page)
    assert {frames.load(base64.b64decode(picture)).shape for picture in pictures} == {(96, 128, 3)}
    captions = re.findall(r"<b>([\d.]+)</b> for a true <b>(\d+)", page)
    errors = [abs(float(got) - int(true)) for got, true in captions]
    assert (len(errors), errors) == (12, sorted(errors, reverse=True))

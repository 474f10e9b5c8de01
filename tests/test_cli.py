import json

import pytest

from densecount import Counter, frames
from tests.helpers import densecount, encode, scene
from training import datasets


def test_count_walks_folders_and_goes_on_past_a_bad_file(tmp_path):
    (tmp_path / "sub").mkdir()
    (tmp_path / "a.png").write_bytes(encode(scene()))
    (tmp_path / "b.jpg").write_text("<html>")
    (tmp_path / "c.png").write_bytes(encode(scene() * 0))
    (tmp_path / "notes.txt").touch()
    (tmp_path / "sub/a.JPG").write_bytes(encode(scene(80, 64), "JPEG"))
    for _ in range(2):  # the second run finds the first one's heat maps
        done = densecount("count", ".", "--json", "--heatmaps", ".", cwd=tmp_path)
        counts = {line["path"]: line["count"] for line in map(json.loads, done.stdout.splitlines())}
        assert list(counts) == ["a.png", "c.png", "sub/a.JPG"]
    assert (counts["a.png"], counts["c.png"]) == (Counter().count(scene()).count, None)
    assert done.returncode == 1
    assert done.stderr.startswith("error: b.jpg: not a JPEG")
    assert frames.load(tmp_path / "a.heatmap.png").shape == (120, 160, 3)
    assert frames.load(tmp_path / "a-2.heatmap.png").shape == (64, 80, 3)


def test_evaluate_reports_the_counters_errors(dots):
    report = json.loads(densecount("evaluate", dots, "--json").stdout)
    counter = Counter()
    errors = [counter.count(s.image).count - len(s.points) for s in datasets.read([dots], "test")]
    assert report["images"] == 16
    assert report["bias"] == pytest.approx(sum(errors) / 16, abs=0.001)
    assert report["mae"] == pytest.approx(sum(map(abs, errors)) / 16, abs=0.001)
    assert "GAME(3)" in densecount("evaluate", dots / "train").stdout


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("count missing.jpg", "missing.jpg: No such file"),
        ("count .", "no images"),
        ("count a.jpg --model cars", "no model file at cars"),
        ("serve --port 99999", "port"),
        ("serve --port 0 --model people --model people", "two models are named 'people'"),
        ("evaluate .", "no test split"),
    ],
)
def test_a_mistake_is_one_line(tmp_path, arguments, cause):
    done = densecount(*arguments.split(), cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 1
    assert cause in line

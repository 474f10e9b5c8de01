import os
import shutil
import subprocess

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from benchmarks.server import DENSECOUNT
from densecount import Counter
from densecount.errors import DataError, DensecountError, ModelError
from densecount.files import write_atomically
from tests.helpers import (
    EVERY_METHOD,
    TINY,
    densecount,
    encode,
    scene,
    state_of,
    tiny,
    train,
    wait_for,
    write_brt,
    write_recipe,
)
from training import datasets, learner
from training.architecture import Architecture
from training.checkpoints import load_checkpoint, read_tensors
from training.evaluation import evaluate
from training.network import CountingNetwork
from training.optimizer import orthogonalise
from training.recipe import RECIPES, Recipe, load_recipe


def test_a_short_run_learns_to_count(trained, dots):
    accuracy = evaluate(Counter(trained), datasets.read([dots], "test"))
    assert accuracy.mae < 0.2 * accuracy.mean_count


def test_a_run_leaves_curves_and_a_card(trained):
    curves = EventAccumulator(str(trained.parent / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("train/loss")] == list(range(1, 121))
    assert [event.step for event in curves.Scalars("mae/dots")] == [60, 120]
    card = load_checkpoint(trained)[1]
    assert (card.objects, card.validation["dots"].images) == ("dots", 4)


def test_a_killed_run_resumes_to_the_same_weights(dots, tmp_path):
    settings = tiny(**EVERY_METHOD, steps=40, save_every_s=0, freeze_trunk_at={"conv1": 0.5})
    recipe = write_recipe(tmp_path / "recipe.yaml", settings)
    command = ["train", recipe, "--data", dots, "--out"]
    assert densecount(*command, tmp_path / "whole").returncode == 0

    with subprocess.Popen([DENSECOUNT, *command, tmp_path / "killed"]) as process:
        wait_for((tmp_path / "killed/best.safetensors").exists, 200)
        process.kill()
    assert "resuming at step" in densecount(*command, tmp_path / "killed").stdout
    torch.testing.assert_close(state_of(tmp_path / "killed"), state_of(tmp_path / "whole"))


def test_a_finished_run_goes_on_with_a_larger_budget(dots, tmp_path):
    first = train(TINY, dots, tmp_path).read_bytes()
    assert train(TINY, dots, tmp_path).read_bytes() == first
    assert train(TINY.model_copy(update={"steps": 60}), dots, tmp_path).read_bytes() != first


@pytest.mark.parametrize(
    ("content", "message"),
    [(encode(scene())[:99], "cut off"), (encode(scene(12, 9)), "far outside")],
    ids=["damaged", "resized"],
)
def test_a_bad_image_stops_a_run_before_it_starts(tmp_path, content, message):
    data = write_brt(tmp_path / "data")
    (data / "train/frame/0.png").write_bytes(content)
    with pytest.raises(DensecountError, match=rf"0\.png: .*{message}"):
        train(TINY, data, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_fine_tuning_inherits_the_card(trained, dots, tmp_path):
    card = load_checkpoint(train(Recipe(steps=1, crop=64), dots, tmp_path, trained))[1]
    assert (card.objects, card.data[0].credit) == ("dots", "not recorded")


@pytest.mark.parametrize("trunk", ["nope", "resnet18.nope", "vgg11_bn", "vit_tiny_patch16_224"])
def test_an_unfit_trunk_is_refused(trunk):
    with pytest.raises(ModelError, match=trunk):
        CountingNetwork(Architecture(trunk=trunk))


def test_the_seed_decides_the_run(dots, tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        train(TINY.model_copy(update={"seed": seed}), dots, tmp_path / name)
    a, b, c = (state_of(tmp_path / name)["network.output.weight"] for name in "abc")
    assert a.equal(b)
    assert not a.equal(c)


def test_a_time_budget_ends_the_run(dots, tmp_path):
    best = train(TINY.model_copy(update={"steps": None, "minutes": 0.01}), dots, tmp_path)
    assert load_checkpoint(best)[1].validation


def test_mixed_precision_trains(dots, tmp_path, monkeypatch):
    monkeypatch.setattr(learner, "has_bf16", lambda device: True)
    network, _ = load_checkpoint(train(tiny(**EVERY_METHOD, steps=12), dots, tmp_path))
    assert network.danet.context[0][0].rate.weight.abs().sum() > 0


def test_another_run_is_never_overwritten(trained, dots, tmp_path):
    before = trained.read_bytes()
    with pytest.raises(DataError, match="different seed"):
        train(TINY.model_copy(update={"seed": 5}), dots, trained.parent)
    with pytest.raises(DataError, match="different data"):
        train(TINY, write_brt(tmp_path / "other", 5), trained.parent)
    assert trained.read_bytes() == before

    shutil.copy(trained, tmp_path)
    with pytest.raises(DataError, match="no run to resume"):
        train(TINY, dots, tmp_path)


def test_fine_tuning_keeps_the_start_if_it_only_gets_worse(trained, dots, tmp_path):
    ruinous = TINY.model_copy(update={"trunk_lr": 1.0, "head_lr": 1.0, "freeze_norm_at": 1})
    best = train(ruinous, dots, tmp_path, trained)
    torch.testing.assert_close(read_tensors(best)[0], read_tensors(trained)[0])


def test_the_shipped_checkpoint_fine_tunes_on_several_sets(shared, dots, tmp_path):
    data = "--data", dots, shared / "data/empty"
    done = densecount("train", "--from", "people", *data, "--steps", 2, "--out", tmp_path)
    assert done.returncode == 0, done.stderr
    card = load_checkpoint(tmp_path / "best.safetensors")[1]
    assert set(card.validation) == {"dots", "empty"}
    assert "shanghaitech-a" in [source.name for source in card.data]


def test_a_failed_write_leaves_the_old_file(tmp_path, monkeypatch):
    def disk_full(descriptor):
        raise OSError("no space left")

    write_atomically(tmp_path / "file", b"old")
    monkeypatch.setattr(os, "fsync", disk_full)
    with pytest.raises(OSError, match="no space"):
        write_atomically(tmp_path / "file", b"new")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


@pytest.mark.parametrize("shape", [(16, 144), (64, 32)])
def test_muon_evens_out_singular_values_and_keeps_directions(shape):
    torch.manual_seed(0)
    u, _, v = torch.linalg.svd(torch.randn(shape), full_matrices=False)
    values = u.T @ orthogonalise(u * torch.logspace(0, -1.5, min(shape)) @ v) @ v.T
    assert ((values.diag() > 0.6) & (values.diag() < 1.25)).all()
    assert (values - values.diag().diag()).abs().max() < 0.01


@pytest.mark.parametrize("name", [path.stem for path in RECIPES.iterdir()])
def test_a_budget_option_replaces_the_recipes(name):
    recipe = load_recipe(name, minutes=2, steps=None)
    assert (recipe.minutes, recipe.steps) == (2, None)


def test_a_recipe_saved_on_windows_reads_alike(tmp_path):
    for encoding in ("utf-8-sig", "utf-16"):
        (tmp_path / "r.yaml").write_text("steps: 5\r\ntrunk_lr: 1e-3\r\n", encoding)
        assert load_recipe(str(tmp_path / "r.yaml")).trunk_lr == 0.001


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("steps: 5\nbatchsize: 4", "batchsize: Extra inputs"),
        ("steps: 5\nminutes: 5", "one budget"),
        ("steps: 5\nvariational: {}", "needs architecture.attention_size"),
        ("steps: 5\nlosses: {mse: 1}", "'poisson', 'squared'"),
        ("steps: 5\ngaussian_process: {patch: 5}", "must divide"),
        ("steps: [", "not valid YAML"),
        ("", "must hold settings"),
    ],
)
def test_a_bad_recipe_names_its_fault(tmp_path, text, message):
    (tmp_path / "r.yaml").write_text(text)
    with pytest.raises(DataError, match=message):
        load_recipe(str(tmp_path / "r.yaml"))

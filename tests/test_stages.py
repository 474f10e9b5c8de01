"""The methods inside the trainer: alone, combined, in stages and in several processes."""

import json
import os
import socket
import subprocess
import sys

import pytest
import torch
from rich.progress import Progress
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from densecount import Counter
from export.exporter import export
from tests.helpers import EVERY_METHOD, TINY, state_of, tiny, train, write_brt, write_recipe
from training import datasets
from training.checkpoints import load_checkpoint, read_tensors
from training.evaluation import evaluate
from training.learner import Learner
from training.network import CountingNetwork
from training.optimizer import lr_share
from training.recipe import load_recipe
from training.trainer import Trainer


def steps_by_loss(folder):
    curves = EventAccumulator(str(folder / "tensorboard")).Reload()
    names = [tag for tag in curves.Tags()["scalars"] if tag.startswith("loss/")]
    return {tag[5:]: [event.step for event in curves.Scalars(tag)] for tag in names}


@pytest.fixture(scope="module")
def combined(dots, tmp_path_factory):
    """All four methods in one run, on two data sets."""
    other = write_brt(tmp_path_factory.mktemp("data") / "other", 8)
    recipe = tiny(**EVERY_METHOD, steps=240, levels_stage_share=0.2)
    trainer = Trainer(recipe, [dots, other], tmp_path_factory.mktemp("run"))
    return trainer.train(Progress(disable=True))


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_all_methods_together_learn_to_count_in_one_graph(combined, dots, tmp_path, precision):
    export(str(combined), tmp_path / "all.onnx", precision, [])
    accuracy = evaluate(Counter(tmp_path / "all.onnx"), datasets.read([dots], "test"))
    assert accuracy.mae < 0.25 * accuracy.mean_count


def test_the_stages_share_the_budget(combined):
    steps = steps_by_loss(combined.parent)
    assert steps["levels"] == list(range(1, 49))
    assert steps["pyramid"] == steps["variational"] == list(range(49, 241))
    assert steps["unlabelled"] == [*range(97, 145), *range(193, 241)]
    assert set(state_of(combined.parent)["objective.clusters"].tolist()) == {0, 1}


def test_minutes_cover_all_stages(dots, tmp_path):
    trainer = Trainer(tiny(**EVERY_METHOD, steps=None, minutes=1), [dots], tmp_path)
    ticks = iter(range(5, 999, 5))  # each step and each hand-over takes five seconds
    trainer._read_clock = lambda: setattr(trainer.position, "elapsed_s", next(ticks))
    trainer.train(Progress(disable=True))
    position = trainer.position
    assert (position.stage, position.step, position.elapsed_s) == (2, 10, 60)


def test_each_stage_restarts_all_but_danet(dots, tmp_path, monkeypatch):
    starts, step = [], Learner.step

    def watched(learner, stage, steps, *arguments):
        if steps == 0:
            starts.append({name: t.clone() for name, t in learner.network.state_dict().items()})
        return step(learner, stage, steps, *arguments)

    monkeypatch.setattr(Learner, "step", watched)
    final = read_tensors(train(tiny(**EVERY_METHOD, steps=12), dots, tmp_path))[0]
    levels, domains, count = starts
    assert_close(count, domains, atol=0, rtol=0)
    assert count["output.weight"].equal(levels["output.weight"])
    assert not count["danet.output.weight"].equal(levels["danet.output.weight"])
    for name in ("danet.output.weight", "danet.fuse.1.running_mean"):
        assert final[name].equal(count[name])


def test_a_run_stopped_in_any_stage_resumes_to_the_same_weights(dots, tmp_path, monkeypatch):
    recipe, step, calls = tiny(**EVERY_METHOD, steps=12, save_every_s=0), Learner.step, []
    train(recipe, dots, tmp_path / "whole")

    def every_third_fails(*arguments):
        calls.append(None)
        if len(calls) % 3 == 0:
            raise InterruptedError
        return step(*arguments)

    monkeypatch.setattr(Learner, "step", every_third_fails)
    for _ in range(5):
        with pytest.raises(InterruptedError):
            train(recipe, dots, tmp_path / "stopped")
    train(recipe, dots, tmp_path / "stopped")
    assert_close(state_of(tmp_path / "stopped"), state_of(tmp_path / "whole"))


def test_a_pseudo_label_weight_of_zero_is_supervised_training(dots, tmp_path):
    for name, weight in (("off", 0), ("on", 0.6)):
        recipe = tiny(gaussian_process={"weight": weight})
        train(recipe, dots, tmp_path / name, unlabelled=[dots / "test"])
    train(TINY, dots, tmp_path / "plain")
    off, on, plain = (state_of(tmp_path / name) for name in ("off", "on", "plain"))
    assert_close(off, plain, atol=0, rtol=0)
    assert not on["network.output.weight"].equal(plain["network.output.weight"])


def test_fine_tuning_adds_a_methods_parts_and_keeps_the_count(trained, dots, tmp_path):
    trainer = Trainer(tiny(**EVERY_METHOD), [dots], tmp_path, trained)
    network, parent = trainer.learner.average, load_checkpoint(trained)[0]
    network.danet.output.bias.data[0] = -1e6  # no background
    pixels = torch.from_numpy(datasets.read([dots], "test")[0].load().copy())[None]
    assert_close(network(pixels), parent(pixels), atol=1e-4, rtol=1e-3)


def test_dkpnets_rate_falls_by_two_and_a_half_after_250_of_450_epochs():
    recipe = load_recipe("dkpnet")
    assert [lr_share(recipe, epoch / 450) for epoch in (20, 249, 251, 450)] == [1, 1, 0.4, 0.4]


def torchrun(recipe, dots, out):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"
    command = "train", write_recipe(out.with_suffix(".yaml"), recipe), "--data", dots, "--out", out
    done = subprocess.run(
        [sys.executable, "-m", *launch, f"--master-port={port}", "-m", "densecount", *command],
        env=os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_two_processes_train_the_same_model_as_one(dots, tmp_path):
    # Batch norm is fixed, since each process would otherwise normalise its own half.
    recipe = tiny(freeze_norm_at=0, freeze_trunk_at={"conv1": 0.5})
    assert torchrun(recipe, dots, tmp_path / "two").count("best checkpoint") == 1
    train(recipe, dots, tmp_path / "one")
    one, two = (read_tensors(tmp_path / name / "best.safetensors")[0] for name in ("one", "two"))
    torch.manual_seed(recipe.seed)
    start = dict(CountingNetwork(recipe.architecture).named_parameters())
    # BF16 rounds half a batch differently, so compare with how far training has moved the weights.
    apart, moved = (sum((one[k] - other[k]).abs().sum() for k in start) for other in (two, start))
    assert apart < 0.1 * moved


def test_two_processes_agree_on_stages_under_a_time_budget(dots, tmp_path):
    shown = torchrun(tiny(**EVERY_METHOD, steps=None, minutes=0.1), dots, tmp_path / "run")
    assert shown.count("DANet") == shown.count("relabelled") == 1
    assert json.loads(read_tensors(tmp_path / "run/resume.state")[1]["position"])["stage"] == 2
    assert Counter(tmp_path / "run/best.safetensors").card.validation

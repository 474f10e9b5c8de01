"""The papers' recipes and their small forms, from random weights where no download is needed."""

import numpy as np
import pytest
import timm
import torch
from safetensors.torch import save_file
from torch.testing import assert_close

from benchmarks import ablations
from benchmarks.server import serving
from densecount import Counter
from densecount.card import Accuracy
from densecount.errors import ModelError
from export.exporter import export
from tests.helpers import encode, scene, train
from training.adaptive import AdaptiveDilatedConv2d
from training.network import CountingNetwork
from training.recipe import load_recipe
from training.stages import plan

PAPERS = ["adscnet", "asnet", "gp", "dkpnet"]


def network_of(name):
    with torch.device("meta"):
        return CountingNetwork(load_recipe(name).architecture)


def size(module):
    return sum(weight.numel() for weight in module.parameters())


def test_adscnet_has_the_papers_layers():
    network = network_of("adscnet")
    layers = [layer for layer in network.modules() if isinstance(layer, AdaptiveDilatedConv2d)]
    assert [len(layer.weight) for layer in layers] == [512, 512, 512, 256, 128, 64]
    assert sum(size(layer.rate) for layer in layers) == 21_894
    assert round(size(network), -5) == 16_300_000


def test_asnet_has_the_released_sizes():
    network = network_of("asnet")
    assert (size(network.danet), size(network) - size(network.danet)) == (15_125_187, 15_272_900)


@pytest.mark.parametrize("name", ["gp", "gp-small"])
def test_the_gaussian_process_has_the_papers_latent(name):
    crop = torch.empty(1, 256, 256, 3, dtype=torch.uint8, device="meta")
    assert network_of(name).encode(crop).shape == (1, 64, 32, 32)


def test_hrnet_loads_its_weights_and_stops_after_the_third_stage(tmp_path, monkeypatch):
    architecture = load_recipe("dkpnet").architecture
    architecture = architecture.model_copy(update={"trunk": "hrnet_w18_small.ms_in1k"})
    whole, create, seen = timm.create_model(architecture.trunk).eval(), timm.create_model, []
    save_file(whole.state_dict(), tmp_path / "hub.safetensors")
    overlay = {"file": str(tmp_path / "hub.safetensors")}
    monkeypatch.setattr(timm, "create_model", lambda *a: create(*a, pretrained_cfg_overlay=overlay))
    trunk = CountingNetwork(architecture, pretrained=True).trunk.eval()
    whole.stage3.register_forward_hook(lambda layer, inputs, output: seen.extend(output))
    x = torch.randn(1, 3, 64, 64)
    whole(x)
    assert_close(trunk(x), seen)
    assert size(trunk) < size(whole) - size(whole.stage4)


@pytest.mark.parametrize("name", [*PAPERS, "gp-small"])
def test_a_failed_download_is_an_error_not_a_random_start(name, dots, tmp_path, monkeypatch):
    def offline(*args, **kwargs):
        raise ConnectionError("offline")

    monkeypatch.setattr(timm.models._builder, "load_pretrained", offline)
    with pytest.raises(ModelError, match="cannot download"):
        train(load_recipe(name), dots, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def short(name):
    settings = {"steps": 4, "crop": 64, "batch_size": 2, "validations": 1, "pretrained": False}
    return load_recipe(name, **settings, labelled_share=0.5 if "gp" in name else 1)


@pytest.mark.parametrize("name", PAPERS)
def test_a_papers_recipe_trains_exports_and_serves(name, dots, tmp_path):
    best = train(short(name), dots, tmp_path)
    export(str(best), tmp_path / f"{name}.onnx", "fp32", [])
    frame = scene(200, 104)  # not a multiple of 16
    with serving("--model", str(tmp_path / f"{name}.onnx")) as client:
        body = client.post("/count", content=encode(frame)).json()
    wanted = Counter(best).count(frame).density
    assert wanted.shape == (13, 25)
    np.testing.assert_allclose(body["density"]["values"], wanted, rtol=0.01, atol=1e-4)


@pytest.mark.parametrize("name", PAPERS)
def test_a_small_recipe_trains(name, dots, tmp_path):
    assert Counter(train(short(f"{name}-small"), dots, tmp_path)).card.validation["dots"].images


def test_every_ablation_gives_its_counting_network_the_same_steps():
    recipes = [ablations.recipe_of(arm, 600, seed=1) for arm in ablations.ARMS.values()]
    for recipe in recipes:
        ends = [0, *(stage.end for stage in plan(recipe))]
        assert (recipe.steps * (1 - ends[-2]), recipe.seed) == (pytest.approx(600), 1)


def test_the_ablation_table_pairs_seeds():
    def run(mae):
        domains = ablations.A, ablations.B, ablations.BRT
        return dict.fromkeys(domains, Accuracy.model_construct(mae=mae))

    results = {name: [run(100), run(200)] for name in ablations.ARMS}
    table = ablations.table(results | {"self-correction": [run(90), run(210)]})
    assert "| 100.0, 200.0 | 90.0, 210.0 | +2.5 % (-5.0 to +10.0) |" in table

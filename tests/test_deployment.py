"""The container files and a plain install, as far as they can be run without a Docker engine."""

import json
import re
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml
from packaging.requirements import Requirement

from benchmarks.server import free_port, listening
from densecount import Counter
from tests.helpers import ROOT, encode, scene, wait_for

_, *_stages = re.split(r"^FROM \S+ AS (\S+)$", (ROOT / "Dockerfile").read_text(), flags=re.M)
STAGES = dict(zip(_stages[::2], _stages[1::2], strict=True))


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The bin folder that the CPU target's own RUN lines make from the build context."""
    folder = tmp_path_factory.mktemp("image")
    (folder / "source").mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / "source" / name)
    for line in re.findall(r"^RUN (.+)", STAGES["build-cpu"], re.M):
        command = re.sub(r"(?<!\S)/(opt|source)", rf"{folder}/\1", line)
        subprocess.run(re.sub("^python", sys.executable, command), shell=True, check=True)
    shutil.rmtree(folder / "source")
    return folder / "opt/densecount/bin"


def test_the_images_commands_serve_without_torch(installed, tmp_path):
    assert not list(installed.parent.glob("lib/*/site-packages/torch"))
    subprocess.run([installed / "pip", "check"], check=True)  # the pins satisfy pyproject.toml
    health, start = map(json.loads, re.findall(r"CMD (\[.+\])", STAGES["base"]))
    port = free_port()
    env = {"PATH": str(installed), "DENSECOUNT_PORT": str(port), "HOME": str(tmp_path)}
    with listening(start, port, "/readyz", env=env, cwd=tmp_path) as client:
        count = client.post("/count", files={"image": encode(scene())}).json()["count"]
        assert count == pytest.approx(Counter().count(scene()).count, abs=0.01)
        assert subprocess.run(health, env=env).returncode == 0
    assert subprocess.run(health, env=env, capture_output=True).returncode != 0
    assert not list(tmp_path.iterdir())  # so it runs on a read-only file system


@pytest.mark.parametrize(
    ("arguments", "extra"),
    [
        ("train --data a --out b", "train"),
        ("export people --out a.onnx", "train"),
        ("count a.jpg --runtime torch", "train"),
        ("engine people", "gpu"),
    ],
)
def test_a_missing_extra_says_what_to_install(installed, tmp_path, arguments, extra):
    command = [installed / "densecount", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert f'pip install ".[{extra}]"' in line


def compose(*options):
    command = [program("docker-compose"), *options, "config"]
    services = yaml.safe_load(subprocess.check_output(command, cwd=ROOT, text=True))["services"]
    for service in services.values():
        assert all("127.0.0.1" in str(port) for port in service.get("ports", []))
        if "build" in service:
            assert re.search(r"^USER [1-9]", STAGES[service["build"]["target"]], re.M)
            assert service["read_only"]
    return services


def test_the_cpu_stack_is_unprivileged_on_loopback_and_asks_for_no_gpu():
    services = compose("-f", "docker-compose.cpu.yml")
    assert set(services) == {"densecount", "prometheus"}
    assert services["densecount"]["build"]["target"] == "cpu"
    assert "deploy" not in services["densecount"]


def test_the_default_stack_builds_engines_on_the_gpu_before_it_serves():
    services = compose()
    assert set(services) == {"engine", "densecount", "prometheus"}
    for name in ("engine", "densecount"):
        (device,) = services[name]["deploy"]["resources"]["reservations"]["devices"]
        assert (device["driver"], device["capabilities"]) == ("nvidia", ["gpu"])
        assert services[name]["build"]["target"] == "gpu"
        assert "/engines" in str(services[name]["volumes"])
    waits_for = services["densecount"]["depends_on"]["engine"]
    assert waits_for["condition"] == "service_completed_successfully"
    assert "DENSECOUNT_ENGINES=/engines " in STAGES["gpu"]


def test_the_gpu_image_pins_all_it_needs_and_one_onnx_runtime():
    lines = (ROOT / "deploy/requirements-gpu.txt").read_text().splitlines()
    pins = dict(line.split("==") for line in lines if not line.startswith("#"))
    assert "onnxruntime" not in pins
    pins["onnxruntime"] = pins["onnxruntime-gpu"]
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    for need in map(Requirement, project["dependencies"] + project["optional-dependencies"]["gpu"]):
        assert pins[need.name] in need.specifier
    assert all("--no-deps" in line for line in re.findall("pip install.+", STAGES["build-gpu"]))


def test_prometheus_scrapes_the_service(client, tmp_path):
    config = (ROOT / "deploy/prometheus.yml").read_text()
    target = f"127.0.0.1:{client.base_url.port}"
    (tmp_path / "prometheus.yml").write_text(config.replace("densecount:8000", target))
    client.post("/count", content=encode(scene()))
    port = free_port()
    command = [
        program("prometheus"),
        f"--config.file={tmp_path}/prometheus.yml",
        f"--storage.tsdb.path={tmp_path}/data",
        f"--web.listen-address=127.0.0.1:{port}",
    ]
    query = {"query": 'densecount_requests_total{route="/count",code="200"}'}
    with listening(command, port, "/-/ready") as prometheus:
        (series,) = wait_for(
            lambda: prometheus.get("/api/v1/query", params=query).json()["data"]["result"]
        )
    assert float(series["value"][1]) >= 1

"""The container files and a plain install, as far as they can be run without a Docker engine."""

import json
import re
import shutil
import subprocess
import sys

import pytest
import yaml

from benchmarks.server import free_port, listening
from densecount import Counter
from tests.helpers import ROOT, encode, scene, wait_for

DOCKERFILE = (ROOT / "Dockerfile").read_text()


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The bin folder that the Dockerfile's own RUN line makes from its build context."""
    folder = tmp_path_factory.mktemp("image")
    (folder / "source").mkdir()
    for name in re.findall(r"^!(.+)", (ROOT / ".dockerignore").read_text(), re.M):
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, folder / "source" / name)
    (command,) = re.findall(r"^RUN python (.+)", DOCKERFILE, re.M)
    command = re.sub(r"(?<= )/(opt|source)", rf"{folder}/\1", command)
    subprocess.run(f"{sys.executable} {command}", shell=True, check=True)
    shutil.rmtree(folder / "source")
    return folder / "opt/densecount/bin"


def test_the_images_commands_serve_without_torch(installed, tmp_path):
    assert not list(installed.parent.glob("lib/*/site-packages/torch"))
    health, start = map(json.loads, re.findall(r"CMD (\[.+\])", DOCKERFILE))
    port = free_port()
    env = {"PATH": str(installed), "DENSECOUNT_PORT": str(port), "HOME": str(tmp_path)}
    with listening(start, port, "/readyz", env=env, cwd=tmp_path) as client:
        count = client.post("/count", files={"image": encode(scene())}).json()["count"]
        assert count == pytest.approx(Counter().count(scene()).count, abs=0.01)
        assert subprocess.run(health, env=env).returncode == 0
    assert subprocess.run(health, env=env, capture_output=True).returncode != 0
    assert not list(tmp_path.iterdir())  # so it runs on a read-only file system


@pytest.mark.parametrize(
    "arguments",
    ["train --data a --out b", "export people --out a.onnx", "count a.jpg --runtime torch"],
)
def test_a_missing_extra_says_what_to_install(installed, tmp_path, arguments):
    command = [installed / "densecount", *arguments.split()]
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path)
    (line,) = done.stderr.splitlines()
    assert 'pip install ".[train]"' in line


def test_compose_is_valid_unprivileged_and_on_loopback():
    config = subprocess.check_output([program("docker-compose"), "config"], cwd=ROOT, text=True)
    services = yaml.safe_load(config)["services"]
    assert set(services) == {"densecount", "prometheus"}
    assert all("127.0.0.1" in str(port) for s in services.values() for port in s["ports"])
    assert re.search(r"^USER [1-9]", DOCKERFILE, re.M)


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

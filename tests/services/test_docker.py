"""The image and the compose file, as far as they can be checked without a Docker engine."""

import json
import re
import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[2]
DOCKERFILE = (CHECKOUT / "docker/Dockerfile").read_text()


def compose(folder):
    program = ["docker-compose"] if shutil.which("docker-compose") else ["docker", "compose"]
    if not shutil.which(program[0]) or subprocess.run([*program, "version"], capture_output=True).returncode:
        pytest.skip("Docker Compose is not installed")
    options = "--file", folder / "docker/compose.yaml", "--profile", "gpu"
    return subprocess.run([*program, *options, "config", "--format", "json"], capture_output=True, text=True)


@pytest.fixture
def copy(tmp_path):
    shutil.copytree(CHECKOUT / "docker", tmp_path / "docker", ignore=shutil.ignore_patterns(".env"))
    return tmp_path


def test_hadolint_has_no_objection():
    subprocess.run(["hadolint", CHECKOUT / "docker/Dockerfile"], check=True)


def test_every_copied_path_exists_and_is_let_into_the_build():
    copied = [path for line in re.findall("^COPY (.*)", DOCKERFILE, re.M) for path in line.split()[:-1]]
    let_in = re.findall("^!(.*)", (CHECKOUT / "docker/Dockerfile.dockerignore").read_text(), re.M)
    assert sorted(copied) == sorted(let_in)
    assert all((CHECKOUT / path).exists() for path in copied)
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    assert {project["name"], project["readme"]} <= set(copied)
    assert set(re.search(r'"\.\[(.*)]"', DOCKERFILE)[1].split(",")) <= set(project["optional-dependencies"])


def test_nothing_starts_without_secrets(copy):
    assert "run make docker/.env" in compose(copy).stderr


def test_ports_are_local_secrets_are_drawn_and_nobody_is_root(copy):
    def draw_secrets():
        (copy / "docker/.env").unlink(missing_ok=True)
        subprocess.run(["make", "--file", CHECKOUT / "Makefile", "docker/.env"], cwd=copy, check=True)
        return set((copy / "docker/.env").read_text().splitlines())

    assert draw_secrets().isdisjoint(draw_secrets())
    assert (copy / "docker/.env").stat().st_mode & 0o077 == 0
    services = json.loads(compose(copy).stdout)["services"]
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    own_user = re.findall("^USER (.*)", DOCKERFILE, re.M)[-1]
    for service in services.values():
        assert service.get("user", own_user if service["image"] == "synthouse" else "root") not in ("root", "0")
    assert [name for name, service in services.items() if service.get("profiles")] == ["gpu-worker"]
    bound = {
        each["source"] for service in services.values() for each in service.get("volumes", []) if each["type"] == "bind"
    }
    assert [(CHECKOUT / Path(path).relative_to(copy)).exists() for path in bound] == [True]
    workdir = "/opt/synthouse/dags/configs/.synthouse"
    writable = [each["target"] for each in services["worker"]["volumes"] if not each.get("read_only")]
    assert workdir in writable and workdir in DOCKERFILE and (copy / "dags/configs/.synthouse").is_dir()

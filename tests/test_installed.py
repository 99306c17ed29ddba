"""The product as pip installs it, run from outside the checkout in processes of its own."""

import os
import shutil
import site
import subprocess
import sys
import venv
from pathlib import Path

import pyarrow.parquet as pq
import pytest

CHECKOUT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--quiet"]
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation"]


def install(folder, requirement):
    """A fresh environment that borrows this one's dependencies, but not its editable synthouse."""
    venv.create(folder, symlinks=True)
    packages = next(folder.glob("lib/*/site-packages"))
    (packages / "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    python = ["--python", folder / "bin/python"]
    subprocess.run([*PIP, *python, "install", "--ignore-installed", *OFFLINE, requirement], check=True)
    where = "from synthouse.pipeline.airflow.scripts import script_of; print(script_of('train'))"
    environment = os.environ | {"AIRFLOW_HOME": str(folder / "airflow")}
    script = subprocess.check_output([folder / "bin/python", "-c", where], cwd=folder, text=True, env=environment)
    assert Path(script.splitlines()[-1]).is_relative_to(packages)
    return folder / "bin/synthouse"


@pytest.fixture
def from_wheel(tmp_path):
    subprocess.run([*PIP, "wheel", *OFFLINE, "--wheel-dir", tmp_path / "dist", CHECKOUT], check=True)
    return install(tmp_path / "wheel", next((tmp_path / "dist").glob("*.whl")))


@pytest.fixture
def from_git(tmp_path):
    repository = tmp_path / "repository"
    shutil.copytree(CHECKOUT / "synthouse", repository / "synthouse")
    for name in "pyproject.toml", "README.md", "LICENSE", ".gitignore":
        shutil.copy(CHECKOUT / name, repository)
    git = ["git", "-C", repository, "-c", "user.name=test", "-c", "user.email=test@example.org"]
    for command in ["init", "-q"], ["add", "."], ["commit", "--no-gpg-sign", "-qm", "Copy"]:
        subprocess.run([*git, *command], check=True)
    return install(tmp_path / "git", f"git+{repository.as_uri()}")


def test_both_installs_run_quietly_and_give_the_same_rows_on_one_core_and_on_spark(
    from_wheel, from_git, shop, tmp_path, java
):
    broken = tmp_path / "broken"
    broken.mkdir()
    (broken / "java").symlink_to(shutil.which("false"))
    without_java = {key: value for key, value in os.environ.items() if key != "JAVA_HOME"}
    without_java["PATH"] = f"{broken}:{os.environ['PATH']}"

    tables = []
    for cores, command, environment in (1, from_wheel, os.environ), (2, from_git, without_java):
        keys = {"label": "churned", "partition_by": ["region"], "rows_per_file": 1000, "target": f"out{cores}"}
        config = shop(top={"spark": {"master": f"local[{cores}]", "min_values": 0 if cores == 2 else 10**6}}, **keys)
        cpus = ",".join(map(str, sorted(os.sched_getaffinity(0))[:cores])) if sys.platform == "linux" else None
        pinned = ["taskset", "--cpu-list", cpus] if cpus else []
        environment = {key: environment[key] for key in environment.keys() - {"PYSPARK_PYTHON", "OMP_NUM_THREADS"}}
        result = subprocess.run(
            [*pinned, command, "run", config, "--date", "2026-03-01"],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        assert all(" customers: " in line for line in result.stderr.splitlines()), result.stderr
        assert "train: started" in result.stderr
        tables.append(pq.read_table(tmp_path / f"out{cores}"))
    assert len(tables[0]) == 4000
    assert tables[0] == tables[1]
    assert (tmp_path / "work/.java/bin/java").exists()

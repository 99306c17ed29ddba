"""Runs the product as a user would, in processes of its own."""

import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil
import pyarrow as pa
import pyarrow.parquet as pq

OUT = Path(__file__).parent / "out"
DATE = "2026-01-01"
FLIGHTS = {"partition_by": ["month"], "model": {"max_minutes": 2}}  # the keys for the flights as one table
# Spark's first job is slow. With the profile on Spark, that job is not counted as generating.
WARM_SPARK = {"min_values": 0}


def fresh_folder(name: str) -> Path:
    shutil.rmtree(OUT / name, ignore_errors=True)
    (OUT / name).mkdir(parents=True)
    return OUT / name


def write_config(folder: Path, source: Path, spark: dict[str, Any] | None = None, **keys: Any) -> Path:
    """For one table, whose target is `folder`/synthetic."""
    table = {"source": str(source.resolve()), "target": "synthetic", **keys}
    path = folder / f"{source.stem}.yaml"
    path.write_text(json.dumps({"spark": spark, "tables": {source.stem: table}}))
    return path


def timed(command: list[str | Path], log: Path, **variables: str) -> float:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "SPARK_LOCAL_IP": "127.0.0.1", **variables}
    started = time.perf_counter()
    with log.open("a") as file:
        subprocess.run(command, env=environment, stdout=file, stderr=file, check=True)
    return time.perf_counter() - started


def run(config: Path, cores: int | None = None, checkout: Path | None = None) -> float:
    """Time `synthouse run`, of this checkout or of another."""
    pinned = ["taskset", "--cpu-list", f"0-{cores - 1}"] if cores else []
    command: list[str | Path] = ["synthouse"]
    if checkout:  # Spark's workers import from the current folder first
        other = ["env", "--chdir", checkout, f"PYTHONPATH={checkout.resolve()}", sys.executable]
        command = [*other, "-c", "from synthouse.jobs.cli import app; app()"]
    return timed([*pinned, *command, "run", config.resolve(), "--date", DATE], config.with_suffix(".log"))


def gigabytes_of_children() -> float:
    """The resident memory of the driver, the JVM and the Python workers together."""
    resident = 0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            resident += child.memory_info().rss
    return resident / 1e9


def published(target: Path) -> pa.Table:
    return pq.read_table(target, schema=pq.read_schema(target / "_common_metadata"))


def stage_seconds(target: Path) -> dict[str, float]:
    manifest = json.loads((target / "_manifest.json").read_text())
    run_folder = Path(manifest["model"]).parents[2] / manifest["run"]  # the model may be an earlier run's
    return {marker.stem: json.loads(marker.read_text())["seconds"] for marker in run_folder.glob("*.done")}


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_header(*cells: str) -> None:
    print_row(*cells)
    print("|---" * len(cells) + "|")

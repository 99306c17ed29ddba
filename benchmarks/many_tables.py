"""Times configs of many small tables: running them, importing their DAG, and validating them."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import typer
import yaml

from benchmarks import harness
from synthouse.jobs.cli.dates import today
from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.runs.starting import RunOptions, begin_group
from synthouse.pipeline.tables.binding import check_tables

app = typer.Typer()
ROWS, REGIONS = 2000, 12
IMPORT_DAG = """
import sys, time
import airflow.sdk
from airflow.dag_processing import dagbag
started = time.perf_counter()
from synthouse.pipeline.dag import build_dags
[dag] = build_dags(sys.argv[1]).values()
print(f"{len(dag.tasks):,} tasks in {time.perf_counter() - started:.1f} s")
"""


def small_table(seed: int) -> pa.Table:
    rng = np.random.default_rng(seed)
    age, plan = rng.integers(18, 80, ROWS), rng.choice(3, ROWS, p=[0.6, 0.3, 0.1])
    columns = {
        "id": np.arange(ROWS),
        "region": rng.integers(0, REGIONS, ROWS),
        "plan": np.array(["basic", "plus", "gold"])[plan],
        "age": age,
        "spend": rng.lognormal(3 + plan + age / 80, 0.5).round(2),
        "joined": np.datetime64("2024-01-01") + rng.integers(0, 700, ROWS),
        "active": rng.random(ROWS) < 0.5 + 0.2 * plan,
    }
    return pa.table(columns)


def write_small_tables(name: str, count: int, with_lookup: bool) -> Path:
    """Write tables of 2,000 rows and 7 columns, and return their config."""
    folder, tables = harness.fresh_folder(f"many_tables/{name}"), {}
    if with_lookup:
        pq.write_table(pa.table({"code": range(REGIONS)}), folder / "regions.parquet")
        tables["regions"] = {"source": "regions.parquet", "target": "twin/regions", "copy": True}
    keys = {"columns": {"region": {"references": "regions.code"}}} if with_lookup else {}
    for number in range(count):
        pq.write_table(small_table(number), folder / f"t{number}.parquet")
        tables[f"t{number}"] = {"source": f"t{number}.parquet", "target": f"twin/t{number}", **keys}
    (folder / "config.yaml").write_text(yaml.safe_dump({"tables": tables}, sort_keys=False))
    return folder / "config.yaml"


@app.command()
def independent(checkout: Path | None = None, tables: int = 20) -> None:
    """The whole command on unrelated tables, and the same with the code in another checkout."""
    for code in None, *filter(None, [checkout]):
        seconds = harness.run(write_small_tables("independent", tables, with_lookup=False), checkout=code)
        print(f"{tables} tables, {code or 'this checkout'}: {seconds:.1f} s")


@app.command()
def lookup(tables: int = 300) -> None:
    """Tables that share one lookup, and a tenth as many: the first run, one with nothing changed, and the DAG."""
    harness.print_header("Tables", "First run, s", "Nothing changed, s", "Importing the DAG")
    for count in tables // 10, tables:
        config = write_small_tables("lookup", count, with_lookup=True)
        first, again = harness.run(config), harness.run(config)
        imported = subprocess.check_output([sys.executable, "-c", IMPORT_DAG, config.parent], text=True)
        harness.print_row(count, f"{first:.1f}", f"{again:.1f}", imported.splitlines()[-1])


def write_config(folder: Path, tables: int, width: int) -> Path:
    """Write levels of `width` tables. Each table refers to up to three tables of the level above."""
    folder.mkdir()
    config = {}
    for number in range(tables):
        level, position = divmod(number, width)
        parents = [f"t{(level - 1) * width + (position + step) % width}" for step in range(3) if level]
        rows = pa.table(dict.fromkeys(["id", *parents, *"abcdefgh"], range(100)))
        pq.write_table(rows, folder / f"t{number}.parquet")
        columns = {parent: {"references": f"{parent}.id"} for parent in parents}
        config[f"t{number}"] = {"source": f"t{number}.parquet", "target": f"twin/t{number}", "columns": columns}
    (folder / "config.yaml").write_text(yaml.safe_dump({"tables": config}, sort_keys=False))
    return folder / "config.yaml"


def seconds_to_validate(path: Path) -> float:
    started = time.perf_counter()
    check_tables(load_config(path), today())
    return time.perf_counter() - started


@app.command()
def validate() -> None:
    """Loading and validating six levels of related tables, and the size of the specs of their runs."""
    with tempfile.TemporaryDirectory() as scratch:
        for tables in 30, 300, 3000:
            path = write_config(Path(scratch, str(tables)), tables, width=tables // 6)
            seconds = statistics.median(seconds_to_validate(path) for _ in range(5))
            print(f"{tables:,} tables in six levels: loaded and validated in {seconds:.3f} s")
        config = load_config(write_config(Path(scratch, "deep"), 18, width=3))
        runs = begin_group(config, dict.fromkeys(config.tables, today()), RunOptions()).runs
        largest = max(run.folder.spec.stat().st_size for run in runs.values())
        print(f"Six levels of three tables: the largest run.json has {largest:,} bytes")


if __name__ == "__main__":
    app()

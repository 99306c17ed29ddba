"""Time and peak memory of each stage when ten times the rows are read, and when ten times the rows are written."""

import shutil
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, Any

import pyarrow.parquet as pq
import typer

from benchmarks import harness, peers
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.spark.session import start_spark

FOLDER = harness.OUT / "scale"
STAGES = "profile", "sample", "train", "generate", "audit", "publish"  # those of a table without relatives
SHORT = {
    "model": {"max_minutes": 0.25},
    "audit": {"enforce": False},
}  # the keys for a run whose quality is of no interest

app = typer.Typer()


def lineitem(data: Path, factor: int) -> Path:
    folder = data / f"tpch-{factor}"
    if not (folder / "lineitem.parquet").exists():
        options = [f"--scale-factor={factor}", "--tables=lineitem", f"--output-dir={folder}"]
        subprocess.run([peers.program("tpchgen-cli"), "parquet", *options], check=True)
    return folder / "lineitem.parquet"


def run_stages(source: Path, folder: Path, **keys: Any) -> dict[str, dict[str, float]]:
    """The memory is that of the driver, the JVM and the Python workers together, read five times a second."""
    config = harness.write_config(folder, source, **keys)
    peaks: dict[str, float] = defaultdict(float)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(harness.run, config)
        while not running.done():
            stage = STAGES[min(len(list(folder.glob(".synthouse/*/*/*.done"))), len(STAGES) - 1)]
            peaks[stage] = max(peaks[stage], harness.gigabytes_of_children())
            time.sleep(0.2)
        running.result()
    return {"seconds": harness.stage_seconds(folder / "synthetic"), "gigabytes": peaks}


def print_stages(results: dict[str, dict[str, Any]]) -> None:
    """Print what `run_stages` returned for some runs, side by side."""
    harness.print_header("Stage", *results)
    for stage in STAGES[:-1]:
        harness.print_row(
            stage, *(f"{r['seconds'][stage]:.1f} s, {r['gigabytes'][stage]:.2f} GB" for r in results.values())
        )


def plain_scans(sources: list[Path]) -> list[float]:
    """The faster of two scans, so that Spark is warm."""
    spark = start_spark(SparkConfig(), FOLDER / "spark.log")

    def scan(source: Path) -> float:
        started = time.perf_counter()
        spark.read.parquet(str(source)).write.format("noop").mode("overwrite").save()
        return time.perf_counter() - started

    return [min(scan(source), scan(source)) for source in sources]


@app.command()
def reading(data: Path, factor: Annotated[list[int] | None, typer.Option(help="By default 1 and 10.")] = None) -> None:
    """TPC-H's lineitem in two sizes, each with a small batch. It is written to DATA (3 GB) unless it is there."""
    sources, results = [lineitem(data, each) for each in factor or [1, 10]], {}
    for source in sources:
        folder = harness.fresh_folder("scale")
        results[f"{pq.read_metadata(source).num_rows:,} rows"] = run_stages(source, folder, rows=100_000, **SHORT)
    print_stages(results)
    # Last, so that this Spark's memory is not counted above.
    harness.print_row("plain Spark scan", *(f"{seconds:.1f} s" for seconds in plain_scans(sources)))


@app.command()
def writing(data: Path, rows: Annotated[int, typer.Option(help="In the smaller batch.")] = 2_000_000) -> None:
    """A batch of Adult from DATA, and one of ten times the rows."""
    source = data / "adult.parquet"
    print_stages({f"{x:,} rows": run_stages(source, harness.fresh_folder("scale"), rows=x) for x in (rows, 10 * rows)})
    shutil.rmtree(FOLDER)


if __name__ == "__main__":
    app()

"""Time and peak memory of each stage on TPC-H's lineitem, beside a plain Spark scan and a plain pyarrow write."""

import json
import shutil
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated

import pyarrow.parquet as pq
import typer

from benchmarks import harness, peers
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.spark.session import start_spark

FOLDER = harness.OUT / "scale"
STAGES = "profile", "sample", "train", "generate", "audit", "publish"  # those of a table without relatives


def lineitem(data: Path, factor: int) -> Path:
    folder = data / f"tpch-{factor}"
    if not (folder / "lineitem.parquet").exists():
        options = [f"--scale-factor={factor}", "--tables=lineitem", f"--output-dir={folder}"]
        subprocess.run([peers.program("tpchgen-cli"), "parquet", *options], check=True)
    return folder / "lineitem.parquet"


def run_stages(source: Path, folder: Path) -> dict[str, dict[str, float]]:
    """The memory is that of the driver, the JVM and the Python workers together, read five times a second."""
    config = harness.write_config(folder, source)
    peaks: dict[str, float] = defaultdict(float)
    with ThreadPoolExecutor(1) as thread:
        running = thread.submit(harness.run, config)
        while not running.done():
            stage = STAGES[min(len(list(folder.glob(".synthouse/*/*/*.done"))), len(STAGES) - 1)]
            peaks[stage] = max(peaks[stage], harness.gigabytes_of_children())
            time.sleep(0.2)
        running.result()
    return {"seconds": harness.stage_seconds(folder / "synthetic"), "gigabytes": peaks}


def plain_write(source: Path, target: Path) -> float:
    """On one thread, without the time to read."""
    parquet, seconds = pq.ParquetFile(source), 0.0
    with pq.ParquetWriter(target, parquet.schema_arrow) as writer:
        for batch in parquet.iter_batches(250_000):
            started = time.perf_counter()
            writer.write_batch(batch)
            seconds += time.perf_counter() - started
    return seconds


def plain_scans(sources: list[Path]) -> list[float]:
    """The faster of two scans, so that Spark is warm."""
    spark = start_spark(SparkConfig(), FOLDER / "spark.log")

    def scan(source: Path) -> float:
        started = time.perf_counter()
        spark.read.parquet(str(source)).write.format("noop").mode("overwrite").save()
        return time.perf_counter() - started

    return [min(scan(source), scan(source)) for source in sources]


def main(data: Path, factor: Annotated[list[int] | None, typer.Option(help="By default 1 and 10.")] = None) -> None:
    """The tables are written to DATA unless they are there. Scale factor 10 takes 3 GB."""
    sources, results = {each: lineitem(data, each) for each in factor or [1, 10]}, []
    FOLDER.mkdir(parents=True, exist_ok=True)
    for each, source in sources.items():
        kept = FOLDER / f"{each}.json"
        if not kept.exists():
            folder = harness.fresh_folder(f"scale/{each}")
            result = run_stages(source, folder) | {"write": plain_write(source, folder / "plain.parquet")}
            kept.write_text(json.dumps(result))
            shutil.rmtree(folder)
        results.append(json.loads(kept.read_text()))

    # Last, so that this Spark's memory is not counted above.
    scans = plain_scans(list(sources.values()))
    harness.print_header("Stage", *(f"{pq.read_metadata(source).num_rows:,} rows" for source in sources.values()))
    for stage in STAGES[:-1]:
        harness.print_row(stage, *(f"{r['seconds'][stage]:.1f} s, {r['gigabytes'][stage]:.2f} GB" for r in results))
    harness.print_row("plain Spark scan", *(f"{seconds:.1f} s" for seconds in scans))
    harness.print_row("plain pyarrow write", *(f"{result['write']:.1f} s" for result in results))


if __name__ == "__main__":
    typer.run(main)

"""Times a table that lies in many small files."""

import statistics
import time
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
import typer

from benchmarks import harness
from synthouse.jobs.cli.dates import today
from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.runs.starting import RunOptions, begin_group

app = typer.Typer()


def write_files(data: Path, count: int) -> Path:
    """Cut Adult into this many files, and return their folder."""
    table, folder = pq.read_table(data / "adult.parquet"), harness.fresh_folder("many_files/adult")
    for number, rows in enumerate(np.array_split(np.arange(len(table)), count)):
        pq.write_table(table.take(rows), folder / f"part-{number:05}.parquet")
    return folder


@app.command()
def run(data: Path, checkout: Path | None = None, files: int = 2000) -> None:
    """The whole command with one epoch of training, and the same with the code in another checkout."""
    source = write_files(data, files)
    for code in None, *filter(None, [checkout]):
        config = harness.write_config(harness.fresh_folder("many_files/run"), source, model={"epochs": 1})
        print(f"{files:,} files, {code or 'this checkout'}: {harness.run(config, checkout=code):.1f} s")


@app.command()
def pin(data: Path) -> None:
    """Listing the files, reading their footers, beginning the run and cutting it into splits; the median of three."""

    def seconds(source: Path) -> float:
        config = load_config(harness.write_config(harness.fresh_folder("many_files/pin"), source))
        started = time.perf_counter()
        begin_group(config, {"adult": today()}, RunOptions()).runs["adult"].dataset().splits()
        return time.perf_counter() - started

    for count in 200, 2000, 20_000:
        source = write_files(data, count)
        print(f"{count:,} files: {statistics.median(seconds(source) for _ in range(3)):.2f} s")


if __name__ == "__main__":
    app()

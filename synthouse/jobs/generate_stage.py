"""Generate: Spark schedules the plan's chunks, and each task writes its own Parquet files. Only the model is read."""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import pyarrow.parquet as pq
import torch

from synthouse.jobs.display import Report
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.manifest import SCHEMA_FILE, Batch
from synthouse.pipeline.spark import assigned_gpus, gather
from synthouse.pipeline.writer import DataFile, bytes_per_row, write_chunk
from synthouse.synth.model import Model

LARGEST_FILE_BYTES = 160 * 2**20  # a larger partition is cut into equal files, each at least half as large
PROBE_ROWS = 20_000
# A chunk is one task. A batch too small for several large files is cut all the same, unless it takes only seconds.
FEWEST_CHUNKS = 8
QUICK_VALUES = 10_000_000


def generate(attempt: Attempt) -> None:
    run, model_folder = attempt.run, attempt.run.model
    staged, tallies = run.staging_for(attempt.folder), attempt.folder / "progress"
    model = Model.load(model_folder)
    model = model.mixed(run.rows, model.card.rebalance, conditions={})
    day = run.order.date.toordinal()
    mix = model.mix  # tasks get this, and load the rest
    rows_per_file = run.settings.rows_per_file or _rows_per_file(model, run.rows, day)
    plan = model.plan(run.rows, rows_per_file, run.batch_seed, day)
    plan.write(attempt.folder / "plan.json")
    staged.mkdir(parents=True)
    tallies.mkdir()
    in_folder = [name for name in run.target.partition if name in model.card.profile.plans]

    def write(chunk: int) -> list[DataFile]:
        model = replace(Model.load(model_folder, _task_device()), mix=mix)
        batches = (batch.drop_columns(in_folder) for batch in model.generate(plan, chunk))
        files = write_chunk(batches, staged, model.card.partition_by, chunk)
        (tallies / str(chunk)).touch()
        return files

    with _watching(tallies, len(plan.chunks), attempt.report):
        files = gather(attempt.spark(), plan.chunks, write)
    pq.write_metadata(model.card.profile.arrow_schema, staged / SCHEMA_FILE)
    Batch(files=files).write(attempt.folder / "batch.json")


def _task_device() -> str:
    """The GPU that Spark assigned to this task, if it did and torch can use it."""
    gpus = assigned_gpus()
    return f"cuda:{gpus[0]}" if gpus and torch.cuda.is_available() else "cpu"


def _rows_per_file(model: Model, rows: int, day: int) -> int:
    probe = next(model.generate(model.plan(min(rows, PROBE_ROWS), PROBE_ROWS, seed=0, day=day), chunk=0))
    shared_out = max(math.ceil(rows / FEWEST_CHUNKS), QUICK_VALUES // probe.num_columns)
    return max(1, min(round(LARGEST_FILE_BYTES / bytes_per_row(probe)), shared_out))


@contextmanager
def _watching(tallies: Path, chunks: int, report: Report) -> Iterator[None]:
    """Reports finished chunks. A DataFrame job has no progress of its own to ask for."""
    stop = threading.Event()

    def watch() -> None:
        seen = 0
        while not stop.wait(1):
            if (done := len(list(tallies.iterdir()))) > seen:
                report(done, chunks, f"{done:,} of {chunks:,} chunks")
                seen = done

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield
    finally:
        stop.set()
        watcher.join()


if __name__ == "__main__":
    run_as_script(generate)

"""Generate: Spark schedules the plan's chunks, and each task writes its own Parquet files.

Only the model is read, and the generated parents.
"""

import math
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq
import torch

from synthouse.jobs.display import Report
from synthouse.jobs.passes.copying import copy_rows
from synthouse.jobs.passes.relational.allocation import ChildAllocation
from synthouse.jobs.passes.relational.generated import generated_parents
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.parquet.writer import DataFile, bytes_per_row, cast_to, write_chunk
from synthouse.pipeline.spark.session import assigned_gpus, gather
from synthouse.pipeline.targets import as_stored
from synthouse.pipeline.targets.manifest import SCHEMA_FILE, Batch
from synthouse.synth.model.model import Model
from synthouse.synth.storage.paths import StoragePath, open_output
from synthouse.synth.window.date_column import day_number

LARGEST_FILE_BYTES = 160 * 2**20  # a larger partition is cut into equal files, each at least half as large
PROBE_ROWS = 20_000
# A chunk is one task. A batch too small for several large files is cut all the same, unless it takes only seconds.
FEWEST_CHUNKS = 8
QUICK_VALUES = 10_000_000


def generate(attempt: Attempt) -> None:
    run, staged = attempt.run, attempt.run.staging_for(attempt.folder)
    builds_on = run.builds_on()
    staged.mkdir(parents=True)
    schema, files = (copy_rows if run.settings.is_copied else _draw)(attempt, staged)
    with open_output(staged / SCHEMA_FILE) as file:
        pq.write_metadata(schema, file)
    Batch(files=files, builds_on=builds_on).write(attempt.folder / "batch.json")


def _draw(attempt: Attempt, staged: StoragePath) -> tuple[pa.Schema, list[DataFile]]:
    run, order, model_folder, tallies = attempt.run, attempt.run.order, attempt.run.model, attempt.folder / "progress"
    model, day = Model.load(model_folder), order.date.toordinal()
    parents = generated_parents(run, model.card.profile.links)
    brood = ChildAllocation.of(
        attempt.spark(), parents, run.rows_due, not order.follows_parent, run.batch_seed, day_number(order.date)
    )
    model = model.mixed(brood.rows, model.card.rebalance, conditions={})
    mix = model.mix  # tasks get this, and load the rest

    def probe(_: int) -> list[int]:
        return [_rows_per_file(replace(Model.load(model_folder), mix=mix), brood, day)]

    # The probe of a child reads parents, which only tasks do.
    rows_per_file = run.settings.rows_per_file or (
        gather(attempt.spark(), [0], probe)[0] if parents else _rows_per_file(model, brood, day)
    )
    plan = model.plan(brood.rows, rows_per_file, run.batch_seed, day).replace(first=order.kept_rows)
    plan.write(attempt.folder / "plan.json")
    tallies.mkdir()
    in_folder = [name for name in run.target.partition if name in model.card.profile.plans]
    schema = as_stored(model.card.profile.arrow_schema, run.settings)

    def write(chunk: int) -> list[DataFile]:
        model = replace(Model.load(model_folder, _task_device()), mix=mix)
        batches = (cast_to(batch, schema).drop_columns(in_folder) for batch in model.generate(plan, chunk, brood))
        files = write_chunk(batches, staged, model.card.partition_by, chunk)
        (tallies / str(chunk)).write_bytes(b"done")
        return files

    with _watching(tallies, len(plan.chunks), attempt.report):
        return schema, gather(attempt.spark(), plan.chunks, write)


def _task_device() -> str:
    """The GPU that Spark assigned to this task, if it did and torch can use it."""
    gpus = assigned_gpus()
    return f"cuda:{gpus[0]}" if gpus and torch.cuda.is_available() else "cpu"


def _rows_per_file(model: Model, brood: ChildAllocation, day: int) -> int:
    probe = next(model.generate(model.plan(min(brood.rows, PROBE_ROWS), PROBE_ROWS, seed=0, day=day), 0, brood))
    shared_out = max(math.ceil(brood.rows / FEWEST_CHUNKS), QUICK_VALUES // probe.num_columns)
    return max(1, min(round(LARGEST_FILE_BYTES / bytes_per_row(probe)), shared_out))


@contextmanager
def _watching(tallies: StoragePath, chunks: int, report: Report) -> Iterator[None]:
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

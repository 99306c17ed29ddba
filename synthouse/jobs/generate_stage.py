"""The generate stage: the batch is cut into chunks, and a task draws each and writes its own Parquet files.

The tasks read only the model and the generated parents, and never the source.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.jobs.display import ProgressCallback
from synthouse.jobs.passes.carrying import with_carried_totals
from synthouse.jobs.passes.copying import copy_rows
from synthouse.jobs.passes.gpus import task_device, tasks_on_local_gpu
from synthouse.jobs.passes.relational.allocation import ChildAllocation
from synthouse.jobs.passes.relational.generated import dataset_of, generated_parents
from synthouse.jobs.passes.relational.rewriting import without_repeats
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.writer import DataFile, bytes_per_row, cast_to, write_chunk, write_empty
from synthouse.pipeline.runs.founder import founder_of
from synthouse.pipeline.runs.producers import SourceCopy
from synthouse.pipeline.targets import target_schema
from synthouse.pipeline.targets.manifest import SCHEMA_FILE, StagedBatch
from synthouse.synth.model.batch_plan import BatchPlan
from synthouse.synth.model.model import Model
from synthouse.synth.storage.paths import StoragePath, open_output, scratch_folder
from synthouse.synth.window.date_column import day_number

MAX_FILE_BYTES = 160 * 2**20  # a larger partition is cut into equal files, each at least half as large
TRIAL_ROWS, HISTORY_TRIAL_ROWS = 20_000, 4000
# A batch is cut into this many chunks to keep the cores busy, but not into chunks of fewer values than this.
MIN_CHUNKS = 8
MIN_CHUNK_VALUES = 10_000_000


def generate(attempt: Attempt) -> None:
    run, staged = attempt.run, attempt.run.stages.staged_batch(attempt.folder)
    builds_on, schema = run.builds_on(), target_schema(run.producer.schema(), run.settings)
    staged.mkdir(parents=True)
    if isinstance(run.producer, SourceCopy):
        files, left_out = copy_rows(attempt.workers, run, staged), 0
    else:
        with scratch_folder(run.folder.private) as scratch:
            files, left_out = _generate_rows(attempt, staged, schema, scratch)
    if not files:
        in_date = pa.schema(field for field in schema if field.name not in run.target.partition)
        files = [write_empty(in_date, staged, run.settings.partitions)]
    with open_output(staged / SCHEMA_FILE) as file:
        pq.write_metadata(schema, file)
    StagedBatch(files=files, builds_on=builds_on, left_out=left_out).write(attempt.folder / "batch.json")


def _generate_rows(
    attempt: Attempt, staged: StoragePath, schema: pa.Schema, scratch: StoragePath
) -> tuple[list[DataFile], int]:
    """Return the batch's files, and how many of the planned rows were left out."""
    run, spec, workers = attempt.run, attempt.run.spec, attempt.workers
    model = Model.load(run.model.path)
    profile = model.card.profile
    links = [link for link in profile.links if link.reference.role in ("main", "other")]
    parents, is_exact = generated_parents(workers, run, links, scratch), profile.is_made_up or not spec.follows_parent
    day = day_number(spec.date)
    allocation = ChildAllocation.of(workers, parents, spec.rows_to_generate, is_exact, spec.batch_seed, day)
    if spec.appends_under_old_parents:  # no earlier line number is this high
        allocation = replace(allocation, first_line=spec.published_rows + spec.skipped_rows)
    model = model.with_shares(allocation.rows, model.card.rebalance, conditions={})
    plan = _plan(attempt, model, allocation)
    plan.write(attempt.folder / "plan.json")
    files = _draw_rows(attempt, model, plan, allocation, staged, schema)

    def rewritten(rewrite: Callable[[Dataset], list[DataFile] | None]) -> list[DataFile]:
        if (new := rewrite(dataset_of(run, staged, files, profile.arrow_schema))) is None:
            return files
        for file in files:
            (staged / file.path).unlink()
        return new

    if plan.unique and (len(plan.chunks) > 1 or spec.published_rows):
        files = rewritten(lambda drawn: without_repeats(workers, run, drawn, plan.unique, scratch))
    if files and run.settings.carries_totals:
        files = rewritten(lambda drawn: with_carried_totals(workers, run, profile, drawn, scratch))
    return files, plan.rows - sum(file.rows for file in files)


def _plan(attempt: Attempt, model: Model, allocation: ChildAllocation) -> BatchPlan:
    run, spec = attempt.run, attempt.run.spec
    model_folder, day = run.model.path, spec.date.toordinal()
    mix = model.mix  # only this is sent to the tasks, which load the model themselves

    def measure_in_task(_: int) -> list[int]:
        return [_rows_per_file(replace(Model.load(model_folder), mix=mix), allocation, day)]

    rows_per_file = run.settings.rows_per_file
    is_small = allocation.rows <= min(TRIAL_ROWS, MIN_CHUNK_VALUES // len(model.card.profile.columns))
    if rows_per_file is None and is_small:  # it is one chunk whatever a trial would show
        rows_per_file = TRIAL_ROWS
    elif rows_per_file is None and (allocation.main or allocation.others):
        # A child's trial rows need its parents' rows, which the driver must not read.
        [rows_per_file] = attempt.workers.gather([0], measure_in_task)
    elif rows_per_file is None:
        rows_per_file = _rows_per_file(model, allocation, day)
    plan = model.plan(allocation.rows, rows_per_file, spec.batch_seed, day, run.settings.unique_keys)
    return plan.replace(published_rows=spec.published_rows + spec.skipped_rows)


def _draw_rows(
    attempt: Attempt, model: Model, plan: BatchPlan, allocation: ChildAllocation, staged: StoragePath, schema: pa.Schema
) -> list[DataFile]:
    run, model_folder, mix = attempt.run, attempt.run.model.path, model.mix
    progress, founder = attempt.folder / "progress", founder_of(run, model.card)
    progress.mkdir()
    date_columns = [name for name in run.target.partition if name in model.card.profile.encoders]

    gpu_tasks = tasks_on_local_gpu(attempt.workers, run.settings.model)

    def write(chunks: range) -> list[DataFile]:
        loaded = Model.load(model_folder, task_device(shares_local_gpu=gpu_tasks > 0))
        model, files = replace(loaded, mix=mix, founder=Model.load(founder) if founder else None), []
        for chunk in chunks:
            batches = model.generate(plan, chunk, allocation)
            stored = (cast_to(batch, schema).drop_columns(date_columns) for batch in batches)
            files += write_chunk(stored, staged, model.card.partition_by, chunk)
            (progress / str(chunk)).write_bytes(b"done")
        return files

    count = len(plan.chunks)
    per_task = math.ceil(count / gpu_tasks) if gpu_tasks and count else 1
    with _watching(progress, count, attempt.report):
        return attempt.workers.gather([plan.chunks[at : at + per_task] for at in range(0, count, per_task)], write)


def _rows_per_file(model: Model, allocation: ChildAllocation, day: int) -> int:
    """Choose the size of a chunk, from how large some trial rows are in Parquet."""
    rows = min(allocation.rows, HISTORY_TRIAL_ROWS if model.card.profile.history else TRIAL_ROWS)
    trial = next(model.generate(model.plan(rows, rows, seed=0, day=day), 0, allocation))
    if not len(trial):  # every row was left out
        return TRIAL_ROWS
    parallel_rows = max(math.ceil(allocation.rows / MIN_CHUNKS), MIN_CHUNK_VALUES // trial.num_columns)
    return max(1, min(round(MAX_FILE_BYTES / bytes_per_row(trial)), parallel_rows))


@contextmanager
def _watching(progress: StoragePath, chunks: int, report: ProgressCallback) -> Iterator[None]:
    """Report progress by counting the files that finished chunks leave, because a DataFrame job reports none."""
    stop = threading.Event()

    def watch() -> None:
        seen = 0
        while not stop.wait(1):
            with suppress(OSError):  # the next look comes in a second
                if (done := len(list(progress.iterdir()))) > seen:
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

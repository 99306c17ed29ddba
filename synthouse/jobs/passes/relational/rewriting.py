"""Rewrites the files of a staged batch: to drop rows that repeat a key, and to fill in the columns that come last."""

from collections.abc import Callable
from itertools import groupby
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from synthouse.jobs.passes.relational.generated import published_dataset
from synthouse.jobs.passes.relational.joining import Join, run_joins
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.parquet.writer import DataFile, cast_to, write_chunk
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.targets import target_schema
from synthouse.pipeline.workers import Workers
from synthouse.synth.relational.keys import HASH
from synthouse.synth.relational.spreading import is_first
from synthouse.synth.rules.base import Columns
from synthouse.synth.storage.paths import StoragePath


def rewrite(
    workers: Workers, run: Run, staged: Dataset, extra: list[str], change: Callable[[pa.RecordBatch], pa.RecordBatch]
) -> list[DataFile]:
    """Write changed rows next to the staged files, and return the new files. The caller deletes the old ones.

    `change` gets the columns that the files hold, and the `extra` ones, which may be joined or partition columns.
    """
    in_folders = {*run.settings.partitions, *run.target.partition}
    in_files = pa.schema(field for field in run.producer.schema() if field.name not in in_folders)
    read = pa.schema(map(staged.arrow_schema.field, dict.fromkeys([*in_files.names, *extra])))
    written = target_schema(in_files, run.settings)

    def write(numbered: tuple[int, Split]) -> list[DataFile]:
        chunk, split = numbered
        files = []
        for file, batches in groupby(split.read(read), lambda rows: rows.file):
            folder = PurePosixPath(file).parent
            changed = (cast_to(change(rows.batch).select(in_files.names), written) for rows in batches)
            files += [
                x.replace(path=str(folder / x.path)) for x in write_chunk(changed, split.root / folder, [], chunk)
            ]
        return files

    return workers.gather(list(enumerate(staged.splits())), write)


def without_repeats(
    workers: Workers, run: Run, staged: Dataset, keys: list[list[str]], scratch: StoragePath
) -> list[DataFile] | None:
    """Drop the rows that repeat a key of another chunk's row, or of a published one. Return None if there are none."""
    earlier = OtherTable([published_dataset(run) if run.spec.published_rows else staged.replace(files=[])])
    flags = [f"[repeats key {index}]" for index in range(len(keys))]

    def search(key: list[str], flag: str) -> Join:
        def combine(rows: pa.RecordBatch, published: pa.RecordBatch) -> tuple[int, Columns]:
            hashes = rows[HASH].to_numpy()
            repeats = ~is_first(hashes) | np.isin(hashes, published[HASH].to_numpy())
            return int(repeats.sum()), {flag: pa.array(repeats)}

        return Join.on(key, earlier, earlier.reader(key), combine)

    def change(rows: pa.RecordBatch) -> pa.RecordBatch:
        return rows.filter(~np.any([rows[flag].fill_null(False).to_numpy(zero_copy_only=False) for flag in flags], 0))

    counts, flagged = run_joins(workers, staged, list(map(search, keys, flags)), scratch)
    return rewrite(workers, run, flagged, flags, change) if any(map(any, counts)) else None

"""Writes batches of rows as Hive-partitioned Parquet files."""

import os
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.pipeline.parquet import hive
from synthouse.synth.storage.documents import Record
from synthouse.synth.storage.paths import StoragePath, open_output


class DataFile(Record):
    path: str  # relative to the table's root
    rows: int
    size: int


class _OpenFile:
    def __init__(self, root: StoragePath, folder: PurePosixPath, chunk: int, schema: pa.Schema) -> None:
        # A name is never used twice: not by a retried task, and not by the next version of the table.
        self.name = folder / f"part-{chunk:05}-{uuid.uuid4().hex[:12]}.parquet"
        self.path = root / self.name
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.stream = open_output(self.path)
        self.writer = pq.ParquetWriter(self.stream, schema)
        self.rows = 0

    def write(self, batch: pa.RecordBatch) -> None:
        self.writer.write_batch(batch)
        self.rows += len(batch)

    def close(self) -> DataFile:
        self.writer.close()
        size = self.stream.tell()
        self.stream.close()
        if isinstance(self.path, Path):
            with self.path.open("rb") as file:
                os.fsync(file.fileno())
        return DataFile(path=str(self.name), rows=self.rows, size=size)


def write_chunk(
    batches: Iterable[pa.RecordBatch], root: StoragePath, partition_by: list[str], chunk: int
) -> list[DataFile]:
    """Write one task's rows, and return the files. `chunk` numbers the task in the files' names.

    Rows arrive partition after partition, so a file is closed at the first batch that has no rows for it.
    """
    written: list[DataFile] = []
    open_files: dict[PurePosixPath, _OpenFile] = {}
    for batch in filter(len, batches):
        idle = dict.fromkeys(open_files)
        for folder, rows in _by_partition(batch, partition_by):
            if folder not in open_files:
                open_files[folder] = _OpenFile(root, folder, chunk, rows.schema)
            open_files[folder].write(rows)
            idle.pop(folder, None)
        written += [open_files.pop(folder).close() for folder in idle]
    return written + [file.close() for file in open_files.values()]


def write_empty(schema: pa.Schema, root: StoragePath, partition_by: list[str]) -> DataFile:
    """Write the one file of a table without rows, from which readers get its columns."""
    in_file = pa.schema(field for field in schema if field.name not in partition_by)
    return _OpenFile(root, hive.folder_for(dict.fromkeys(partition_by)), 0, in_file).close()


def _by_partition(batch: pa.RecordBatch, partition_by: list[str]) -> Iterator[tuple[PurePosixPath, pa.RecordBatch]]:
    data = batch.drop_columns(partition_by)
    if not partition_by:
        yield PurePosixPath(), data
        return
    keys = {str(index): batch[name].cast(pa.string()) for index, name in enumerate(partition_by)}
    numbered = pa.table({**keys, "row": np.arange(len(batch))})
    groups = numbered.group_by(list(keys), use_threads=False).aggregate([("row", "list")])
    for key, rows in zip(groups.select(list(keys)).to_pylist(), groups["row_list"], strict=True):
        folder = hive.folder_for(dict(zip(partition_by, key.values(), strict=True)))
        yield folder, data if len(groups) == 1 else data.take(rows.values)


def cast_to(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Cast to a target's schema. The cast is allowed to lose precision, because Delta keeps no nanoseconds."""
    return batch if batch.schema == schema else batch.cast(schema, safe=False)


def bytes_per_row(batch: pa.RecordBatch) -> float:
    """Measure how large these rows are in a Parquet file."""
    sink = pa.MockOutputStream()
    pq.write_table(pa.table(batch), sink)
    return sink.size() / len(batch)

"""Writes the extract stage's *snapshot*: a Parquet copy of a source that is a catalog's or a database's table.

The rows are hashed on the way, so that a later run can tell whether the source has changed.
"""

import datetime
import hashlib
from collections.abc import Iterable, Iterator
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import DataFrame, SparkSession, functions

from synthouse.jobs.passes.spark_tables import open_table, quoted_column
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.databases.jdbc import plain_errors
from synthouse.pipeline.parquet.writer import write_chunk, write_empty
from synthouse.synth.storage.paths import StoragePath, file_sizes

GROUP_ROWS, GROUP_BYTES = 250_000, 2**27
HASH = "[hash]"
# By default, `to_json` would cut timestamps to milliseconds.
JSON_OPTIONS = dict.fromkeys(("timestampFormat", "timestampNTZFormat"), "yyyy-MM-dd HH:mm:ss.SSSSSS")


def copy_table(spark: SparkSession, table: TableConfig, date: datetime.date, folder: StoragePath) -> str:
    """Write the snapshot of a table for this date to a folder that exists, and return its digest."""
    with plain_errors(f"Cannot read {table.table}", table.jdbc):
        rows = open_table(spark, table, date)
    with plain_errors(f"Cannot read {table.table}", table.jdbc, may_quote_rows=True):
        return write_snapshot(rows, folder)


def write_snapshot(rows: DataFrame, folder: StoragePath) -> str:
    """Write the rows to a folder, and return a digest of them and of their types that ignores their order."""
    # Rows are hashed as JSON, because Spark's own hash skips nulls and refuses maps.
    as_json = functions.to_json(functions.struct(*map(quoted_column, rows.columns)), JSON_OPTIONS)
    hashed = rows.withColumn(HASH, functions.xxhash64(as_json))
    written = hashed.mapInArrow(partial(_write_task, folder), "path string, hash_sum long").toArrow()
    for name in file_sizes(folder).keys() - set(written["path"].to_pylist()):  # failed tasks leave such files
        (folder / name).unlink()
    if not len(written):
        write_empty(_in_utc(pa.RecordBatch.from_pylist([], rows.limit(0).toArrow().schema)).schema, folder, [])
    return hashlib.sha256(f"{rows.schema.json()} {written['hash_sum'].to_numpy().sum()}".encode()).hexdigest()


def _write_task(folder: StoragePath, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    sums: list[np.int64] = []

    def grouped() -> Iterator[pa.RecordBatch]:
        """Concatenate Spark's batches, which would make small row groups."""
        pending: list[pa.RecordBatch] = []
        for batch in batches:
            sums.append(batch[HASH].to_numpy().sum())
            pending.append(_in_utc(batch.drop_columns(HASH)))
            if sum(map(len, pending)) >= GROUP_ROWS or sum(each.nbytes for each in pending) >= GROUP_BYTES:
                yield pa.concat_batches(pending)
                pending = []
        yield from [pa.concat_batches(pending)] if any(map(len, pending)) else []

    for file in write_chunk(grouped(), folder, [], TaskContext.get().partitionId()):  # type: ignore[union-attr]
        yield pa.record_batch({"path": [file.path], "hash_sum": [np.sum(sums)]})


def _in_utc(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Label timestamps as UTC. Spark labels them with its machine's zone, on which a schema must not depend."""
    fields = [
        field.with_type(pa.timestamp("us", "UTC")) if getattr(field.type, "tz", None) else field
        for field in batch.schema
    ]
    return batch.cast(pa.schema(fields))

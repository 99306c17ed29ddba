"""Extract: a table of Spark's catalog, or of a database, becomes a snapshot that the run then reads as Parquet."""

import datetime
import hashlib
import os
import re
import sys
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

import numpy as np
import pyarrow as pa
from pyspark import TaskContext
from pyspark.sql import Column, DataFrame, SparkSession, functions, types

from synthouse.jobs.display import exit_on_error
from synthouse.jobs.stage import submitted_spark
from synthouse.pipeline.config.table import JdbcConfig, TableConfig, WindowConfig
from synthouse.pipeline.parquet.writer import write_chunk
from synthouse.pipeline.runs.run import FAILURE, Failure
from synthouse.pipeline.sources.extracted import RECORD, Snapshot, extract_arguments, home_of
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, file_sizes, remove_tree
from synthouse.synth.window.date_column import ISO, PACKED

FETCH_ROWS = 10_000  # without it, PostgreSQL's driver holds a whole result in memory
GROUP_ROWS, GROUP_BYTES = 250_000, 2**27
HASH = "[hash]"
TIME_FORMATS, TO_MICROSECONDS = ("timestampFormat", "timestampNTZFormat"), "yyyy-MM-dd HH:mm:ss.SSSSSS"
MARGIN = datetime.timedelta(2)  # around a look-back, for any zone. The run picks the exact rows
TIMES = types.DateType, types.TimestampType, types.TimestampNTZType
LASTING_FAULTS = (
    r"TABLE_OR_VIEW_NOT_FOUND|No suitable driver|ClassNotFound|does not exist|authentication|permission denied"
)


def extract(spark: SparkSession, table: TableConfig, date: datetime.date) -> None:
    """A snapshot with the same rows stays, so that a run that was cut off goes on with it."""
    home = home_of(table, date)
    table.source.mkdir(mode=0o700, parents=True, exist_ok=True)
    with hold_lock(home / "lock"):
        folder = home / f"rows-{uuid.uuid4().hex[:12]}"
        folder.mkdir(parents=True)
        try:
            with _explained(table, may_quote_rows=False):
                rows = _open(spark, table, date)
            with _explained(table, may_quote_rows=True):
                snapshot = Snapshot(folder=folder, digest=_write(rows, folder))
        except (InputError, OSError) as error:
            remove_tree(folder)
            Failure.of("extract", error).write(home / FAILURE)
            raise
        with suppress(InputError):
            snapshot = earlier if (earlier := Snapshot.of(table, date)).digest == snapshot.digest else snapshot
        snapshot.write(home / RECORD)
        for other in list[StoragePath](home.glob("rows-*")):
            if other != snapshot.folder:
                remove_tree(other)


def _open(spark: SparkSession, table: TableConfig, date: datetime.date) -> DataFrame:
    assert table.table is not None
    spark.conf.set("spark.sql.pyspark.jvmStacktrace.enabled", "true")  # only there does Spark say why it cannot connect
    rows = _over_jdbc(spark, table, table.jdbc, date) if table.jdbc else spark.table(table.table)
    if table.window is None:
        return rows
    return rows.where(_near(rows, table.window, date))


def _over_jdbc(spark: SparkSession, table: TableConfig, jdbc: JdbcConfig, date: datetime.date) -> DataFrame:
    """In ranges of one column, each on a connection of its own."""
    options = {"url": jdbc.url, "driver": jdbc.driver, "fetchsize": str(FETCH_ROWS), "preferTimestampNTZ": "true"}
    options |= {option: os.environ.get(variable) for option, variable in jdbc.variables.items()}

    def load(**more: str | None) -> DataFrame:
        return (
            spark.read.format("jdbc").options(**{key: value for key, value in (options | more).items() if value}).load()
        )

    whole = load(dbtable=table.table)
    fit = [field.name for field in whole.schema if isinstance(field.dataType, (types.IntegralType, *TIMES[:2]))]
    if jdbc.split_by not in (None, *fit):
        raise InputError(
            f"jdbc.split_by: {jdbc.split_by!r} is no whole number or date. {suggest(str(jdbc.split_by), fit)}"
        )
    liked = jdbc.split_by, table.key, table.main_column
    column = next((name for name in (*liked, *fit) if name in fit), None)
    if column is None or jdbc.partitions == 1:
        return whole
    quote = "`" if re.match("jdbc:(mysql|mariadb):", jdbc.url) else '"'
    quoted = quote + column.replace(quote, quote * 2) + quote
    if table.window:  # a look-back holds few of the table's keys, and would lie in one range of them all
        near = whole.where(_near(whole, table.window, date))
        bounds = near.select(functions.min(_column(column)).alias("low"), functions.max(_column(column)).alias("high"))
    else:
        bounds = load(query=f"SELECT MIN({quoted}) AS low, MAX({quoted}) AS high FROM {table.table}")
    [(low, high)] = bounds.select(*(_column(name).cast("string") for name in bounds.columns)).collect()
    if low is None:
        return whole
    return load(
        dbtable=table.table, partitionColumn=quoted, lowerBound=low, upperBound=high, numPartitions=str(jdbc.partitions)
    )


def _near(rows: DataFrame, window: WindowConfig, date: datetime.date) -> Column:
    """Comparisons with constants, which Spark hands to the database or uses to prune partitions."""
    if window.column not in rows.columns:
        raise InputError(f"window.column: there is no column {window.column!r}. {suggest(window.column, rows.columns)}")
    column, type = _column(window.column), rows.schema[window.column].dataType
    days = date - datetime.timedelta(window.lookback_days) - MARGIN, date + MARGIN

    def between(spelling: str) -> Column:
        return column.between(*(functions.lit(day.strftime(spelling)).cast(type) for day in days))

    if isinstance(type, types.StringType):
        return between(ISO) | between(PACKED)
    return between(ISO if isinstance(type, TIMES) else PACKED)


def _column(name: str) -> Column:
    return functions.col(f"`{name.replace('`', '``')}`")


def _write(rows: DataFrame, folder: StoragePath) -> str:
    """Returns a digest of the rows and their types."""
    # As JSON, because Spark's own hash skips nulls and refuses maps.
    spelled = functions.to_json(
        functions.struct(*map(_column, rows.columns)), dict.fromkeys(TIME_FORMATS, TO_MICROSECONDS)
    )
    hashed = rows.withColumn(HASH, functions.xxhash64(spelled))
    written = hashed.mapInArrow(partial(_write_task, folder), "path string, hashes long").toArrow()
    for name in file_sizes(folder).keys() - set(written["path"].to_pylist()):  # failed tasks leave such files
        (folder / name).unlink()
    return hashlib.sha256(f"{rows.schema.json()} {written['hashes'].to_numpy().sum()}".encode()).hexdigest()


def _write_task(folder: StoragePath, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    sums: list[np.int64] = []

    def grouped() -> Iterator[pa.RecordBatch]:
        """Spark's batches would make small row groups."""
        pending: list[pa.RecordBatch] = []
        for batch in batches:
            sums.append(batch[HASH].to_numpy().sum())
            pending.append(_in_utc(batch.drop_columns(HASH)))
            if sum(map(len, pending)) >= GROUP_ROWS or sum(each.nbytes for each in pending) >= GROUP_BYTES:
                yield pa.concat_batches(pending)
                pending = []
        yield from [pa.concat_batches(pending)] if any(map(len, pending)) else []

    for file in write_chunk(grouped(), folder, [], TaskContext.get().partitionId()):  # type: ignore[union-attr]
        yield pa.record_batch({"path": [file.path], "hashes": [np.sum(sums)]})


def _in_utc(batch: pa.RecordBatch) -> pa.RecordBatch:
    """Spark gives instants the zone of its machine, and a schema must not change with that."""
    fields = [
        field.with_type(pa.timestamp("us", "UTC")) if getattr(field.type, "tz", None) else field
        for field in batch.schema
    ]
    return batch.cast(pa.schema(fields))


@contextmanager
def _explained(table: TableConfig, may_quote_rows: bool) -> Iterator[None]:
    """Keeps the line that names the first cause. Spark's whole message can hold its options, and so the password."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:  # of py4j or of Spark Connect
        causes = re.findall(r"^(?:Caused by)?: (.*)", str(error), re.MULTILINE)
        cause = causes[-1] if causes else str(error).strip().partition("\n")[0]
        fault = InputError if re.search(LASTING_FAULTS, cause) else OSError
        cause = f"{cause.partition(':')[0]}. Spark's log has more." if may_quote_rows else cause
        for variable in table.jdbc.variables.values() if table.jdbc else ():
            cause = cause.replace(secret, f"${variable}") if (secret := os.environ.get(variable)) else cause
        raise fault(f"Cannot read {table.table}: {cause}") from None


if __name__ == "__main__":
    with exit_on_error(), submitted_spark() as spark:
        extract(spark(), *extract_arguments(sys.argv[1:]))

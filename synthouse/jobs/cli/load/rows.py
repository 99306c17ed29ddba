"""Inserts a published table's rows into a database. Spark's tasks read the files, and its JDBC writer inserts them."""

from collections.abc import Iterable, Iterator

import pyarrow as pa
import pyarrow.compute as pc
from pyspark.sql import SparkSession, functions
from pyspark.sql.pandas.types import from_arrow_schema

from synthouse.jobs.cli.load.twin import TwinTable
from synthouse.jobs.passes.spark_tables import quoted_column
from synthouse.pipeline.databases.dialects import Dialect
from synthouse.pipeline.sql.column_types import sql_type
from synthouse.synth.arrow.nesting import flat_columns

ROWS_PER_STATEMENT = 5000
MAX_CONNECTIONS = 8


def insert_rows(spark: SparkSession, table: TwinTable, dialect: Dialect, options: dict[str, str]) -> None:
    """Append the rows to the table that `options` name."""
    splits = [split for dataset in table.datasets for split in dataset.splits()]
    stored, has_zones_and_nan = pa.schema(table.fields.values()), dialect.has_zones_and_nan

    def converted(batch: pa.RecordBatch) -> pa.RecordBatch:
        return pa.record_batch([_for_jdbc(column, has_zones_and_nan) for column in batch.columns], names=stored.names)

    def read(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for index in (index for batch in batches for index in batch["id"].to_pylist()):
            yield from (converted(rows.batch) for rows in splits[index].read(stored))

    output = from_arrow_schema(converted(pa.RecordBatch.from_pylist([], stored)).schema, prefer_timestamp_ntz=True)
    rows = spark.range(len(splits), numPartitions=min(max(len(splits), 1), MAX_CONNECTIONS)).mapInArrow(read, output)
    nested = {
        each.name: functions.to_json(quoted_column(each.name)) for each in stored if pa.types.is_nested(each.type)
    }
    writer = rows.withColumns(nested).write.format("jdbc").mode("append")
    writer.options(**options, **dialect.writer_options, batchsize=str(ROWS_PER_STATEMENT)).save()


def _for_jdbc(array: pa.Array, has_zones_and_nan: bool) -> pa.Array:
    """Dates and times travel as text, so that no machine's time zone or calendar changes them."""
    type = array.type
    if type == pa.uuid():
        return flat_columns(pa.record_batch({"uuid": array}))["uuid"].cast(pa.string())
    if pa.types.is_duration(type):
        return array.cast(pa.duration("us"), safe=False).cast(pa.int64())
    if pa.types.is_timestamp(type):
        return array.cast(pa.timestamp("us", type.tz if has_zones_and_nan else None), safe=False).cast(pa.string())
    if pa.types.is_time(type):
        return array.cast(pa.time64("us"), safe=False).cast(pa.string())
    if pa.types.is_date(type):
        return array.cast(pa.date32(), safe=False).cast(pa.string())
    if pa.types.is_decimal256(type):
        return array.cast(pa.string())
    array = array.cast(sql_type(type), safe=False)
    if pa.types.is_floating(type) and not has_zones_and_nan:
        return pc.if_else(pc.is_finite(array), array, None)
    return array

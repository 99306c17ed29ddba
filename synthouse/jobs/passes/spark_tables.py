"""Opens a table of Spark's catalog, or of a database over JDBC, as a DataFrame."""

import datetime
from decimal import Decimal

from pyspark.sql import Column, DataFrame, SparkSession, functions, types

from synthouse.pipeline.config.table import JdbcConfig, TableConfig, WindowConfig
from synthouse.pipeline.databases.jdbc import is_mysql, jdbc_options
from synthouse.pipeline.sources.window import rough_look_back
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.window.date_column import ISO, YYYYMMDD

MAX_BOUND = 2**63 - 1  # Spark takes the bounds of a number as longs
TIME_TYPES = types.DateType, types.TimestampType, types.TimestampNTZType


def open_table(spark: SparkSession, table: TableConfig, date: datetime.date) -> DataFrame:
    """Open the whole table, or for a windowed one the rows near this date's look-back."""
    assert table.table is not None
    spark.conf.set("spark.sql.pyspark.jvmStacktrace.enabled", "true")  # only the trace says why a connection failed
    rows = _open_over_jdbc(spark, table, table.jdbc, date) if table.jdbc else spark.table(table.table)
    if table.window is None:
        return rows
    return rows.where(_in_look_back(rows, table.window, date))


def _open_over_jdbc(spark: SparkSession, table: TableConfig, jdbc: JdbcConfig, date: datetime.date) -> DataFrame:
    """Read the table in ranges of one numeric or date column, each on a connection of its own."""

    def load(**more: str | None) -> DataFrame:
        return spark.read.format("jdbc").options(**jdbc_options(jdbc), **more).load()

    whole = load(dbtable=table.table)
    # All of Oracle's numbers are decimals, keys too. Any other column is a better guess than one that may be a price.
    decimals = [field.name for field in whole.schema if isinstance(field.dataType, types.DecimalType)]
    others = [x.name for x in whole.schema if isinstance(x.dataType, (types.IntegralType, *TIME_TYPES[:2]))]
    splittable = others + decimals
    if jdbc.split_by not in (None, *splittable):
        raise InputError(
            f"jdbc.split_by: {jdbc.split_by!r} is no number or date. {suggest(str(jdbc.split_by), splittable)}"
        )
    preferred = jdbc.split_by, table.key_column, *(table.main_key.columns if table.main_key else ())
    column = next((name for name in (*preferred, *splittable) if name in splittable), None)
    if column is None or jdbc.partitions == 1:
        return whole
    quote = "`" if is_mysql(jdbc) else '"'
    quoted = quote + column.replace(quote, quote * 2) + quote
    if table.window:  # with the whole table's bounds, the look-back would fall into a single range
        near = whole.where(_in_look_back(whole, table.window, date))
        bounds = near.select(
            functions.min(quoted_column(column)).alias("low"), functions.max(quoted_column(column)).alias("high")
        )
    else:
        bounds = load(query=f"SELECT MIN({quoted}) AS low, MAX({quoted}) AS high FROM {table.table}")
    [(low, high)] = bounds.select(*(quoted_column(name).cast("string") for name in bounds.columns)).collect()
    if low is None:
        return whole
    if column in decimals:
        low, high = (str(max(-MAX_BOUND, min(int(Decimal(each)), MAX_BOUND))) for each in (low, high))
    return load(
        dbtable=table.table, partitionColumn=quoted, lowerBound=low, upperBound=high, numPartitions=str(jdbc.partitions)
    )


def _in_look_back(rows: DataFrame, window: WindowConfig, date: datetime.date) -> Column:
    """Build the filter from comparisons with constants, which Spark pushes to the database or uses to prune."""
    if window.column not in rows.columns:
        raise InputError(f"window.column: there is no column {window.column!r}. {suggest(window.column, rows.columns)}")
    column, type = quoted_column(window.column), rows.schema[window.column].dataType
    days = rough_look_back(window, date)

    def between(date_format: str) -> Column:
        return column.between(*(functions.lit(day.strftime(date_format)).cast(type) for day in days))

    if isinstance(type, types.StringType):
        return between(ISO) | between(YYYYMMDD)
    return between(ISO if isinstance(type, TIME_TYPES) else YYYYMMDD)


def quoted_column(name: str) -> Column:
    return functions.col(f"`{name.replace('`', '``')}`")

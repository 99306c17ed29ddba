"""Passes over a source's flat columns, as Spark tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyspark.sql import SparkSession

from synthouse.pipeline.sources import Source, Split
from synthouse.pipeline.spark import map_reduce
from synthouse.synth.holdout import Rows
from synthouse.synth.nesting import flatten
from synthouse.synth.selection import Selection
from synthouse.synth.settings import TableSettings


def read_flat(split: Split, selection: Selection, schema: pa.Schema) -> Iterator[Rows]:
    for rows in split.read(selection.stored(schema.names)):
        yield replace(rows, batch=flatten(rows.batch, schema))


def read_parts(paths: list[Path], schema: pa.Schema) -> pa.Table:
    """Flat rows that tasks wrote. Parquet has no type for some of them, such as timestamps in seconds."""
    return pa.concat_tables(pq.ParquetFile(path).read().select(schema.names).cast(schema) for path in paths)


@dataclass(frozen=True)
class SparkScan:
    spark: SparkSession
    source: Source
    selection: Selection

    @staticmethod
    def of(spark: SparkSession, source: Source, settings: TableSettings) -> "SparkScan":
        return SparkScan(spark, source, Selection.of(source.arrow_schema, settings))

    def __call__(
        self, schema: pa.Schema, tally: Callable[[Rows], list[Any]], settle: Callable[[int, Any], Any]
    ) -> list[Any]:
        selection = self.selection

        def tally_split(split: Split) -> list[Any]:
            batches = map(tally, read_flat(split, selection, schema))
            return reduce(lambda one, other: list(map(_merge, one, other)), batches)

        return map_reduce(
            self.spark, self.source.splits(), tally_split, lambda index, parts: settle(index, reduce(_merge, parts))
        )


def _merge(one: Any, other: Any) -> Any:
    return one.merge(other)

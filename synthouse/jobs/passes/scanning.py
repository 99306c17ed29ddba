"""Implements `Scan`, the statistics' contract for a pass over a table, with Spark tasks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark.sql import SparkSession

from synthouse.pipeline.parquet.dataset import Dataset, LookBack, Split
from synthouse.pipeline.spark.tasks import map_reduce
from synthouse.synth.arrow.nesting import flatten
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import InputError
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.paths import StoragePath, read_parquet
from synthouse.synth.window.timeline import Timeline


@dataclass(frozen=True)
class FlatReader:
    """Reads a split as the flat columns that are modelled. It is small enough to send to every task."""

    selection: ColumnSelection
    look_back: LookBack | None
    timeline: Timeline | None  # if given, rows are moved to its reference date

    def __call__(self, split: Split, schema: pa.Schema) -> Iterator[RowBatch]:
        for rows in (
            self._in_window(split, schema) if self.look_back else split.read(self.selection.source_fields(schema.names))
        ):
            try:
                yield replace(rows, batch=flatten(rows.batch, schema))
            except pa.ArrowInvalid:  # its message quotes the value
                raise InputError(
                    f"{split.root / rows.file} has dates or decimals in another format than the model's."
                ) from None

    def _in_window(self, split: Split, schema: pa.Schema) -> Iterator[RowBatch]:
        assert self.look_back is not None
        date_column = self.look_back.date_column
        needed = self.timeline.needs(schema.names) if self.timeline else {*schema.names, date_column.column}
        flat = pa.schema([field for field in self.selection.flat if field.name in needed])
        for rows in split.read(self.selection.source_fields(flat.names)):
            positions, days = self.look_back.find(rows.batch)
            if len(positions):
                batch = flatten(rows.batch if len(positions) == len(rows.batch) else rows.batch.take(positions), flat)
                batch = self.timeline.at_reference_date(batch, days) if self.timeline else batch
                yield replace(rows, batch=batch, positions=positions, days=days)


def read_parts(paths: list[StoragePath], schema: pa.Schema) -> pa.Table:
    """Read flat rows that tasks wrote, and restore the types that Parquet lacks, such as timestamps in seconds."""
    return pa.concat_tables(read_parquet(path).select(schema.names).cast(schema) for path in paths)


@dataclass(frozen=True)
class SparkScan:
    """A `Scan` in which a task summarises each split, and the summaries are merged in Spark too."""

    spark: SparkSession
    source: Dataset
    read: FlatReader

    @staticmethod
    def of(
        spark: SparkSession, source: Dataset, settings: TableSettings, timeline: Timeline | None = None
    ) -> "SparkScan":
        return SparkScan(
            spark, source, FlatReader(ColumnSelection.of(source.arrow_schema, settings), source.look_back, timeline)
        )

    @property
    def selection(self) -> ColumnSelection:
        return self.read.selection

    def __call__(
        self, schema: pa.Schema, summarise: Callable[[RowBatch], list[Any]], finalise: Callable[[int, Any], Any]
    ) -> list[Any]:
        read = self.read

        def summarise_split(split: Split) -> list[Any]:
            return reduce(lambda one, other: list(map(_merge, one, other)), map(summarise, read(split, schema)))

        return map_reduce(
            self.spark,
            self.source.splits(),
            summarise_split,
            lambda index, parts: finalise(index, reduce(_merge, parts)),
        )


def _merge(one: Any, other: Any) -> Any:
    return one.merge(other)

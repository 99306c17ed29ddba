"""Implements `Scan`, the statistics' contract for a pass over a table, with a task for each split."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any

import pyarrow as pa

from synthouse.pipeline.parquet.dataset import Dataset, LookBack, Split
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow.nesting import flatten
from synthouse.synth.arrow.scan import RowBatch, coalesced
from synthouse.synth.conversion.conversions import Conversions
from synthouse.synth.profiling.selection import NO_CONVERSIONS, ColumnSelection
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
        return coalesced(self._in_window(split, schema) if self.look_back else self._all(split, schema))

    def _all(self, split: Split, schema: pa.Schema) -> Iterator[RowBatch]:
        for rows in split.read(self.selection.source_fields(schema.names)):
            yield replace(rows, batch=self.selection.conversions.read(rows.batch, schema))

    def _in_window(self, split: Split, schema: pa.Schema) -> Iterator[RowBatch]:
        assert self.look_back is not None
        date_column = self.look_back.date_column
        needed = self.timeline.needs(schema.names) if self.timeline else {*schema.names, date_column.column}
        flat = pa.schema([each for each in (*self.selection.flat, *self.selection.collections) if each.name in needed])
        for rows in split.read(self.selection.source_fields(flat.names)):
            positions, days = self.look_back.find(rows.batch)
            if len(positions):
                stored = rows.batch if len(positions) == len(rows.batch) else rows.batch.take(positions)
                batch = self.selection.conversions.read(stored, flat)
                batch = self.timeline.at_reference_date(batch, days) if self.timeline else batch
                yield replace(rows, batch=flatten(batch, schema), positions=positions, days=days)


def read_parts(paths: list[StoragePath], schema: pa.Schema) -> pa.Table:
    """Read flat rows that tasks wrote, and restore the types that Parquet lacks, such as timestamps in seconds."""
    return pa.concat_tables(read_parquet(path).select(schema.names).cast(schema) for path in paths)


@dataclass(frozen=True)
class DatasetScan:
    """A `Scan` in which a task summarises each split, and the summaries are merged in tasks too."""

    workers: Workers
    source: Dataset
    read: FlatReader

    @staticmethod
    def of(
        workers: Workers,
        source: Dataset,
        settings: TableSettings,
        conversions: Conversions = NO_CONVERSIONS,
        timeline: Timeline | None = None,
    ) -> "DatasetScan":
        selection = ColumnSelection.of(source.arrow_schema, settings, conversions)
        return DatasetScan(workers, source, FlatReader(selection, source.look_back, timeline))

    @property
    def selection(self) -> ColumnSelection:
        return self.read.selection

    def __call__(
        self, schema: pa.Schema, summarise: Callable[[RowBatch], list[Any]], finalise: Callable[[int, Any], Any]
    ) -> list[Any]:
        read = self.read

        def summarise_split(split: Split) -> list[Any]:
            return reduce(lambda one, other: list(map(_merge, one, other)), map(summarise, read(split, schema)))

        merge_all = partial(reduce, _merge)
        return self.workers.map_reduce(
            self.source.splits(), summarise_split, lambda index, parts: finalise(index, merge_all(parts)), merge_all
        )


def _merge(one: Any, other: Any) -> Any:
    return one.merge(other)

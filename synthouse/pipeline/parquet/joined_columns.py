"""The result of joining a child table with its parents, stored split by split so that later passes need no join."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import feather

from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.storage.documents import Record
from synthouse.synth.storage.paths import PathField, open_input


class JoinedColumns(Record):
    """An Arrow file with a row for each row of one split, in the same order."""

    path: PathField
    added: list[str]  # the columns that come from parents
    masked: list[str]  # the foreign keys, under whose names the file flags the orphans
    filled: list[str] = []  # those of them in which an orphan takes another row's key, and not null  # noqa: RUF012

    def stored_columns(self, schema: pa.Schema) -> pa.Schema:
        """Return the part of a schema that must be read from the child's own files."""
        return pa.schema([field for field in schema if field.name not in self.added])

    def read(self, names: list[str]) -> pa.Table:
        with open_input(self.path) as file:
            return feather.read_table(file, names or (self.added + self.masked)[:1])

    def attach(self, batches: Iterator[RowBatch], schema: pa.Schema) -> Iterator[RowBatch]:
        """Add the joined columns to the split's batches, and hide the keys of orphans."""
        joined = self.read([name for name in schema.names if name in (*self.added, *self.masked)])
        for rows in batches:
            own, joined = joined[: len(rows.batch)], joined[len(rows.batch) :]
            arrays = [self._column(field, rows.batch, own) for field in schema]
            yield replace(rows, batch=pa.RecordBatch.from_arrays(arrays, schema=schema))

    def _column(self, field: pa.Field, batch: pa.RecordBatch, joined: pa.Table) -> pa.Array:
        if field.name in self.added:
            return joined[field.name].combine_chunks()
        keys = batch[field.name]
        if field.name not in self.masked:
            return keys
        keys = keys.cast(pa.string()) if field.type == pa.string_view() else keys  # Arrow cannot take from a view
        known = values.with_nulls(keys, joined[field.name].fill_null(False).to_numpy())
        if field.name in self.filled or not field.nullable:
            known = (
                keys if known.null_count == len(keys) else values.fill_nulls_randomly(known, np.random.default_rng(0))
            )
        return known.cast(field.type)

"""What a join found for the rows of one split, kept in a file beside it. No pass over a child has to join again."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
from pyarrow import feather

from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.storage.documents import Record
from synthouse.synth.storage.paths import StoredPath, open_input


class JoinedColumns(Record):
    path: StoredPath
    added: list[str]  # the columns that come from parents
    masked: list[str]  # the foreign keys. Under each one's name, the file says which rows are orphans

    def rest_of(self, schema: pa.Schema) -> pa.Schema:
        return pa.schema([field for field in schema if field.name not in self.added])

    def attach(self, batches: Iterator[RowBatch], schema: pa.Schema) -> Iterator[RowBatch]:
        with open_input(self.path) as file:
            side = feather.read_table(
                file, [name for name in schema.names if name in (*self.added, *self.masked)] or [0]
            )
        for rows in batches:
            own, side = side[: len(rows.batch)], side[len(rows.batch) :]
            arrays = [self._column(field, rows.batch, own) for field in schema]
            yield replace(rows, batch=pa.RecordBatch.from_arrays(arrays, schema=schema))

    def _column(self, field: pa.Field, batch: pa.RecordBatch, side: pa.Table) -> pa.Array:
        if field.name in self.added:
            return side[field.name].combine_chunks()
        keys = batch[field.name]
        if field.name not in self.masked:
            return keys
        known = values.with_nulls(keys, side[field.name].fill_null(False).to_numpy())
        if field.nullable:
            return known
        return keys if known.null_count == len(keys) else values.without_nulls(known, np.random.default_rng(0))

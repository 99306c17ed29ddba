"""Readers for the two sides of a join. Unlike a `Dataset`, they are small enough to send to every task."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.pipeline.parquet.dataset import Dataset, LookBack, Split
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.arrow.nesting import flat_field, flatten
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.relational.keys import comparable


@dataclass(frozen=True)
class ColumnReader:
    """Reads some top-level columns of a table."""

    stored: pa.Schema
    flat: pa.Schema
    look_back: LookBack | None

    @staticmethod
    def of(dataset: Dataset, names: list[str]) -> "ColumnReader":
        names, schema = list(dict.fromkeys(names)), dataset.arrow_schema
        date_column = [dataset.look_back.date_column.column] if dataset.look_back else []
        stored = pa.schema(map(schema.field, dict.fromkeys(names + date_column)))
        types = (values.value_type(flat_field(name, schema.field(name), True).type) for name in names)
        flat = pa.schema(zip(names, (pa.string() if values.is_text(type) else type for type in types), strict=True))
        return ColumnReader(stored, flat, dataset.look_back)

    def read(self, split: Split) -> Iterator[RowBatch]:
        """Read the rows that lie in the look-back, if there is one, with their positions in the split."""
        first = 0
        for rows in split.read(self.stored):
            count = len(rows.batch)
            positions, days = (
                self.look_back.find(rows.batch) if self.look_back else (np.arange(count), np.zeros(count, np.int32))
            )
            batch = flatten(rows.batch if len(positions) == count else rows.batch.take(positions), self.flat)
            yield RowBatch(batch, positions=first + positions, days=days)
            first += count

    def whole(self, split: Split) -> pa.RecordBatch:
        return pa.concat_batches(rows.batch for rows in self.read(split))


@dataclass(frozen=True)
class ParentTable:
    datasets: list[Dataset]  # an append-only table can have two: its published rows, and its staged ones
    subject: Subject | None = None  # by default, each row is a subject of its own

    @property
    def rows(self) -> int:
        return sum(dataset.rows for dataset in self.datasets)

    def splits(self, split_rows: int | None = None) -> list[Split]:
        return [split for dataset in self.datasets for split in dataset.splits(split_rows)]

    def reader(self, key: str, attributes: list[pa.Field]) -> "ParentReader":
        names = [key, *(self.subject.columns if self.subject else []), *(each.name for each in attributes)]
        return ParentReader(ColumnReader.of(self.datasets[0], names), key, self.subject)


@dataclass(frozen=True)
class ParentReader:
    columns: ColumnReader
    key: str
    subject: Subject | None

    def __call__(self, split: Split) -> Iterator[pa.RecordBatch]:
        """Read the rows that have a key, and add the hash of each row's subject."""
        for rows in self.columns.read(split):
            batch = rows.batch.filter(comparable(rows.batch[self.key]).is_valid())
            hashes = hash_column(batch[self.key])
            hashes = self.subject.hashes(batch, hashes) if self.subject else hashes
            others = [name for name in batch.schema.names if name != SUBJECT]
            yield batch.select(others).append_column(SUBJECT, pa.array(hashes.view(np.int64)))

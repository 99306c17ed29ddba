"""Readers for the two sides of a join. Unlike a `Dataset`, they are small enough to send to every task."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.pipeline.parquet.dataset import Dataset, LookBack, Split
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.arrow.nesting import flatten, plain_field
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.relational.keys import HASH, has_key, key_hashes


@dataclass(frozen=True)
class ColumnReader:
    """Reads some top-level columns of a table."""

    stored: pa.Schema
    flat: pa.Schema
    look_back: LookBack | None

    @staticmethod
    def of(dataset: Dataset, names: Iterable[str]) -> "ColumnReader":
        names, schema = list(dict.fromkeys(names)), dataset.arrow_schema
        date_column = [dataset.look_back.date_column.column] if dataset.look_back else []
        stored = pa.schema(map(schema.field, dict.fromkeys(names + date_column)))
        return ColumnReader(stored, pa.schema(plain_field(schema.field(name)) for name in names), dataset.look_back)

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

    def whole(self, split: Split | None) -> RowBatch:
        """Read a split as one batch. Without a split, return a batch without rows."""
        no_rows = np.zeros(0, np.int32)
        parts = [RowBatch(pa.RecordBatch.from_pylist([], self.flat), positions=no_rows, days=no_rows)]
        batches, positions, days = zip(
            *((rows.batch, rows.positions, rows.days) for rows in [*parts, *(self.read(split) if split else ())]),
            strict=True,
        )
        return RowBatch(pa.concat_batches(batches), positions=np.concatenate(positions), days=np.concatenate(days))


@dataclass(frozen=True)
class KeyedReader:
    """Reads the rows that have a key, with the `HASH` of that key and the hash of the row's `SUBJECT`."""

    columns: ColumnReader
    key: list[str]
    subject: Subject | None

    def batches(self, split: Split) -> Iterator[pa.RecordBatch]:
        return (self._keyed(rows.batch) for rows in self.columns.read(split))

    def whole(self, split: Split | None) -> pa.RecordBatch:
        return self._keyed(self.columns.whole(split).batch)

    def _keyed(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        batch = batch if (present := has_key(batch, self.key)).all() else batch.filter(present)
        subjects = hash_rows([batch[name] for name in self.key])
        subjects = self.subject.hashes(batch, subjects) if self.subject else subjects
        columns = {name: batch[name] for name in batch.schema.names}
        return pa.record_batch(columns | {SUBJECT: subjects.view(np.int64), HASH: key_hashes(batch, self.key)})


@dataclass(frozen=True)
class OtherTable:
    """A table that another is joined with."""

    datasets: list[Dataset]  # an append-only table can have two: its published rows, and its staged ones
    subject: Subject | None = None  # by default, each row is a subject of its own

    @property
    def rows(self) -> int:
        return sum(dataset.rows for dataset in self.datasets)

    def splits(self) -> list[Split]:
        return [split for dataset in self.datasets for split in dataset.splits()]

    def reader(self, key: list[str], columns: Iterable[str] = ()) -> KeyedReader:
        names = [*key, *(self.subject.columns if self.subject else []), *columns]
        return KeyedReader(ColumnReader.of(self.datasets[0], names), key, self.subject)

"""Either side of a join, as its tasks read it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.pipeline.sources import LookBack, Source, Split
from synthouse.synth import values
from synthouse.synth.holders import hash_each
from synthouse.synth.holdout import Rows
from synthouse.synth.nesting import flat_field, flatten
from synthouse.synth.related.keys import comparable
from synthouse.synth.related.link import SUBJECT


@dataclass(frozen=True)
class Columns:
    """Some columns of a table. Unlike its source, this is small enough to go to every task."""

    stored: pa.Schema
    flat: pa.Schema
    look_back: LookBack | None

    @staticmethod
    def of(source: Source, names: list[str]) -> "Columns":
        names, schema = list(dict.fromkeys(names)), source.arrow_schema
        dating = [source.look_back.dating.column] if source.look_back else []
        stored = pa.schema(map(schema.field, dict.fromkeys(names + dating)))
        types = (values.held(flat_field(name, schema.field(name), True).type) for name in names)
        flat = pa.schema(zip(names, (pa.string() if values.is_text(type) else type for type in types), strict=True))
        return Columns(stored, flat, source.look_back)

    def read(self, split: Split) -> Iterator[Rows]:
        """Those in the look-back. Their places count from the split's first row."""
        first = 0
        for rows in split.read(self.stored):
            count = len(rows.batch)
            places, days = (
                self.look_back.find(rows.batch) if self.look_back else (np.arange(count), np.zeros(count, np.int32))
            )
            batch = flatten(rows.batch if len(places) == count else rows.batch.take(places), self.flat)
            yield Rows(batch, places=first + places, days=days)
            first += count

    def whole(self, split: Split) -> pa.RecordBatch:
        return pa.concat_batches(rows.batch for rows in self.read(split))


@dataclass(frozen=True)
class Parent:
    sources: list[Source]  # a growing table has two: what it keeps, and what is added
    subject: str | None = None  # the column that tells whose a row is, if its key does not

    @property
    def rows(self) -> int:
        return sum(source.rows for source in self.sources)

    def splits(self, split_rows: int | None = None) -> list[Split]:
        return [split for source in self.sources for split in source.splits(split_rows)]

    def reader(self, key: str, attributes: list[pa.Field]) -> "ParentReader":
        subject = self.subject or key
        return ParentReader(
            Columns.of(self.sources[0], [key, subject, *(each.name for each in attributes)]), key, subject
        )


@dataclass(frozen=True)
class ParentReader:
    columns: Columns
    key: str
    subject: str

    def __call__(self, split: Split) -> Iterator[pa.RecordBatch]:
        """The rows that have a key, each with the hash of its subject."""
        for rows in self.columns.read(split):
            batch = rows.batch.filter(comparable(rows.batch[self.key]).is_valid())
            if self.subject == SUBJECT:
                yield batch.drop_columns(SUBJECT).append_column(SUBJECT, batch[SUBJECT].fill_null(0))
            else:
                yield batch.append_column(SUBJECT, pa.array(hash_each(batch[self.subject]).view(np.int64)))

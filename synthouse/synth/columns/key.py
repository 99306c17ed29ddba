"""Columns whose values are never reproduced: every row gets a fresh one. Only where nulls fall is learned."""

from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth import values
from synthouse.synth.arrays import Ints
from synthouse.synth.columns.base import Codes, Column, Span, shares_beside_nulls
from synthouse.synth.errors import InputError
from synthouse.synth.seeds import derive, permute
from synthouse.synth.summaries import ColumnSummary

NULL = 1  # the piece and the slot of null


class Key(Column):
    """A keyed permutation of the row numbers, from 1. Text has the column's name in front: `email-17`."""

    kind: Literal["key"] = "key"

    @staticmethod
    def fit(field: pa.Field, summary: ColumnSummary) -> "Key":
        shares = shares_beside_nulls(np.ones(1), summary.nulls if summary.present else 0, summary.rows)
        return Key(field=field, shares=shares, slots=list(range(len(shares))))

    def find(self, array: pa.Array) -> Ints:
        return np.minimum(array.is_null().to_numpy(zero_copy_only=False), self.width - 1)

    def encode(self, array: pa.Array, rng: np.random.Generator) -> Codes:
        return self.place(self.find(array), rng.random(len(array)))

    def decode(self, codes: Codes, span: Span) -> pa.Array:
        numbers = 1 + permute(np.arange(span.start, span.stop), span.total, derive(span.seed, "key", self.name))
        keys = pa.array(numbers, mask=codes.slots == NULL)
        if values.is_text(self.field.type):
            keys = pc.binary_join_element_wise(self.name, keys.cast(pa.string()), "-")
        return values.from_plain(keys, self.field.type)

    def describe(self) -> str:
        return "key, fresh values"


def check_room_for_keys(field: pa.Field, rows: int) -> None:
    counter = field.type.index_type if pa.types.is_dictionary(field.type) else field.type
    if pa.types.is_integer(counter) and rows > np.iinfo(counter.to_pandas_dtype()).max:
        raise InputError(f"Key {field.name!r} has type {field.type}, which cannot hold {rows:,} different values.")

"""A small, fair draw of rows from the profile's pass, on which rules are looked for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth import values
from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.holders import hash_each

MOST_ROWS = 100_000
MOST_VALUES = 4_000_000
LONGEST_TEXT = 32  # bytes; a longer one gives way to its hash


@dataclass(frozen=True)
class Probe:
    table: pa.Table
    tickets: Floats

    @staticmethod
    def share(rows: int, columns: int) -> float:
        return min(1.0, min(MOST_ROWS, MOST_VALUES / columns) / rows)

    @staticmethod
    def of(batch: pa.RecordBatch, tickets: Floats) -> "Probe":
        return Probe(pa.table(list(map(_compact, batch.columns)), batch.schema.names), tickets)

    def merge(self, other: "Probe") -> "Probe":
        return Probe(pa.concat_tables([self.table, other.table]), np.r_[self.tickets, other.tickets])

    def shuffled(self) -> dict[str, pa.Array]:
        table = self.table.take(np.argsort(self.tickets))
        return {name: table[name].combine_chunks() for name in table.column_names}


def _compact(array: pa.Array) -> pa.Array:
    array = array.cast(values.held(array.type))
    if not values.is_text(array.type):
        return array
    is_long = pc.greater(pc.binary_length(array), LONGEST_TEXT)
    return pc.if_else(is_long, pa.array(hash_each(array)).cast(array.type), array) if pc.any(is_long).as_py() else array


def numbered(array: pa.Array) -> Ints:
    """Each value's number among the different ones, null included."""
    return values.to_plain(array).dictionary_encode("encode").indices.to_numpy().astype(np.int64)


def together(one: Ints, other: Ints) -> Ints:
    """The same for the pairs of two numbered columns."""
    return pd.factorize(one * (other.max() + 1) + other)[0]

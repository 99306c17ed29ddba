"""A small, fair draw of a table's rows, on which subjects and rules are looked for."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.seeds import derive, uniform

MOST_ROWS = 100_000
MOST_VALUES = 4_000_000
LONGEST_TEXT = 80  # characters; the rest of a longer one gives way to a hash


@dataclass(frozen=True)
class DiscoverySample:
    table: pa.Table
    tickets: Floats

    @staticmethod
    def share(rows: int, columns: int) -> float:
        return min(1.0, min(MOST_ROWS, MOST_VALUES / columns) / rows)

    @staticmethod
    def draw(rows: RowBatch, share: float) -> tuple[RowBatch, Floats]:
        """About this share of the rows, the same in every pass, and the tickets that put them in random order."""
        tickets = uniform(rows.identities, derive("probe"))
        return rows.filter(tickets < share), tickets[tickets < share]

    @staticmethod
    def of(rows: RowBatch, share: float) -> "DiscoverySample":
        drawn, tickets = DiscoverySample.draw(rows, share)
        return DiscoverySample(pa.table(list(map(_compact, drawn.batch.columns)), drawn.batch.schema.names), tickets)

    def merge(self, other: "DiscoverySample") -> "DiscoverySample":
        return DiscoverySample(pa.concat_tables([self.table, other.table]), np.r_[self.tickets, other.tickets])

    def shuffled(self) -> dict[str, pa.Array]:
        table = self.table.take(np.argsort(self.tickets))
        return {name: table[name].combine_chunks() for name in table.column_names}


def _compact(array: pa.Array) -> pa.Array:
    array = array.cast(values.value_type(array.type))
    if not values.is_text(array.type):
        return array
    is_long = pc.greater(pc.utf8_length(array), LONGEST_TEXT)
    if not pc.any(is_long).as_py():
        return array
    start, hashes = pc.utf8_slice_codeunits(array, 0, LONGEST_TEXT), pa.array(hash_each(array)).cast(array.type)
    return pc.if_else(is_long, pc.binary_join_element_wise(start, hashes, pa.scalar(" ", array.type)), array)


def numbered(array: pa.Array) -> Ints:
    """Each value's number among the different ones, null included."""
    return values.to_plain(array).dictionary_encode("encode").indices.to_numpy().astype(np.int64)


def together(one: Ints, other: Ints) -> Ints:
    """The same for the pairs of two numbered columns."""
    return pd.factorize(one * (other.max() + 1) + other)[0]

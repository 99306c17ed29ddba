"""The discovery sample: a small uniform sample of a table's rows, in which subjects and rules are searched."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.seeds import derive, uniform

MAX_ROWS = 100_000
MAX_VALUES = 4_000_000  # rows times columns
MAX_TEXT_LENGTH = 80  # a longer text is cut to this many characters, followed by a hash of the whole text


@dataclass(frozen=True)
class DiscoverySample:
    """The sampled rows of one batch, or of several batches after merging."""

    table: pa.Table
    priorities: Floats  # each row's fixed random number; the rows with the lowest are sampled

    @staticmethod
    def share(rows: int, columns: int) -> float:
        """Return the share of rows to sample from a table of this size."""
        return min(1.0, min(MAX_ROWS, MAX_VALUES / columns) / rows)

    @staticmethod
    def draw(rows: RowBatch, share: float) -> tuple[RowBatch, Floats]:
        """Return about `share` of the rows, and their priorities. Every pass draws the same rows."""
        priorities = uniform(rows.identities, derive("probe"))
        return rows.filter(priorities < share), priorities[priorities < share]

    @staticmethod
    def of(rows: RowBatch, share: float) -> "DiscoverySample":
        """Sample about `share` of a batch's rows, with dictionaries decoded and long texts shortened."""
        drawn, priorities = DiscoverySample.draw(rows, share)
        return DiscoverySample(pa.table(list(map(_compact, drawn.batch.columns)), drawn.batch.schema.names), priorities)

    def merge(self, other: "DiscoverySample") -> "DiscoverySample":
        return DiscoverySample(pa.concat_tables([self.table, other.table]), np.r_[self.priorities, other.priorities])

    def shuffled(self) -> dict[str, pa.Array]:
        """Return the columns by name, with the rows in the random order of their priorities."""
        table = self.table.take(np.argsort(self.priorities))
        return {name: table[name].combine_chunks() for name in table.column_names}


def _compact(array: pa.Array) -> pa.Array:
    """Decode a dictionary column, and shorten long texts in a way that keeps different texts different."""
    array = array.cast(values.value_type(array.type))
    if not values.is_text(array.type):
        return array
    is_long = pc.greater(pc.utf8_length(array), MAX_TEXT_LENGTH)
    if not pc.any(is_long).as_py():
        return array
    start = pc.utf8_slice_codeunits(array, 0, MAX_TEXT_LENGTH)
    hashes = pa.array(hash_column(array)).cast(array.type)
    return pc.if_else(is_long, pc.binary_join_element_wise(start, hashes, pa.scalar(" ", array.type)), array)


def factorize(array: pa.Array) -> Ints:
    """Return an integer code from 0 up for each row. Equal values get equal codes, and null counts as a value."""
    return values.to_plain(array).dictionary_encode("encode").indices.to_numpy().astype(np.int64)


def factorize_pairs(one: Ints, other: Ints) -> Ints:
    """Return an integer code from 0 up for each row's pair of codes in two `numbered` columns."""
    return pd.factorize(one * (other.max() + 1) + other)[0]

"""Hashes of values and rows that are the same in every process."""

from collections.abc import Iterable
from functools import reduce

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.seeds import mix

NULL_HASH = np.uint64(0x5BD1E995)


def hash_values(plain: pa.Array) -> Ints:
    """A 64-bit hash of each non-null value."""
    if pa.types.is_decimal(plain.type):
        plain = plain.cast(pa.string())
    return pd.util.hash_array(plain.to_numpy(zero_copy_only=False), categorize=False)


def hash_each(array: pa.Array) -> Ints:
    """The same for a column with nulls and repeats."""
    plain = values.to_plain(array)
    if (pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type)) and not plain.null_count:
        return hash_values(plain)  # numbers are hashed faster than their repeats are found
    encoded = plain.dictionary_encode()
    return np.append(hash_values(encoded.dictionary), NULL_HASH)[encoded.indices.fill_null(-1).to_numpy()]


def hash_rows(arrays: list[pa.Array]) -> Ints:
    return hash_together(map(hash_each, arrays))


def hash_together(columns: Iterable[Ints]) -> Ints:
    """One hash for each row, from the hashes of its columns."""
    return reduce(lambda hashes, column: mix(hashes, 0) + column, columns)

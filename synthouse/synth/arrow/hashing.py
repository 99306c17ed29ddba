"""64-bit hashes of values and rows that are the same in every process."""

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
    """Return the hash of each value of a plain array (see `values.to_plain`) that has no nulls."""
    if pa.types.is_decimal(plain.type):
        plain = plain.cast(pa.string())
    return pd.util.hash_array(plain.to_numpy(zero_copy_only=False), categorize=False)


def hash_column(array: pa.Array) -> Ints:
    """Return the hash of each value of a column of any modelled type. Null gets `NULL_HASH`."""
    plain = values.to_plain(array)
    if (pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type)) and not plain.null_count:
        return hash_values(plain)  # for numbers, hashing every row is faster than finding the distinct values first
    encoded = plain.dictionary_encode()
    return np.append(hash_values(encoded.dictionary), NULL_HASH)[encoded.indices.fill_null(-1).to_numpy()]


def hash_rows(arrays: list[pa.Array]) -> Ints:
    """Return one hash for each row of these columns."""
    return combine_hashes(map(hash_column, arrays))


def combine_hashes(columns: Iterable[Ints]) -> Ints:
    """Combine the hashes of several columns into one hash for each row. The order of the columns matters."""
    return reduce(lambda hashes, column: mix(hashes, 0) + column, columns)

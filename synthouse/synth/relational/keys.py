"""Compares keys across tables, which may store the same key in different types. A key has one or more columns."""

from collections.abc import Sequence
from typing import TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.errors import InputError
from synthouse.synth.rules.base import Columns

HASH = "[hash]"  # in both sides of a join, the column with the hash of each row's key

Rows: TypeAlias = pa.RecordBatch | Columns


def can_join(one: pa.DataType, other: pa.DataType) -> bool:
    """Return whether keys of these two types can match: both text, both whole numbers, or of one type."""

    def family(type: pa.DataType) -> object:
        if values.is_text(type) or type == pa.uuid():
            return "text"
        return "whole" if values.max_exact_integer(type) else values.value_type(type)

    return family(one) == family(other)


def comparable(keys: pa.Array) -> pa.Array:
    """Return the keys in a type in which equal keys hash alike: whole numbers become 64-bit integers.

    That includes floats, with NaN as null, because pandas stores whole numbers as floats once one is missing. A float
    with a fraction becomes the integer that has its bits, so that it matches nothing but itself.
    """
    plain = values.to_plain(keys)
    if pa.types.is_floating(plain.type):
        plain = pc.if_else(pc.is_nan(plain), None, plain)
        is_whole = pc.and_(pc.equal(pc.floor(plain), plain), pc.less(pc.abs(plain), 2.0**63))
        return pc.if_else(is_whole, plain.cast(pa.int64(), safe=False), plain.view(pa.int64()))
    return plain.cast(pa.int64(), safe=False) if values.max_exact_integer(plain.type) else plain


def key_hashes(rows: Rows, key: Sequence[str]) -> Ints:
    """Return the hash of each row's key. Null hashes like a value."""
    return hash_rows([comparable(rows[name]) for name in key])


def has_key(rows: Rows, key: Sequence[str]) -> Flags:
    """Return the rows in which no part of the key is null. As in SQL, the others refer to and repeat nothing."""
    return np.logical_and.reduce([~values.nulls(comparable(rows[name])) for name in key])


def hashed_keys(rows: Rows, key: Sequence[str]) -> pa.Array:
    """Return a `HASH` column for these rows, which is null where a row has no key."""
    return pa.array(key_hashes(rows, key), mask=~has_key(rows, key))


def positions_in(parents: pa.RecordBatch, hashes: pa.Array) -> pa.Array:
    """Return the position of the first parent whose `HASH` is each of these, or null."""
    return pc.index_in(hashes, parents[HASH], skip_nulls=True)


def as_reference(keys: pa.Array, field: pa.Field) -> pa.Array:
    """Cast a parent's keys to the type of the foreign key `field` that refers to them."""
    try:
        return values.from_plain(values.to_plain(keys).cast(values.plain_type(field.type)), field.type)
    except pa.ArrowInvalid:  # its message quotes the value
        raise InputError(f"Column {field.name!r} has type {field.type}, too narrow for its parent's keys.") from None

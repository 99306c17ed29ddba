"""Compares keys across tables, which may store the same key in different types."""

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.errors import InputError


def can_join(one: pa.DataType, other: pa.DataType) -> bool:
    """Return whether keys of these two types can match: both text, both whole numbers, or of one type."""

    def family(type: pa.DataType) -> object:
        if values.is_text(type) or type == pa.uuid():
            return "text"
        return "whole" if values.max_exact_integer(type) else values.value_type(type)

    return family(one) == family(other)


def comparable(keys: pa.Array) -> pa.Array:
    """Return the keys in a type in which equal keys hash alike: whole numbers become 64-bit integers.

    That includes floats, with NaN as null, because pandas stores whole numbers as floats once one is missing.
    """
    plain = values.to_plain(keys)
    if pa.types.is_floating(plain.type):
        plain = pc.if_else(pc.is_nan(plain), None, plain)
    return plain.cast(pa.int64(), safe=False) if values.max_exact_integer(plain.type) else plain


def present_hashes(keys: pa.Array) -> tuple[Ints, Ints]:
    """Return the positions of the keys that are not null, and their hashes."""
    keys = comparable(keys)
    return pc.indices_nonzero(keys.is_valid()).to_numpy().astype("int64"), hash_values(keys.drop_null())


def as_reference(keys: pa.Array, field: pa.Field) -> pa.Array:
    """Cast a parent's keys to the type of the foreign key `field` that refers to them."""
    try:
        return values.from_plain(values.to_plain(keys).cast(values.plain_type(field.type)), field.type)
    except pa.ArrowInvalid:  # its message quotes the value
        raise InputError(f"Column {field.name!r} has type {field.type}, too narrow for its parent's keys.") from None

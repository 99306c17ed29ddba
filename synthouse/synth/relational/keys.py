"""Keys as they are compared across tables, whose types for one key may differ."""

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.errors import InputError


def can_join(one: pa.DataType, other: pa.DataType) -> bool:
    def family(type: pa.DataType) -> object:
        is_text = values.is_text(type) or type == pa.uuid()
        return "text" if is_text else "whole" if values.largest_whole(type) else values.value_type(type)

    return family(one) == family(other)


def comparable(keys: pa.Array) -> pa.Array:
    """Whole numbers become 64-bit integers. pandas stores them as floats once one is missing."""
    plain = values.to_plain(keys)
    if pa.types.is_floating(plain.type):
        plain = pc.if_else(pc.is_nan(plain), None, plain)
    return plain.cast(pa.int64(), safe=False) if values.largest_whole(plain.type) else plain


def present_hashes(keys: pa.Array) -> tuple[Ints, Ints]:
    """The places of the keys that are not null, and their hashes."""
    keys = comparable(keys)
    return pc.indices_nonzero(keys.is_valid()).to_numpy().astype("int64"), hash_values(keys.drop_null())


def as_reference(keys: pa.Array, field: pa.Field) -> pa.Array:
    """A parent's keys, in the type of the column that refers to them."""
    try:
        return values.from_plain(values.to_plain(keys).cast(values.plain_type(field.type)), field.type)
    except pa.ArrowInvalid:  # its message quotes the value
        raise InputError(f"Column {field.name!r} has type {field.type}, too narrow for its parent's keys.") from None

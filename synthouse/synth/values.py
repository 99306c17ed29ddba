"""Arrow's many types, reduced to a few plain ones and restored.

Plain values are booleans, strings, 64-bit numbers or wide decimals. Dates and times count their unit, and a decimal
of up to 18 digits counts its last digit, so both are exact integers.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Floats

INT64_DIGITS = 18


def _held(type: pa.DataType) -> pa.DataType:
    return type.value_type if pa.types.is_dictionary(type) else type


def is_text(type: pa.DataType) -> bool:
    return _held(type) in (pa.string(), pa.large_string(), pa.string_view())


def is_time(type: pa.DataType) -> bool:
    return pa.types.is_temporal(_held(type)) and not pa.types.is_interval(_held(type))


def is_number(type: pa.DataType) -> bool:
    held = _held(type)
    return pa.types.is_integer(held) or pa.types.is_floating(held) or pa.types.is_decimal(held) or is_time(held)


def is_modelled(type: pa.DataType) -> bool:
    return is_text(type) or is_number(type) or _held(type) in (pa.bool_(), pa.null())


def plain_type(type: pa.DataType) -> pa.DataType:
    held = _held(type)
    if is_text(held) or held == pa.null():
        return pa.large_string()
    if pa.types.is_floating(held):
        return pa.float64()
    if held in (pa.bool_(), pa.uint64()) or (pa.types.is_decimal(held) and held.precision > INT64_DIGITS):
        return held
    return pa.int64()


def with_room_for(distinct: int, type: pa.DataType) -> pa.DataType:
    """Each file has a dictionary of its own, so together they can hold more values than the index type counts."""
    if pa.types.is_dictionary(type) and distinct > np.iinfo(type.index_type.to_pandas_dtype()).max:
        return pa.dictionary(pa.int32(), type.value_type, type.ordered)
    return type


def _counter(type: pa.DataType) -> pa.DataType:
    return pa.int32() if type.bit_width == 32 else pa.int64()


def to_plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    held, plain = _held(array.type), plain_type(array.type)
    if isinstance(array, pa.ChunkedArray):
        return pa.concat_arrays([pa.array([], plain), *map(to_plain, array.chunks)])
    array = array.cast(held)
    if is_time(held):
        array = array.view(_counter(held))
    elif pa.types.is_decimal(held) and plain == pa.int64():
        array = array.cast(pa.decimal64(INT64_DIGITS, held.scale)).view(plain)
    elif plain == pa.float64():
        # Hashing goes by bits, so -0.0 becomes 0.0 and every NaN the same NaN.
        array = pc.add(array.cast(plain), 0.0)
        array = pc.if_else(pc.is_nan(array), np.nan, array)
    return array.cast(plain)


def from_plain(array: pa.Array, type: pa.DataType) -> pa.Array:
    held = _held(type)
    if held == pa.null():
        array = pa.nulls(len(array))
    elif is_time(held):
        array = array.cast(_counter(held)).view(held)
    elif pa.types.is_decimal(held) and array.type == pa.int64():
        array = array.view(pa.decimal64(INT64_DIGITS, held.scale))
    array = array.cast(held)
    if pa.types.is_dictionary(type):
        encoded = array.dictionary_encode()
        return pa.DictionaryArray.from_arrays(
            encoded.indices.cast(type.index_type), encoded.dictionary, ordered=type.ordered
        )
    return array


def to_numbers(plain: pa.Array) -> Floats:
    """Null becomes NaN."""
    if pa.types.is_decimal(plain.type):
        plain = plain.cast(pa.string())  # the direct cast can miss the nearest float
    return plain.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def to_json(plain: pa.Array) -> list[str | None]:
    """Arrow's own spelling reads back exactly, which JSON's numbers do not."""
    return plain.cast(pa.large_string()).to_pylist()


def from_json(spelled: list[str | None], type: pa.DataType) -> pa.Array:
    return pa.array(spelled, pa.large_string()).cast(plain_type(type))

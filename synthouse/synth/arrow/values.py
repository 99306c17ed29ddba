"""Converts Arrow's many types to a few plain ones, and back.

*Plain* values are booleans, strings, 64-bit numbers, or decimals of more than 18 digits. A date or a time becomes a
count of its unit, and a decimal of up to 18 digits becomes a count of its last digit (19.99 becomes 1999), so both are
exact integers. A dictionary column becomes its values.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats

INT64_DIGITS = 18  # every number with this many digits fits in an int64


def value_type(type: pa.DataType) -> pa.DataType:
    """Return the type of a dictionary's values, or the type itself if it is not a dictionary."""
    return type.value_type if pa.types.is_dictionary(type) else type


def is_text(type: pa.DataType) -> bool:
    return value_type(type) in (pa.string(), pa.large_string(), pa.string_view())


def is_time(type: pa.DataType) -> bool:
    """Return whether the type holds dates, timestamps, times of day or durations."""
    return pa.types.is_temporal(value_type(type)) and not pa.types.is_interval(value_type(type))


def is_number(type: pa.DataType) -> bool:
    """Return whether the type's plain values are numbers. This includes dates and times."""
    type = value_type(type)
    return pa.types.is_integer(type) or pa.types.is_floating(type) or pa.types.is_decimal(type) or is_time(type)


def is_date(type: pa.DataType) -> bool:
    """Return whether the type holds dates or timestamps, and not times of day or durations."""
    return pa.types.is_date(type) or pa.types.is_timestamp(type)


def units_a_day(type: pa.DataType) -> int:
    """Return how many units of a date or time type make one day."""
    if type == pa.date32():
        return 1
    return 86_400 * {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}["ms" if type == pa.date64() else type.unit]


def max_exact_integer(type: pa.DataType) -> int | None:
    """Return the number up to which the type holds every whole number exactly.

    Return None for any type other than an integer, a float or a decimal of scale 0.
    """
    type = value_type(type)
    if pa.types.is_integer(type):
        return int(np.iinfo(type.to_pandas_dtype()).max)
    if pa.types.is_floating(type):
        return 2 ** int(np.finfo(type.to_pandas_dtype()).nmant + 1)
    return 10**type.precision - 1 if pa.types.is_decimal(type) and type.scale == 0 else None


def is_modelled(type: pa.DataType) -> bool:
    """Return whether columns of this type are modelled as one column. Nested and binary values are not."""
    return is_text(type) or is_number(type) or value_type(type) in (pa.bool_(), pa.null())


def plain_type(type: pa.DataType) -> pa.DataType:
    """Return the type that `to_plain` gives a column of this type."""
    inner = value_type(type)
    if is_text(inner) or inner == pa.null():
        return pa.large_string()
    if pa.types.is_floating(inner):
        return pa.float64()
    if inner in (pa.bool_(), pa.uint64()) or (pa.types.is_decimal(inner) and inner.precision > INT64_DIGITS):
        return inner
    return pa.int64()


def with_index_for(distinct: int, type: pa.DataType) -> pa.DataType:
    """Return the type, with a 32-bit index if it is a dictionary whose index cannot count `distinct` values.

    Each file has a dictionary of its own, so a table's files together can hold more values than the index type counts.
    """
    if pa.types.is_dictionary(type) and distinct > np.iinfo(type.index_type.to_pandas_dtype()).max:
        return pa.dictionary(pa.int32(), type.value_type, type.ordered)
    return type


def _integer_type(type: pa.DataType) -> pa.DataType:
    """Return the integer type that has the same width as a date or time type."""
    return pa.int32() if type.bit_width == 32 else pa.int64()


def to_plain(array: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Convert a column to one array of plain values."""
    inner, plain = value_type(array.type), plain_type(array.type)
    if isinstance(array, pa.ChunkedArray):
        return pa.concat_arrays([pa.array([], plain), *map(to_plain, array.chunks)])
    array = array.cast(inner)
    if is_time(inner):
        array = array.view(_integer_type(inner))
    elif pa.types.is_decimal(inner) and plain == pa.int64():
        array = array.cast(pa.decimal64(INT64_DIGITS, inner.scale)).view(plain)
    elif plain == pa.float64():
        # Values are hashed by their bits, so turn -0.0 into 0.0 and every NaN into the same NaN.
        array = pc.add(array.cast(plain), 0.0)
        array = pc.if_else(pc.is_nan(array), np.nan, array)
    return array.cast(plain)


def from_plain(array: pa.Array, type: pa.DataType) -> pa.Array:
    """Convert plain values back to a column of `type`. This is the inverse of `to_plain`."""
    inner = value_type(type)
    if inner == pa.null():
        array = pa.nulls(len(array))
    elif is_time(inner):
        array = array.cast(_integer_type(inner)).view(inner)
    elif pa.types.is_decimal(inner) and array.type == pa.int64():
        # Clip, because eighteen nines that have passed through a float round up to nineteen digits.
        largest = 10**inner.precision - 1
        array = pc.min_element_wise(pc.max_element_wise(array, -largest, skip_nulls=False), largest, skip_nulls=False)
        array = array.view(pa.decimal64(INT64_DIGITS, inner.scale))
    array = array.cast(inner)
    if pa.types.is_dictionary(type):
        encoded = array.dictionary_encode()
        return pa.DictionaryArray.from_arrays(
            encoded.indices.cast(type.index_type), encoded.dictionary, ordered=type.ordered
        )
    return array


def to_numbers(plain: pa.Array) -> Floats:
    """Convert plain numbers to float64. Null becomes NaN."""
    if pa.types.is_decimal(plain.type):
        plain = plain.cast(pa.string())  # the direct cast can miss the nearest float
    return plain.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)


def to_comparable(array: pa.Array) -> Floats:
    """Convert a column to floats that compare across types. Null becomes NaN.

    Decimals get their real value, and dates and timestamps become seconds since 1970.
    """
    return numbers_to_comparable(to_numbers(to_plain(array)), array.type)


def numbers_to_comparable(numbers: Floats, type: pa.DataType) -> Floats:
    """Convert the plain numbers of a column of `type` to the scale of `to_comparable`."""
    type = value_type(type)
    if is_date(type):
        return numbers * 86_400 if type == pa.date32() else numbers / (units_a_day(type) // 86_400)
    return numbers / 10**type.scale if pa.types.is_decimal(type) and type.precision <= INT64_DIGITS else numbers


def real_unit(type: pa.DataType) -> float:
    """Return the size of one plain number of this type: a decimal's last digit, or a time's unit in seconds."""
    type = value_type(type)
    if is_time(type):
        return 86_400 / units_a_day(type)
    return 10.0**-type.scale if pa.types.is_decimal(type) and type.precision <= INT64_DIGITS else 1


def to_real_units(array: pa.Array) -> Floats:
    """Convert a column as `to_comparable` does, but with times of day and durations in seconds too."""
    type, numbers = value_type(array.type), to_comparable(array)
    return numbers / round(1 / real_unit(type)) if is_time(type) and not is_date(type) else numbers


def nulls(array: pa.Array) -> Flags:
    """Return a mask of the null rows."""
    return array.is_null().to_numpy(zero_copy_only=False)


def with_nulls(array: pa.Array, where: Flags) -> pa.Array:
    """Return the array with null in the rows for which `where` is true."""
    return array.take(pa.array(np.arange(len(array)), mask=where))


def fill_nulls_randomly(array: pa.Array, rng: np.random.Generator) -> pa.Array:
    """Replace each null with the value of a random non-null row, so that an engine learns nothing from it.

    An array that is all null is returned as it is.
    """
    if array.null_count in (0, len(array)):
        return array
    missing, rows = nulls(array), np.arange(len(array))
    rows[missing] = rng.choice(rows[~missing], array.null_count)
    return array.take(rows)


def to_json(plain: pa.Array) -> list[str | None]:
    """Format plain values as strings for a JSON file. Arrow's text reads back exactly, which JSON's numbers do not."""
    return plain.cast(pa.large_string()).to_pylist()


def from_json(texts: list[str | None], type: pa.DataType) -> pa.Array:
    """Parse the output of `to_json` into the plain values of a column of `type`."""
    return pa.array(texts, pa.large_string()).cast(plain_type(type))

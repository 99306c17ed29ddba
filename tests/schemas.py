"""Hypothesis strategies for every Arrow type that is modelled, and for tables of them."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
from hypothesis import strategies as st


def integers(type):
    limits = np.iinfo(type.to_pandas_dtype())
    return type, st.integers(int(limits.min), int(limits.max))


def decimals(type):
    limit = 10**type.precision - 1
    return type, st.integers(-limit, limit).map(lambda digits: Decimal(f"{digits}e-{type.scale}"))


INSTANTS = st.datetimes(datetime.datetime(1900, 1, 1), datetime.datetime(2200, 1, 1))
TYPES = [
    *map(integers, [pa.int8(), pa.int16(), pa.int32(), pa.int64(), pa.uint8(), pa.uint16(), pa.uint32(), pa.uint64()]),
    *map(decimals, [pa.decimal128(9, 2), pa.decimal128(18, 0), pa.decimal128(38, 10), pa.decimal256(50, 4)]),
    (pa.float16(), st.floats(width=16).map(np.float16)),
    (pa.float32(), st.floats(width=32)),
    (pa.float64(), st.floats()),
    (pa.bool_(), st.booleans()),
    *((type, st.text()) for type in [pa.string(), pa.large_string()]),
    (pa.dictionary(pa.int32(), pa.string()), st.text()),
    (pa.date32(), st.dates()),
    (pa.time64("us"), st.times()),
    (pa.time64("ns"), st.integers(0, 86_400 * 10**9 - 1)),
    (pa.time32("ms"), st.integers(0, 86_399_999)),
    (pa.duration("s"), st.integers(-(10**9), 10**9)),
    (pa.timestamp("ns"), st.integers(-(9 * 10**18), 9 * 10**18)),
    (pa.timestamp("ms", "+05:30"), st.integers(0, 253_402_214_400_000)),
    (pa.timestamp("us", "America/Sao_Paulo"), INSTANTS),
]


@st.composite
def leaves(draw, rows):
    """From constant to all different, with one value common enough to be stored."""
    type, elements = draw(st.sampled_from([*TYPES, (pa.uuid(), st.uuids().map(lambda value: value.bytes))]))
    choices = pa.array(draw(st.lists(elements, min_size=1, max_size=40)), type)
    picks = np.random.default_rng(draw(st.integers(0, 99))).integers(len(choices), size=rows)
    return choices.take(np.where(np.arange(rows) % 4, picks, 0))


@st.composite
def columns(draw, rows, depth=2):
    """A field's type, whether it is nullable, and its values."""
    is_nullable = draw(st.booleans())
    nulls = np.random.default_rng(draw(st.integers(0, 99))).random(rows) < is_nullable * draw(
        st.sampled_from([0, 0.2, 1])
    )
    if depth and draw(st.integers(0, 4)) == 4:
        children = draw(tables(rows, depth - 1))
        return is_nullable, pa.StructArray.from_arrays(
            [each.chunk(0) for each in children.columns], fields=children.schema, mask=pa.array(nulls)
        )
    return is_nullable, draw(leaves(rows)).take(pa.array(np.arange(rows), mask=nulls))


@st.composite
def tables(draw, rows, depth=2):
    names = st.sampled_from(["a", "A", "b `c`", "größe", "id", "user_id", "email", "day", "month", "0"])
    drawn = draw(st.dictionaries(names, columns(rows, depth), min_size=1, max_size=5))
    schema = pa.schema(pa.field(name, array.type, nullable) for name, (nullable, array) in drawn.items())
    return pa.Table.from_arrays([array for _, array in drawn.values()], schema=schema)

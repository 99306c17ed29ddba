"""The types in which statements see a table's columns. Spark lacks several of Arrow's."""

import pyarrow as pa

from synthouse.synth.arrow import values

MAX_DECIMAL_DIGITS = 38


def sql_type(type: pa.DataType) -> pa.DataType:
    """Return the nearest type that both DuckDB and Spark have. Arrow can cast to it."""
    type = values.value_type(type)
    if pa.types.is_struct(type):
        return pa.struct([(field.name, sql_type(field.type)) for field in type])
    if pa.types.is_map(type):
        return pa.map_(sql_type(type.key_type), sql_type(type.item_type))
    if pa.types.is_nested(type):
        return pa.list_(sql_type(type.value_type))
    if pa.types.is_integer(type):
        wide = {pa.uint64(): pa.decimal128(20), pa.uint32(): pa.int64(), pa.int64(): pa.int64()}
        return wide.get(type, pa.int32())
    if pa.types.is_decimal(type):
        return pa.decimal128(type.precision, type.scale) if type.precision <= MAX_DECIMAL_DIGITS else pa.float64()
    if pa.types.is_floating(type):
        return pa.float64() if type == pa.float64() else pa.float32()
    if pa.types.is_timestamp(type):
        return pa.timestamp("us", type.tz and "UTC")
    if pa.types.is_date(type):
        return pa.date32()
    if pa.types.is_duration(type):
        return pa.duration("us")
    if values.is_text(type) or pa.types.is_time(type) or type == pa.null():
        return pa.string()
    return type if type == pa.bool_() else pa.binary()


def sql_schema(schema: pa.Schema) -> pa.Schema:
    return pa.schema([(field.name, sql_type(field.type)) for field in schema])

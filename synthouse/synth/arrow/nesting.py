"""Between a table as it is stored and the flat columns that are modelled.

A struct's field is the column `struct.field`. A nullable struct is also a column itself, true where the struct is not
null. A UUID is its usual text.
"""

from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values

HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
UUID_HYPHENS = [8, 12, 16, 20]


def flat_field(name: str, field: pa.Field, in_nullable: bool) -> pa.Field:
    """What a leaf, or a struct's presence, is modelled as."""
    type = pa.bool_() if pa.types.is_struct(field.type) else pa.string() if field.type == pa.uuid() else field.type
    return field.with_name(name).with_type(type).with_nullable(field.nullable or in_nullable)


def flatten(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    def walk(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        if pa.types.is_struct(array.type):
            yield name, pc.if_else(array.is_valid(), True, None)
            for field, child in zip(array.type, array.flatten(), strict=True):
                yield from walk(f"{name}.{field.name}", child)
        else:
            yield name, _spell_uuids(array) if array.type == pa.uuid() else array

    columns = dict(pair for top in zip(batch.schema.names, batch.columns, strict=True) for pair in walk(*top))
    return pa.RecordBatch.from_arrays([columns[field.name].cast(field.type) for field in schema], schema=schema)


def nest(columns: Mapping[str, pa.Array], schema: pa.Schema, rows: int) -> pa.RecordBatch:
    """A field that has no column is blank."""

    def build(name: str, field: pa.Field) -> pa.Array:
        if not pa.types.is_struct(field.type):
            if name not in columns:
                return pa.repeat(blank_value(field), rows)
            return _pack_uuids(columns[name]) if field.type == pa.uuid() else columns[name].cast(field.type)
        if field.nullable and name not in columns:
            return pa.nulls(rows, field.type)
        children = {child: build(f"{name}.{child.name}", child) for child in field.type}
        missing = values.nulls(columns[name]) if field.nullable else np.zeros(rows, bool)
        for child, array in children.items():
            if array.null_count and not child.nullable:  # only a null struct can lack a required field
                missing |= values.nulls(array)
                children[child] = _declared_valid(array)
        return pa.StructArray.from_arrays(list(children.values()), fields=list(children), mask=pa.array(missing))

    return pa.RecordBatch.from_arrays([build(field.name, field) for field in schema], schema=schema)


def flat_names(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    for field in fields:
        yield prefix + field.name
        if pa.types.is_struct(field.type):
            yield from flat_names(field.type, f"{prefix}{field.name}.")


def nullable_structs(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from [prefix + field.name] * field.nullable
            yield from nullable_structs(field.type, f"{prefix}{field.name}.")


def retyped(field: pa.Field, flat: Mapping[str, pa.Field], prefix: str = "") -> pa.Field:
    """With the types that its flat columns ended up with, where a dictionary needed a wider index."""
    name = prefix + field.name
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([retyped(child, flat, f"{name}.") for child in field.type]))
    return field.with_type(flat[name].type) if pa.types.is_dictionary(field.type) and name in flat else field


def blank_value(field: pa.Field) -> pa.Scalar | None:
    """Null, or else empty. None if the field allows neither."""
    if field.nullable:
        return pa.nulls(1, field.type)[0]
    if field.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pa.scalar("", field.type)
    is_list = pa.types.is_list(field.type) or pa.types.is_large_list(field.type) or pa.types.is_map(field.type)
    return pa.scalar([], field.type) if is_list else None


def _declared_valid(array: pa.Array) -> pa.Array:
    """Parquet's writer refuses a null in a required field, even under a null struct, where it writes no value."""
    if pa.types.is_struct(array.type):
        return pa.StructArray.from_arrays([array.field(i) for i in range(len(array.type))], fields=list(array.type))
    if array.type == pa.uuid():
        return array.storage.fill_null(bytes(16)).cast(array.type)
    plain = values.to_plain(array)
    filler = pa.scalar(0, pa.int8()).cast(plain.type) if array.null_count == len(array) else plain.drop_null()[0]
    return values.from_plain(plain.fill_null(filler), array.type)


def _bytes_of(fixed: pa.Array) -> np.ndarray:
    width = fixed.type.byte_width
    return np.frombuffer(fixed.buffers()[1] or b"", np.uint8, len(fixed) * width, fixed.offset * width).reshape(
        -1, width
    )


def as_binary(matrix: np.ndarray) -> pa.Array:
    """[rows, width] of bytes, as one value a row."""
    buffer = pa.py_buffer(np.ascontiguousarray(matrix, np.uint8))
    return pa.Array.from_buffers(pa.binary(matrix.shape[1]), len(matrix), [None, buffer])


def _spell_uuids(uuids: pa.Array) -> pa.Array:
    octets = _bytes_of(uuids.storage)
    digits = HEX[np.stack([octets >> 4, octets & 15], axis=2).reshape(-1, 32)]
    text = as_binary(np.insert(digits, UUID_HYPHENS, ord("-"), axis=1)).cast(pa.binary()).cast(pa.string())
    return values.with_nulls(text, values.nulls(uuids))


def _pack_uuids(text: pa.Array) -> pa.Array:
    digits = pc.replace_substring(text, "-", "").fill_null("0" * 32).cast(pa.binary(32))
    nibbles = np.searchsorted(HEX, _bytes_of(digits))
    return values.with_nulls(as_binary(nibbles[:, ::2] << 4 | nibbles[:, 1::2]), values.nulls(text)).cast(pa.uuid())

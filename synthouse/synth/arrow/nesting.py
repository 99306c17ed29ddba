"""Converts between a table as it is stored, with structs and UUIDs, and the flat columns that are modelled.

A struct's field becomes the flat column `struct.field`. A nullable struct also becomes a column itself, which is true
where the struct is present and null elsewhere. A UUID becomes its usual text. A list or a map becomes the parts of
its `Layout`.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values

HEX = np.frombuffer(b"0123456789abcdef", np.uint8)
UUID_HYPHENS = [8, 12, 16, 20]  # the hex digits before which a UUID has a hyphen


class Layout(Protocol):
    """Spreads a list or a map over several columns, its parts. `conversion.collections` implements it."""

    @property
    def parts(self) -> list[pa.Field]: ...

    def unpack(self, array: pa.Array) -> list[pa.Array]: ...

    def pack(self, parts: list[pa.Array]) -> pa.Array: ...


Layouts = Mapping[str, Layout]  # by the flat name of the list or map
NO_LAYOUTS: Layouts = {}


def is_collection(type: pa.DataType) -> bool:
    """Return whether the type is a list or a map."""
    kinds = pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list, pa.types.is_map
    return any(is_kind(type) for is_kind in kinds)


def flat_field(name: str, field: pa.Field, in_nullable: bool) -> pa.Field:
    """Return the flat field that models a leaf field, or the presence of a struct.

    `in_nullable` says that the field lies inside a nullable struct, which makes its flat column nullable too.
    """
    if pa.types.is_struct(field.type):
        type = pa.bool_()
    elif field.type == pa.uuid():
        type = pa.string()
    else:
        type = field.type
    return field.with_name(name).with_type(type).with_nullable(field.nullable or in_nullable)


def flat_columns(batch: pa.RecordBatch, layouts: Layouts = NO_LAYOUTS) -> dict[str, pa.Array]:
    """Return all flat columns of a stored batch. A list or a map without a layout stays one column."""

    def walk(name: str, array: pa.Array) -> Iterator[tuple[str, pa.Array]]:
        if pa.types.is_struct(array.type):
            yield name, pc.if_else(array.is_valid(), True, None)
            for field, child in zip(array.type, array.flatten(), strict=True):
                yield from walk(f"{name}.{field.name}", child)
        elif name in layouts:
            for field, part in zip(layouts[name].parts, layouts[name].unpack(array), strict=True):
                yield from walk(field.name, part)
        else:
            yield name, _format_uuids(array) if array.type == pa.uuid() else array

    return dict(pair for top in zip(batch.schema.names, batch.columns, strict=True) for pair in walk(*top))


def flatten(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Return the flat columns that `schema` lists, taken from a stored batch and cast to the types in `schema`."""
    columns = flat_columns(batch)
    return pa.RecordBatch.from_arrays([columns[field.name].cast(field.type) for field in schema], schema=schema)


def nest(
    columns: Mapping[str, pa.Array], schema: pa.Schema, rows: int, layouts: Layouts = NO_LAYOUTS
) -> pa.RecordBatch:
    """Build a batch of the stored `schema` from flat columns. A field without a column gets its `blank_value`."""

    def build(name: str, field: pa.Field) -> pa.Array:
        if name in layouts:
            return layouts[name].pack([build(part.name, part) for part in layouts[name].parts])
        if not pa.types.is_struct(field.type):
            if name not in columns:
                return pa.repeat(blank_value(field), rows)
            return _parse_uuids(columns[name]) if field.type == pa.uuid() else columns[name].cast(field.type)
        if field.nullable and name not in columns:
            return pa.nulls(rows, field.type)
        children = {child: build(f"{name}.{child.name}", child) for child in field.type}
        missing = values.nulls(columns[name]) if field.nullable else np.zeros(rows, bool)
        for child, array in children.items():
            if array.null_count and not child.nullable:  # a null in a required field makes the struct null
                missing |= values.nulls(array)
                children[child] = _fill_required(array)
        return pa.StructArray.from_arrays(list(children.values()), fields=list(children), mask=pa.array(missing))

    return pa.RecordBatch.from_arrays([build(field.name, field) for field in schema], schema=schema)


def flat_names(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    """Yield the dotted name of every field at any depth, including the structs themselves."""
    for field in fields:
        yield prefix + field.name
        if pa.types.is_struct(field.type):
            yield from flat_names(field.type, f"{prefix}{field.name}.")


def leaves(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[pa.Field]:
    """Yield every field at any depth that is not a struct, under its dotted name and with its stored type."""
    for field in fields:
        if pa.types.is_struct(field.type):
            yield from leaves(field.type, f"{prefix}{field.name}.")
        else:
            yield field.with_name(prefix + field.name)


def plain_field(field: pa.Field) -> pa.Field:
    """Return a leaf as other tables see it: nullable, without a dictionary, and with all text as strings."""
    type = values.value_type(flat_field(field.name, field, True).type)
    return pa.field(field.name, pa.string() if values.is_text(type) else type)


def plain_schema(fields: Iterable[pa.Field]) -> pa.Schema:
    """Return the top-level columns that other tables can read: those that hold single values, as `plain_field`s."""
    plain = (plain_field(field) for field in fields if not pa.types.is_struct(field.type))
    return pa.schema(field for field in plain if values.is_modelled(field.type) and field.type != pa.null())


def nullable_structs(fields: Iterable[pa.Field], prefix: str = "") -> Iterator[str]:
    """Yield the dotted name of every nullable struct at any depth."""
    for field in fields:
        if pa.types.is_struct(field.type):
            if field.nullable:
                yield prefix + field.name
            yield from nullable_structs(field.type, f"{prefix}{field.name}.")


def retyped(field: pa.Field, flat: Mapping[str, pa.Field], prefix: str = "") -> pa.Field:
    """Return a stored field with the dictionary types of its flat columns, whose index may have been widened."""
    name = prefix + field.name
    if pa.types.is_struct(field.type):
        return field.with_type(pa.struct([retyped(child, flat, f"{name}.") for child in field.type]))
    if not (pa.types.is_dictionary(field.type) and name in flat):
        return field
    is_spelled = not pa.types.is_dictionary(flat[name].type)
    return field.with_type(values.with_index_for(2**31 - 1, field.type) if is_spelled else flat[name].type)


def blank_value(field: pa.Field) -> pa.Scalar | None:
    """Return the value of a blank column: null, or else an empty value. Return None if the field allows neither."""
    if field.nullable:
        return pa.nulls(1, field.type)[0]
    if field.type in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary()):
        return pa.scalar("", field.type)
    is_list = pa.types.is_list(field.type) or pa.types.is_large_list(field.type) or pa.types.is_map(field.type)
    return pa.scalar([], field.type) if is_list else None


def _fill_required(array: pa.Array) -> pa.Array:
    """Return the column of a required field with an arbitrary value in place of each null.

    Parquet's writer refuses a null in a required field even under a null struct, where it writes no value.
    """
    if pa.types.is_struct(array.type):
        return pa.StructArray.from_arrays([array.field(i) for i in range(len(array.type))], fields=list(array.type))
    if array.type == pa.uuid():
        return array.storage.fill_null(bytes(16)).cast(array.type)
    plain = values.to_plain(array)
    filler = pa.scalar(0, pa.int8()).cast(plain.type) if array.null_count == len(array) else plain.drop_null()[0]
    return values.from_plain(plain.fill_null(filler), array.type)


def _bytes_of(fixed: pa.Array) -> np.ndarray:
    """Return a fixed-size binary array as a matrix of bytes: [rows, width]."""
    width = fixed.type.byte_width
    octets = np.frombuffer(fixed.buffers()[1] or b"", np.uint8, len(fixed) * width, fixed.offset * width)
    return octets.reshape(-1, width)


def as_binary(matrix: np.ndarray) -> pa.Array:
    """Return a matrix of bytes, [rows, width], as a fixed-size binary array with one value for each row."""
    buffer = pa.py_buffer(np.ascontiguousarray(matrix, np.uint8))
    return pa.Array.from_buffers(pa.binary(matrix.shape[1]), len(matrix), [None, buffer])


def _format_uuids(uuids: pa.Array) -> pa.Array:
    octets = _bytes_of(uuids.storage)
    digits = HEX[np.stack([octets >> 4, octets & 15], axis=2).reshape(-1, 32)]
    text = as_binary(np.insert(digits, UUID_HYPHENS, ord("-"), axis=1)).cast(pa.binary()).cast(pa.string())
    return values.with_nulls(text, values.nulls(uuids))


def _parse_uuids(text: pa.Array) -> pa.Array:
    digits = pc.replace_substring(text, "-", "").fill_null("0" * 32).cast(pa.binary(32))
    nibbles = np.searchsorted(HEX, _bytes_of(digits))
    return values.with_nulls(as_binary(nibbles[:, ::2] << 4 | nibbles[:, 1::2]), values.nulls(text)).cast(pa.uuid())

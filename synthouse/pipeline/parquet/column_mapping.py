"""Finds a lake's columns in its files. A file keeps the names that the columns had when it was written."""

import pyarrow as pa

from synthouse.synth.arrow.representation import children_of, with_children
from synthouse.synth.storage.documents import Record

FIELD_ID = b"PARQUET:field_id"


class MappedColumn(Record):
    """A column of a Delta or Iceberg table, or a field within one."""

    name: str
    id: int | None = None  # it identifies the column in files that have ids
    stored_names: list[str]  # they identify it in any other file
    children: list["MappedColumn"] = []  # noqa: RUF012


def field_id(field: pa.Field) -> int | None:
    text = (field.metadata or {}).get(FIELD_ID)
    return None if text is None else int(text)


def current_fields(stored: pa.Schema | pa.StructType, mapping: list[MappedColumn] | None) -> dict[str, pa.Field]:
    """Return a file's fields by their stored names, each with today's names. Those that were dropped are left out."""
    if mapping is None:
        return {field.name: field for field in stored}
    by_id = {column.id: column for column in mapping if column.id is not None}
    by_name = {name.lower(): column for column in mapping for name in column.stored_names}
    by_name |= {name: column for column in mapping for name in column.stored_names}
    found = {}
    for field in stored:
        if by_id and (own_id := field_id(field)) is not None:
            column = by_id.get(own_id)
        else:
            column = by_name.get(field.name) or by_name.get(field.name.lower())
        if column:
            found[field.name] = _renamed_within(field, column).with_name(column.name)
    return found


def _renamed_within(field: pa.Field, column: MappedColumn) -> pa.Field:
    children = children_of(field.type)
    if pa.types.is_struct(field.type):
        current = current_fields(field.type, column.children)
        # A dropped field keeps its place, under a name that no later field can be mistaken for.
        renamed = [current.get(child.name, child.with_name(f"{child.name} [dropped]")) for child in children]
    else:
        renamed = [_renamed_within(*pair) for pair in zip(children, column.children, strict=False)]
    return field if renamed == children else field.with_type(with_children(field.type, renamed))

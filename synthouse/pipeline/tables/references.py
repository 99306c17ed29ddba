"""Fits a table's references to the schemas on both sides. All that can be refused without a row is refused here."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import flat_field, flat_names
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.relational.keys import can_join
from synthouse.synth.relational.link import MAX_LOOKUP_ROWS, Link, Reference
from synthouse.synth.relational.settings import with_links
from synthouse.synth.rules.sql import Expression
from synthouse.synth.settings import LEFT_OUT


class BoundTable(NamedTuple):
    """A table's settings, and the source that they were checked against."""

    settings: TableConfig
    source: Dataset
    references: list[Reference]

    @property
    def output(self) -> pa.Schema:
        if self.settings.is_copied:
            return pa.schema([field for field in self.source.fields if self.settings.column(field.name).kind != "drop"])
        return self.selection.output

    @property
    def selection(self) -> ColumnSelection:
        """Of its own columns, and of those of its parents that its SQL names."""
        links = [Link(reference=each, attributes=each.named_fields) for each in self.references]
        fields = self.source.fields + joined_fields(self.settings, links)
        return ColumnSelection.of(pa.schema(fields), with_links(self.settings, links))


def joined_fields(table: TableConfig, links: Sequence[Link]) -> list[pa.Field]:
    """What a join with its parents adds to a table."""
    has_subject = table.privacy.subject is None and any(link.reference.role == "main" for link in links)
    return [pa.field(SUBJECT, pa.int64())] * has_subject + [field for link in links for field in link.joined_columns]


def references_of(name: str, table: TableConfig, source: Dataset, parents: Mapping[str, BoundTable]) -> list[Reference]:
    for column in table.primary_key:
        _field(f"tables.{name}.primary_key", source.arrow_schema, column)
    found = [_reference(name, table, source, column, parents) for column in table.references]
    if table.is_copied:
        return []  # they only order the tables
    own = list(flat_names(source.fields))
    theirs = [each.in_child(field.name) for each in found for field in each.offered]
    written = [*table.constraints, *(sql for each in table.columns.values() for sql in (each.derive, each.null_when))]
    read = {column for sql in written if sql and found for column in Expression.parse(sql, [*own, *set(theirs)]).reads}
    references = []
    for each in sorted(found, key=lambda each: each.role != "main"):
        named = [field.name for field in each.offered if each.in_child(field.name) in read]
        if named and each.role != "main" and table.main_column and table.references[table.main_column][0] == each.table:
            named = []  # the name stands for the main parent
        elif named and each.role != "main" and sum(other.table == each.table for other in found) > 1:
            raise InputError(f"tables.{name}: several columns refer to {each.table}, so SQL cannot name its columns.")
        role = "other" if named and each.role == "listed" else each.role
        references.append(each.replace(named=named, role=role))
    return references


def _reference(
    name: str, table: TableConfig, source: Dataset, column: str, parents: Mapping[str, BoundTable]
) -> Reference:
    (parent_name, key), where = table.references[column], f"tables.{name}.columns.{column}"
    parent = parents[parent_name]
    field, key_field = _field(where, source.arrow_schema, column), _field(f"{where}.references", parent.output, key)
    if not can_join(key_field.type, field.type):
        raise InputError(f"{where}: it has type {field.type}, and {parent_name}.{key} has {key_field.type}.")
    is_main, line = table.column(column).main, next(iter(table.primary_key[1:]), None)
    if is_main and line and not values.largest_whole(source.arrow_schema.field(line).type):
        raise InputError(
            f"tables.{name}.primary_key: the composite key ({column}, {line}) is not supported, "
            f"because {line!r} is no line number."
        )
    is_listed = parent.settings.is_copied and parent.source.rows <= MAX_LOOKUP_ROWS
    taken = set(flat_names(source.fields))
    return Reference(
        column=column,
        table=parent_name,
        key=key,
        role="main" if is_main else "listed" if is_listed else "other",
        may_be_null=field.nullable and column not in table.primary_key,
        offered=[each for each in _offered(parent, key) if f"{parent_name}.{each.name}" not in taken],
        line=line if is_main else None,
        is_daily=table.window is not None and parent.settings.window is None,
    )


def _field(where: str, schema: pa.Schema, name: str) -> pa.Field:
    if name not in schema.names:
        raise InputError(f"{where}: there is no column {name!r} at the table's top. {suggest(name, schema.names)}")
    field = schema.field(name)
    if pa.types.is_struct(field.type) or not values.is_modelled(flat_field(name, field, False).type):
        raise InputError(f"{where}: {name!r} has type {field.type}, which is no type for a key.")
    return field


def _offered(parent: BoundTable, key: str) -> list[pa.Field]:
    """Its identifiers are fresh in every batch, so nothing can be learned from them."""
    settings, offered = parent.settings, []
    fresh = {key, settings.privacy.subject, *(each.column for each in parent.references if each.role != "listed")}
    for field in parent.output:
        asked, type = settings.column(field.name), values.value_type(field.type)
        is_plain = values.is_modelled(type) and type != pa.null()
        if is_plain and not (field.name in fresh or asked.asks_for_made_up or asked.kind in LEFT_OUT):
            offered.append(pa.field(field.name, pa.string() if values.is_text(type) else type))
    return offered

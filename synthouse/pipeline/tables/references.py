"""Checks a table's foreign keys against the columns on both sides, and resolves each into a `Reference`."""

from collections.abc import Mapping

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import flat_field, flat_names
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.relational.keys import can_join
from synthouse.synth.relational.link import MAX_LOOKUP_ROWS, Reference
from synthouse.synth.rules.sql import Expression
from synthouse.synth.settings import LEFT_OUT


def references_of(
    name: str, table: TableConfig, dataset: Dataset, parents: Mapping[str, BoundTable]
) -> list[Reference]:
    """Return the table's references, the main one first. Each notes the parent's columns that the table's SQL names."""
    for column in table.primary_key:
        _key_field(f"tables.{name}.primary_key", dataset.arrow_schema, column)
    found = [_reference(name, table, dataset, column, parents) for column in table.references]
    if table.is_copied:
        return []  # the references of a copy only order the tables
    own = list(flat_names(dataset.fields))
    of_parents = [each.in_child(field.name) for each in found for field in each.parent_fields]
    expressions = [
        *table.constraints,
        *(sql for each in table.columns.values() for sql in (each.derive, each.null_when)),
    ]
    read = {
        column
        for sql in expressions
        if sql and found
        for column in Expression.parse(sql, [*own, *set(of_parents)]).reads
    }
    references = []
    for each in sorted(found, key=lambda each: each.role != "main"):
        sql_columns = [field.name for field in each.parent_fields if each.in_child(field.name) in read]
        if (
            sql_columns
            and each.role != "main"
            and table.main_column
            and table.references[table.main_column][0] == each.table
        ):
            sql_columns = []  # in SQL, the name of this table stands for the main parent
        elif sql_columns and each.role != "main" and sum(other.table == each.table for other in found) > 1:
            raise InputError(f"tables.{name}: several columns refer to {each.table}, so SQL cannot name its columns.")
        role = "other" if sql_columns and each.role == "lookup" else each.role
        references.append(each.replace(sql_columns=sql_columns, role=role))
    return references


def _reference(
    name: str, table: TableConfig, dataset: Dataset, column: str, parents: Mapping[str, BoundTable]
) -> Reference:
    (parent_name, key), where = table.references[column], f"tables.{name}.columns.{column}"
    parent = parents[parent_name]
    field, key_field = (
        _key_field(where, dataset.arrow_schema, column),
        _key_field(f"{where}.references", parent.output, key),
    )
    if not can_join(key_field.type, field.type):
        raise InputError(f"{where}: it has type {field.type}, and {parent_name}.{key} has {key_field.type}.")
    is_main, line = table.column(column).main, next(iter(table.primary_key[1:]), None)
    if is_main and line and not values.max_exact_integer(dataset.arrow_schema.field(line).type):
        raise InputError(
            f"tables.{name}.primary_key: the composite key ({column}, {line}) is not supported, "
            f"because {line!r} is no line number."
        )
    is_lookup = parent.settings.is_copied and parent.dataset.rows <= MAX_LOOKUP_ROWS
    taken = set(flat_names(dataset.fields))
    return Reference(
        column=column,
        table=parent_name,
        key=key,
        role="main" if is_main else "lookup" if is_lookup else "other",
        may_be_null=field.nullable and column not in table.primary_key,
        parent_fields=[each for each in _learnable_fields(parent, key) if f"{parent_name}.{each.name}" not in taken],
        line=line if is_main else None,
        is_daily=table.window is not None and parent.settings.window is None,
    )


def _key_field(where: str, schema: pa.Schema, name: str) -> pa.Field:
    if name not in schema.names:
        raise InputError(f"{where}: there is no column {name!r} at the table's top. {suggest(name, schema.names)}")
    field = schema.field(name)
    if pa.types.is_struct(field.type) or not values.is_modelled(flat_field(name, field, False).type):
        raise InputError(f"{where}: {name!r} has type {field.type}, which is no type for a key.")
    return field


def _learnable_fields(parent: BoundTable, key: str) -> list[pa.Field]:
    """Return the parent's columns that a child can learn from. That excludes identifiers, which are made up."""
    settings, parent_fields = parent.settings, []
    identifiers = {key, settings.privacy.subject, *(each.column for each in parent.references if each.role != "lookup")}
    for field in parent.output:
        asked, type = settings.column(field.name), values.value_type(field.type)
        is_plain = values.is_modelled(type) and type != pa.null()
        if is_plain and not (field.name in identifiers or asked.asks_for_made_up or asked.kind in LEFT_OUT):
            parent_fields.append(pa.field(field.name, pa.string() if values.is_text(type) else type))
    return parent_fields

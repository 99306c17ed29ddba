"""Checks the primary and foreign keys of a config, as far as that is possible without the tables' columns."""

from collections import defaultdict
from collections.abc import Mapping

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.schema.graph import SchemaGraph
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.settings import ColumnSettings

Tables = Mapping[str, TableConfig]


def check_references(tables: Tables) -> None:
    """Raise `InputError` for a foreign key that names an unknown table, or that the two tables' settings rule out."""
    for name, table in tables.items():
        for column, (parent, _) in table.references.items():
            if fault := _why_no_reference(name, column, parent, tables):
                raise InputError(f"tables.{name}.columns.{column}.references: {fault}.")


def resolve_keys(tables: Tables, graph: SchemaGraph, scale: float | None) -> dict[str, TableConfig]:
    """Return the tables, parents first, with what the config only implies written out.

    That is `kind: key` on each column that is referred to, `main: true` on one foreign key of each child, and the
    config's `scale` on each table that neither has a size of its own nor follows a parent.
    """
    referred: dict[str, list[str]] = defaultdict(list)
    for table in tables.values():
        for parent, key in table.references.values():
            referred[parent].append(key)
    return {name: _resolved(name, tables, referred[name], scale) for name in graph.order}


def _why_no_reference(name: str, column: str, parent_name: str, tables: Tables) -> str | None:
    if parent_name == name:
        return "a self-reference is not supported. Give the column kind: surrogate, blank or drop instead"
    if parent_name not in tables:
        return f"the config has no table {parent_name!r}. {suggest(parent_name, tables).rstrip('.')}"
    table, parent, column_settings = tables[name], tables[parent_name], tables[name].column(column)
    if column_settings != ColumnSettings(
        references=column_settings.references, main=column_settings.main, sensitive=column_settings.sensitive
    ):
        return "its values are the parent's keys, so the column takes no other key but main and sensitive"
    if table.is_copied and not parent.is_copied:
        return f"a copy keeps its real keys, which the generated {parent_name} does not have"
    if column_settings.main and parent.is_copied:
        return f"{parent_name} is a copy, and a main parent is a generated one"
    if parent.window and not table.window:
        return f"{parent_name} is made one date at a time, so {name} needs a window too"
    if parent.window and table.window and parent.window.lag_days != table.window.lag_days:
        return f"{name} and {parent_name} are made for the same date, so they need the same window.lag_days"
    return None


def _resolved(name: str, tables: Tables, referred: list[str], scale: float | None) -> TableConfig:
    table = tables[name]
    if table.is_copied:
        return table
    marked = [column for column, column_settings in table.columns.items() if column_settings.main]
    if len(marked) > 1:
        raise InputError(f"tables.{name}: only one column can be main, and {' and '.join(marked)} are.")
    generated = [column for column, (parent, _) in table.references.items() if not tables[parent].is_copied]
    main = next(iter(marked or [column for column in table.primary_key if column in generated] or generated), None)
    columns, primary_key = dict(table.columns), table.primary_key
    if main:
        columns[main] = columns[main].model_copy(update={"main": True})
    if len(primary_key) > 1:
        primary_key = _composite_key(name, table, main)
    single_key = primary_key if len(primary_key) == 1 else []
    for key in dict.fromkeys(referred + single_key):
        column_settings = table.column(key)
        if key == main:  # a one-to-one table, with at most one row for each parent
            primary_key = primary_key or [key]
        elif column_settings in (
            ColumnSettings(kind=kind, sensitive=column_settings.sensitive) for kind in (None, "key")
        ):
            columns[key] = column_settings.model_copy(update={"kind": "key"})
        else:
            raise InputError(f"tables.{name}.columns.{key}: it is the table's key, so it takes nothing but kind: key.")
    sized = {} if main or table.sets_own_size else {"scale": scale}
    return table.with_settings(f"tables.{name}", columns=columns, primary_key=primary_key, **sized)


def _composite_key(name: str, table: TableConfig, main: str | None) -> list[str]:
    """Return a composite key as [main foreign key, line number], which is the only form that is supported."""
    lines = [column for column in table.primary_key if column != main]
    if main is None or len(table.primary_key) != 2 or len(lines) != 1 or lines[0] in table.references:
        raise InputError(
            f"tables.{name}.primary_key: the composite key ({', '.join(table.primary_key)}) is not supported. "
            "Only a generated parent's key with a line number is."
        )
    if table.column(lines[0]) != ColumnSettings():
        raise InputError(f"tables.{name}.columns.{lines[0]}: it numbers the lines, so it takes no keys.")
    return [main, *lines]

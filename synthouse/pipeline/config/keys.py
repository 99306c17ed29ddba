"""Checks the primary and foreign keys of a config, as far as that is possible without the tables' columns."""

from collections import defaultdict
from collections.abc import Mapping

from synthouse.pipeline.config.table import ForeignKey, TableConfig
from synthouse.pipeline.schema.graph import SchemaGraph
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.settings import ColumnSettings

Tables = Mapping[str, TableConfig]


def check_references(tables: Tables) -> None:
    """Raise `InputError` for a foreign key that names an unknown table, or that the two tables' settings rule out."""
    for name, table in tables.items():
        for key in table.references:
            if fault := _why_no_reference(name, key, tables):
                raise InputError(f"{table.path_of(name, key)}: {fault}.")


def referred_columns(key: ForeignKey, tables: Tables) -> list[str]:
    """Return the parent's columns that a foreign key refers to."""
    return [key.parent_column] if key.parent_column else tables[key.table].primary_key


def resolve_keys(tables: Tables, graph: SchemaGraph, scale: float | None) -> dict[str, TableConfig]:
    """Return the tables, parents first, with what the config only implies written out.

    That is `kind: key` on each single column that is referred to, `main: true` on one foreign key of each child, and
    the config's `scale` on each table that neither has a size of its own nor follows a parent.
    """
    referred: dict[str, list[str]] = defaultdict(list)
    for table in tables.values():
        for key in table.references:
            if len(key.columns) == 1:
                referred[key.table] += referred_columns(key, tables)
    return {name: _resolved(name, tables, graph, referred[name], scale) for name in graph.order}


def _why_no_reference(name: str, key: ForeignKey, tables: Tables) -> str | None:
    if key.table not in tables:
        return f"the config has no table {key.table!r}. {suggest(key.table, tables).rstrip('.')}"
    table, parent, referred = tables[name], tables[key.table], referred_columns(key, tables)
    if not referred:
        return f"{key.table} has no primary_key to refer to. Give it one"
    if len(referred) != len(key.columns):
        return f"({', '.join(key.columns)}) cannot refer to {key.table} ({', '.join(referred)}): the lengths differ"
    if sum(set(other.columns) == set(key.columns) and other.table == key.table for other in table.references) > 1:
        return "the table has this foreign key twice"
    for column in map(table.column, key.columns):
        if column != ColumnSettings(references=column.references, main=column.main, sensitive=column.sensitive):
            return "its values are the parent's keys, so the column takes no other key but main and sensitive"
    if table.window and table.window.column in key.columns and not _is_of_the_same_date(key, table, parent, referred):
        return f"{table.window.column!r} is window.column, so it can refer only to the window.column of {key.table}"
    if key.table == name and key.main:
        return "a table cannot be its own main parent"
    if key.table == name and not table.is_copied and not table.own_columns(key, referred):
        return "a self-reference needs a column that is in no other key"
    if table.is_copied and not parent.is_copied:
        return f"a copy keeps its real keys, which the generated {key.table} does not have"
    if key.main and parent.is_copied:
        return f"{key.table} is a copy, and a main parent is a generated one"
    if parent.window and not table.window:
        return f"{key.table} is made one date at a time, so {name} needs a window too"
    if parent.window and table.window and parent.window.lag_days != table.window.lag_days:
        return f"{name} and {key.table} are made for the same date, so they need the same window.lag_days"
    return None


def _is_of_the_same_date(key: ForeignKey, table: TableConfig, parent: TableConfig, referred: list[str]) -> bool:
    """Return whether a foreign key pairs the two tables' window columns, which hold the same date in a run."""
    pairs = dict(zip(key.columns, referred, strict=True))
    return bool(table.window and parent.window and pairs[table.window.column] == parent.window.column)


def _resolved(name: str, tables: Tables, graph: SchemaGraph, referred: list[str], scale: float | None) -> TableConfig:
    table = tables[name]
    if table.is_copied:
        return table
    main = _main_key(name, tables, graph)
    columns, primary_key = dict(table.columns), table.primary_key
    foreign_keys = [key.model_copy(update={"main": key == main}) for key in table.foreign_keys]
    if main and main not in table.foreign_keys:
        columns[main.columns[0]] = columns[main.columns[0]].model_copy(update={"main": True})
    unique, foreign = list(table.unique), {column for key in table.references for column in key.columns}
    for key in dict.fromkeys(referred + (primary_key if len(primary_key) == 1 else [])):
        column_settings = table.column(key)
        if key in foreign:  # a one-to-one table, with at most one row for each parent
            primary_key = primary_key or [key]
            unique += [] if [key] in (primary_key, *unique) else [[key]]
        elif column_settings in (
            ColumnSettings(kind=kind, sensitive=column_settings.sensitive) for kind in (None, "key")
        ):
            columns[key] = column_settings.model_copy(update={"kind": "key"})
        else:
            raise InputError(f"tables.{name}.columns.{key}: it is the table's key, so it takes nothing but kind: key.")
    sized = {} if main or table.sets_own_size else {"scale": scale}
    keys = {"primary_key": primary_key, "foreign_keys": foreign_keys, "unique": unique}
    return table.with_settings(f"tables.{name}", columns=columns, **keys, **sized)


def _main_key(name: str, tables: Tables, graph: SchemaGraph) -> ForeignKey | None:
    """Return the foreign key to the main parent: the marked one, or else one in the primary key, or else the first."""
    table = tables[name]
    marked = [key for key in table.references if key.main]
    if len(marked) > 1:
        raise InputError(f"tables.{name}: only one foreign key can be main, and {' and '.join(map(str, marked))} are.")
    possible = [
        key
        for key in table.references
        if key.table in graph.parents[name] and not (tables[key.table].is_copied or key.is_ruled_out_as_main)
    ]
    # A foreign key within a wider one, such as a tenant's id within an order's key, follows from that one.
    possible = [key for key in possible if not any(set(key.columns) < set(other.columns) for other in possible)]
    in_primary_key = [key for column in table.primary_key for key in possible if column == key.columns[-1]]
    return next(iter(marked or in_primary_key or possible), None)

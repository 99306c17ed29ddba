"""How a config's tables refer to each other. All that can be refused without a schema is refused here."""

from collections.abc import Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from synthouse.pipeline.config.table import TableConfig
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.settings import ColumnSettings

Tables = Mapping[str, TableConfig]


def resolved(tables: Tables, scale: float | None) -> dict[str, TableConfig]:
    """Parents before their children, each with its keys and its main parent spelled out."""
    for name, table in tables.items():
        for column, (parent, _) in table.references.items():
            if fault := _why_no_reference(name, column, parent, tables):
                raise InputError(f"tables.{name}.columns.{column}.references: {fault}.")
    try:
        TopologicalSorter({name: table.parents for name, table in tables.items()}).prepare()
    except CycleError as error:
        raise InputError(
            f"These tables refer to each other in a cycle: {' -> '.join(error.args[1][::-1])}. "
            "Cycles are not supported, so give one of the columns kind: surrogate instead of references."
        ) from None
    ordered = dict.fromkeys(each for name in tables for each in (*ancestors(tables, name), name))
    return {name: _spelled_out(name, tables, scale) for name in ordered}


def ancestors(tables: Tables, name: str) -> list[str]:
    """Each after its own."""
    return list(dict.fromkeys(each for parent in tables[name].parents for each in (*ancestors(tables, parent), parent)))


def families(tables: Tables) -> list[list[str]]:
    """The tables that references connect. Each family is run, audited and published together."""
    family_of = {name: {name} for name in tables}
    for name, table in tables.items():
        joined = family_of[name].union(*(family_of[parent] for parent in table.parents))
        family_of |= dict.fromkeys(joined, joined)
    ordered = (tuple(name for name in tables if name in family) for family in family_of.values())
    return list(map(list, dict.fromkeys(ordered)))


def outlasts_dates(tables: Tables, name: str) -> bool:
    """Whether it has no window, and the dates of a table that has one depend on its keys."""
    windowed = (other for other, table in tables.items() if table.window)
    return not tables[name].window and any(name in ancestors(tables, other) for other in windowed)


def _why_no_reference(name: str, column: str, parent_name: str, tables: Tables) -> str | None:
    if parent_name == name:
        return "a self-reference is not supported. Give the column kind: surrogate, blank or drop instead"
    if parent_name not in tables:
        return f"the config has no table {parent_name!r}. {suggest(parent_name, tables).rstrip('.')}"
    table, parent, asked = tables[name], tables[parent_name], tables[name].column(column)
    if asked != ColumnSettings(references=asked.references, main=asked.main, sensitive=asked.sensitive):
        return "its values are the parent's keys, so the column takes no other key but main and sensitive"
    if table.is_copied and not parent.is_copied:
        return f"a copy keeps its real keys, which the generated {parent_name} does not have"
    if asked.main and parent.is_copied:
        return f"{parent_name} is a copy, and a main parent is a generated one"
    if parent.window and not table.window:
        return f"{parent_name} is made one date at a time, so {name} needs a window too"
    if parent.window and table.window and parent.window.lag_days != table.window.lag_days:
        return f"{name} and {parent_name} are made for the same date, so they need the same window.lag_days"
    return None


def _spelled_out(name: str, tables: Tables, scale: float | None) -> TableConfig:
    table = tables[name]
    if table.is_copied:
        return table
    marked = [column for column, asked in table.columns.items() if asked.main]
    if len(marked) > 1:
        raise InputError(f"tables.{name}: only one column can be main, and {' and '.join(marked)} are.")
    generated = [column for column, (parent, _) in table.references.items() if not tables[parent].is_copied]
    main = next(iter(marked or [column for column in table.primary_key if column in generated] or generated), None)
    columns, primary_key = dict(table.columns), table.primary_key
    if main:
        columns[main] = columns[main].model_copy(update={"main": True})
    if len(primary_key) > 1:
        primary_key = _with_line(name, table, main)
    for key in dict.fromkeys([*_referred_to(name, tables), *primary_key * (len(primary_key) == 1)]):
        asked = table.column(key)
        if key == main:  # at most one row for each parent
            primary_key = primary_key or [key]
        elif asked in (ColumnSettings(kind=kind, sensitive=asked.sensitive) for kind in (None, "key")):
            columns[key] = asked.model_copy(update={"kind": "key"})
        else:
            raise InputError(f"tables.{name}.columns.{key}: it is the table's key, so it takes nothing but kind: key.")
    sized = {} if main or table.has_size else {"scale": scale}
    return table.with_keys(f"tables.{name}", columns=columns, primary_key=primary_key, **sized)


def _referred_to(name: str, tables: Tables) -> Iterator[str]:
    return (key for table in tables.values() for parent, key in table.references.values() if parent == name)


def _with_line(name: str, table: TableConfig, main: str | None) -> list[str]:
    lines = [column for column in table.primary_key if column != main]
    if main is None or len(table.primary_key) != 2 or len(lines) != 1 or lines[0] in table.references:
        raise InputError(
            f"tables.{name}.primary_key: the composite key ({', '.join(table.primary_key)}) is not supported. "
            "Only a generated parent's key with a line number is."
        )
    if table.column(lines[0]) != ColumnSettings():
        raise InputError(f"tables.{name}.columns.{lines[0]}: it numbers the lines, so it takes no keys.")
    return [main, *lines]

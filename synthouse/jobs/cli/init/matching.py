"""Matches the names in declared keys with a folder's tables and columns. Case and separators need not agree."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from synthouse.jobs.cli.init.declarations import Declaration, DeclaredTable
from synthouse.jobs.cli.init.keys import Columns
from synthouse.jobs.cli.init.names import squash
from synthouse.jobs.cli.init.tables import Folder, stem_of
from synthouse.jobs.passes.key_counts import Key
from synthouse.synth.errors import InputError

MAX_NAMES_SHOWN = 5


@dataclass(frozen=True)
class Match:
    """A declared key with the folder's names. A parent without columns stands for its primary key."""

    declaration: Declaration
    key: Key
    parent: Key | None


@dataclass
class Matches:
    found: list[Match] = field(default_factory=list)
    failed: list[tuple[str, Declaration, str]] = field(default_factory=list)  # the table, its key, and the reason
    absent_tables: list[str] = field(default_factory=list)  # they have keys, but no files


class _Missing(Exception):
    """Its message says which table or column the folder lacks."""


def match_declarations(declarations: list[Declaration], folder: Folder) -> Matches:
    """Raise `InputError` if none of the declared tables is in the folder."""
    named = {table for each in declarations for table in (each.table, each.parent) if table}
    tables, matches = {table: _find_table(table, folder) for table in named}, Matches()

    def key_of(table: DeclaredTable, columns: Columns) -> Key:
        if (name := tables[table]) is None:
            raise _Missing(f"the folder has no table {table.name}")
        return Key(name, tuple(_find_column(column, name, folder) for column in columns))

    for each in declarations:
        if (name := tables[each.table]) is None:
            continue
        try:
            parent = key_of(each.parent, each.parent_columns) if each.parent else None
            matches.found.append(Match(each, key_of(each.table, each.columns), parent))
        except _Missing as missing:
            matches.failed.append((name, each, str(missing)))
    matches.absent_tables = sorted({each.table.name for each in declarations if tables[each.table] is None})
    if not matches.found and not matches.failed:
        raise InputError(
            f"Keys are declared for {some_of(matches.absent_tables)}, but the folder holds {some_of(folder.sources)}. "
            "Name the files as their tables are named."
        )
    return matches


def some_of(names: Iterable[str]) -> str:
    listed = list(names)
    more = f" and {len(listed) - MAX_NAMES_SHOWN:,} more" if len(listed) > MAX_NAMES_SHOWN else ""
    return ", ".join(listed[:MAX_NAMES_SHOWN]) + more


def _find_table(table: DeclaredTable, folder: Folder) -> str | None:
    """Try `sales.orders` as `sales_orders`, which is also what init calls `sales/orders` beside `other/orders`."""
    names = [f"{table.schema}_{table.name}", table.name] if table.schema else [table.name]
    names += [f"{table.schema}_{table.fallback}", table.fallback] if table.fallback else []
    # A file may have a schema in its name that the declaration lacks, as public.orders.parquet has.
    last_parts = {name: stem_of(path).rpartition(".")[2] for name, path in folder.paths.items()}
    for spellings in {name: name for name in folder.sources}, last_parts:
        for wanted in names:
            if (found := _closest(wanted, spellings)) is not None:
                return found
    return None


def _find_column(wanted: str, table: str, folder: Folder) -> str:
    found = _closest(wanted, {name: name for name in folder.sources[table].arrow_schema.names})
    if found is None:
        raise _Missing(f"{table} has no column {wanted}")
    return found


def _closest(wanted: str, spellings: dict[str, str]) -> str | None:
    """Return the one name that is spelled as `wanted`, exactly, or but for case, or but for case and separators."""
    for form in str, str.casefold, squash:
        found = [name for name, spelling in spellings.items() if form(spelling) == form(wanted) != ""]
        if found:
            return found[0] if len(found) == 1 else None
    return None

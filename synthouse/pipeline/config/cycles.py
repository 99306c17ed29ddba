"""Breaks the cycles among a config's foreign keys, so that its tables can be generated parents first.

One table of each cycle is generated before a table that it refers to. Those foreign keys are *deferred*: they are
filled in when both tables have their rows.
"""

from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter
from itertools import pairwise

from synthouse.pipeline.config.keys import referred_columns
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.schema.graph import SchemaGraph
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.recognition import words_of


def graph_of(tables: Mapping[str, TableConfig], ties: Sequence[Sequence[str]] = ()) -> SchemaGraph:
    """Return the graph of these tables. Raise `InputError` for a cycle in which no foreign key can be deferred."""
    parents = {
        name: list(dict.fromkeys(key.table for key in table.references if key.table != name))
        for name, table in tables.items()
    }
    deferred: dict[str, list[str]] = {name: [] for name in tables}
    while cycle := _find_cycle(parents):
        edges = [edge for edge in pairwise(cycle) if _can_defer(*edge, tables)]
        if not edges:
            raise InputError(
                f"These tables refer to each other in a cycle: {' -> '.join(cycle)}. One of its foreign keys must be "
                "filled in last, so it cannot be main, and needs a column that is in no other key."
            )
        child, parent = min(edges, key=lambda edge: _reluctance(edge[0], edge[1], tables))
        parents[child].remove(parent)
        deferred[child].append(parent)
    return SchemaGraph(parents, deferred, ties)


def _find_cycle(parents: Mapping[str, list[str]]) -> list[str]:
    """Return tables of which each refers to the next and the last is the first, or none if there is no cycle."""
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        return error.args[1][::-1]
    return []


def _can_defer(child: str, parent: str, tables: Mapping[str, TableConfig]) -> bool:
    table = tables[child]
    referred = [
        column
        for other in tables.values()
        for key in other.references
        if key.table == child
        for column in referred_columns(key, tables)
    ]
    keys = [key for key in table.references if key.table == parent]
    in_other_keys = [
        name for each in table.unique if all(set(each) != set(key.columns) for key in keys) for name in each
    ]
    return table.is_copied or all(not key.main and table.own_columns(key, referred + in_other_keys) for key in keys)


def _reluctance(child: str, parent: str, tables: Mapping[str, TableConfig]) -> tuple[bool, bool, int]:
    """Rank the edges of a cycle. A foreign key that names a role, such as a store's manager, is deferred first."""
    keys = [key for key in tables[child].references if key.table == parent]
    stem = words_of(parent)[:4]
    is_named_after_parent = any(words_of(key.columns[-1]).startswith(stem) for key in keys)
    return not all(key.is_ruled_out_as_main for key in keys), is_named_after_parent, list(tables).index(child)

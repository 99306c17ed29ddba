"""Decides which tables are likely lookups, and under which parent's rows each table's rows are generated."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import zip_longest

from synthouse.jobs.cli.init.cycles import leave_out_unbreakable_cycles
from synthouse.jobs.cli.init.keys import ForeignKey, TableKeys, ancestors
from synthouse.jobs.cli.init.names import TableNames
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.tables.subject_tables import RelatedTable, subject_table
from synthouse.synth.privacy.table_kinds import holds_people, looks_like_lookup

MIN_JOINED = 0.5  # the share of a table's rows that must have a main parent
MOSTLY_JOINED = 0.9


@dataclass
class Hierarchy:
    lookups: set[str]
    main_keys: dict[str, ForeignKey] = field(default_factory=dict)  # of the tables that have a main parent

    def chain(self, table: str) -> list[str]:
        """Return the table, its main parent, that table's main parent, and so on."""
        tables = [table]
        while tables[-1] in self.main_keys:
            tables.append(self.main_keys[tables[-1]].parent)
        return tables

    def subject_of(self, table: str, sources: Mapping[str, Dataset]) -> str | None:
        """Return the table that a run will take for this one's subject."""
        chain = self.chain(table)
        return subject_table(
            table, {name: RelatedTable(name, sources[name], up) for name, up in zip_longest(chain, chain[1:])}
        )


def choose_hierarchy(sources: Mapping[str, Dataset], keys: Mapping[str, TableKeys]) -> Hierarchy:
    """Choose the main parents. A foreign key that no choice would make usable is removed from `keys`."""
    earlier = leave_out_unbreakable_cycles(keys)
    parents = {table: own.parents - {table} for table, own in keys.items()}
    above = {table: ancestors(table, parents) for table in keys}
    referred = set().union(*parents.values())
    # A table that refers to others while none refers to it, such as film_category, is a child whatever its name is.
    lookups = {
        table
        for table, source in sources.items()
        if len(sources) > 1
        and (table in referred or not parents[table])
        and looks_like_lookup(table, source.arrow_schema, source.rows)
    }
    hierarchy, kinds = Hierarchy(lookups), _Kinds(sources)
    for table in sorted(keys, key=lambda table: (len(above[table] | {table}), sources[table].rows)):  # parents first
        possible = [
            key
            for key in keys[table].foreign_keys
            if key.parent != table
            and lookups.isdisjoint([table, key.parent])
            and key.joined >= MIN_JOINED
            and kinds.may_belong_to(table, key.parent)
            and table not in ancestors(key.parent, earlier)
            # In a cycle, the larger table is the child: a project has many tasks, and one current task.
            and not (table in above[key.parent] and sources[key.parent].rows > sources[table].rows)
        ]
        # A foreign key within a wider one, such as a tenant's id within an order's key, follows from that one.
        ranks = {
            key: _rank(table, key, keys[table], hierarchy, kinds)
            for key in possible
            if not any(set(key.columns) < set(other.columns) for other in possible)
        }
        if ranks:
            hierarchy.main_keys[table] = max(ranks, key=ranks.__getitem__)
            earlier[table].add(hierarchy.main_keys[table].parent)
    return hierarchy


class _Kinds:
    """What the tables' names and columns say about their rows."""

    def __init__(self, sources: Mapping[str, Dataset]) -> None:
        self.rows = {table: source.rows for table, source in sources.items()}
        self.names = {table: TableNames(table, source.arrow_schema.names) for table, source in sources.items()}
        self._people = {table for table, source in sources.items() if holds_people(table, source.arrow_schema)}

    def holds_clients(self, table: str) -> bool:
        """Whether its rows are the people that a warehouse is about, as opposed to the staff who serve them."""
        return table in self._people and not self.names[table].is_staff

    def may_belong_to(self, table: str, parent: str) -> bool:
        """An account belongs to a customer, but a customer to no address or sales agent, and nothing to a date."""
        if self.names[parent].is_calendar:
            return False
        return table not in self._people or self.holds_clients(parent) or self.names[table].mentions(self.names[parent])


def _rank(table: str, key: ForeignKey, own: TableKeys, hierarchy: Hierarchy, kinds: _Kinds) -> tuple[object, ...]:
    """The higher, the better the parent is as the main one."""
    chain = hierarchy.chain(key.parent)
    return (
        any(map(kinds.holds_clients, chain)),
        key.joined >= MOSTLY_JOINED,
        set(key.columns) <= set(own.primary_key),
        kinds.names[table].mentions(kinds.names[key.parent]),
        len(chain),
        kinds.rows[key.parent],
    )

"""The keys that `init` proposes for a table, whether it found them in the rows or read them from a file."""

from collections.abc import Mapping
from dataclasses import dataclass, field

import pyarrow as pa

from synthouse.jobs.passes.key_counts import KeyCounter, Pair
from synthouse.synth.arrow import values

Columns = tuple[str, ...]


@dataclass(frozen=True)
class ForeignKey:
    columns: Columns
    parent: str
    parent_columns: Columns
    orphans: float = 0  # among the rows that have a value, the share whose value the parent lacks
    joined: float = 1  # the share of all rows that have a parent

    @staticmethod
    def of(pair: Pair, counter: KeyCounter) -> "ForeignKey":
        rows = counter.counts[pair.child].rows
        joined = counter.included[pair].rows / rows if rows else 1
        return ForeignKey(pair.child.columns, pair.parent.table, pair.parent.columns, counter.orphans(pair), joined)


@dataclass
class TableKeys:
    primary_key: Columns = ()
    unique: list[Columns] = field(default_factory=list)
    foreign_keys: list[ForeignKey] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # sentences about declared keys that were left out

    @property
    def parents(self) -> set[str]:
        return {each.parent for each in self.foreign_keys}

    @property
    def referring_columns(self) -> set[str]:
        return {column for each in self.foreign_keys for column in each.columns}


def ancestors(name: str, parents: Mapping[str, set[str]]) -> set[str]:
    """Return the tables that a table refers to, directly or not. A table in a cycle is its own ancestor."""
    found: set[str] = set()
    pending = [name]
    while pending:
        new = parents.get(pending.pop(), set()) - found
        found |= new
        pending += new
    return found


def is_identifier_type(type: pa.DataType) -> bool:
    """Return whether identifiers of this type can be made up, as text, UUIDs and whole numbers can."""
    return values.is_text(type) or type == pa.uuid() or bool(values.max_exact_integer(type))

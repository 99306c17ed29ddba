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
    notes: list[str] = field(default_factory=list)  # sentences about the keys that were left out

    @property
    def parents(self) -> set[str]:
        return {each.parent for each in self.foreign_keys}

    @property
    def referring_columns(self) -> set[str]:
        return {column for each in self.foreign_keys for column in each.columns}

    def add_note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def add_unique(self, columns: Columns) -> None:
        if all(set(columns) != set(known) for known in (self.primary_key, *self.unique)):
            self.unique.append(columns)

    def set_primary_key(self, columns: Columns) -> None:
        self.primary_key = columns
        self.unique = [each for each in self.unique if set(each) != set(columns)]


def referred_keys(table: str, keys: Mapping[str, TableKeys]) -> list[Columns]:
    """Return, for each foreign key to this table, the columns that it refers to."""
    return [each.parent_columns for own in keys.values() for each in own.foreign_keys if each.parent == table]


def made_up_columns(table: str, keys: Mapping[str, TableKeys]) -> set[str]:
    """Return the columns whose values a run does not learn: foreign keys, and keys of one column."""
    single = [columns[0] for columns in (keys[table].primary_key, *referred_keys(table, keys)) if len(columns) == 1]
    return {*single, *keys[table].referring_columns}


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

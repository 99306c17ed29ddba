"""A foreign key, as far as the config and the schemas describe it.

A parent's columns have their own names, and those of the parent's ancestors are named by their path from it: in a
reference from lines to orders, `customers.country` is the country of the order's customer.
"""

from collections.abc import Iterable
from typing import Literal

import pyarrow as pa

from synthouse.synth.relational.agreements import Agreement
from synthouse.synth.storage.documents import ArrowField, Record

Role = Literal["main", "other", "lookup", "self", "deferred"]


class Reference(Record):
    """A foreign key: `columns` refer to `key` in `table`.

    Its `role` says how a generated row gets its parent:

    - "main": rows are generated for each parent in turn, conditioned on the parent's attributes.
    - "other": the engine draws a cell, and the row is assigned a parent from that cell.
    - "lookup": the parent is a lookup table (a small copied one), and its key is a category like any other.
    - "self": the parent is another row of the same table (see `forest`).
    - "deferred": the foreign key closes a cycle, and is filled in when both tables have their rows (see `deferred`).
    """

    columns: list[str]
    table: str
    key: list[str]
    role: Role
    may_be_null: bool
    parent_fields: list[ArrowField]  # the parent's columns that may become attributes
    # The parent's columns that a child's row may carry, but not learn from: its keys and other identifiers.
    other_fields: list[ArrowField] = []  # noqa: RUF012
    sql_columns: list[str] = []  # the parent's columns that the child's SQL names  # noqa: RUF012
    line: str | None = None  # the child's column that may number the children of one parent
    is_daily: bool = False  # children are counted per date, because the child is windowed and the parent is not
    is_unique: bool = False  # a parent has at most one child
    has_subject: bool = True  # under a main parent: a row's subject is that of its parent
    alias: str | None = None  # stands for `table` in the names of joined columns, if several references lead there
    shared: list[str] = []  # the `columns` that a row has before it gets this parent  # noqa: RUF012
    required: list[Agreement] = []  # the match that the `shared` columns impose, if any  # noqa: RUF012
    possible_matches: list[Agreement] = []  # the pairs of paths that lead to one ancestor  # noqa: RUF012
    # For each column of a generated ancestor that is not the child's subject: the foreign key to that ancestor's own
    # subject, as the child names it. Such a column's values are counted in those subjects.
    owners: dict[str, list[str]] = {}  # noqa: RUF012
    aggregate_columns: list[str] = []  # the parent's columns that may be aggregates of its children  # noqa: RUF012

    @property
    def name(self) -> str:
        return ", ".join(self.columns)

    @property
    def identity(self) -> tuple[str, ...]:
        """What tells this foreign key from the table's others."""
        return self.table, *self.columns

    @property
    def sets(self) -> dict[str, str]:
        """The columns that a row gets from this parent, each with the parent's column that it takes."""
        return {own: theirs for own, theirs in zip(self.columns, self.key, strict=True) if own not in self.shared}

    @property
    def is_to_earlier_table(self) -> bool:
        """Whether the parent's rows exist when the child's are generated."""
        return self.role not in ("self", "deferred")

    @property
    def sql_fields(self) -> list[pa.Field]:
        return self.fields_named(self.sql_columns)

    def fields_named(self, names: list[str]) -> list[pa.Field]:
        return [field for field in self.parent_fields + self.other_fields if field.name in names]

    def owner_in_parent(self, attribute: str) -> list[str]:
        """Return the parent's names for the `owners` of a column of its ancestors, and none for any other column."""
        return self.in_parent(self.owners.get(attribute, []))

    def in_parent(self, names: Iterable[str]) -> list[str]:
        """Return the parent's names for those of a child's columns that are joined to it by this reference."""
        prefix = self.in_child("")
        return [name.removeprefix(prefix) for name in names if name.startswith(prefix)]

    def in_child(self, attribute: str) -> str:
        """Return the name of the joined column that holds this column of the parent."""
        return f"{self.alias or self.table}.{attribute}"

"""What a model knows about one foreign key.

A `Reference` is the foreign key as it is declared, and a `Link` adds what was learned from the rows. A link's
*attributes* are the parent's columns that were chosen for modelling the child. Its *joined columns* are attached to the
child's rows for modelling, and are not written: the attributes that the child inherits, and a helper column. A *cell*
is a group of similar parents (see `cells`).
"""

from collections.abc import Iterable
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.cells import Cells
from synthouse.synth.relational.child_counts import ChildCounts
from synthouse.synth.relational.keys import comparable
from synthouse.synth.storage.documents import ArrowField, Record
from synthouse.synth.window.date_column import DateColumn

SIBLINGS = "[siblings]"  # the joined column with the number of children that a row's main parent has
MAX_LOOKUP_ROWS = 4096  # a copied parent of up to this size is a lookup table


class Reference(Record):
    """A foreign key, as the config and the schemas describe it: `column` refers to `key` in `table`.

    Its `role` says how a generated row gets its parent:

    - "main": rows are generated for each parent in turn, conditioned on the parent's attributes.
    - "other": the engine draws a cell, and the row is assigned a parent from that cell.
    - "lookup": the parent is a lookup table (a small copied one), and its key is a category like any other.
    """

    column: str
    table: str
    key: str
    role: Literal["main", "other", "lookup"]
    may_be_null: bool
    parent_fields: list[ArrowField]  # the parent's columns that may become attributes
    sql_columns: list[str] = []  # the offered columns that the child's SQL names  # noqa: RUF012
    line: str | None = None  # the child's column that numbers the children of one parent
    is_daily: bool = False  # children are counted per date, because the child is windowed and the parent is not

    @property
    def sql_fields(self) -> list[pa.Field]:
        return [field for field in self.parent_fields if field.name in self.sql_columns]

    def in_child(self, attribute: str) -> str:
        """Return the name of the joined column that holds this attribute of the parent."""
        return f"{self.table}.{attribute}"


class Link(Record):
    """A foreign key, with what was learned about it from the source."""

    reference: Reference
    attributes: list[ArrowField] = []  # noqa: RUF012
    cells: Cells = Cells()
    # The parent's date columns before which it has no child, each with its time zone.
    start_dates: dict[str, str | None] = {}  # noqa: RUF012
    numbering: tuple[int, int] = (1, 1)  # the first line number, and the step
    counts: ChildCounts | None = None  # None until the join, and for a lookup table
    null_share: float = 0  # the share of the child's rows without a parent, orphans included
    orphan_share: float = 0  # the share whose foreign key is neither null nor in the parent
    keys_digest: int | None = None  # for a lookup table: a hash of its keys, which shows when they change

    @property
    def cell_column(self) -> str:
        """The name of the joined column that holds the cell of a parent with the role "other"."""
        return f"[kind of {self.reference.column}]"

    @cached_property
    def joined_columns(self) -> list[pa.Field]:
        """The columns that are attached to a child's rows for modelling, and are not written."""
        fields = [field.with_name(self.reference.in_child(field.name)) for field in self.inherited]
        if self.reference.role == "main":
            fields.append(pa.field(SIBLINGS, pa.int64()))
        elif self.reference.role == "other":
            fields.append(pa.field(self.cell_column, pa.string()))
        return fields

    @property
    def inherited(self) -> list[pa.Field]:
        """The attributes that a child's row gets: all of a main parent's, or else those that its SQL names."""
        return self.attributes if self.reference.role == "main" else self.reference.sql_fields

    @property
    def parent_conditioning(self) -> list[str]:
        """The conditioning columns that a main parent gives: the joined columns, and the line number."""
        if self.reference.role != "main":
            return []
        names = [field.name for field in self.joined_columns]
        return [*names, self.reference.line] if self.reference.line else names

    @property
    def from_parents(self) -> list[str]:
        """The child's columns whose values come from the parent's rows, so that the engine does not draw them."""
        if self.reference.role == "lookup":
            return []
        inherited = [self.reference.in_child(field.name) for field in self.inherited]
        return [*inherited, *self.parent_conditioning, self.reference.column, SUBJECT]

    def draw_child_counts(self, parents: pa.RecordBatch, seed: int, day: int) -> Ints:
        """Draw the number of children of each parent, for a batch whose date is `day` days after 1970-01-01."""
        assert self.counts is not None
        able, children = self.can_have_children(parents, day), np.zeros(len(parents), np.int64)
        parents = parents.filter(able)
        children[able] = self.counts.draw(
            self.cells.find(parents), hash_values(comparable(parents[self.reference.key])), seed
        )
        return children

    def child_slots(self, parents: pa.RecordBatch, seed: int, day: int) -> Ints:
        """Return each parent's capacity for children, for rows that must be assigned a parent in any case.

        It is the parent's drawn number of children. If all of those are zero, each parent that can have children gets
        one slot. If none can, each parent with a key gets one.
        """
        choices = self.draw_child_counts(parents, seed, day), self.can_have_children(parents, day)
        has_key = ~values.nulls(parents[self.reference.key])
        return next((each for each in choices if each.any()), has_key).astype(np.int64)

    def can_have_children(self, parents: pa.RecordBatch, day: int) -> Flags:
        """Return which parents have a key, and no date in `start_dates` that is later than `day`."""
        able = parents[self.reference.key].is_valid().to_numpy(zero_copy_only=False)
        for name, zone in self.start_dates.items():
            able = able & (DateColumn(column=name, zone=zone).days(parents[name]).fill_null(day).to_numpy() <= day)
        return able


def main_link(links: Iterable[Link]) -> Link | None:
    """Return the link to the main parent, or None if the table has none."""
    return next((link for link in links if link.reference.role == "main"), None)

"""What a model knows of one foreign key, and the columns that a join puts beside the child's own."""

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

SIBLINGS = "[siblings]"
MAX_LOOKUP_ROWS = 4096


class Reference(Record):
    """All that the config and the schemas say.

    Rows are made under their `main` parent. They choose an `other` parent by its cell. The key of a `listed` parent,
    a small copied table, is a category like any other.
    """

    column: str
    table: str
    key: str
    role: Literal["main", "other", "listed"]
    may_be_null: bool
    offered: list[ArrowField]  # the parent's columns that may be learned from
    named: list[str] = []  # those of them that the child's SQL names  # noqa: RUF012
    line: str | None = None  # the column that numbers a parent's children
    is_daily: bool = False  # the child is windowed, and the parent is not

    @property
    def named_fields(self) -> list[pa.Field]:
        return [field for field in self.offered if field.name in self.named]

    def in_child(self, attribute: str) -> str:
        return f"{self.table}.{attribute}"


class Link(Record):
    reference: Reference
    attributes: list[ArrowField] = []  # noqa: RUF012
    cells: Cells = Cells()
    begins: dict[str, str | None] = {}  # dates of a parent before which it has no child, and their zones  # noqa: RUF012
    numbering: tuple[int, int] = (1, 1)  # the first line number, and the step
    counts: ChildCounts | None = None  # None until the join, and for a listed parent
    null_share: float = 0  # of the child's rows, with its orphans
    orphan_share: float = 0
    keys_digest: int | None = None  # of a listed parent

    @property
    def cell_column(self) -> str:
        return f"[kind of {self.reference.column}]"

    @property
    def parent_columns(self) -> list[str]:
        return list(dict.fromkeys([self.reference.key, *(field.name for field in self.attributes)]))

    @cached_property
    def joined_columns(self) -> list[pa.Field]:
        """What a child's row is modelled with, and not written with."""
        own = {
            "main": [pa.field(SIBLINGS, pa.int64())],
            "other": [pa.field(self.cell_column, pa.string())],
            "listed": [],
        }
        return [field.with_name(self.reference.in_child(field.name)) for field in self.inherited] + own[
            self.reference.role
        ]

    @property
    def inherited(self) -> list[pa.Field]:
        """The attributes that a child's row gets from its parent's."""
        return self.attributes if self.reference.role == "main" else self.reference.named_fields

    @property
    def parent_conditioning(self) -> list[str]:
        """What the engine is told about each row."""
        names = [*(field.name for field in self.joined_columns), *filter(None, [self.reference.line])]
        return names * (self.reference.role == "main")

    @property
    def from_parents(self) -> list[str]:
        """What comes from the parent's rows, so that the engine need not draw it."""
        handed = [self.reference.in_child(field.name) for field in self.inherited]
        return [*handed, *self.parent_conditioning, self.reference.column, SUBJECT] * (self.reference.role != "listed")

    def draw_child_counts(self, parents: pa.RecordBatch, seed: int, day: int) -> Ints:
        """How many each is due. `day` counts from 1970."""
        assert self.counts is not None
        able, children = self.can_have_children(parents, day), np.zeros(len(parents), np.int64)
        parents = parents.filter(able)
        children[able] = self.counts.draw(
            self.cells.find(parents), hash_values(comparable(parents[self.reference.key])), seed
        )
        return children

    def child_slots(self, parents: pa.RecordBatch, seed: int, day: int) -> Ints:
        """The same, for children that must find a parent even if none is due any."""
        choices = self.draw_child_counts(parents, seed, day), self.can_have_children(parents, day)
        has_key = ~values.nulls(parents[self.reference.key])
        return next((each for each in choices if each.any()), has_key).astype(np.int64)

    def can_have_children(self, parents: pa.RecordBatch, day: int) -> Flags:
        able = parents[self.reference.key].is_valid().to_numpy(zero_copy_only=False)
        for name, zone in self.begins.items():
            able = able & (DateColumn(column=name, zone=zone).days(parents[name]).fill_null(day).to_numpy() <= day)
        return able


def main_link(links: Iterable[Link]) -> Link | None:
    return next((link for link in links if link.reference.role == "main"), None)

"""What a model knows about one foreign key.

A `Reference` is the foreign key as it is declared, and a `Link` adds what was learned from the rows. A link's
*attributes* are the parent's columns that were chosen for modelling the child. Its *joined columns* are attached to the
child's rows for modelling, and are not written: the columns that the child inherits, and a helper column. A *cell* is a
group of similar parents (see `cells`).
"""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.relational.agreements import Agreement
from synthouse.synth.relational.cells import Cells
from synthouse.synth.relational.child_counts import ChildCounts
from synthouse.synth.relational.keys import key_hashes
from synthouse.synth.relational.reference import Reference
from synthouse.synth.storage.documents import ArrowField, Record
from synthouse.synth.window.date_column import DateColumn

SIBLINGS = "[siblings]"  # the joined column with the number of children that a row's main parent has


class Link(Record):
    """A foreign key, with what was learned about it from the source."""

    reference: Reference
    attributes: list[ArrowField] = []  # noqa: RUF012
    bounds: list[str] = []  # the attributes that are dates before or after one of the child's  # noqa: RUF012
    keys: list[ArrowField] = []  # the ancestors' keys that a row carries, for matches and `owners`  # noqa: RUF012
    cells: Cells = Cells()
    # The parent's date columns before which it has no child, each with its time zone.
    start_dates: dict[str, str | None] = {}  # noqa: RUF012
    # The parent's date columns that bound a child's, each with the range outside which a parent can have no child.
    date_ranges: dict[str, tuple[float, float]] = {}  # noqa: RUF012
    numbering: tuple[int, int] | None = (1, 1)  # the first line number and the step, if `reference.line` numbers lines
    matches: list[Agreement] = []  # in the order in which they are applied  # noqa: RUF012
    repeats: list[Agreement] = []  # each of one column  # noqa: RUF012
    aggregates: list[Aggregate] = []  # the parent's columns that were found to sum up its children  # noqa: RUF012
    counts: ChildCounts | None = None  # None until the join, and for a lookup table
    null_share: float = 0  # the share of the child's rows without a parent, orphans included
    orphan_share: float = 0  # the share whose foreign key is neither null nor in the parent
    roots_refer_to_themselves: bool = False  # for a self-reference: a root has its own key, and not null
    keys_digest: int | None = None  # for a lookup table: a hash of its keys, which shows when they change

    @property
    def cell_column(self) -> str:
        """The name of the joined column with the cell of a row's parent or, for a self-reference, the row's depth."""
        return f"[{'depth' if self.reference.role == 'self' else 'kind'} of {self.reference.name}]"

    @property
    def has_cell_column(self) -> bool:
        """Whether the engine draws a cell. It does not if other foreign keys already say which parent a row has."""
        return self.reference.role == "other" and bool(self.reference.sets)

    @property
    def line(self) -> str | None:
        """The child's column that numbers the children of one parent."""
        return self.reference.line if self.numbering else None

    @property
    def agreements(self) -> list[Agreement]:
        return self.matches + self.repeats

    def agreement_column(self, index: int) -> str:
        """Return the name under which a join gives the hash of the parent's side of one of the `agreements`."""
        return f"[agreement {index} of {self.reference.name} with {self.reference.table}]"

    @cached_property
    def joined_columns(self) -> list[pa.Field]:
        """The columns that are attached to a child's rows for modelling, and are not written."""
        fields = [field.with_name(self.reference.in_child(field.name)) for field in self.inherited]
        if self.reference.role == "main":
            fields.append(pa.field(SIBLINGS, pa.int64()))
        elif self.reference.role == "self":
            fields.append(pa.field(self.cell_column, pa.int64()))
        elif self.has_cell_column:
            fields.append(pa.field(self.cell_column, pa.string()))
        return fields

    @cached_property
    def modelled(self) -> list[pa.Field]:
        """The attributes that a child's row gets: all of a main parent's, or else those that its rules need."""
        needed = {*self.reference.sql_columns, *self.bounds}
        return [field for field in self.attributes if self.reference.role == "main" or field.name in needed]

    @cached_property
    def inherited(self) -> list[pa.Field]:
        return self.modelled + [field for field in self.keys if field not in self.modelled]

    @property
    def parent_columns(self) -> list[str]:
        """The parent's columns that a join or a generated row needs, besides its key."""
        names = [field.name for field in self.attributes + self.keys]
        names += [self.cell_column] if self.reference.role == "self" else []
        return list(dict.fromkeys(names + [name for each in self.agreements for name in each.theirs]))

    @property
    def parent_conditioning(self) -> list[str]:
        """The conditioning columns that a main parent gives: its attributes, the siblings and the line number."""
        if self.reference.role != "main":
            return []
        names = [*(self.reference.in_child(field.name) for field in self.attributes), SIBLINGS]
        return [*names, self.line] if self.line else names

    @property
    def parent_keys(self) -> list[str]:
        """The child's columns that hold a generated ancestor's identifiers, of which nothing is stored."""
        reference = self.reference
        carried = [each for each in self.inherited if each in reference.other_fields or each not in self.modelled]
        return [] if reference.role == "lookup" else [*reference.sets, *(reference.in_child(x.name) for x in carried)]

    @property
    def from_parents(self) -> list[str]:
        """The child's columns whose values come from the parent's rows, so that the engine does not draw them."""
        if self.reference.role == "lookup":
            return []
        inherited = [self.reference.in_child(field.name) for field in self.inherited]
        repeated = [each.own[0] for each in self.repeats if each.is_certain]
        return [*inherited, *self.parent_conditioning, *self.reference.sets, *repeated, SUBJECT]

    @property
    def overwritten(self) -> list[str]:
        """The columns that the engine draws, and that then take a parent's value in some rows."""
        is_matched_lookup = self.reference.role == "lookup" and self.matches
        return self.reference.columns if is_matched_lookup else [x.own[0] for x in self.repeats if not x.is_certain]

    @property
    def owners(self) -> dict[str, list[str]]:
        """The child's columns that show a parent's values, as in `Reference.owners`."""
        sources = {self.reference.in_child(field.name): field.name for field in self.modelled}
        sources |= {each.own[0]: each.theirs[0] for each in self.repeats}
        return {own: self.reference.owners[name] for own, name in sources.items() if name in self.reference.owners}

    def cells_of(self, parents: pa.RecordBatch) -> Ints:
        """Return the cell of each parent. For a self-reference that is its depth, which it must have as a column."""
        return parents[self.cell_column].to_numpy() if self.reference.role == "self" else self.cells.find(parents)

    def draw_child_counts(self, parents: pa.RecordBatch, seed: int, day: int) -> Ints:
        """Draw the number of children of each parent, for a batch whose date is `day` days after 1970-01-01."""
        assert self.counts is not None
        able, children = self.can_have_children(parents, day), np.zeros(len(parents), np.int64)
        parents = parents.filter(able)
        children[able] = self.counts.draw(self.cells.find(parents), key_hashes(parents, self.reference.key), seed)
        return np.minimum(children, 1) if self.reference.is_unique else children

    def child_slots(self, parents: pa.RecordBatch, seed: int, day: int) -> Ints:
        """Return each parent's capacity for children, for rows that must be assigned a parent in any case.

        It is the parent's drawn number of children. If all of those are zero, each parent that can have children gets
        one slot. If none can, each parent gets one.
        """
        choices = self.draw_child_counts(parents, seed, day), self.can_have_children(parents, day)
        return next((each for each in choices if each.any()), np.ones(len(parents))).astype(np.int64)

    def can_have_children(self, parents: pa.RecordBatch, day: int) -> Flags:
        """Return which parents have no date in `start_dates` that is later than `day`, and fit the `date_ranges`."""
        able = np.ones(len(parents), bool)
        for name, zone in self.start_dates.items():
            able &= DateColumn(column=name, zone=zone).days(parents[name]).fill_null(day).to_numpy() <= day
        for name, (low, high) in self.date_ranges.items():
            dates = values.to_comparable(parents[name])
            able &= ~((dates < low) | (dates > high))
        return able


def main_link(links: Iterable[Link]) -> Link | None:
    """Return the link to the main parent, or None if the table has none."""
    return next((link for link in links if link.reference.role == "main"), None)

"""Gives generated child rows their parents.

A row is generated for its main parent, and is conditioned on that parent's columns: its *context*. For any other parent
the engine draws a cell (see `cells`), and the row is then assigned a parent from that cell.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import Numeric
from synthouse.synth.columns.base import PROTECTED, Column
from synthouse.synth.relational.child_counts import ranks_within
from synthouse.synth.relational.link import SIBLINGS, Link
from synthouse.synth.rules.base import Columns, DraftRows, Rule
from synthouse.synth.seeds import permute

BANDS = 32  # the quantile bands of a numeric conditioning column that comes from the main parent


def band_of_each_piece(encoder: Column) -> Ints:
    """Return the band of each piece (see `columns.base`) of a conditioning column from the main parent."""
    return encoder.quantile_bands(BANDS) if isinstance(encoder, Numeric) else encoder.bands


def conditioning_bands(columns: Columns | pa.Table, encoders: list[Column]) -> Ints:
    """Return the bands [rows, encoders] of these columns. A value too rare to store counts as the commonest."""
    found = ((encoder, encoder.find(columns[encoder.name])) for encoder in encoders)
    return np.column_stack(
        [
            band_of_each_piece(encoder)[np.where(pieces == PROTECTED, np.argmax(encoder.shares), pieces)]
            for encoder, pieces in found
        ]
    )


def inherited_from(link: Link, parents: pa.RecordBatch) -> Columns:
    """Return the foreign key and the inherited attributes of child rows. `parents` has a row for each child."""
    inherited = {link.reference.in_child(field.name): parents[field.name] for field in link.inherited}
    return inherited | {link.reference.column: parents[link.reference.key]}


def context_of(link: Link, parents: pa.RecordBatch, siblings: Ints, lines: Ints) -> Columns:
    """Return the columns that child rows get from their main parents.

    Each argument has an entry for each child: its parent's row, that parent's number of children, and the child's
    position among them, from 0.
    """
    reference = link.reference
    context = inherited_from(link, parents) | {SIBLINGS: pa.array(siblings, mask=values.nulls(parents[reference.key]))}
    if reference.line:
        first, step = link.numbering
        context[reference.line] = pa.array(first + step * lines)
    return context


@dataclass(frozen=True)
class ParentRows:
    """Some rows of a parent that is not the main one, to which children can be assigned.

    Each parent has a *child slot* for each child that it should get. The slots are numbered through all rows.
    """

    rows: pa.RecordBatch  # sorted by cell
    slot_ends: Ints  # where each parent's slots end
    cell_starts: Ints  # each cell's first slot
    cell_sizes: Ints  # each cell's number of slots

    @staticmethod
    def of(link: Link, parents: pa.RecordBatch, seed: int, day: int) -> "ParentRows":
        """Draw the child slots of these parents, for a batch whose date is `day` days after 1970-01-01."""
        slots, cells = link.child_slots(parents, seed, day), link.cells.find(parents)
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells, slots, link.cells.count).astype(np.int64)
        # If a cell has no slot among these parents, its children may take any slot.
        starts, sizes = np.where(sizes > 0, sizes.cumsum() - sizes, 0), np.where(sizes > 0, sizes, sizes.sum())
        return ParentRows(
            parents.select([link.reference.key, *link.reference.sql_columns]).take(order),
            slots[order].cumsum(),
            starts,
            sizes,
        )

    def assign(self, cells: pa.Array, share: tuple[float, float], rng: np.random.Generator) -> pa.RecordBatch:
        """Return a parent's row for each child, from the child's cell. A null cell gives a row of nulls.

        The children are spread evenly over the range `share` of each cell's shuffled slots. Each record batch has a
        range of its own, so tasks need not agree on which slots are taken.
        """
        wanted = cells.cast(pa.int64()).fill_null(0).to_numpy()
        groups = np.where(values.nulls(cells), 0, wanted + 1)
        even = (ranks_within(groups, rng.random(len(groups))) + rng.random()) / np.bincount(groups)[groups]
        sizes = self.cell_sizes[wanted]
        slots = ((share[0] + even * (share[1] - share[0])) % 1 * sizes).astype(np.int64)
        parent_index = np.searchsorted(self.slot_ends, self.cell_starts[wanted] + permute(slots, sizes, 0), "right")
        return self.rows.take(pa.array(parent_index, mask=values.nulls(cells)))


class Parents(Protocol):
    """The generated parents of a child table's batch. `start` and `stop` select a range of the child's rows."""

    def context(self, start: int, stop: int) -> Columns:
        """Return the columns that these rows get from their main parents, or none if the table has no main parent."""

    def other_parent_rows(self, link: Link, start: int, stop: int) -> tuple[ParentRows, tuple[float, float]]:
        """Return the parents that these rows may be assigned through `link`, and their `share` for `assign`."""


class ParentAssignment(Rule):
    """Assigns each row its parent through a link with the role "other".

    It is a rule so that it can run after the combinations, which may set the row's cell. It is never stored.
    """

    holds_once_applied = True

    link: Link
    parent_rows: Callable[[], tuple[ParentRows, tuple[float, float]]]  # calls `Parents.other_parent_rows`
    as_modelled: Callable[[Columns], Columns]  # converts a parent's values to the child's types and reference date

    @property
    def name(self) -> str:
        return f"{self.link.reference.column} is a key of {self.link.reference.table}"

    @property
    def reads(self) -> list[str]:
        return [self.link.cell_column]

    def apply(self, draft: DraftRows) -> None:
        candidates, share = self.parent_rows()
        parents = candidates.assign(draft.columns[self.link.cell_column], share, draft.rng)
        draft.columns.update(self.as_modelled(inherited_from(self.link, parents)))

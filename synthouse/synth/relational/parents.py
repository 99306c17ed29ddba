"""How a child's rows are drawn: told about their main parent, and choosing their other ones."""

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

BANDS = 32  # of a number that the engine is told


def band_of_each_piece(plan: Column) -> Ints:
    """Of each piece."""
    return plan.quantile_bands(BANDS) if isinstance(plan, Numeric) else plan.bands


def conditioning_bands(columns: Columns | pa.Table, plans: list[Column]) -> Ints:
    """[rows, plans]. A protected value passes for the commonest."""
    found = ((plan, plan.find(columns[plan.name])) for plan in plans)
    return np.column_stack(
        [
            band_of_each_piece(plan)[np.where(pieces == PROTECTED, np.argmax(plan.shares), pieces)]
            for plan, pieces in found
        ]
    )


def inherited_from(link: Link, parents: pa.RecordBatch) -> Columns:
    """The key and the attributes that rows get from these parents."""
    handed = {link.reference.in_child(field.name): parents[field.name] for field in link.inherited}
    return handed | {link.reference.column: parents[link.reference.key]}


def context_of(link: Link, parents: pa.RecordBatch, siblings: Ints, lines: Ints) -> Columns:
    """For rows with these main parents. `lines` count from 0."""
    reference, (first, step) = link.reference, link.numbering
    context = inherited_from(link, parents) | {SIBLINGS: pa.array(siblings, mask=values.nulls(parents[reference.key]))}
    return context | ({reference.line: pa.array(first + step * lines)} if reference.line else {})


@dataclass(frozen=True)
class ParentRows:
    """Some rows of a parent that is not the main one. Each has as many seats as it is due children."""

    rows: pa.RecordBatch  # by cell
    seat_ends: Ints
    cell_starts: Ints  # in seats
    cell_sizes: Ints

    @staticmethod
    def of(link: Link, parents: pa.RecordBatch, seed: int, day: int) -> "ParentRows":
        seats, cells = link.child_slots(parents, seed, day), link.cells.find(parents)
        order, sizes = np.argsort(cells, kind="stable"), np.bincount(cells, seats, link.cells.count).astype(np.int64)
        # The children of a cell that has no seat here may take any.
        starts, sizes = np.where(sizes > 0, sizes.cumsum() - sizes, 0), np.where(sizes > 0, sizes, sizes.sum())
        return ParentRows(
            parents.select([link.reference.key, *link.reference.named]).take(order),
            seats[order].cumsum(),
            starts,
            sizes,
        )

    def seat(self, cells: pa.Array, share: tuple[float, float], rng: np.random.Generator) -> pa.RecordBatch:
        """The parents for children of these cells. Each batch has its own `share` of the shuffled seats, so that tasks
        need not agree on which are taken.
        """
        wanted = cells.cast(pa.int64()).fill_null(0).to_numpy()
        groups = np.where(values.nulls(cells), 0, wanted + 1)
        even = (ranks_within(groups, rng.random(len(groups))) + rng.random()) / np.bincount(groups)[groups]
        sizes = self.cell_sizes[wanted]
        seats = ((share[0] + even * (share[1] - share[0])) % 1 * sizes).astype(np.int64)
        owners = np.searchsorted(self.seat_ends, self.cell_starts[wanted] + permute(seats, sizes, 0), "right")
        return self.rows.take(pa.array(owners, mask=values.nulls(cells)))


class Parents(Protocol):
    """The generated parents, as the rows from `start` to `stop` of a batch see them."""

    def context(self, start: int, stop: int) -> Columns: ...

    def other_parent_rows(self, link: Link, start: int, stop: int) -> tuple[ParentRows, tuple[float, float]]: ...


class ParentAssignment(Rule):
    """Gives rows their other parent. It is a rule because it comes after the combinations, which may set a cell."""

    is_certain = True

    link: Link
    hand: Callable[[], tuple[ParentRows, tuple[float, float]]]
    as_modelled: Callable[[Columns], Columns]

    @property
    def name(self) -> str:
        return f"{self.link.reference.column} is a key of {self.link.reference.table}"

    @property
    def reads(self) -> list[str]:
        return [self.link.cell_column]

    def apply(self, draft: DraftRows) -> None:
        hand, share = self.hand()
        parents = hand.seat(draft.columns[self.link.cell_column], share, draft.rng)
        draft.columns.update(self.as_modelled(inherited_from(self.link, parents)))

"""Allocates the rows of a child's batch to generated parents. A task reads only the parents of its own rows."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa

from synthouse.jobs.passes.relational.link_joins import LinkedTables
from synthouse.jobs.passes.relational.reading import KeyedReader
from synthouse.pipeline.parquet.dataset import Split
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrays import Ints
from synthouse.synth.relational.keys import HASH, key_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.parents import ParentRows, context_of, with_slots
from synthouse.synth.rules.base import Columns
from synthouse.synth.seeds import derive

Value = TypeVar("Value")


@dataclass(frozen=True)
class ParentSplits:
    """The splits of one generated parent, and the way to read them."""

    link: Link
    splits: list[Split]
    reader: KeyedReader

    def read(self, index: int) -> pa.RecordBatch:
        """Read a split. Beyond the last one there are no rows."""
        return self.reader.whole(self.splits[index] if index < len(self.splits) else None)

    def index_at(self, position: float) -> int:
        """Return the split that holds the row at this fraction of the table."""
        ends = np.cumsum([split.rows for split in self.splits] or [1])
        return min(int(np.searchsorted(ends, position * ends[-1], "right")), len(ends) - 1)


@dataclass(frozen=True)
class ChildAllocation:
    """Implements `Parents` for the generate stage.

    The batch's rows are numbered parent after parent, through the splits of the main parent. Rows without a parent come
    last. So any task can find the parents of a range of rows without asking another.
    """

    rows: int
    seed: int
    day: int  # since 1970
    others: dict[tuple[str, ...], ParentSplits]  # by `Reference.identity`
    main: ParentSplits | None = None
    edges: list[int] = field(default_factory=list)  # the first child row of each main split, and the end of the last
    first_line: int = 0  # the position among its siblings from which a parent's first new child is counted
    _last_read: dict[tuple[str, ...], tuple[int, Any]] = field(default_factory=dict)

    @staticmethod
    def of(workers: Workers, links: LinkedTables, rows: int, exact: bool, seed: int, day: int) -> "ChildAllocation":
        """Allocate child rows to parents. With exact=False the total follows from the parents' sampled child counts."""
        parents = [
            ParentSplits(link, parent.splits(), parent.reader(link.reference.key, link.parent_columns))
            for link, parent in links
            if parent and link.reference.role in ("main", "other")
        ]
        main = next((each for each in parents if each.link.reference.role == "main"), None)
        others = {each.link.reference.identity: each for each in parents if each is not main}
        allocation = ChildAllocation(rows, seed, day, others, main)
        return allocation._under(workers, main, exact) if main and rows else allocation

    def _under(self, workers: Workers, main: ParentSplits, exact: bool) -> "ChildAllocation":
        """Return the allocation with its size and its edges."""
        link, rows = main.link, self.rows

        def count(index: int) -> list[tuple[int, int]]:
            parents = main.read(index)
            return [(int(link.draw_child_counts(parents, self._seed_of(link), self.day).sum()), len(parents))]

        children, parents = np.array(workers.gather(range(len(main.splits)), count) or [(0, 0)]).T
        with_parent = 1 - link.null_share * link.reference.may_be_null
        if link.null_share < 1 and not exact:
            rows = max(1, round(children.sum() / with_parent))
        linked = round(rows * with_parent)
        ends = (children if children.any() else parents).cumsum().tolist()
        quotas = np.diff([0, *(end * linked // max(ends[-1], 1) for end in ends)])
        quotas = np.minimum(quotas, parents) if link.reference.is_unique else quotas
        edges = [0, *quotas.cumsum().tolist()][: len(main.splits) + 1]
        return replace(self, rows=rows - linked + edges[-1], edges=edges)

    def context(self, start: int, stop: int) -> Columns:
        """Return the columns that these rows of the batch get from their main parents."""
        if self.main is None:
            return {}
        parts = []
        while start < stop:
            index = int(np.searchsorted(self.edges, start, "right")) - 1
            end = min(stop, [*self.edges, self.rows][index + 1])
            parts.append(self._context_in(self.main, index, np.arange(start, end) - self.edges[index]))
            start = end
        return {name: pa.concat_arrays([part[name] for part in parts]) for name in parts[0]}

    def place_of(self, row: int) -> tuple[int, int]:
        """Return how many of a row's siblings come before it, and how many children its main parent has."""
        main, index = self.main, int(np.searchsorted(self.edges, row, "right")) - 1
        if main is None or index == len(main.splits):
            return 0, 1
        starts = self.edges[index] + self._cached(main.link, index, lambda: self._with_first_children(main, index))[1]
        parent = int(np.searchsorted(starts, row, "right")) - 1
        return row - int(starts[parent]), int(starts[parent + 1] - starts[parent])

    def other_parent_rows(self, link: Link, start: int, stop: int) -> tuple[ParentRows, tuple[float, float]]:
        """Return rows of a parent that is not the main one, and the share of their slots that these children may use.

        The children at some fraction of the batch choose among the parents at the same fraction of the parent table.
        """
        splits = self.others[link.reference.identity]
        # A random point in that range gives every split a chance, even if there are more splits than batches.
        position = start + (stop - start) * np.random.default_rng(derive(self._seed_of(link), start)).random()
        index = splits.index_at(position / self.rows)
        edges = np.cumsum([0, *([split.rows for split in splits.splits] or [1])])
        first, last = (np.array([start, stop]) / self.rows * edges[-1] - edges[index]) / (
            edges[index + 1] - edges[index]
        )
        return self._other_rows(splits, index), (first, last)

    def parents_with(self, link: Link, start: int, columns: list[str], hashes: Ints) -> pa.RecordBatch:
        """Return parents whose `columns` have these hashes, from as few splits as it takes to find each hash.

        Tables under one ancestor are generated in the same order, so the search starts at the same fraction.
        """
        splits, found = self.others[link.reference.identity], []
        nearest, missing = splits.index_at(start / self.rows), hashes
        for index in sorted(range(len(splits.splits) or 1), key=lambda index: abs(index - nearest)):
            rows = self._other_rows(splits, index).rows
            theirs = key_hashes(rows, columns)
            found.append(rows.filter(np.isin(theirs, hashes)))
            if not len(missing := missing[~np.isin(missing, theirs)]):
                break
        return pa.concat_batches(found)

    def _other_rows(self, splits: ParentSplits, index: int) -> ParentRows:
        link = splits.link
        return self._cached(
            link,
            index,
            lambda: ParentRows.of(link, with_slots(link, splits.read(index), self._seed_of(link), self.day)),
        )

    def _context_in(self, main: ParentSplits, index: int, rows: Ints) -> Columns:
        if index == len(main.splits):
            no_parents = main.read(index).take(pa.nulls(len(rows), pa.int64()))
            return context_of(main.link, no_parents, np.zeros_like(rows), np.zeros_like(rows))
        parents, starts = self._cached(main.link, index, lambda: self._with_first_children(main, index))
        positions = np.searchsorted(starts, rows, "right") - 1
        return context_of(
            main.link, parents.take(positions), np.diff(starts)[positions], self.first_line + rows - starts[positions]
        )

    def _with_first_children(self, main: ParentSplits, index: int) -> tuple[pa.RecordBatch, Ints]:
        """Return a split's parents, and the position of each one's first child among the split's children."""
        parents, quota = main.read(index), self.edges[index + 1] - self.edges[index]
        slots = main.link.child_slots(parents, self._seed_of(main.link), self.day)
        if main.link.reference.is_unique:  # further children go to parents that have none
            slots[np.lexsort((parents[HASH].to_numpy(), -slots))[:quota]] = 1
        ends = slots.cumsum()
        return parents, np.r_[0, (ends * quota + ends[-1] // 2) // ends[-1]]

    def _cached(self, link: Link, index: int, compute: Callable[[], Value]) -> Value:
        """Keep what was computed from the split of this link's parent that was read last."""
        if self._last_read.get(link.reference.identity, (None,))[0] != index:
            self._last_read[link.reference.identity] = index, compute()
        return self._last_read[link.reference.identity][1]

    def _seed_of(self, link: Link) -> int:
        return derive(self.seed, link.reference.name)

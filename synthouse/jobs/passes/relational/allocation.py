"""Allocates the rows of a child's batch to generated parents. A task reads only the parents of its own rows."""

from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from synthouse.jobs.passes.relational.reading import ParentReader, ParentTable
from synthouse.pipeline.parquet.dataset import Split
from synthouse.pipeline.spark.tasks import gather
from synthouse.synth.arrays import Ints
from synthouse.synth.relational.link import Link, main_link
from synthouse.synth.relational.parents import ParentRows, context_of
from synthouse.synth.rules.base import Columns
from synthouse.synth.seeds import derive

MAIN_PARENT_SPLIT_ROWS = 250_000


@dataclass(frozen=True)
class ParentSplits:
    """The splits of one generated parent, and the way to read them."""

    link: Link
    splits: list[Split]
    reader: ParentReader

    @staticmethod
    def of(link: Link, parent: ParentTable) -> "ParentSplits":
        splits = parent.splits(MAIN_PARENT_SPLIT_ROWS if link.reference.role == "main" else None)
        return ParentSplits(link, splits, parent.reader(link.reference.key, link.attributes))

    def read(self, index: int) -> pa.RecordBatch:
        return pa.concat_batches(self.reader(self.splits[index]))


@dataclass(frozen=True)
class ChildAllocation:
    """Implements `Parents` for the generate stage.

    The batch's rows are numbered parent after parent, through the splits of the main parent. Rows without a parent come
    last. So any task can find the parents of a range of rows without asking another.
    """

    rows: int
    seed: int
    day: int  # since 1970
    others: dict[str, ParentSplits]  # by foreign key
    main: ParentSplits | None = None
    edges: list[int] = field(
        default_factory=list
    )  # the first child row of each main split, and then the end of the last
    _last_read: dict[str, tuple[int, Any]] = field(default_factory=dict)

    @staticmethod
    def of(
        spark: SparkSession, links: list[tuple[Link, ParentTable]], rows: int, exact: bool, seed: int, day: int
    ) -> "ChildAllocation":
        """Allocate child rows to parents. With exact=False the total follows from the parents' sampled child counts."""
        splits = {
            link.reference.column: ParentSplits.of(link, parent)
            for link, parent in links
            if link.reference.role != "lookup"
        }
        link = main_link(link for link, _ in links)
        if link is None:
            return ChildAllocation(rows, seed, day, splits)
        main = splits.pop(link.reference.column)
        allocation = ChildAllocation(rows, seed, day, splits, main)

        def count(index: int) -> list[int]:
            return [int(link.draw_child_counts(main.read(index), allocation._seed_of(link), day).sum())]

        counts = gather(spark, range(len(main.splits)), count)
        with_parent = 1 - link.null_share * link.reference.may_be_null
        if with_parent and not exact:
            rows = max(1, round(sum(counts) / with_parent))
        ends = list(accumulate(counts if any(counts) else (split.rows for split in main.splits)))
        linked = round(rows * with_parent)
        return replace(allocation, rows=rows, edges=[0, *(end * linked // ends[-1] for end in ends)])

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

    def other_parent_rows(self, link: Link, start: int, stop: int) -> tuple[ParentRows, tuple[float, float]]:
        """Return rows of a parent that is not the main one, and the share of their slots that these children may use.

        The children at some fraction of the batch choose among the parents at the same fraction of the parent table.
        """
        splits = self.others[link.reference.column]
        edges = np.r_[0, np.cumsum([split.rows for split in splits.splits])]
        first, last = np.array([start, stop]) / self.rows * edges[-1]
        # A random point in that range gives every split a chance, even if there are more splits than batches.
        position = first + (last - first) * np.random.default_rng(derive(self._seed_of(link), start)).random()
        index = min(int(np.searchsorted(edges, position, "right")), len(splits.splits)) - 1
        if self._last_read.get(link.reference.column, (None,))[0] != index:
            self._last_read[link.reference.column] = (
                index,
                ParentRows.of(link, splits.read(index), self._seed_of(link), self.day),
            )
        size = edges[index + 1] - edges[index]
        return self._last_read[link.reference.column][1], ((first - edges[index]) / size, (last - edges[index]) / size)

    def _context_in(self, main: ParentSplits, index: int, rows: Ints) -> Columns:
        link = main.link
        if index == len(main.splits):
            no_parents = pa.RecordBatch.from_arrays(
                [pa.nulls(len(rows), each.type) for each in main.reader.columns.flat], schema=main.reader.columns.flat
            )
            return context_of(link, no_parents, np.zeros_like(rows), np.zeros_like(rows))
        if self._last_read.get(link.reference.column, (None,))[0] != index:
            parents, quota = main.read(index), self.edges[index + 1] - self.edges[index]
            counts = link.child_slots(parents, self._seed_of(link), self.day).cumsum()
            self._last_read[link.reference.column] = (
                index,
                (parents, np.r_[0, (counts * quota + counts[-1] // 2) // counts[-1]]),
            )
        parents, starts = self._last_read[link.reference.column][1]
        parent_positions = np.searchsorted(starts, rows, "right") - 1
        return context_of(
            link, parents.take(parent_positions), np.diff(starts)[parent_positions], rows - starts[parent_positions]
        )

    def _seed_of(self, link: Link) -> int:
        return derive(self.seed, link.reference.column)

"""Deals a batch's rows out to generated parents. A task reads only the parents of its own rows."""

from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any

import numpy as np
import pyarrow as pa
from pyspark.sql import SparkSession

from synthouse.jobs.passes.relational.reading import Parent, ParentReader
from synthouse.pipeline.parquet.dataset import Split
from synthouse.pipeline.spark.session import gather
from synthouse.synth.arrays import Ints
from synthouse.synth.relational.link import Link, main_link
from synthouse.synth.relational.parents import ParentRows, context_of
from synthouse.synth.rules.base import Columns
from synthouse.synth.seeds import derive

PIECE_ROWS = 250_000  # of a main parent


@dataclass(frozen=True)
class Pieces:
    link: Link
    splits: list[Split]
    reader: ParentReader

    @staticmethod
    def of(link: Link, parent: Parent) -> "Pieces":
        splits = parent.splits(PIECE_ROWS if link.reference.role == "main" else None)
        return Pieces(link, splits, parent.reader(link.reference.key, link.attributes))

    def read(self, index: int) -> pa.RecordBatch:
        return pa.concat_batches(self.reader(self.splits[index]))


@dataclass(frozen=True)
class ChildAllocation:
    """Rows are numbered through the main parent's pieces, parent after parent. Those without a parent come last."""

    rows: int
    seed: int
    day: int  # since 1970
    others: dict[str, Pieces]  # by foreign key
    main: Pieces | None = None
    edges: list[int] = field(default_factory=list)  # the rows at which each piece begins, and the last one ends
    _last_read: dict[str, tuple[int, Any]] = field(default_factory=dict)

    @staticmethod
    def of(
        spark: SparkSession, links: list[tuple[Link, Parent]], rows: int, is_exact: bool, seed: int, day: int
    ) -> "ChildAllocation":
        """Unless `rows` `is_exact`, there are as many as the main parents are due."""
        pieces = {
            link.reference.column: Pieces.of(link, parent) for link, parent in links if link.reference.role != "listed"
        }
        link = main_link(link for link, _ in links)
        if link is None:
            return ChildAllocation(rows, seed, day, pieces)
        main = pieces.pop(link.reference.column)
        brood = ChildAllocation(rows, seed, day, pieces, main)

        def count(index: int) -> list[int]:
            return [int(link.draw_child_counts(main.read(index), brood._seed_of(link), day).sum())]

        due = gather(spark, range(len(main.splits)), count)
        with_parent = 1 - link.null_share * link.reference.may_be_null
        if with_parent and not is_exact:
            rows = max(1, round(sum(due) / with_parent))
        ends = list(accumulate(due if any(due) else (split.rows for split in main.splits)))
        linked = round(rows * with_parent)
        return replace(brood, rows=rows, edges=[0, *(end * linked // ends[-1] for end in ends)])

    def context(self, start: int, stop: int) -> Columns:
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
        """The batch's rows and the parent's are laid side by side, and some rows choose among those beside them."""
        pieces = self.others[link.reference.column]
        edges = np.r_[0, np.cumsum([split.rows for split in pieces.splits])]
        first, last = np.array([start, stop]) / self.rows * edges[-1]
        # Anywhere between the two, so that every piece has its chance even when few batches share many.
        place = first + (last - first) * np.random.default_rng(derive(self._seed_of(link), start)).random()
        index = min(int(np.searchsorted(edges, place, "right")), len(pieces.splits)) - 1
        if self._last_read.get(link.reference.column, (None,))[0] != index:
            self._last_read[link.reference.column] = (
                index,
                ParentRows.of(link, pieces.read(index), self._seed_of(link), self.day),
            )
        size = edges[index + 1] - edges[index]
        return self._last_read[link.reference.column][1], ((first - edges[index]) / size, (last - edges[index]) / size)

    def _context_in(self, main: Pieces, index: int, rows: Ints) -> Columns:
        link = main.link
        if index == len(main.splits):
            nobody = pa.RecordBatch.from_arrays(
                [pa.nulls(len(rows), each.type) for each in main.reader.columns.flat], schema=main.reader.columns.flat
            )
            return context_of(link, nobody, np.zeros_like(rows), np.zeros_like(rows))
        if self._last_read.get(link.reference.column, (None,))[0] != index:
            parents, quota = main.read(index), self.edges[index + 1] - self.edges[index]
            due = link.child_slots(parents, self._seed_of(link), self.day).cumsum()
            self._last_read[link.reference.column] = index, (parents, np.r_[0, (due * quota + due[-1] // 2) // due[-1]])
        parents, starts = self._last_read[link.reference.column][1]
        owners = np.searchsorted(starts, rows, "right") - 1
        return context_of(link, parents.take(owners), np.diff(starts)[owners], rows - starts[owners])

    def _seed_of(self, link: Link) -> int:
        return derive(self.seed, link.reference.column)

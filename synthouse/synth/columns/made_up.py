"""Columns whose values are never reproduced. A value is made from the row's number, and only nulls are learned."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from synthouse.synth import values
from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns.base import Codes, Column, Span, shares_beside_nulls
from synthouse.synth.seeds import derive, permute
from synthouse.synth.stored import Record
from synthouse.synth.summaries import ColumnSummary

NULL = 1  # the piece and the slot of null
CLASS_RATIO = 1.04  # of the largest group in a class to the smallest
HEAVY_SHARE = 0.001  # a value with this share of rows is counted well by the frequent values


class FanOut(Record):
    """How many rows share a value. The groups lie end to end on a line of a batch's rows, the largest first."""

    sizes: list[float]  # of the groups in each class; the rows that will be null are counted in
    shares: list[float]  # of the rows in each class

    @staticmethod
    def fit(summary: ColumnSummary, min_count: int) -> "FanOut":
        """Each class averages `min_count` groups or more, so that no size is one customer's."""
        sizes, groups = _group_sizes(summary)
        classes: list[list[float]] = []  # groups and rows
        largest = np.inf
        for size, count in zip(sizes[::-1], groups[::-1], strict=True):
            if not classes or (classes[-1][0] >= min_count and size * CLASS_RATIO < largest):
                classes.append([0, 0])
                largest = size
            classes[-1][0] += count
            classes[-1][1] += count * size
        if len(classes) > 1 and classes[-1][0] < min_count:
            classes[-2:] = [np.sum(classes[-2:], axis=0).tolist()]
        groups, rows = np.array(classes).T
        return FanOut(
            sizes=(rows / groups * summary.rows / summary.present).tolist(), shares=(rows / rows.sum()).tolist()
        )

    def count(self, total: int) -> int:
        return int(self._line(total)[1][-1]) + 1

    def groups(self, places: Floats, total: int) -> tuple[Ints, Floats]:
        """The group at each place on the line, and the place of its middle."""
        rows, groups = self._line(total)
        found = np.interp(places, rows, groups).astype(np.int64)
        return found, np.interp(found + 0.5, groups, rows)

    def _line(self, total: int) -> tuple[Floats, Floats]:
        rows = np.array(self.shares) * total
        return np.r_[0, rows.cumsum()], np.r_[0, (rows / self.sizes).cumsum()]


def _group_sizes(summary: ColumnSummary) -> tuple[Ints, Floats]:
    """The sizes, ascending, and about how many groups have each."""
    if summary.frequent.exact:
        sizes, weights = summary.frequent.counts, np.ones(summary.distinct)
    else:
        least = HEAVY_SHARE * summary.present
        heavy, light = summary.frequent.counts, summary.examples.counts
        heavy, light = heavy[heavy >= least], light[light < least]
        stands_for = (summary.present - heavy.sum()) / light.sum()
        sizes, weights = np.r_[heavy, light], np.r_[np.ones(len(heavy)), np.full(len(light), stands_for)]
    distinct, where = np.unique(sizes, return_inverse=True)
    return distinct, np.bincount(where, weights).astype(float)


class Entities(Record):
    """Which rows share a value. Columns with the same line and levels repeat in the same rows."""

    line: str  # the column whose groups come first
    levels: list[FanOut]  # each groups the groups of the one before: invoices, then customers

    def of(self, span: Span) -> Ints:
        places = permute(span.rows, span.total, derive(span.seed, "line", self.line)) + 0.5
        for level in self.levels:
            groups, places = level.groups(places, span.total)
        return groups


class MadeUp(Column):
    reason: str = "declared"  # why its values are not reproduced
    repeats: bool = False
    entities: Entities | None = None  # None if every row has a value of its own

    @staticmethod
    def basics(field: pa.Field, summary: ColumnSummary) -> dict[str, Any]:
        shares = shares_beside_nulls(np.ones(1), summary.nulls if summary.present else 0, summary.rows)
        return {
            "field": field.with_type(values.with_room_for(2**31 - 1, field.type)),
            "shares": shares,
            "slots": list(range(len(shares))),
        }

    @abstractmethod
    def make(self, entities: Ints, span: Span) -> pa.Array:
        """The plain value of each of these entities."""

    @property
    def has_nulls(self) -> bool:
        return len(self.shares) > 1

    def count(self, total: int) -> int:
        """The most entities that a batch of this many rows has."""
        return self.entities.levels[-1].count(total) if self.entities else total

    def find(self, array: pa.Array) -> Ints:
        return np.minimum(values.nulls(array), self.width - 1)

    def encode(self, array: pa.Array, rng: np.random.Generator) -> Codes:
        return self.place(self.find(array), rng.random(len(array)))

    def decode(self, codes: Codes, span: Span) -> pa.Array:
        made = self.make(self.entities.of(span) if self.entities else span.rows, span)
        return values.from_plain(
            values.with_nulls(made, codes.slots == NULL) if self.width > 1 else made, self.field.type
        )

    def describe_repeats(self) -> str:
        if self.entities is None:
            return ""
        return ", with the source's fan-out" if self.entities.line == self.name else f", tied to {self.entities.line}"

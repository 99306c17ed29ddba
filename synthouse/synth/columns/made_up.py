"""Columns whose values are never reproduced. A value is made from the row's number, and only nulls are learned."""

from abc import abstractmethod
from typing import Any

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns.base import Codes, Column, RowSpan, shares_beside_nulls
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.privacy.sizes import fan_out_classes
from synthouse.synth.seeds import derive, permute
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.column_summary import ColumnSummary

NULL = 1  # the piece and the slot of null


class FanOut(Record):
    """How many rows share a value. The groups lie end to end on a line of a batch's rows, the largest first."""

    sizes: list[float]  # of the groups in each class; the rows that will be null are counted in
    shares: list[float]  # of the rows in each class

    @staticmethod
    def fit(summary: ColumnSummary, policy: Policy) -> "FanOut":
        groups, rows = fan_out_classes(summary, policy)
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


class Entities(Record):
    """Which rows share a value. Columns with the same line and levels repeat in the same rows."""

    line: str  # the column whose groups come first
    levels: list[FanOut]  # each groups the groups of the one before: invoices, then customers

    def of(self, span: RowSpan) -> Ints:
        places = permute(span.rows, span.total, derive(span.seed, "line", self.line)) + 0.5
        for level in self.levels:
            groups, places = level.groups(places, span.total)
        return groups


class MadeUp(Column):
    reason: str = "declared"  # why its values are not reproduced
    repeats: bool = False
    entities: Entities | None = None  # None if every row has a value of its own

    @staticmethod
    def basics(column: ColumnRelease) -> dict[str, Any]:
        shares = shares_beside_nulls(np.ones(1), column.nulls if column.present else 0, column.rows)
        return {
            "field": column.field.with_type(values.with_room_for(2**31 - 1, column.field.type)),
            "shares": shares,
            "slots": list(range(len(shares))),
        }

    @abstractmethod
    def make(self, entities: Ints, span: RowSpan) -> pa.Array:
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

    def decode(self, codes: Codes, span: RowSpan) -> pa.Array:
        made = self.make(self.entities.of(span) if self.entities else span.rows, span)
        return values.from_plain(
            values.with_nulls(made, codes.slots == NULL) if self.width > 1 else made, self.field.type
        )

    def describe_repeats(self) -> str:
        if self.entities is None:
            return ""
        return ", with the source's fan-out" if self.entities.line == self.name else f", tied to {self.entities.line}"

"""The contract of every kind of column.

A column is a list of *pieces* (categories, special values, null, quantile bins), each with its share of the table.
Pieces are grouped into *slots*: a category of its own, a VGM mode, a uniform encoding. A value's code is its slot
and its *rank*, its place from 0 to 1 among that slot's rows. Real ranks are uniform, so any engine that draws slots
at their shares and ranks uniformly reproduces the whole table's distribution.
"""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.storage.documents import ArrowField, Record

PROTECTED = -1  # the piece of a value that too few rows hold
ALPHA_LIMIT = 0.99


class Codes(NamedTuple):
    """Of one column, [rows]; of several, [columns, rows]."""

    slots: Ints
    ranks: Floats

    def column(self, index: int) -> "Codes":
        return Codes(self.slots[index], self.ranks[index])

    @staticmethod
    def stack(columns: list["Codes"]) -> "Codes":
        return Codes(np.stack([codes.slots for codes in columns]), np.stack([codes.ranks for codes in columns]))


@dataclass(frozen=True)
class RowSpan:
    """Which rows of a batch are being decoded. Keys are made from these numbers."""

    rows: Ints
    total: int
    seed: int
    day: int = 0


class Column(Record):
    field: ArrowField
    shares: list[float]  # of each piece
    slots: list[int]  # of each piece
    pool: int | None = None  # the slot whose ranks say nothing about a row's value

    @abstractmethod
    def find(self, array: pa.Array) -> Ints:
        """Each value's piece, or PROTECTED."""

    @abstractmethod
    def encode(self, array: pa.Array, rng: np.random.Generator) -> Codes: ...

    @abstractmethod
    def decode(self, codes: Codes, span: RowSpan) -> pa.Array: ...

    @abstractmethod
    def describe(self) -> str:
        """What was decided, in a few words and without any value."""

    @property
    def name(self) -> str:
        return self.field.name

    @cached_property
    def slot_shares(self) -> Floats:
        return np.bincount(self.slots, self.shares).astype(np.float64)

    @property
    def width(self) -> int:
        return len(self.slot_shares)

    @property
    def bands(self) -> Ints:
        """For stratifying: the group that each piece counts in."""
        return np.array(self.slots)

    @property
    def ranked(self) -> Flags:
        """The slots in which the rank matters."""
        return np.bincount(self.slots) > 1

    @property
    def numbers(self) -> Floats:
        """A typical number of each piece, or NaN if it has none."""
        return np.full(len(self.slots), np.nan)

    @property
    def members(self) -> list[tuple[Ints, Floats]]:
        """For each column that this one stands for: which of its values each piece has, and those values' numbers."""
        return []

    @property
    def has_nulls(self) -> bool:
        """Null is then the last piece."""
        return False

    @property
    def can_lose_nulls(self) -> bool:
        return self.has_nulls and len(self.shares) > 1

    def without_nulls(self) -> Self:
        if not self.can_lose_nulls:
            return self
        shares = np.array(self.shares[:-1])
        used, slots = np.unique(self.slots[:-1], return_inverse=True)
        pool = len(used) - 1 if self.pool is not None else None
        changes = {"shares": (shares / shares.sum()).tolist(), "slots": slots.tolist(), "pool": pool}
        return self.replace(**changes, **self._without_null_value())

    def _without_null_value(self) -> dict[str, Any]:
        return {}

    def ordinary(self, array: pa.Array) -> Flags:
        """Which values stand for themselves, and not for "none" or "unknown"."""
        return np.isfinite(values.on_line(array))

    def to_alpha(self, codes: Codes) -> Floats:
        """CTAB-GAN's number beside the one-hot slot, between -1 and 1."""
        return np.where(self.ranked[codes.slots], (2 * codes.ranks - 1) * ALPHA_LIMIT, 0)

    def from_alpha(self, slots: Ints, alphas: Floats) -> Codes:
        return Codes(slots, (alphas / ALPHA_LIMIT + 1).clip(0, 2) / 2)

    @cached_property
    def _ranks(self) -> "_Ranks":
        return _Ranks(np.array(self.slots), np.array(self.shares))

    def place(self, pieces: Ints, fractions: Floats) -> Codes:
        """The codes of points at these fractions of these pieces."""
        table = self._ranks
        return Codes(table.slots[pieces], table.starts[pieces] + fractions * table.widths[pieces])

    def locate(self, codes: Codes) -> tuple[Ints, Floats]:
        """The inverse of `place`."""
        table = self._ranks
        ranks = codes.ranks.astype(np.float64).clip(0, 1 - 1e-9)
        pieces = table.order[np.searchsorted(table.line, codes.slots + ranks, side="right") - 1]
        return pieces, ((ranks - table.starts[pieces]) / table.widths[pieces]).clip(0, 1)


class _Ranks:
    """The interval of ranks that each piece owns in its slot."""

    def __init__(self, slots: Ints, shares: Floats) -> None:
        self.slots = slots
        self.order = np.argsort(slots, kind="stable")
        self.widths = shares / np.bincount(slots, shares)[slots]
        before = self.widths[self.order].cumsum() - self.widths[self.order]
        first_of_slot = np.searchsorted(slots[self.order], slots[self.order])
        self.starts = np.empty(len(slots))
        self.starts[self.order] = before - before[first_of_slot]
        self.line = (slots + self.starts)[self.order]  # all slots end to end, for one search


def shares_beside_nulls(counts: Floats | Ints, nulls: int, rows: int) -> list[float]:
    """Shares for pieces with these counts and then, if there are nulls, for null.

    Rows that were left out for their protection go to the other values, so that null keeps its rate.
    """
    if not len(counts):
        return [1.0]
    shares = (counts / counts.sum() * (1 - nulls / rows)).tolist()
    return [*shares, nulls / rows] if nulls else shares

"""Counts the different subjects that hold each value, exactly up to a threshold and in bounded memory."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from synthouse.synth.arrays import Flags, Ints

NOBODY = -1
FIRST_LOOK = 32  # one row in this many is counted first, which settles the common values cheaply
COUNTED_ROWS, LEAST_COUNTED_SHARE = 1_000_000, 1 / 32


def counted_share(rows: int) -> float:
    """How many of a table's rows are spent on a column's values that the first look leaves open.

    If more rows than that hold such values, as in a column of prices, only some are counted. A value may then seem to
    have fewer subjects than it has, but never more.
    """
    return min(1, max(COUNTED_ROWS / rows, LEAST_COUNTED_SHARE))


@dataclass(frozen=True)
class RowSubjects:
    """The subjects that some rows belong to. A row has one owner of each kind, such as a patient and a doctor."""

    hashes: Ints  # [kinds, rows]
    enough: int  # how many owners of every kind must hold a value
    counted_share: float = 1  # of a batch's rows, the most that are counted for one column; see `counted_share`

    def __getitem__(self, rows: Flags | Ints | slice) -> "RowSubjects":
        return replace(self, hashes=self.hashes[:, rows])

    def __add__(self, other: "RowSubjects") -> "RowSubjects":
        return replace(self, hashes=np.hstack([self.hashes, other.hashes]))

    @property
    def count(self) -> int:
        """The number of different owners of the scarcest kind."""
        return min(len(np.unique(kind)) for kind in self.hashes)


@dataclass(frozen=True)
class SubjectCounter:
    """For each entry of a list of values, whether enough subjects hold it.

    A slot is one value with one kind of subject. Its subjects are remembered only until there are enough of them. Half
    of a subject's hash is kept, so that a slot and a subject are one number, which sorts quickly. Two subjects that the
    half confuses count as one, which errs on the safe side.
    """

    full: Flags  # [values, kinds]
    pairs: Ints  # ascending: slot << 32 | subject, for the slots that are not full
    enough: int

    @staticmethod
    def of(places: Ints, size: int, owners: RowSubjects) -> "SubjectCounter":
        """Count rows, of which each holds the value at its place in a list of `size` values."""
        return SubjectCounter.of_counts(np.bincount(places, minlength=size), places.__getitem__, owners)

    @staticmethod
    def of_counts(counts: Ints, places_of: Callable[[slice], Ints], owners: RowSubjects) -> "SubjectCounter":
        """The same, given how many rows hold each value. Places are looked up only for the rows that are counted."""
        kinds, rows = owners.hashes.shape
        empty = SubjectCounter(np.zeros((len(counts), kinds), bool), np.zeros(0, np.int64), owners.enough)
        counter = empty._with_rows(places_of, owners, FIRST_LOOK)
        open_rows = counts[~counter.suffices].sum()
        return (
            counter._with_rows(places_of, owners, math.ceil(open_rows / rows / owners.counted_share))
            if open_rows
            else counter
        )

    @property
    def suffices(self) -> Flags:
        return np.asarray(reduce(np.logical_and, self.full.T))  # many times faster than all(axis=1)

    def __add__(self, other: "SubjectCounter") -> "SubjectCounter":
        """The counter of both lists of values, one after the other."""
        pairs = np.r_[self.pairs, other.pairs + (self.full.size << 32)]
        return SubjectCounter(np.vstack([self.full, other.full]), pairs, self.enough)

    def regrouped(self, places: Ints, size: int) -> "SubjectCounter":
        """The counter of a new list, given each value's place in it. Values with the same place count together."""
        kinds = self.full.shape[1]

        def moved(slots: Ints) -> Ints:
            return places[slots // kinds].astype(np.int64) * kinds + slots % kinds

        full = np.zeros(size * kinds, bool)
        full[moved(np.flatnonzero(self.full))] = True
        pairs = moved(self.pairs >> 32) << 32 | self.pairs & 0xFFFFFFFF
        return SubjectCounter(full.reshape(size, kinds), pairs[:0], self.enough)._with_pairs(pairs)

    def filter(self, kept: Flags) -> "SubjectCounter":
        if kept.all():
            return self
        kinds, places = self.full.shape[1], np.flatnonzero(kept)
        pairs = self.pairs[kept[(self.pairs >> 32) // kinds]]
        before = (pairs >> 32) // kinds
        dropped_before = before - np.searchsorted(places, before)
        return SubjectCounter(self.full.take(places, axis=0), pairs - (dropped_before * kinds << 32), self.enough)

    def witnesses(self) -> Ints:
        """[values, kinds, enough]: each slot's subjects, padded with NOBODY. Pass rows of it to `count_witnesses`."""
        table, slots = np.full((self.full.size, self.enough), NOBODY), self.pairs >> 32
        table[slots, np.arange(len(slots)) - np.searchsorted(slots, slots)] = self.pairs & 0xFFFFFFFF
        table[self.full.ravel()] = np.arange(self.enough)  # any will do, since there are enough
        return table.reshape(*self.full.shape, self.enough)

    def _with_rows(self, places_of: Callable[[slice], Ints], owners: RowSubjects, stride: int) -> "SubjectCounter":
        """With one row in every `stride`."""
        places, kinds = places_of(slice(None, None, stride)), self.full.shape[1]
        still_open = np.flatnonzero(~self.suffices[places])
        slots = places[still_open].astype(np.int64) * kinds + np.arange(kinds)[:, None]
        pairs = slots << 32 | owners.hashes[:, stride * still_open].astype(np.uint32)
        return self._with_pairs(np.r_[self.pairs, pairs.ravel()])

    def _with_pairs(self, pairs: Ints) -> "SubjectCounter":
        pairs, full = np.sort(pairs[~self.full.ravel()[pairs >> 32]]), self.full.flatten()
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        slots = pairs >> 32
        # The pairs are in order, so a slot has enough if it is still there that many pairs later.
        last = slots[self.enough - 1 :]
        full[last[last == slots[: len(last)]]] = True
        return SubjectCounter(full.reshape(self.full.shape), pairs[~full[slots]], self.enough)


def count_witnesses(witnesses: Ints) -> int:
    """How many subjects of the scarcest kind hold these values together. It is exact up to the threshold."""
    return min(len(np.unique(kind[kind != NOBODY])) for kind in witnesses.swapaxes(0, 1))

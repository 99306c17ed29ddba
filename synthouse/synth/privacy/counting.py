"""Counts the different subjects that hold each value, exactly up to a threshold and in bounded memory."""

from dataclasses import dataclass

import numpy as np

from synthouse.synth.arrays import Flags, Ints

NOBODY = -1
FIRST_LOOK = 32  # one row in this many is counted first, which settles the common values cheaply


@dataclass(frozen=True)
class Owners:
    """The subjects that some rows belong to. A row has one owner of each kind, such as a patient and a doctor."""

    hashes: Ints  # [kinds, rows]
    enough: int  # how many owners of every kind must hold a value

    def __getitem__(self, rows: Flags | Ints | slice) -> "Owners":
        return Owners(self.hashes[:, rows], self.enough)

    def __add__(self, other: "Owners") -> "Owners":
        return Owners(np.hstack([self.hashes, other.hashes]), self.enough)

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
    def of(places: Ints, size: int, owners: Owners) -> "SubjectCounter":
        """Count rows, of which each holds the value at its place in a list of `size` values."""
        kinds = len(owners.hashes)
        counter = SubjectCounter(np.zeros((size, kinds), bool), np.zeros(0, np.int64), owners.enough)
        for stride in FIRST_LOOK, 1:
            rows = stride * np.flatnonzero(~counter.suffices[places[::stride]])
            slots = places[rows].astype(np.int64) * kinds + np.arange(kinds)[:, None]
            counter = counter._with_pairs((slots << 32 | owners.hashes[:, rows].astype(np.uint32)).ravel())
        return counter

    @property
    def suffices(self) -> Flags:
        return np.asarray(self.full.all(axis=1))

    def __add__(self, other: "SubjectCounter") -> "SubjectCounter":
        """The counter of both lists of values, one after the other."""
        pairs = np.r_[self.pairs, other.pairs + (self.full.size << 32)]
        return SubjectCounter(np.vstack([self.full, other.full]), pairs, self.enough)

    def regrouped(self, places: Ints, size: int) -> "SubjectCounter":
        """The counter of a new list, given each value's place in it. Values with the same place count together."""
        kinds = self.full.shape[1]
        slots, full = (
            (places.astype(np.int64)[:, None] * kinds + np.arange(kinds)).ravel(),
            np.zeros(size * kinds, bool),
        )
        full[slots[self.full.ravel()]] = True
        pairs = slots[self.pairs >> 32] << 32 | self.pairs & 0xFFFFFFFF
        return SubjectCounter(full.reshape(size, kinds), pairs[:0], self.enough)._with_pairs(pairs)

    def filter(self, kept: Flags) -> "SubjectCounter":
        kinds = self.full.shape[1]
        pairs = self.pairs[kept[(self.pairs >> 32) // kinds]]
        dropped_before = (~kept).cumsum()[(pairs >> 32) // kinds]
        return SubjectCounter(self.full[kept], pairs - (dropped_before * kinds << 32), self.enough)

    def witnesses(self) -> Ints:
        """[values, kinds, enough]: each slot's subjects, padded with NOBODY. Pass rows of it to `count_witnesses`."""
        table, slots = np.full((self.full.size, self.enough), NOBODY), self.pairs >> 32
        table[slots, np.arange(len(slots)) - np.searchsorted(slots, slots)] = self.pairs & 0xFFFFFFFF
        table[self.full.ravel()] = np.arange(self.enough)  # any will do, since there are enough
        return table.reshape(*self.full.shape, self.enough)

    def _with_pairs(self, pairs: Ints) -> "SubjectCounter":
        pairs = np.sort(pairs[~self.full.ravel()[pairs >> 32]])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        full = self.full.ravel() | (np.bincount(pairs >> 32, minlength=self.full.size) >= self.enough)
        return SubjectCounter(full.reshape(self.full.shape), pairs[~full[pairs >> 32]], self.enough)


def count_witnesses(witnesses: Ints) -> int:
    """How many subjects of the scarcest kind hold these values together. It is exact up to the threshold."""
    return min(len(np.unique(kind[kind != NOBODY])) for kind in witnesses.swapaxes(0, 1))

"""Counts how many different subjects have each value, exactly up to a threshold and in bounded memory.

A subject is whoever rows are about. A table can have several *kinds* of subject, such as patients and doctors, and a
value needs enough subjects of every kind.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from synthouse.synth.arrays import Flags, Ints

NO_SUBJECT = -1
FIRST_STRIDE = 32  # a first round counts one row in this many, which is a cheap way to decide the common values
COUNTED_ROWS = 1_000_000  # the second round counts this many of a table's rows for each column...
MIN_COUNTED_SHARE = 1 / 32  # ...or this share of them, if that is more


def counted_share(rows: int) -> float:
    """Return the share of a table's rows that may be counted for the values that the first round leaves undecided.

    If more rows than that have such values, as in a column of prices, only some are counted. A value may then seem to
    have fewer subjects than it has, but never more.
    """
    return min(1, max(COUNTED_ROWS / rows, MIN_COUNTED_SHARE))


@dataclass(frozen=True)
class RowSubjects:
    """The subjects of some rows, as hashes. Each row has one subject of each kind. `+` concatenates rows."""

    hashes: Ints  # [kinds, rows]
    min_subjects: int  # how many different subjects of every kind a value needs
    counted_share: float = 1  # the largest share of a batch's rows to count for one column; see `counted_share()`

    def __getitem__(self, rows: Flags | Ints | slice) -> "RowSubjects":
        return replace(self, hashes=self.hashes[:, rows])

    def __add__(self, other: "RowSubjects") -> "RowSubjects":
        return replace(self, hashes=np.hstack([self.hashes, other.hashes]))

    @property
    def count(self) -> int:
        """The number of different subjects, for the kind that has the fewest."""
        return min(len(np.unique(kind)) for kind in self.hashes)


@dataclass(frozen=True)
class SubjectCounter:
    """Records, for each entry in a list of values, whether enough different subjects have it.

    A *bucket* is one value with one kind of subject. It remembers its subjects only until there are enough, and is then
    *full*. Only 32 bits of a subject's hash are kept, so that a bucket and a subject fit in one integer, which sorts
    quickly. Two subjects with the same 32 bits count as one, which errs on the safe side.
    """

    full: Flags  # [values, kinds]: whether each bucket has enough subjects
    pairs: Ints  # bucket << 32 | subject, ascending, for the buckets that are not full
    min_subjects: int

    @staticmethod
    def of(indices: Ints, size: int, subjects: RowSubjects) -> "SubjectCounter":
        """Count the subjects of a list of `size` values. `indices` gives the index of each row's value in that list."""
        return SubjectCounter.of_counts(np.bincount(indices, minlength=size), indices.__getitem__, subjects)

    @staticmethod
    def of_counts(counts: Ints, indices_of: Callable[[slice], Ints], subjects: RowSubjects) -> "SubjectCounter":
        """Count the subjects of a list of values whose row `counts` are already known.

        `indices_of` returns the index of the value of each row in a slice. It is asked only for the rows that are
        counted.
        """
        kinds, rows = subjects.hashes.shape
        empty = SubjectCounter(np.zeros((len(counts), kinds), bool), np.zeros(0, np.int64), subjects.min_subjects)
        counter = empty._with_rows(indices_of, subjects, FIRST_STRIDE)
        undecided_rows = counts[~counter.has_enough].sum()
        if not undecided_rows:
            return counter
        return counter._with_rows(indices_of, subjects, math.ceil(undecided_rows / rows / subjects.counted_share))

    @property
    def has_enough(self) -> Flags:
        """For each value, whether it has enough subjects of every kind."""
        return np.asarray(reduce(np.logical_and, self.full.T))  # many times faster than all(axis=1)

    def __add__(self, other: "SubjectCounter") -> "SubjectCounter":
        """Return the counter of both lists of values, one after the other."""
        pairs = np.r_[self.pairs, other.pairs + (self.full.size << 32)]
        return SubjectCounter(np.vstack([self.full, other.full]), pairs, self.min_subjects)

    def regrouped(self, indices: Ints, size: int) -> "SubjectCounter":
        """Return the counter of a new list of `size` values, given each old value's index in the new list.

        Old values with the same index count together.
        """
        kinds = self.full.shape[1]

        def moved(buckets: Ints) -> Ints:
            return indices[buckets // kinds].astype(np.int64) * kinds + buckets % kinds

        full = np.zeros(size * kinds, bool)
        full[moved(np.flatnonzero(self.full))] = True
        pairs = moved(self.pairs >> 32) << 32 | self.pairs & 0xFFFFFFFF
        return SubjectCounter(full.reshape(size, kinds), pairs[:0], self.min_subjects)._with_pairs(pairs)

    def filter(self, kept: Flags) -> "SubjectCounter":
        """Return the counter of the values for which `kept` is true."""
        if kept.all():
            return self
        kinds, indices = self.full.shape[1], np.flatnonzero(kept)
        pairs = self.pairs[kept[(self.pairs >> 32) // kinds]]
        before = (pairs >> 32) // kinds
        dropped_before = before - np.searchsorted(indices, before)
        return SubjectCounter(
            self.full.take(indices, axis=0), pairs - (dropped_before * kinds << 32), self.min_subjects
        )

    def subject_ids(self) -> Ints:
        """Return each value's *witnesses*, the subject ids in its buckets: [values, kinds, min_subjects].

        The last axis is padded with `NO_SUBJECT`. Pass the entries of several values to `count_subjects` to count
        their subjects together.
        """
        table = np.full((self.full.size, self.min_subjects), NO_SUBJECT)
        buckets = self.pairs >> 32
        table[buckets, np.arange(len(buckets)) - np.searchsorted(buckets, buckets)] = self.pairs & 0xFFFFFFFF
        table[self.full.ravel()] = np.arange(self.min_subjects)  # a full bucket has enough, so any ids will do
        return table.reshape(*self.full.shape, self.min_subjects)

    def _with_rows(self, indices_of: Callable[[slice], Ints], subjects: RowSubjects, stride: int) -> "SubjectCounter":
        """Return this counter with one row in every `stride` counted in, skipping values that already have enough."""
        indices, kinds = indices_of(slice(None, None, stride)), self.full.shape[1]
        undecided = np.flatnonzero(~self.has_enough[indices])
        buckets = indices[undecided].astype(np.int64) * kinds + np.arange(kinds)[:, None]
        pairs = buckets << 32 | subjects.hashes[:, stride * undecided].astype(np.uint32)
        return self._with_pairs(np.r_[self.pairs, pairs.ravel()])

    def _with_pairs(self, pairs: Ints) -> "SubjectCounter":
        """Return a counter with `pairs` in place of the present ones, in which the buckets that they fill are full."""
        full = self.full.flatten()
        pairs = np.sort(pairs[~full[pairs >> 32]])
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        buckets = pairs >> 32
        # The pairs are sorted, so a bucket is full if it appears again `min_subjects - 1` pairs later.
        last = buckets[self.min_subjects - 1 :]
        full[last[last == buckets[: len(last)]]] = True
        return SubjectCounter(full.reshape(self.full.shape), pairs[~full[buckets]], self.min_subjects)


def count_subjects(subject_ids: Ints) -> int:
    """Count the different subjects that some values have together, for the kind that has the fewest.

    `subject_ids` are those values' entries of `SubjectCounter.subject_ids`. The count is exact up to the threshold.
    """
    return min(len(np.unique(kind[kind != NO_SUBJECT])) for kind in subject_ids.swapaxes(0, 1))

"""Summaries of a column that can be merged, and whose size stays bounded however many rows they have seen.

`ColumnSummary` combines the others. All of them hold plain values (see arrow/values.py), and these are real values,
including rare ones. Only what `privacy.release` derives from a summary may be stored or shown.
"""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_values
from synthouse.synth.summaries.grain import EXACT_IN_FLOAT, Grain, find_grain
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter

MAX_CATEGORIES = 500_000  # the capacity of `FrequentValues` for text and other categories
MAX_FREQUENT_NUMBERS = 8192  # the capacity of `FrequentValues` for other numbers
MAX_CELLS = 16_384  # the most cells in a `Histogram`
MAX_EXAMPLES = 4096  # the most values in `Examples`
ORIGIN_STEP = 10**12  # `ColumnSummary.from_origin` subtracts a multiple of this
SIGN_BIT = np.uint64(1 << 63)


def sum_by_key(keys: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """Return the distinct keys in ascending order, and the sum of each key's counts."""
    order = np.argsort(keys, kind="stable")  # the keys mostly come as sorted runs, which this sort merges
    keys = keys[order]
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
    return keys[firsts], np.add.reduceat(counts[order], firsts, dtype=np.int64)


def _count(plain: pa.Array) -> tuple[pa.Array, Ints]:
    """Return the distinct values of an array without nulls, and how many rows have each."""
    if pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type):
        # NumPy's vectorised sort is several times faster than hashing.
        distinct, counts = np.unique(plain.to_numpy(), return_counts=True)
        return pa.array(distinct), counts
    distinct, value_counts = pc.value_counts(plain).flatten()
    return distinct, value_counts.to_numpy()


def _count_subjects(
    plain: pa.Array, subjects: RowSubjects
) -> tuple[pa.Array, Ints, SubjectCounter, RowSubjects | None]:
    """Return the distinct values of an array without nulls, their row counts and a counter of their subjects.

    The fourth result has, for each distinct value, the subjects of one row with that value. It is None for integers and
    floats.
    """
    if pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type):
        distinct, counts = _count(plain)
        numbers = plain.to_numpy()

        def indices_of(rows: slice) -> Ints:
            wanted = numbers[rows]
            if len(wanted) < len(distinct):  # too few lookups to pay for building a hash table
                return np.searchsorted(distinct.to_numpy(), wanted)
            return np.asarray(pc.index_in(wanted, distinct))

        return distinct, counts, SubjectCounter.of_counts(counts, indices_of, subjects), None
    encoded = plain.dictionary_encode()
    indices = encoded.indices.to_numpy()
    counts = np.bincount(indices)
    one_row_each = np.empty(len(encoded.dictionary), np.int64)
    one_row_each[indices] = np.arange(len(indices))
    counter = SubjectCounter.of_counts(counts, indices.__getitem__, subjects)
    return encoded.dictionary, counts, counter, subjects[one_row_each]


@dataclass(frozen=True)
class FrequentValues:
    """A column's most frequent values with their row counts, kept by the Misra-Gries algorithm.

    The counts are exact up to `capacity` distinct values. Beyond that, they are too low by at most rows / capacity.
    """

    values: pa.Array
    counts: Ints
    capacity: int
    exact: bool = True  # False once a value has been dropped
    subjects: SubjectCounter | None = None  # None if subjects are not counted

    def bounded(self) -> "FrequentValues":
        """Return at most `capacity` values, by lowering all counts equally and dropping those that reach zero."""
        if len(self.counts) <= self.capacity:
            return self
        decrement = np.partition(self.counts, -self.capacity - 1)[-self.capacity - 1]
        kept = self.counts > decrement
        subjects = self.subjects and self.subjects.filter(kept)
        return FrequentValues(self.values.filter(kept), self.counts[kept] - decrement, self.capacity, False, subjects)

    def merge(self, other: "FrequentValues") -> "FrequentValues":
        both = pa.concat_arrays([self.values, other.values]).dictionary_encode()
        indices = both.indices.to_numpy()
        counts = np.bincount(indices, np.r_[self.counts, other.counts]).astype(np.int64)
        subjects = self.subjects and other.subjects and (self.subjects + other.subjects).regrouped(indices, len(counts))
        return FrequentValues(both.dictionary, counts, self.capacity, self.exact and other.exact, subjects).bounded()


@dataclass(frozen=True)
class Examples:
    """A uniform sample of a column's distinct values, with exact row counts. It keeps those with the lowest hashes."""

    hashes: Ints
    values: pa.Array
    counts: Ints
    row_subjects: RowSubjects | None = None  # for each value, the subjects of one row that has it

    def bounded(self) -> "Examples":
        """Return the `MAX_EXAMPLES` values with the lowest hashes. The counts of a value listed twice are added."""
        lowest = np.argpartition(self.hashes, min(2 * MAX_EXAMPLES, len(self.hashes)) - 1)[: 2 * MAX_EXAMPLES]
        hashes, first, where = np.unique(self.hashes[lowest], return_index=True, return_inverse=True)
        totals = np.bincount(where, self.counts[lowest]).astype(np.int64)
        kept = lowest[first[:MAX_EXAMPLES]]
        subjects = self.row_subjects and self.row_subjects[kept]
        return Examples(hashes[:MAX_EXAMPLES], self.values.take(kept), totals[:MAX_EXAMPLES], subjects)

    def merge(self, other: "Examples") -> "Examples":
        both = pa.concat_arrays([self.values, other.values])
        subjects = self.row_subjects and other.row_subjects and self.row_subjects + other.row_subjects
        return Examples(np.r_[self.hashes, other.hashes], both, np.r_[self.counts, other.counts], subjects).bounded()


@dataclass(frozen=True)
class Histogram:
    """Exact row counts of a column's finite numbers, grouped into cells.

    A histogram cell holds the numbers whose float representations have the same leading bits. As many low bits are
    dropped as it takes to leave at most `MAX_CELLS` cells. So no first pass is needed to find edges, and the result
    does not depend on the order of merging.
    """

    cells: Ints  # the leading bits of each cell that has rows, ascending
    counts: Ints
    dropped_bits: int
    low: float  # the smallest number
    high: float  # the largest number
    subjects: SubjectCounter | None = None

    @staticmethod
    def of(numbers: Floats, counts: Ints) -> "Histogram":
        """Build the histogram of these numbers, each of which occurs in `counts` rows."""
        finite = np.isfinite(numbers)
        numbers = numbers[finite]
        low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
        return Histogram(*sum_by_key(_sortable_bits(numbers), counts[finite]), 0, low, high)._bounded()

    def merge(self, other: "Histogram") -> "Histogram":
        bits = max(self.dropped_bits, other.dropped_bits)
        cells = np.concatenate([each.cells >> np.uint64(bits - each.dropped_bits) for each in (self, other)])
        low, high = min(self.low, other.low), max(self.high, other.high)
        merged = Histogram(*sum_by_key(cells, np.r_[self.counts, other.counts]), bits, low, high)._bounded()
        if self.subjects is None or other.subjects is None:
            return merged
        indices = np.searchsorted(merged.cells, cells >> np.uint64(merged.dropped_bits - bits))
        return replace(merged, subjects=(self.subjects + other.subjects).regrouped(indices, len(merged.cells)))

    def with_subjects(self, numbers: Floats, subjects: SubjectCounter) -> "Histogram":
        """Return this histogram with a subject counter for its cells.

        `numbers` are the distinct numbers that the histogram was built from, and `subjects` is their counter.
        """
        finite = np.isfinite(numbers)
        return replace(self, subjects=subjects.filter(finite).regrouped(self.cell_of(numbers[finite]), len(self.cells)))

    def _bounded(self) -> "Histogram":
        if len(self.cells) <= MAX_CELLS:
            return self
        # Two neighbouring cells stay separate as long as the highest bit in which they differ is kept.
        differences = self.cells[1:] ^ self.cells[:-1]
        bits = int(np.partition(differences, -MAX_CELLS)[-MAX_CELLS]).bit_length()
        cells, counts = sum_by_key(self.cells >> np.uint64(bits), self.counts)
        return Histogram(cells, counts, self.dropped_bits + bits, self.low, self.high)

    def cell_of(self, numbers: Floats) -> Ints:
        """Return the index of the cell that holds each number."""
        return np.searchsorted(self.cells, _sortable_bits(numbers) >> np.uint64(self.dropped_bits))

    def centres(self) -> Floats:
        """Return the number in the middle of each cell."""
        return self._numbers((1 << self.dropped_bits) >> 1)

    def cell_bounds(self) -> tuple[Floats, Floats]:
        """Return the lowest and the highest number that each cell can hold."""
        return self._numbers(0), self._numbers((1 << self.dropped_bits) - 1)

    def _numbers(self, low_bits: int) -> Floats:
        """Return each cell's number with `low_bits` in place of the dropped bits, clipped to the column's range."""
        bits = (self.cells << np.uint64(self.dropped_bits)) | np.uint64(low_bits)
        return np.where(bits & SIGN_BIT, bits ^ SIGN_BIT, ~bits).view(np.float64).clip(self.low, self.high)


def _sortable_bits(numbers: Floats) -> Ints:
    """Return each float's bits as an unsigned integer, transformed so that the integers sort as the floats do."""
    bits = numbers.view(np.uint64)
    return np.where(bits & SIGN_BIT, ~bits, bits | SIGN_BIT)


def _histogram(distinct: pa.Array, counts: Ints, subjects: SubjectCounter | None) -> Histogram:
    numbers = values.to_numbers(distinct)
    histogram = Histogram.of(numbers, counts)
    return histogram.with_subjects(numbers, subjects) if subjects else histogram


@dataclass(frozen=True)
class ColumnSummary:
    """Everything that profiling counts in one column."""

    rows: int
    nulls: int
    frequent: FrequentValues
    examples: Examples
    histogram: Histogram | None  # None unless the column holds numbers, dates or times
    grain: Grain | None  # None unless the column holds numbers that lie on a grid
    declared_order: pa.Array | None  # the values of an ordered dictionary, in their order

    @staticmethod
    def of(array: pa.Array, categorical: bool = False, row_subjects: RowSubjects | None = None) -> "ColumnSummary":
        """Summarise one batch of a column.

        With `categorical`, as many distinct numbers are counted as for text. With `row_subjects`, which gives the
        subjects of each row, the subjects that have each value are counted too.
        """
        plain, subjects = values.to_plain(array), None
        if row_subjects is None:
            distinct, counts = _count(plain.drop_null())
        else:
            row_subjects = row_subjects[~values.nulls(plain)] if plain.null_count else row_subjects
            distinct, counts, subjects, row_subjects = _count_subjects(plain.drop_null(), row_subjects)
        is_number = values.is_number(array.type)
        is_ordered = pa.types.is_dictionary(array.type) and array.type.ordered
        capacity = MAX_FREQUENT_NUMBERS if is_number and not categorical else MAX_CATEGORIES
        return ColumnSummary(
            rows=len(plain),
            nulls=plain.null_count,
            frequent=FrequentValues(distinct, counts, capacity, subjects=subjects).bounded(),
            examples=Examples(hash_values(distinct), distinct, counts, row_subjects).bounded(),
            histogram=_histogram(distinct, counts, subjects) if is_number else None,
            grain=find_grain(distinct, array.type) if is_number else None,
            declared_order=values.to_plain(array.dictionary) if is_ordered else None,
        )

    def merge(self, other: "ColumnSummary") -> "ColumnSummary":
        orders = [each.declared_order for each in (self, other) if each.declared_order is not None]
        return ColumnSummary(
            rows=self.rows + other.rows,
            nulls=self.nulls + other.nulls,
            frequent=self.frequent.merge(other.frequent),
            examples=self.examples.merge(other.examples),
            histogram=self.histogram and other.histogram and self.histogram.merge(other.histogram),
            grain=self.grain and other.grain and self.grain.merge(other.grain),
            declared_order=pa.concat_arrays(orders).unique() if orders else None,
        )

    @property
    def present(self) -> int:
        """The number of non-null rows."""
        return self.rows - self.nulls

    @property
    def distinct(self) -> int:
        """The number of distinct non-null values.

        It is exact while `frequent` is. After that it is estimated, to about 2%, from how close together the lowest
        hashes lie.
        """
        if self.frequent.exact:
            return len(self.frequent.counts)
        return min(self.present, round((MAX_EXAMPLES - 1) * 2**64 / int(self.examples.hashes[-1])))

    @property
    def has_repeats(self) -> bool:
        """Whether any frequent value or any example occurs in more than one row."""
        return bool((self.frequent.counts > 1).any() or (self.examples.counts > 1).any())

    def without_nulls(self) -> "ColumnSummary":
        """Return the summary of the non-null rows alone. A column that is all null keeps its summary."""
        return replace(self, rows=self.present, nulls=0) if self.present else self

    def from_origin(self) -> tuple["ColumnSummary", int]:
        """Shift integers that are too large and too close together for floats to tell apart.

        Return the summary of their distances from an origin, which is a round number below them, and that origin. For
        any other column, return this summary and 0.
        """
        distinct, counts = self.frequent.values, self.frequent.counts
        if not (self.histogram and self.frequent.exact and len(counts) and pa.types.is_integer(distinct.type)):
            return self, 0
        low, high = (each.as_py() for each in pc.min_max(distinct).values())
        if max(-low, high) < EXACT_IN_FLOAT or high - low > ORIGIN_STEP:
            return self, 0
        origin = max(low - low % ORIGIN_STEP, -(2**63))
        shifted = pc.subtract(distinct, pa.scalar(origin, distinct.type))
        histogram = _histogram(shifted, counts, self.frequent.subjects)
        grain = find_grain(shifted, shifted.type)
        return replace(self, frequent=replace(self.frequent, values=shifted), histogram=histogram, grain=grain), origin

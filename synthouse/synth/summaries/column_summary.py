"""Summaries of a column that stay bounded however many rows they have seen, and that merge.

They hold real values, rare ones too. Only what `privacy.release` hands out of them may be stored or shown.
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

MAX_CATEGORIES = 500_000
MAX_FREQUENT_NUMBERS = 8192
MAX_CELLS = 16_384
KEPT_HASHES = 4096
ORIGIN_STEP = 10**12
SIGN = np.uint64(1 << 63)


def add_up(keys: Ints, counts: Ints) -> tuple[Ints, Ints]:
    """The distinct keys, ascending, and the sum of each one's counts."""
    order = np.argsort(keys, kind="stable")  # the keys mostly come as sorted runs, which this sort merges
    keys = keys[order]
    firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]][: len(keys)])
    return keys[firsts], np.add.reduceat(counts[order], firsts, dtype=np.int64)


def _count(plain: pa.Array) -> tuple[pa.Array, Ints]:
    """The distinct ones of some non-null values, and their counts."""
    if pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type):
        # NumPy's vectorised sort is several times faster than hashing.
        distinct, counts = np.unique(plain.to_numpy(), return_counts=True)
        return pa.array(distinct), counts
    distinct, tally = pc.value_counts(plain).flatten()
    return distinct, tally.to_numpy()


def _count_subjects(plain: pa.Array, owners: RowSubjects) -> tuple[pa.Array, Ints, SubjectCounter, RowSubjects | None]:
    """As `_count`, with each value's subjects. For text, it also gives the owners of one row that has each value."""
    if pa.types.is_integer(plain.type) or pa.types.is_floating(plain.type):
        (distinct, counts), numbers = _count(plain), plain.to_numpy()

        def places_of(rows: slice) -> Ints:
            wanted = numbers[rows]
            if len(wanted) < len(distinct):  # too few to pay for a hash table
                return np.searchsorted(distinct.to_numpy(), wanted)
            return np.asarray(pc.index_in(wanted, distinct))

        return distinct, counts, SubjectCounter.of_counts(counts, places_of, owners), None
    encoded = plain.dictionary_encode()
    places, one_row_each = encoded.indices.to_numpy(), np.empty(len(encoded.dictionary), np.int64)
    one_row_each[places], counts = np.arange(len(places)), np.bincount(places)
    return (
        encoded.dictionary,
        counts,
        SubjectCounter.of_counts(counts, places.__getitem__, owners),
        owners[one_row_each],
    )


@dataclass(frozen=True)
class FrequentValues:
    """Misra-Gries counts: exact up to `capacity` distinct values, then too low by at most rows / capacity."""

    values: pa.Array
    counts: Ints
    capacity: int
    exact: bool = True
    subjects: SubjectCounter | None = None

    def bounded(self) -> "FrequentValues":
        if len(self.counts) <= self.capacity:
            return self
        toll = np.partition(self.counts, -self.capacity - 1)[-self.capacity - 1]
        kept = self.counts > toll
        subjects = self.subjects and self.subjects.filter(kept)
        return FrequentValues(self.values.filter(kept), self.counts[kept] - toll, self.capacity, False, subjects)

    def merge(self, other: "FrequentValues") -> "FrequentValues":
        both = pa.concat_arrays([self.values, other.values]).dictionary_encode()
        places = both.indices.to_numpy()
        counts = np.bincount(places, np.r_[self.counts, other.counts]).astype(np.int64)
        subjects = self.subjects and other.subjects and (self.subjects + other.subjects).regrouped(places, len(counts))
        return FrequentValues(both.dictionary, counts, self.capacity, self.exact and other.exact, subjects).bounded()


@dataclass(frozen=True)
class Examples:
    """The distinct values with the lowest hashes: a fair sample of them, with exact counts."""

    hashes: Ints
    values: pa.Array
    counts: Ints
    owners: RowSubjects | None = None  # of one row that has each value

    def bounded(self) -> "Examples":
        """A value may be listed twice beforehand."""
        lowest = np.argpartition(self.hashes, min(2 * KEPT_HASHES, len(self.hashes)) - 1)[: 2 * KEPT_HASHES]
        hashes, first, where = np.unique(self.hashes[lowest], return_index=True, return_inverse=True)
        totals, kept = np.bincount(where, self.counts[lowest]).astype(np.int64), lowest[first[:KEPT_HASHES]]
        owners = self.owners and self.owners[kept]
        return Examples(hashes[:KEPT_HASHES], self.values.take(kept), totals[:KEPT_HASHES], owners)

    def merge(self, other: "Examples") -> "Examples":
        both = pa.concat_arrays([self.values, other.values])
        owners = self.owners and other.owners and self.owners + other.owners
        return Examples(np.r_[self.hashes, other.hashes], both, np.r_[self.counts, other.counts], owners).bounded()


@dataclass(frozen=True)
class Histogram:
    """Exact counts of finite numbers in cells: the numbers' float bits, less as many low bits as must go to fit.

    It needs no first pass to find edges, and the result does not depend on the order of merging.
    """

    cells: Ints
    counts: Ints
    dropped_bits: int
    low: float
    high: float
    subjects: SubjectCounter | None = None

    @staticmethod
    def of(numbers: Floats, counts: Ints) -> "Histogram":
        finite = np.isfinite(numbers)
        numbers = numbers[finite]
        low, high = numbers.min(initial=np.inf), numbers.max(initial=-np.inf)
        return Histogram(*add_up(_sortable_bits(numbers), counts[finite]), 0, low, high)._bounded()

    def merge(self, other: "Histogram") -> "Histogram":
        bits = max(self.dropped_bits, other.dropped_bits)
        cells = np.concatenate([each.cells >> np.uint64(bits - each.dropped_bits) for each in (self, other)])
        low, high = min(self.low, other.low), max(self.high, other.high)
        merged = Histogram(*add_up(cells, np.r_[self.counts, other.counts]), bits, low, high)._bounded()
        if self.subjects is None or other.subjects is None:
            return merged
        places = np.searchsorted(merged.cells, cells >> np.uint64(merged.dropped_bits - bits))
        return replace(merged, subjects=(self.subjects + other.subjects).regrouped(places, len(merged.cells)))

    def with_subjects(self, numbers: Floats, subjects: SubjectCounter) -> "Histogram":
        """`subjects` counts those of the distinct numbers that this histogram was made of."""
        finite = np.isfinite(numbers)
        return replace(self, subjects=subjects.filter(finite).regrouped(self.cell_of(numbers[finite]), len(self.cells)))

    def _bounded(self) -> "Histogram":
        if len(self.cells) <= MAX_CELLS:
            return self
        # Two neighbours stay apart as long as the highest bit in which they differ is kept.
        differences = self.cells[1:] ^ self.cells[:-1]
        bits = int(np.partition(differences, -MAX_CELLS)[-MAX_CELLS]).bit_length()
        cells, counts = add_up(self.cells >> np.uint64(bits), self.counts)
        return Histogram(cells, counts, self.dropped_bits + bits, self.low, self.high)

    def cell_of(self, numbers: Floats) -> Ints:
        return np.searchsorted(self.cells, _sortable_bits(numbers) >> np.uint64(self.dropped_bits))

    def centres(self) -> Floats:
        return self._numbers((1 << self.dropped_bits) >> 1)

    def cell_bounds(self) -> tuple[Floats, Floats]:
        return self._numbers(0), self._numbers((1 << self.dropped_bits) - 1)

    def _numbers(self, low_bits: int) -> Floats:
        bits = (self.cells << np.uint64(self.dropped_bits)) | np.uint64(low_bits)
        return np.where(bits & SIGN, bits ^ SIGN, ~bits).view(np.float64).clip(self.low, self.high)


def _sortable_bits(numbers: Floats) -> Ints:
    """Each float's bits, rearranged to sort as the floats do."""
    bits = numbers.view(np.uint64)
    return np.where(bits & SIGN, ~bits, bits | SIGN)


def _histogram(distinct: pa.Array, counts: Ints, subjects: SubjectCounter | None) -> Histogram:
    numbers = values.to_numbers(distinct)
    histogram = Histogram.of(numbers, counts)
    return histogram.with_subjects(numbers, subjects) if subjects else histogram


@dataclass(frozen=True)
class ColumnSummary:
    rows: int
    nulls: int
    frequent: FrequentValues
    examples: Examples
    histogram: Histogram | None
    grain: Grain | None
    declared_order: pa.Array | None  # of an ordered dictionary

    @staticmethod
    def of(array: pa.Array, categorical: bool = False, owners: RowSubjects | None = None) -> "ColumnSummary":
        plain, subjects = values.to_plain(array), None
        if owners is None:
            distinct, counts = _count(plain.drop_null())
        else:
            owners = owners[~values.nulls(plain)] if plain.null_count else owners
            distinct, counts, subjects, owners = _count_subjects(plain.drop_null(), owners)
        is_number = values.is_number(array.type)
        is_ordered = pa.types.is_dictionary(array.type) and array.type.ordered
        capacity = MAX_FREQUENT_NUMBERS if is_number and not categorical else MAX_CATEGORIES
        return ColumnSummary(
            rows=len(plain),
            nulls=plain.null_count,
            frequent=FrequentValues(distinct, counts, capacity, subjects=subjects).bounded(),
            examples=Examples(hash_values(distinct), distinct, counts, owners).bounded(),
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
        return self.rows - self.nulls

    @property
    def distinct(self) -> int:
        """Exact while the frequent values are; then estimated from how closely the lowest hashes lie, to about 2%."""
        if self.frequent.exact:
            return len(self.frequent.counts)
        return min(self.present, round((KEPT_HASHES - 1) * 2**64 / int(self.examples.hashes[-1])))

    @property
    def has_repeats(self) -> bool:
        return bool((self.frequent.counts > 1).any() or (self.examples.counts > 1).any())

    def without_nulls(self) -> "ColumnSummary":
        return replace(self, rows=self.present, nulls=0) if self.present else self

    def from_origin(self) -> tuple["ColumnSummary", int]:
        """Huge integers that lie too close for floats, counted from a round number below them; and that number."""
        distinct, counts = self.frequent.values, self.frequent.counts
        if not (self.histogram and self.frequent.exact and len(counts) and pa.types.is_integer(distinct.type)):
            return self, 0
        low, high = (each.as_py() for each in pc.min_max(distinct).values())
        if max(-low, high) < EXACT_IN_FLOAT or high - low > ORIGIN_STEP:
            return self, 0
        origin = max(low - low % ORIGIN_STEP, -(2**63))
        shifted = pc.subtract(distinct, pa.scalar(origin, distinct.type))
        histogram, grain = _histogram(shifted, counts, self.frequent.subjects), find_grain(shifted, shifted.type)
        return replace(self, frequent=replace(self.frequent, values=shifted), histogram=histogram, grain=grain), origin

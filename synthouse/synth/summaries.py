"""Summaries of a column that stay bounded however many rows they have seen, and that merge."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth import values
from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.grain import EXACT_IN_FLOAT, Grain, find_grain
from synthouse.synth.holders import Holders, Subjects, hash_each, hash_values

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


@dataclass(frozen=True)
class FrequentValues:
    """Misra-Gries counts: exact up to `capacity` distinct values, then too low by at most rows / capacity."""

    values: pa.Array
    counts: Ints
    capacity: int
    exact: bool = True

    def bounded(self) -> "FrequentValues":
        if len(self.counts) <= self.capacity:
            return self
        toll = np.partition(self.counts, -self.capacity - 1)[-self.capacity - 1]
        kept = self.counts > toll
        return FrequentValues(self.values.filter(kept), self.counts[kept] - toll, self.capacity, exact=False)

    def merge(self, other: "FrequentValues") -> "FrequentValues":
        both = pa.concat_arrays([self.values, other.values]).dictionary_encode()
        counts = np.bincount(both.indices.to_numpy(), np.r_[self.counts, other.counts]).astype(np.int64)
        return FrequentValues(both.dictionary, counts, self.capacity, self.exact and other.exact).bounded()


@dataclass(frozen=True)
class Examples:
    """The distinct values with the lowest hashes: a fair sample of them, with exact counts."""

    hashes: Ints
    values: pa.Array
    counts: Ints

    @staticmethod
    def of(hashes: Ints, values: pa.Array, counts: Ints) -> "Examples":
        """A value may come twice."""
        lowest = np.argpartition(hashes, min(2 * KEPT_HASHES, len(hashes)) - 1)[: 2 * KEPT_HASHES]
        kept, first, where = np.unique(hashes[lowest], return_index=True, return_inverse=True)
        totals = np.bincount(where, counts[lowest]).astype(np.int64)
        return Examples(kept[:KEPT_HASHES], values.take(lowest[first[:KEPT_HASHES]]), totals[:KEPT_HASHES])

    def merge(self, other: "Examples") -> "Examples":
        both = pa.concat_arrays([self.values, other.values])
        return Examples.of(np.r_[self.hashes, other.hashes], both, np.r_[self.counts, other.counts])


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
    holders: Holders | None = None  # by cell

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
        if self.holders is None or other.holders is None:
            return merged
        mine, theirs = (
            holders.rekeyed(holders.keys >> np.uint64(merged.dropped_bits - dropped))
            for holders, dropped in ((self.holders, self.dropped_bits), (other.holders, other.dropped_bits))
        )
        return replace(merged, holders=mine.merge(theirs))

    def with_holders(self, numbers: Floats, subjects: Subjects) -> "Histogram":
        """From each row's number and subject."""
        finite = np.isfinite(numbers)
        return replace(self, holders=Holders.of(self.cells[self.cell_of(numbers[finite])], subjects.filter(finite)))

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
        bits = (self.cells << np.uint64(self.dropped_bits)) | np.uint64((1 << self.dropped_bits) >> 1)
        return np.where(bits & SIGN, bits ^ SIGN, ~bits).view(np.float64).clip(self.low, self.high)


def _sortable_bits(numbers: Floats) -> Ints:
    """Each float's bits, rearranged to sort as the floats do."""
    bits = numbers.view(np.uint64)
    return np.where(bits & SIGN, ~bits, bits | SIGN)


@dataclass(frozen=True)
class ColumnSummary:
    rows: int
    nulls: int
    frequent: FrequentValues
    examples: Examples
    histogram: Histogram | None
    grain: Grain | None
    declared_order: pa.Array | None  # of an ordered dictionary
    holders: Holders | None = None  # by the hash of each frequent value

    @staticmethod
    def of(array: pa.Array, categorical: bool = False, subjects: Subjects | None = None) -> "ColumnSummary":
        plain = values.to_plain(array)
        distinct, counts = _count(plain.drop_null())
        is_number = values.is_number(array.type)
        is_ordered = pa.types.is_dictionary(array.type) and array.type.ordered
        capacity = MAX_FREQUENT_NUMBERS if is_number and not categorical else MAX_CATEGORIES
        summary = ColumnSummary(
            rows=len(plain),
            nulls=plain.null_count,
            frequent=FrequentValues(distinct, counts, capacity).bounded(),
            examples=Examples.of(hash_values(distinct), distinct, counts),
            histogram=Histogram.of(values.to_numbers(distinct), counts) if is_number else None,
            grain=find_grain(distinct, array.type) if is_number else None,
            declared_order=values.to_plain(array.dictionary) if is_ordered else None,
        )
        if subjects is None:
            return summary
        histogram = summary.histogram and summary.histogram.with_holders(values.to_numbers(plain), subjects)
        hashes = hash_each(plain)
        is_frequent = pd.Index(hashes).isin(hash_values(summary.frequent.values))
        holders = Holders.of(hashes[is_frequent], subjects.filter(is_frequent))
        return replace(summary, histogram=histogram, holders=holders)

    def merge(self, other: "ColumnSummary") -> "ColumnSummary":
        orders = [each.declared_order for each in (self, other) if each.declared_order is not None]
        frequent = self.frequent.merge(other.frequent)
        return ColumnSummary(
            rows=self.rows + other.rows,
            nulls=self.nulls + other.nulls,
            frequent=frequent,
            examples=self.examples.merge(other.examples),
            histogram=self.histogram and other.histogram and self.histogram.merge(other.histogram),
            grain=self.grain and other.grain and self.grain.merge(other.grain),
            declared_order=pa.concat_arrays(orders).unique() if orders else None,
            holders=self.holders
            and other.holders
            and self.holders.merge(other.holders).only(hash_values(frequent.values)),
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

    def held_by(self, rows: float) -> tuple[pa.Array, Ints]:
        """The values that at least this many rows hold, in their natural order, and their counts.

        Where subjects are counted, enough of those must hold them too.
        """
        common = self.frequent.counts >= rows
        if self.holders:
            common &= self.holders.suffice_for(hash_values(self.frequent.values))
        found, counts = self.frequent.values.filter(common), self.frequent.counts[common]
        order = pc.sort_indices(found if self.declared_order is None else pc.index_in(found, self.declared_order))
        return found.take(order), counts[order.to_numpy()]

    def cover(self, min_count: int) -> float:
        """The share of non-null rows whose value may be stored."""
        return float(self.held_by(min_count)[1].sum() / max(self.present, 1))

    def without_nulls(self) -> "ColumnSummary":
        return replace(self, rows=self.present, nulls=0) if self.present else self

    def from_origin(self) -> tuple["ColumnSummary", int]:
        """Huge integers that lie too close for floats, counted from a round number below them; and that number."""
        distinct, counts = self.frequent.values, self.frequent.counts
        if (
            not (self.histogram and self.frequent.exact and len(counts) and pa.types.is_integer(distinct.type))
            or self.holders
        ):
            return self, 0
        low, high = (each.as_py() for each in pc.min_max(distinct).values())
        if max(-low, high) < EXACT_IN_FLOAT or high - low > ORIGIN_STEP:
            return self, 0
        origin = max(low - low % ORIGIN_STEP, -(2**63))
        shifted = pc.subtract(distinct, pa.scalar(origin, distinct.type))
        histogram, grain = Histogram.of(values.to_numbers(shifted), counts), find_grain(shifted, shifted.type)
        return replace(self, frequent=replace(self.frequent, values=shifted), histogram=histogram, grain=grain), origin

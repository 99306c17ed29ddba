"""Turns a column's histogram into about a thousand quantile bins, each of which describes enough subjects."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.summaries.bins import Bins, nearest_bin
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.grain import EXACT_IN_FLOAT, Grain
from synthouse.synth.summaries.subject_counts import count_subjects

QUANTILES = 1000
FEW_VALUES = 2048  # in a column with at most this many distinct numbers, every number that may be stored stays exact
NEIGHBOURS = 10  # how many points on each side a gap is compared with


@dataclass(frozen=True)
class Points:
    """A column's finite numbers as ascending points with row counts.

    A point is either a common value, or the centre of a histogram cell, which stands for the other rows in that cell.
    """

    numbers: Floats
    counts: Ints
    exact: Flags  # whether each point is a value that is common enough to be stored and reproduced as it is
    subject_ids: Ints | None = None  # see `SubjectCounter.subject_ids`; None if subjects are not counted

    @staticmethod
    def of(summary: ColumnSummary, min_count: int, common_values: Callable[[float], tuple[pa.Array, Ints]]) -> "Points":
        """Build the points of a numeric column.

        `common_values(rows)` returns the values that may be stored and have at least that many rows, with their counts.
        """
        histogram = summary.histogram
        assert histogram is not None
        few = len(histogram.cells) <= FEW_VALUES
        min_rows = min_count if few else max(min_count, summary.present / QUANTILES)
        frequent, frequent_counts = common_values(min_rows)
        numbers = values.to_numbers(frequent)
        finite = np.isfinite(numbers)
        numbers, frequent_counts = numbers[finite], frequent_counts[finite]
        rest = histogram.counts - np.bincount(histogram.cell_of(numbers), frequent_counts, len(histogram.cells))
        merged, where = np.unique(np.r_[numbers, histogram.centres()[rest > 0]], return_inverse=True)
        counts = np.bincount(where, np.r_[frequent_counts, rest[rest > 0]]).astype(np.int64)
        subject_ids = histogram.subjects.subject_ids()[histogram.cell_of(merged)] if histogram.subjects else None
        # Long numbers that differ only beyond a float's precision count as one value, which can then be common.
        is_shared = (counts >= min_rows) & (not histogram.dropped_bits and subject_ids is None)
        return Points(merged, counts, np.isin(merged, numbers) | is_shared, subject_ids)

    def __getitem__(self, index: Flags | slice) -> "Points":
        subject_ids = None if self.subject_ids is None else self.subject_ids[index]
        return Points(self.numbers[index], self.counts[index], self.exact[index], subject_ids)

    @property
    def subject_count(self) -> int:
        """The number of subjects that these points have together, which is exact up to `min_count`.

        If subjects are not counted, it is the number of rows.
        """
        rows = int(self.counts.sum())
        return rows if self.subject_ids is None else min(rows, count_subjects(self.subject_ids))

    def first_reached_by(self, min_count: int) -> int:
        """Return the index of the first point that, together with those before it, has `min_count` subjects."""
        return bisect_left(range(len(self.numbers)), min_count, key=lambda last: self[: last + 1].subject_count)

    def without(self, numbers: Floats) -> "Points":
        return self[~np.isin(self.numbers, numbers)]

    def mirrored(self) -> "Points":
        """Return the points negated and in ascending order, so that the upper end can be treated as the lower one."""
        return replace(self[::-1], numbers=-self.numbers[::-1])


def bins_of(points: Points, grain: Grain | None, min_count: int) -> Bins:
    """Group the points into bins that may be stored. The points must have at least `min_count` subjects."""
    points = _clip_extremes(points, grain, min_count)
    numbers = points.numbers
    gaps = _wide_gaps(numbers)
    # An edge lies halfway between two neighbouring values, so that it reveals neither. A bin does not reach into a
    # wide gap: it ends at the value before the gap if that is common, and otherwise just short of that value.
    between = np.r_[numbers[0], numbers[:-1] / 2 + numbers[1:] / 2, numbers[-1]]
    common = points.counts >= min_count if points.subject_ids is None else points.exact
    low_edges = np.where(gaps[:-1], np.where(common, numbers, between[1:]), between[:-1])
    high_edges = np.where(gaps[1:], np.where(common, numbers, between[:-1]), between[1:])
    intervals, start = [], 0
    for first, stop in pairwise(_cuts(points, gaps, min_count)):
        if points.exact[first]:
            intervals.append((numbers[first], numbers[first]))
        elif points[start:stop].subject_count >= min_count:
            intervals.append((low_edges[start], high_edges[stop - 1]))
        elif not gaps[stop]:
            continue  # too few subjects so far: these points join the next interval, or else the nearest bin
        start = stop
    lows, highs = np.array(intervals).T
    counts = np.bincount(nearest_bin(lows, highs, numbers), points.counts, len(lows))
    return Bins(lows, highs, counts.astype(np.int64))


def _wide_gaps(numbers: Floats) -> Flags:
    """Return whether the gap before each point is wider than the spread of the points on both sides of it.

    The result has one more entry, for the end. The first and the last entry are false.
    """
    halves = np.pad(numbers / 2, NEIGHBOURS, mode="edge")
    gaps = np.diff(numbers / 2)
    return np.r_[False, gaps > (halves[2 * NEIGHBOURS + 1 :] - halves[: -2 * NEIGHBOURS - 1]) / 2, False]


def _cuts(points: Points, gaps: Flags, min_count: int) -> Ints:
    """Return the indices at which a bin may start.

    They lie at even quantiles, more densely in the tails, on both sides of each exact value, and after each wide gap.
    """
    cumulative = points.counts.cumsum()
    rows = cumulative[-1]
    tail = np.geomspace(min_count, max(min_count, rows / 100), 24)
    row_numbers = np.r_[np.linspace(0, rows, QUANTILES + 1), tail, rows - tail]
    exact = np.flatnonzero(points.exact)
    quantiles = np.searchsorted(cumulative, row_numbers, side="right")
    return np.unique(np.r_[0, quantiles, exact, exact + 1, np.flatnonzero(gaps)])


def _clip_extremes(points: Points, grain: Grain | None, min_count: int) -> Points:
    """Clip the points at both ends, so that `min_count` subjects reach each bound."""
    low = _lower_bound(points, grain, min_count)
    high = -_lower_bound(points.mirrored(), grain, min_count)
    if low > high:  # too few subjects for two bounds, so all numbers are replaced by their mean
        mean = (points.numbers * (points.counts / points.counts.sum())).sum(keepdims=True)
        low = high = float((grain.snap(mean) if grain else mean)[0])
    numbers, first, where = np.unique(points.numbers.clip(low, high) + 0.0, return_index=True, return_inverse=True)
    exact = np.isin(numbers, np.r_[points.numbers[points.exact], low, high])
    subject_ids = None if points.subject_ids is None else points.subject_ids[first]
    return Points(numbers, np.bincount(where, points.counts).astype(np.int64), exact, subject_ids)


def _lower_bound(points: Points, grain: Grain | None, min_count: int) -> float:
    """Return the lowest number that `min_count` subjects reach, moved up a little if it is a rare value itself."""
    reached = points.first_reached_by(min_count)
    bound = points.numbers[reached : reached + 1]
    if not points.exact[reached]:
        bound = bound / 2 + points.numbers[min(reached + 1, len(points.numbers) - 1)] / 2
        if grain:
            bound = grain.snap(bound + 0.49 * grain.size)
        if grain and abs(bound[0]) > EXACT_IN_FLOAT * grain.size:
            bound = np.nextafter(bound, np.inf)  # the float may have rounded a huge integer outwards
    return float(bound[0])

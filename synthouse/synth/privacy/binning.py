"""From a column's histogram to about a thousand quantile bins, each of which describes enough subjects."""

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
from synthouse.synth.summaries.subject_counts import count_witnesses

QUANTILES = 1000
FEW_VALUES = 2048
NEIGHBOURS = 10


@dataclass(frozen=True)
class Points:
    """A column's finite numbers as ascending, weighted points."""

    numbers: Floats
    counts: Ints
    exact: Flags  # a value that enough rows hold to be stored and reproduced as it is
    subjects: Ints | None = None  # the witnesses of each point, if subjects are counted

    @staticmethod
    def of(summary: ColumnSummary, min_count: int, held_by: Callable[[float], tuple[pa.Array, Ints]]) -> "Points":
        """`held_by` gives the values that may be stored and have at least so many rows, with their counts."""
        histogram = summary.histogram
        assert histogram is not None
        few = len(histogram.cells) <= FEW_VALUES
        least = min_count if few else max(min_count, summary.present / QUANTILES)
        frequent, held = held_by(least)
        numbers = values.to_numbers(frequent)
        numbers, held = numbers[np.isfinite(numbers)], held[np.isfinite(numbers)]
        rest = histogram.counts - np.bincount(histogram.cell_of(numbers), held, len(histogram.cells))
        merged, where = np.unique(np.r_[numbers, histogram.centres()[rest > 0]], return_inverse=True)
        counts = np.bincount(where, np.r_[held, rest[rest > 0]]).astype(np.int64)
        subjects = histogram.subjects.witnesses()[histogram.cell_of(merged)] if histogram.subjects else None
        # Long numbers that differ only beyond a float's digits count as one value.
        is_shared = (counts >= least) & (not histogram.dropped_bits and subjects is None)
        return Points(merged, counts, np.isin(merged, numbers) | is_shared, subjects)

    def __getitem__(self, index: Flags | slice) -> "Points":
        subjects = None if self.subjects is None else self.subjects[index]
        return Points(self.numbers[index], self.counts[index], self.exact[index], subjects)

    @property
    def holders(self) -> int:
        """How many rows, or subjects, hold these points. Subjects are counted right up to min_count."""
        rows = int(self.counts.sum())
        return rows if self.subjects is None else min(rows, count_witnesses(self.subjects))

    def first_reached_by(self, min_count: int) -> int:
        """The first point that, with those before it, has this many holders."""
        return bisect_left(range(len(self.numbers)), min_count, key=lambda last: self[: last + 1].holders)

    def without(self, numbers: Floats) -> "Points":
        return self[~np.isin(self.numbers, numbers)]

    def mirrored(self) -> "Points":
        return replace(self[::-1], numbers=-self.numbers[::-1])


def bins_of(points: Points, grain: Grain | None, min_count: int) -> Bins:
    """Needs at least `min_count` holders."""
    points = _clip_extremes(points, grain, min_count)
    numbers = points.numbers
    gaps = _wide_gaps(numbers)
    # An edge lies between two neighbouring values, so that it is no row's own. At a wide gap it stays inside.
    between = np.r_[numbers[0], numbers[:-1] / 2 + numbers[1:] / 2, numbers[-1]]
    common = points.counts >= min_count if points.subjects is None else points.exact
    low_edges = np.where(gaps[:-1], np.where(common, numbers, between[1:]), between[:-1])
    high_edges = np.where(gaps[1:], np.where(common, numbers, between[:-1]), between[1:])
    intervals, start = [], 0
    for first, stop in pairwise(_cuts(points, gaps, min_count)):
        if points.exact[first]:
            intervals.append((numbers[first], numbers[first]))
        elif points[start:stop].holders >= min_count:
            intervals.append((low_edges[start], high_edges[stop - 1]))
        elif not gaps[stop]:
            continue  # too few rows so far: they join the next run, or else the nearest bin
        start = stop
    lows, highs = np.array(intervals).T
    counts = np.bincount(nearest_bin(lows, highs, numbers), points.counts, len(lows))
    return Bins(lows, highs, counts.astype(np.int64))


def _wide_gaps(numbers: Floats) -> Flags:
    """For each point, and for the end: whether the gap before it is wider than the points on both sides spread."""
    halves = np.pad(numbers / 2, NEIGHBOURS, mode="edge")
    gaps = np.diff(numbers / 2)
    return np.r_[False, gaps > (halves[2 * NEIGHBOURS + 1 :] - halves[: -2 * NEIGHBOURS - 1]) / 2, False]


def _cuts(points: Points, gaps: Flags, min_count: int) -> Ints:
    """Where a bin may start: at even quantiles, more finely in the tails, around exact values and after gaps."""
    passed = points.counts.cumsum()
    rows = passed[-1]
    tail = np.geomspace(min_count, max(min_count, rows / 100), 24)
    ranks = np.r_[np.linspace(0, rows, QUANTILES + 1), tail, rows - tail]
    exact = np.flatnonzero(points.exact)
    return np.unique(np.r_[0, np.searchsorted(passed, ranks, side="right"), exact, exact + 1, np.flatnonzero(gaps)])


def _clip_extremes(points: Points, grain: Grain | None, min_count: int) -> Points:
    low, high = _lower_bound(points, grain, min_count), -_lower_bound(points.mirrored(), grain, min_count)
    if low > high:  # too few rows for two bounds: their mean stands for them all
        mean = (points.numbers * (points.counts / points.counts.sum())).sum(keepdims=True)
        low = high = float((grain.snap(mean) if grain else mean)[0])
    numbers, first, where = np.unique(points.numbers.clip(low, high) + 0.0, return_index=True, return_inverse=True)
    exact = np.isin(numbers, np.r_[points.numbers[points.exact], low, high])
    subjects = None if points.subjects is None else points.subjects[first]
    return Points(numbers, np.bincount(where, points.counts).astype(np.int64), exact, subjects)


def _lower_bound(points: Points, grain: Grain | None, min_count: int) -> float:
    """The lowest number that `min_count` holders reach and that is not a few holders' own."""
    reached = points.first_reached_by(min_count)
    bound = points.numbers[reached : reached + 1]
    if not points.exact[reached]:
        bound = bound / 2 + points.numbers[min(reached + 1, len(points.numbers) - 1)] / 2
        if grain:
            bound = grain.snap(bound + 0.49 * grain.size)
        if grain and abs(bound[0]) > EXACT_IN_FLOAT * grain.size:
            bound = np.nextafter(bound, np.inf)  # the float may have rounded a huge integer outwards
    return float(bound[0])

"""Searches the discovery sample for numeric or time columns that are in order, or that lie close together."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Floats
from synthouse.synth.arrow import values
from synthouse.synth.rules.base import Columns, Encoders
from synthouse.synth.rules.discovery.dependencies import MIN_EVIDENCE_ROWS
from synthouse.synth.rules.orderings import MAX_EXCEPTIONS

SCREENING_ROWS = 256  # every pair of columns is tried on this many rows before it is tried on the whole sample
MIN_GAP_ROWS = 15  # rows in which both columns of a gap must be ordinary
MIN_CHANCE_SHARE = 0.02  # an ordering of numbers is of no use unless this share of shuffled rows would break it
MAX_ORDERINGS = 200
MAX_INEXACT_ORDERINGS = 8  # each costs the engine a column
BINARY_ROWS, MIN_BINARY_SHARE = 2000, 0.8
MAX_TIME_MISTAKES = 0.002  # an ordering of times that this share of the rows break still counts as exact
MAX_EXCEPTIONS_OF_CHANCE = 0.08  # the rows that break an ordering, as a share of those that would if they were shuffled
# A gap is modelled if its spread is below this share of the spread of the column itself.
MAX_TIME_GAP_SPREAD = 0.25
MAX_NUMBER_GAP_SPREAD = 0.05


def family(type: pa.DataType) -> str:
    """Return a name that is equal for two types if their values can be compared."""
    if values.is_date(type):
        return "dates"
    return str(type) if values.is_time(type) else "numbers"


def find_orderings(columns: Columns) -> list[tuple[str, str]]:
    """Return the (low, high) pairs of columns that are in order, without the pairs that follow from two others."""
    families: dict[str, dict[str, Floats]] = defaultdict(dict)
    for name, array in columns.items():
        families[family(array.type)][name] = values.to_comparable(array)
    above: dict[str, set[str]] = defaultdict(set)
    inexact = []
    for kind, numbers in families.items():
        for low, high, broken in _ordered_pairs(numbers, kind != "numbers"):
            if broken > (MAX_TIME_MISTAKES if kind != "numbers" else 0):
                # Times of day that are out of order have passed midnight, which their gap accounts for.
                if not (pa.types.is_time(columns[low].type) or is_nearly_binary(columns[low])):
                    inexact.append((broken, low, high))
            elif low not in above[high]:
                above[low].add(high)
    exact = [
        (low, high)
        for low in columns
        for high in sorted(above[low])
        if not any(high in above[middle] and not columns[middle].null_count for middle in above[low])
    ]
    # Columns that are nearly always equal are in order both ways.
    pairs = {
        frozenset((low, high)): (low, high) for _, low, high in sorted(inexact, reverse=True) if low not in above[high]
    }
    return exact[:MAX_ORDERINGS] + list(reversed(pairs.values()))[:MAX_INEXACT_ORDERINGS]


def is_nearly_binary(array: pa.Array) -> bool:
    """Return whether two values fill nearly all rows. An engine then learns a rule with exceptions better by itself."""
    counts = np.sort(pc.value_counts(values.to_plain(array[:BINARY_ROWS]).drop_null()).field("counts"))
    return bool(counts[-2:].sum() >= MIN_BINARY_SHARE * counts.sum())


def _ordered_pairs(numbers: dict[str, Floats], of_times: bool) -> Iterator[tuple[str, str, float]]:
    """Yield the (low, high) pairs of one family's columns that are in order, and would not be so by chance.

    Each comes with the share of the rows that are exceptions.
    """
    names = list(numbers)
    heads = np.stack([own[:SCREENING_ROWS] for own in numbers.values()])
    for low, own in numbers.items():
        wrong = (heads < own[:SCREENING_ROWS]).sum(1)
        by_chance = (heads < np.roll(own[:SCREENING_ROWS], 1)).sum(1)  # compares each row with another, random one
        is_likely = (wrong <= 2 * MAX_EXCEPTIONS * SCREENING_ROWS) & (by_chance > 4 * wrong)
        for index in np.flatnonzero(is_likely | (of_times & (wrong <= 2))):
            other = numbers[names[index]]
            both = ~(np.isnan(own) | np.isnan(other))
            lows, highs = own[both], other[both]
            broken, by_chance = np.count_nonzero(highs < lows), np.count_nonzero(highs < np.roll(lows, 1))
            required = MIN_EVIDENCE_ROWS / 2 if of_times else max(MIN_EVIDENCE_ROWS, MIN_CHANCE_SHARE * len(lows))
            is_rare = broken <= min(MAX_EXCEPTIONS * len(lows), MAX_EXCEPTIONS_OF_CHANCE * by_chance)
            is_mistake = of_times and broken <= MAX_TIME_MISTAKES * len(lows)
            if names[index] != low and by_chance >= required and (is_rare or is_mistake):
                yield low, names[index], broken / len(lows)


def find_gap_base(name: str, bases: list[str], columns: Columns, encoders: Encoders) -> tuple[str, float] | None:
    """Return the column of `bases` that column `name` follows most closely, and the median size of the gap.

    Return None if it follows none closely enough. A gap between dates or timestamps is measured in seconds.
    """
    array, best = columns[name], None
    if values.plain_type(array.type) not in (pa.int64(), pa.float64()):
        return None
    limit = MAX_TIME_GAP_SPREAD if values.is_time(array.type) else MAX_NUMBER_GAP_SPREAD
    own = values.to_comparable(array)
    ordinary = encoders[name].ordinary(array)
    for base in (base for base in bases if columns[base].type == array.type):
        rows = ordinary & encoders[base].ordinary(columns[base])
        gaps = own[rows] - values.to_comparable(columns[base])[rows]
        if len(gaps) >= MIN_GAP_ROWS and _spread(gaps) < limit * _spread(own[rows]):
            limit = _spread(gaps) / _spread(own[rows])
            best = base, float(np.median(np.abs(gaps)))
    return best


def _spread(numbers: Floats) -> float:
    """Return the distance from the 10th to the 90th percentile."""
    return float(np.ptp(np.quantile(numbers, [0.1, 0.9])))

"""Looks in the probe for numbers and times that lie in order, or close together."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Floats
from synthouse.synth.arrow import values
from synthouse.synth.rules.base import Columns, Plans
from synthouse.synth.rules.discovery.dependencies import SURPRISE

GLANCE = 256  # rows
FEWEST_ROWS = 15
LEAST_BY_CHANCE = 0.02  # of the rows must break an ordering of numbers if they are shuffled, or it is of no use
MOST_ORDERINGS = 200
CLOSE_TIMES, CLOSE_NUMBERS = 0.25, 0.05  # the spread of a gap, against its column's


def family(type: pa.DataType) -> str:
    """Columns of one family can be compared."""
    return "dates" if values.is_date(type) else str(type) if values.is_time(type) else "numbers"


def orderings(columns: Columns) -> list[tuple[str, str]]:
    """Each low and high, but for those that follow from two others."""
    families: dict[str, dict[str, Floats]] = defaultdict(dict)
    for name, array in columns.items():
        families[family(array.type)][name] = values.on_line(array)
    above: dict[str, set[str]] = defaultdict(set)
    for kind, lines in families.items():
        for low, high in _in_order(lines, kind != "numbers"):
            if low not in above[high]:
                above[low].add(high)
    return [
        (low, high)
        for low in columns
        for high in sorted(above[low])
        if not any(high in above[middle] and not columns[middle].null_count for middle in above[low])
    ][:MOST_ORDERINGS]


def _in_order(lines: dict[str, Floats], of_times: bool) -> Iterator[tuple[str, str]]:
    names, glance = list(lines), np.stack([line[:GLANCE] for line in lines.values()])
    for low, line in lines.items():
        wrong, by_chance = (glance < line[:GLANCE]).sum(1), (glance < np.roll(line[:GLANCE], 1)).sum(1)
        for index in np.flatnonzero((wrong <= 2) if of_times else (wrong == 0) & (by_chance > 0)):
            other = lines[names[index]]
            both = ~(np.isnan(line) | np.isnan(other))
            lows, highs = line[both], other[both]
            by_chance = np.count_nonzero(highs < np.roll(lows, 1))
            is_telling = by_chance >= (SURPRISE / 2 if of_times else max(SURPRISE, LEAST_BY_CHANCE * len(lows)))
            if names[index] != low and is_telling and np.mean(highs < lows) <= 0.002 * of_times:
                yield low, names[index]


def closest_base(name: str, bases: list[str], columns: Columns, plans: Plans) -> tuple[str, float] | None:
    """The column that this one follows most closely, if any does, and the typical size of the gap."""
    array, best = columns[name], None
    if values.plain_type(array.type) not in (pa.int64(), pa.float64()):
        return None
    limit = CLOSE_TIMES if values.is_time(array.type) else CLOSE_NUMBERS
    own, ordinary = values.on_line(array), plans[name].ordinary(array)
    for base in (base for base in bases if columns[base].type == array.type):
        rows = ordinary & plans[base].ordinary(columns[base])
        gaps = own[rows] - values.on_line(columns[base])[rows]
        if len(gaps) >= FEWEST_ROWS and _spread(gaps) < limit * _spread(own[rows]):
            limit, best = _spread(gaps) / _spread(own[rows]), (base, float(np.median(np.abs(gaps))))
    return best


def _spread(numbers: Floats) -> float:
    return float(np.ptp(np.quantile(numbers, [0.1, 0.9])))

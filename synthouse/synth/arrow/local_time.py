"""Dates and timestamps as the clock on the wall shows them, counted in their own unit."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values


def on_wall(array: pa.Array, zone: str | None) -> pa.Array:
    return array if zone is None else pc.local_timestamp(array.cast(pa.timestamp(array.type.unit, zone)))


def days_and_times(array: pa.Array, zone: str | None) -> tuple[Ints, Ints]:
    """Days since 1970, and units since midnight. Null gives zeros."""
    return np.divmod(values.to_plain(on_wall(array, zone)).fill_null(0).to_numpy(), values.units_a_day(array.type))


def from_wall(days: Ints, times: Ints, type: pa.DataType, zone: str | None) -> pa.Array:
    """As plain values. An hour that summer time skips becomes the next one."""
    counts = pa.array(days * values.units_a_day(type) + times)
    if zone is None:
        return counts
    wall = counts.view(pa.timestamp(type.unit))
    return pc.assume_timezone(wall, zone, ambiguous="earliest", nonexistent="latest").view(pa.int64())


def on_weekdays(days: Ints, weekdays: Ints) -> Ints:
    """The rows of each weekday take, in their order, the batch's days that fall on it.

    So a row stays near its day, each day keeps its share among its kind, and a holiday stays empty.
    """
    order, moved = np.argsort(days, kind="stable"), days.copy()
    for weekday in range(7):
        rows, choices = order[weekdays[order] == weekday], days[order][days[order] % 7 == weekday]
        if len(choices):
            moved[rows] = choices[((np.arange(len(rows)) + 0.5) / max(len(rows), 1) * len(choices)).astype(int)]
    return moved


def month_spans(years: Ints, months: Ints) -> tuple[Ints, Ints]:
    """The first day of each month, since 1970, and its length."""
    counted = (12 * (years - 1970) + months - 1).astype("datetime64[M]")
    start, stop = ((counted + later).astype("datetime64[D]").astype(np.int64) for later in (0, 1))
    return start, stop - start

"""Calendar arithmetic on dates and timestamps in wall-clock time, which is the local time of a time zone.

A day is a number of days since 1970. A time of day is a number of the column's own units, such as microseconds, since
midnight. A `zone` of None means that the values need no conversion.
"""

import zoneinfo
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values

# Many other zones have the same offsets as these, and a well-known name is more likely to be right.
WELL_KNOWN_ZONES = [
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
]


@cache
def known_zones() -> list[str]:
    """Return the time zones that Arrow can convert to, with the well-known ones first."""

    def is_known(zone: str) -> bool:
        try:
            to_wall_time(pa.array([0], pa.timestamp("s")), zone)
        except pa.ArrowInvalid:  # Python may know a zone that the system does not
            return False
        return True

    return [
        *WELL_KNOWN_ZONES,
        *sorted(zone for zone in zoneinfo.available_timezones() if "/" in zone and is_known(zone)),
    ]


def months_since_1970(wall: pa.Array) -> pa.Array:
    return pc.add(pc.multiply(pc.subtract(pc.year(wall), 1970), 12), pc.subtract(pc.month(wall), 1))


def to_wall_time(array: pa.Array, zone: str | None) -> pa.Array:
    """Return timestamps as the wall-clock time of `zone`, in a type without a time zone."""
    return array if zone is None else pc.local_timestamp(array.cast(pa.timestamp(array.type.unit, zone)))


def days_and_times(array: pa.Array, zone: str | None) -> tuple[Ints, Ints]:
    """Split each value into its day and its time of day, in wall-clock time. Null gives zeros."""
    return np.divmod(values.to_plain(to_wall_time(array, zone)).fill_null(0).to_numpy(), values.units_a_day(array.type))


def from_wall_time(days: Ints, times: Ints, type: pa.DataType, zone: str | None) -> pa.Array:
    """Combine wall-clock days and times into plain values of `type`. This is the inverse of `days_and_times`.

    A time in the hour that daylight saving time skips moves to the start of the next hour.
    """
    counts = pa.array(days * values.units_a_day(type) + times)
    if zone is None:
        return counts
    wall = counts.view(pa.timestamp(type.unit))
    return pc.assume_timezone(wall, zone, ambiguous="earliest", nonexistent="latest").view(pa.int64())


def move_to_weekdays(days: Ints, weekdays: Ints) -> Ints:
    """Move each row to a day that falls on its wanted weekday, which `weekdays` gives as a day modulo 7.

    The rows that want one weekday are spread, in date order, over the entries of `days` that fall on that weekday. So a
    row stays near its original day, each day keeps its share among the days of its weekday, and a holiday stays empty.
    """
    order = np.argsort(days, kind="stable")
    moved = days.copy()
    for weekday in range(7):
        rows = order[weekdays[order] == weekday]
        choices = days[order][days[order] % 7 == weekday]
        if len(choices):
            moved[rows] = choices[((np.arange(len(rows)) + 0.5) / max(len(rows), 1) * len(choices)).astype(int)]
    return moved


def month_spans(years: Ints, months: Ints) -> tuple[Ints, Ints]:
    """Return the first day of each month, in days since 1970, and the number of days in that month."""
    counted = (12 * (years - 1970) + months - 1).astype("datetime64[M]")
    start, stop = ((counted + later).astype("datetime64[D]").astype(np.int64) for later in (0, 1))
    return start, stop - start

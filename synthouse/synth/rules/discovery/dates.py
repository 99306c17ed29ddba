"""Looks in the probe for the parts of dates."""

import re
import zoneinfo
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import on_wall
from synthouse.synth.rules.base import Columns
from synthouse.synth.rules.dates import ALL_PARTS, LEAP_YEAR, PARTS, Calendar, DateParts, exists
from synthouse.synth.rules.discovery.dependencies import SURPRISE

GLANCE = 32  # rows
FEWEST_ROWS = 10
# Many zones share these clocks, and a well-known name is the likelier.
WELL_KNOWN_ZONES = [
    "America/New_York",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "Europe/London",
    "Europe/Berlin",
]


def date_parts(columns: Columns, stamps: list[str]) -> Iterator[DateParts]:
    """`columns` vary, and may be parts. A column is part of the finest timestamp that has it."""
    left = dict(columns)
    for name in stamps:
        if name not in left:
            continue
        array, others = left[name], {other: each for other, each in left.items() if other != name}
        zone = getattr(array.type, "tz", None)
        zone = (zone and zone_of_an_hour(array, others)) or zone
        rows = np.flatnonzero(~values.nulls(array))[:GLANCE]
        wall, parts = on_wall(array.take(rows), zone), ALL_PARTS if pa.types.is_timestamp(array.type) else PARTS
        spellings = {_spelling(read(wall)): part for part, (read, _) in reversed(parts.items())}
        found = {other: part for other, each in others.items() if (part := spellings.get(_spelling(each.take(rows))))}
        # A part that has a value where the timestamp has none cannot be read off it.
        known = [other for other in found if (values.nulls(others[other]) != values.nulls(array)).any()]
        rules = [
            DateParts(column=name, zone=zone, parts={other: part}, known=[other] * (other in known))
            for other, part in found.items()
        ]
        found = {
            other: part
            for rule in rules
            if rule.holds(columns).mean() >= 1 - rule.tolerance
            for other, part in rule.parts.items()
        }
        if found and len(rows) >= FEWEST_ROWS:
            yield DateParts(column=name, zone=zone, parts=found, known=[other for other in known if other in found])
            left = {other: each for other, each in left.items() if other not in found and other != name}


def _spelling(array: pa.Array) -> tuple[str | None, ...]:
    is_plain = values.is_text(array.type) or array.type == pa.date32() or values.largest_whole(array.type)
    return tuple(array.cast(pa.string()).to_pylist()) if is_plain and not pa.types.is_decimal(array.type) else ()


def zone_of_an_hour(instants: pa.Array, others: Columns) -> str | None:
    """The zone in which some column is the hour of these instants, if it is not their own."""
    rows = np.flatnonzero(~values.nulls(instants))[:4096]
    instants = instants.take(rows)
    own = pc.hour(instants).to_numpy()
    for array in others.values():
        hours = values.on_line(array.take(rows)) if values.largest_whole(array.type) else np.zeros(0)
        if not (len(np.unique(hours)) > 3 and np.isin(hours, range(24)).all()):
            continue
        offsets = np.unique((hours - own) % 24)
        if len(offsets) <= 3 and offsets.any():
            for zone in *WELL_KNOWN_ZONES, *sorted(zone for zone in zoneinfo.available_timezones() if "/" in zone):
                if all(_shows(hours[:count], instants[:count], zone) for count in (GLANCE, len(rows))):
                    return zone
    return None


def _shows(hours: np.ndarray, instants: pa.Array, zone: str) -> bool:
    try:
        return np.array_equal(pc.hour(on_wall(instants, zone)), hours)
    except pa.ArrowInvalid:  # Python knows zones that the system may not
        return False


def calendars(columns: Columns) -> Iterator[Calendar]:
    """Columns that lie in the ranges of months and days, and say so by name or never give a day that does not exist."""
    numbers = {name: values.on_line(array) for name, array in columns.items() if values.largest_whole(array.type)}

    def within(low: int, high: int) -> list[str]:
        return [name for name, each in numbers.items() if np.isin(each[~np.isnan(each)], range(low, high + 1)).all()]

    years, months, leap = within(1700, 2300), within(1, 12), np.full(1, LEAP_YEAR)
    days = [name for name in within(1, 31) if (numbers[name] > 28).any()]
    for month, day in product(months, days):
        is_named = re.search("month|mon$|mm$", month.lower()) and re.search("day|dd$", day.lower())
        is_telling = np.count_nonzero(~exists(leap, numbers[month], np.roll(numbers[day], 1))) >= SURPRISE
        if (is_named or is_telling) and exists(leap, numbers[month], numbers[day]).all():
            fitting = [year for year in years if exists(numbers[year], numbers[month], numbers[day]).all()]
            year = max(fitting, key=lambda name: SequenceMatcher(None, name, month).ratio(), default=None)
            yield Calendar(year=year, month=month, day=day)

"""Searches the discovery sample for columns that hold parts of dates."""

import re
from collections.abc import Iterator
from difflib import SequenceMatcher
from itertools import product

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import known_zones, to_wall_time
from synthouse.synth.rules.base import Columns
from synthouse.synth.rules.dates import ALL_PARTS, LEAP_YEAR, PARTS, Calendar, DateParts, day_exists
from synthouse.synth.rules.discovery.dependencies import MIN_EVIDENCE_ROWS

SCREENING_ROWS = 32  # a candidate is tried on this many rows before it is tried on more
MIN_ROWS = 10  # a timestamp with fewer values than this has no parts


def find_date_parts(columns: Columns, timestamps: list[str]) -> Iterator[DateParts]:
    """Yield a rule for each of the `timestamps` that has parts among `columns`, which must not be constant.

    A column belongs to the first timestamp that matches it, so the caller lists the finest timestamps first.
    """
    left = dict(columns)
    for name in timestamps:
        if name not in left:
            continue
        array = left[name]
        others = {other: each for other, each in left.items() if other != name}
        zone = getattr(array.type, "tz", None)
        zone = (zone and find_local_zone(array, others)) or zone
        rows = np.flatnonzero(~values.nulls(array))[:SCREENING_ROWS]
        wall = to_wall_time(array.take(rows), zone)
        parts = ALL_PARTS if pa.types.is_timestamp(array.type) else PARTS
        # Match columns to parts by their texts in these few rows. Of parts with equal texts, the first counts.
        by_texts = {_as_texts(read(wall)): part for part, (read, _) in reversed(parts.items())}
        found = {other: part for other, each in others.items() if (part := by_texts.get(_as_texts(each.take(rows))))}
        # A column whose nulls differ from the timestamp's cannot be computed from it, so it is drawn first.
        known = [other for other in found if (values.nulls(others[other]) != values.nulls(array)).any()]
        rules = [
            DateParts(column=name, zone=zone, parts={other: part}, known=[other] if other in known else [])
            for other, part in found.items()
        ]
        found = {
            other: part
            for rule in rules
            if rule.holds(columns).mean() >= 1 - rule.tolerance
            for other, part in rule.parts.items()
        }
        if found and len(rows) >= MIN_ROWS:
            yield DateParts(column=name, zone=zone, parts=found, known=[other for other in known if other in found])
            left = {other: each for other, each in left.items() if other not in found and other != name}


def _as_texts(array: pa.Array) -> tuple[str | None, ...]:
    """Return the values as texts, or an empty tuple if their type cannot hold a part of a date."""
    is_plain = values.is_text(array.type) or array.type == pa.date32() or values.max_exact_integer(array.type)
    return tuple(array.cast(pa.string()).to_pylist()) if is_plain and not pa.types.is_decimal(array.type) else ()


def find_local_zone(instants: pa.Array, others: Columns) -> str | None:
    """Return a time zone in which one of `others` is the hour of these instants.

    Return None if there is none, or if that column is the hour in the instants' own zone.
    """
    rows = np.flatnonzero(~values.nulls(instants))[:4096]
    instants = instants.take(rows)
    own = pc.hour(instants).to_numpy()
    for array in others.values():
        hours = values.to_comparable(array.take(rows)) if values.max_exact_integer(array.type) else np.zeros(0)
        if not (len(np.unique(hours)) > 3 and np.isin(hours, range(24)).all()):
            continue
        offsets = np.unique((hours - own) % 24)
        if len(offsets) <= 3 and offsets.any():
            for zone in known_zones():
                if all(_has_hours(hours[:count], instants[:count], zone) for count in (SCREENING_ROWS, len(rows))):
                    return zone
    return None


def _has_hours(hours: np.ndarray, instants: pa.Array, zone: str) -> bool:
    """Return whether these instants have exactly these hours in this zone."""
    return np.array_equal(pc.hour(to_wall_time(instants, zone)), hours)


def find_calendars(columns: Columns) -> Iterator[Calendar]:
    """Yield a rule for each pair of columns that are a month and a day, with the year column that fits them best.

    Their values must lie in the right ranges and always make a day that exists. Besides that, their names must say so,
    or shuffled rows must often make a day that does not exist.
    """
    numbers = {
        name: values.to_comparable(array) for name, array in columns.items() if values.max_exact_integer(array.type)
    }

    def within(low: int, high: int) -> list[str]:
        return [name for name, each in numbers.items() if np.isin(each[~np.isnan(each)], range(low, high + 1)).all()]

    leap = np.full(1, LEAP_YEAR)
    years = within(1700, 2300)
    months = within(1, 12)
    days = [name for name in within(1, 31) if (numbers[name] > 28).any()]
    for month, day in product(months, days):
        is_named = re.search("month|mon$|mm$", month.lower()) and re.search("day|dd$", day.lower())
        by_chance = np.count_nonzero(~day_exists(leap, numbers[month], np.roll(numbers[day], 1)))
        if (is_named or by_chance >= MIN_EVIDENCE_ROWS) and day_exists(leap, numbers[month], numbers[day]).all():
            fitting = [year for year in years if day_exists(numbers[year], numbers[month], numbers[day]).all()]
            year = max(fitting, key=lambda name: SequenceMatcher(None, name, month).ratio(), default=None)
            yield Calendar(year=year, month=month, day=day)

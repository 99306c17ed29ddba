"""Looks in a probe of the window's rows for the columns that move with the date."""

import re
from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each
from synthouse.synth.arrow.scan import Scan
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.recognition import words_of
from synthouse.synth.rules.base import Columns
from synthouse.synth.rules.dates import TIME_PARTS
from synthouse.synth.rules.declared import Derived, declared_rules
from synthouse.synth.rules.discovery.dates import GLANCE, zone_of_an_hour
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.discovery_sample import DiscoverySample
from synthouse.synth.window.date_column import FIRST_YEAR, LAST_YEAR, DateColumn, may_hold_dates, wall_times
from synthouse.synth.window.timeline import READERS, Part, Timeline

MOSTLY_DATES, NEARLY_ALL = 0.9, 0.999
TRIAL_MOVES = 3, 200, -9000, 9000  # days
# What a column that holds a part is called. The first that matches counts.
CALLED = {
    "day of year": r"\b(day of (the )?year|doy|yday)\b",
    "weekend": r"week ?end",
    "weekday": r"\b(week ?day|day of (the )?week|dow|wday|day name)\b",
    "yyyy": r"\b(yyyy ?mm|year ?month|ym|period|month)\b",
    "month": r"\b(month|mon|mm)\b",
    "mm": r"\b(month|mon|mm)\b",
    "year": r"\b(year|yr|yyyy)\b",
    "quarter": r"\b(quarter|qtr)\b",
    "week": r"\b(week|wk)\b",
    "day": r"\b(day|dd|dom)\b",
    "dd": r"\b(day|dd|dom)\b",
}


def find_timeline(scan: Scan, schema: pa.Schema, rows: int, dating: DateColumn, settings: TableSettings) -> Timeline:
    """It takes a pass of its own, because all other passes read rows that it has moved."""
    share = DiscoverySample.share(rows, len(schema))
    [probe] = scan(schema, lambda batch: [DiscoverySample.of(batch, share)], lambda _, whole: whole.shuffled())
    return timeline_of(probe, schema, dating, settings)


def timeline_of(probe: Columns, schema: pa.Schema, dating: DateColumn, settings: TableSettings) -> Timeline:
    own = {name: array for name, array in probe.items() if not settings.column(name).asks_for_made_up}
    stamps = {dating.column: dating.zone} | {
        name: _zone(array, own)
        for name, array in own.items()
        if name != dating.column and not settings.column(name).derive and _holds_dates(array)
    }
    others = [
        name
        for name in own
        if name not in (*stamps, *settings.from_parents, *settings.joined_columns) and not settings.column(name).derive
    ]
    clocks = [(name, _zone(own[name], own) if name == dating.column else zone) for name, zone in stamps.items()]
    clocks = list(dict.fromkeys([(dating.column, dating.zone), *clocks]))
    parts = {name: part for name in others if (part := _best_part(name, probe, clocks))}
    timeline = Timeline(dating=dating, stamps=stamps, parts=parts, derived=[])
    for rule in declared_rules(schema, settings):
        if timeline.moving.isdisjoint(rule.reads):
            continue
        if isinstance(rule, Derived):
            timeline = timeline.replace(derived=[*timeline.derived, rule])
        elif any((rule.holds(timeline.moved(probe, days)) != rule.holds(probe)).mean() > 0.01 for days in TRIAL_MOVES):
            raise InputError(
                f"The rule {rule.name!r} depends on the calendar, and with a window every time moves with its row's "
                f"date. Compare times with each other or with {dating.column!r}, and not with a fixed date or weekday."
            )
    return timeline


def _holds_dates(array: pa.Array) -> bool:
    if values.is_date(array.type):
        return True
    if not may_hold_dates(array.type) or array.null_count == len(array):
        return False
    years = pc.year(wall_times(array.drop_null(), None)).fill_null(0).to_numpy()
    is_ordinary = (years >= FIRST_YEAR) & (years <= LAST_YEAR)
    return bool(is_ordinary.any() and np.mean(years > 0) >= MOSTLY_DATES)


def _zone(array: pa.Array, columns: Columns) -> str | None:
    zone = getattr(array.type, "tz", None)
    return (zone and zone_of_an_hour(array, columns)) or zone


def _best_part(name: str, probe: Columns, clocks: list[tuple[str, str | None]]) -> Part | None:
    """Within one January, a month, a quarter and a quantity can all be 1 throughout. The column's name then decides."""
    array, fitting = probe[name], list(_fitting_parts(name, probe, clocks))
    for start, pattern in CALLED.items():
        if re.search(pattern, words_of(name)):
            for part in fitting:
                if part.name.startswith(start):
                    return part
    return fitting[0] if fitting and pc.count_distinct(values.to_plain(array)).as_py() > 1 else None


def _fitting_parts(name: str, probe: Columns, clocks: list[tuple[str, str | None]]) -> Iterator[Part]:
    array = probe[name]
    if not (values.is_text(array.type) or values.largest_whole(array.type) or array.type == pa.bool_()):
        return
    for stamp, zone in clocks:
        rows = np.flatnonzero(~(values.nulls(array) | values.nulls(wall_times(probe[stamp], zone))))
        for reader in READERS if len(rows) else ():
            if reader in TIME_PARTS and not pa.types.is_timestamp(probe[stamp].type):
                continue
            if array.type == pa.bool_() and reader != "weekend":
                continue
            part = Part(of=stamp, name=reader, zone=zone)
            if all(_fits(part, probe[stamp].take(some), array.take(some)) for some in (rows[:GLANCE], rows)):
                yield part


def _fits(part: Part, stamps: pa.Array, array: pa.Array) -> bool:
    try:
        same = hash_each(part.read({part.of: stamps}, array.type)) == hash_each(array)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):  # a weekday's name is no number
        return False
    return bool(np.count_nonzero(~same) <= np.ceil((1 - NEARLY_ALL) * len(same)) - (len(same) < GLANCE))

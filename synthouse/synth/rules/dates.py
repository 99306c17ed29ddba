"""Columns that hold parts of a date: of a timestamp beside them, or of one that they make up together."""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each
from synthouse.synth.arrow.local_time import days_and_times, from_wall, month_spans, on_wall, on_weekdays
from synthouse.synth.columns import AnyColumn, Numeric
from synthouse.synth.rules.base import Columns, DraftRows, Rule, listed, replaced

LEAP_YEAR = 2000


def _packed(*parts: Callable[[pa.Array], pa.Array]) -> Callable[[pa.Array], pa.Array]:
    def pack(wall: pa.Array) -> pa.Array:
        number = parts[0](wall)
        for part in parts[1:]:
            number = pc.add(pc.multiply(number, 100), part(wall))
        return number

    return pack


def _spelled(format: str) -> Callable[[pa.Array], pa.Array]:
    return lambda wall: pc.strftime(wall.cast(pa.timestamp("s"), safe=False), format)


# How each part is read off a wall time, and the fields that its digits give, if it can be set.
PARTS: dict[str, tuple[Callable[[pa.Array], pa.Array], tuple[str, ...]]] = {
    "date": (lambda wall: wall.cast(pa.date32()), ("year", "month", "day")),
    "yyyymmdd": (_packed(pc.year, pc.month, pc.day), ("year", "month", "day")),
    "yyyymm": (_packed(pc.year, pc.month), ("year", "month")),
    "yyyy-mm": (_spelled("%Y-%m"), ("year", "month")),
    "year": (pc.year, ("year",)),
    "month": (pc.month, ("month",)),
    "mm": (_spelled("%m"), ("month",)),
    "day": (pc.day, ("day",)),
    "dd": (_spelled("%d"), ("day",)),
    "quarter": (pc.quarter, ()),
    "week": (pc.iso_week, ()),
    "day of year": (pc.day_of_year, ()),
    "weekday from Monday 0": (pc.day_of_week, ()),
    "weekday from Monday 1": (partial(pc.day_of_week, count_from_zero=False), ()),
    "weekday from Sunday 0": (partial(pc.day_of_week, week_start=7), ()),
    "weekday from Sunday 1": (partial(pc.day_of_week, count_from_zero=False, week_start=7), ()),
    "weekday's name": (_spelled("%A"), ()),
    "weekday's short name": (_spelled("%a"), ()),
    "month's name": (_spelled("%B"), ()),
    "month's short name": (_spelled("%b"), ()),
}
TIME_PARTS: dict[str, tuple[Callable[[pa.Array], pa.Array], tuple[str, ...]]] = {
    "hour": (pc.hour, ("hour",)),
    "hh": (_spelled("%H"), ("hour",)),
    "minute": (pc.minute, ("minute",)),
    "second": (pc.second, ()),
}
ALL_PARTS = PARTS | TIME_PARTS


class DateParts(Rule):
    """A part is read off the timestamp. One that is known beforehand, such as a partition, is written into it."""

    kind: Literal["date parts"] = "date parts"
    column: str
    zone: str | None
    parts: dict[str, str]  # by column
    known: list[str]

    @property
    def name(self) -> str:
        return f"{listed(list(self.parts))} of {self.column}"

    @property
    def reads(self) -> list[str]:
        return [self.column, *self.parts]

    @property
    def makes(self) -> list[str]:
        return [name for name in self.parts if name not in self.known]

    @property
    def answers_for(self) -> list[str]:
        return self.makes + [self.column] * bool(self.known)

    @property
    def tolerance(self) -> float:
        return 0.001

    def holds(self, columns: Columns) -> Flags:
        return self._agree(columns, list(self.parts))

    def accepts(self, columns: Columns) -> Flags | None:
        return self._agree(columns, self.known) if self.known else None

    def apply(self, draft: DraftRows) -> None:
        columns = draft.columns
        settable = [name for name in self.known if ALL_PARTS[self.parts[name]][1]]
        if not self._agree(columns, settable).all():
            rows = ~values.nulls(columns[self.column])
            known = {name: columns[name].filter(rows) for name in (self.column, *settable)}
            columns[self.column] = replaced(columns[self.column], rows, self._set(known, draft.plans[self.column]))
        wall = on_wall(columns[self.column], self.zone)
        for name in self.makes:
            type = draft.plans[name].field.type
            columns[name] = values.from_plain(values.to_plain(self._part(wall, name, type)), type)

    def describe(self) -> str:
        return super().describe() + (f"; in {self.zone}" if self.zone else "")

    def _part(self, wall: pa.Array, name: str, type: pa.DataType) -> pa.Array:
        return ALL_PARTS[self.parts[name]][0](wall).cast(values.value_type(type), safe=False)

    def _agree(self, columns: Columns, names: list[str]) -> Flags:
        wall = on_wall(columns[self.column], self.zone)
        agree = np.ones(len(wall), bool)
        for name in names:
            same = hash_each(self._part(wall, name, columns[name].type)) == hash_each(columns[name])
            agree &= same | values.nulls(wall) | values.nulls(columns[name]) if name in self.known else same
        return agree

    def _set(self, columns: Columns, plan: AnyColumn) -> pa.Array:
        """The timestamps, with the other columns written into them."""
        array, known = columns[self.column], [name for name in columns if name != self.column]
        days, times = days_and_times(array, self.zone)
        dates, a_minute = pa.array(days.astype(np.int32), pa.date32()), max(values.units_a_day(array.type) // 1440, 1)
        fields = {name: pc.call_function(name, [dates]).to_numpy() for name in ("year", "month", "day")}
        fields["hour"], fields["minute"] = np.divmod(times // a_minute, 60)
        written = {field: each for name in known for field, each in _fields(columns[name], self.parts[name]).items()}
        fields |= {field: np.where(each < 0, fields[field], each) for field, each in written.items()}

        start, length = month_spans(fields["year"], fields["month"])
        moved = start + np.minimum(fields["day"], length) - 1
        if "day" not in written and (moved != days).any():
            moved = _settled_in_month(moved, start, length, days)
        times = (60 * fields["hour"] + fields["minute"]) * a_minute + times % a_minute
        plain = from_wall(moved, times, array.type, self.zone)
        array = values.from_plain(plain, array.type)
        if not isinstance(plan, Numeric):
            return array
        in_range = plan.nearest(values.to_numbers(plain))
        return pc.if_else(self._agree(columns | {self.column: in_range}, known), in_range, array)


def _fields(array: pa.Array, part: str) -> dict[str, Ints]:
    """The year, month and so on that a part spells; -1 where it is null."""
    distinct, (first, *others) = array.dictionary_encode(), ALL_PARTS[part][1]
    digits = pc.replace_substring(distinct.dictionary.cast(pa.string()), "-", "").cast(pa.int64()).to_numpy()
    fields = {}
    for field in reversed(others):
        digits, fields[field] = np.divmod(digits, 100)
    fields[first] = digits
    return {field: np.r_[each, -1][distinct.indices.fill_null(-1).to_numpy()] for field, each in fields.items()}


def _settled_in_month(moved: Ints, start: Ints, length: Ints, drawn: Ints) -> Ints:
    """Days that were moved to another month, back within the days that were drawn and on their drawn weekdays."""
    first, last = np.maximum(start, drawn.min()), np.minimum(start + length - 1, drawn.max())
    moved = np.where(first <= last, first + (moved - first) % np.maximum(last - first + 1, 1), moved)
    for month in np.unique(start):
        rows = start == month
        moved[rows] = on_weekdays(moved[rows], drawn[rows] % 7)
    return moved


class Calendar(Rule):
    """A day that its month has."""

    kind: Literal["calendar"] = "calendar"
    year: str | None
    month: str
    day: str

    @property
    def name(self) -> str:
        return f"{listed(self.reads)} make a date"

    @property
    def reads(self) -> list[str]:
        return [name for name in (self.year, self.month, self.day) if name is not None]

    def holds(self, columns: Columns) -> Flags:
        years = np.full(1, LEAP_YEAR) if self.year is None else values.on_line(columns[self.year])
        return exists(years, values.on_line(columns[self.month]), values.on_line(columns[self.day]))


def exists(years: Floats, months: Floats, days: Floats) -> Flags:
    """What is null is taken to be whatever allows the day."""
    lengths = month_spans(np.nan_to_num(years, nan=LEAP_YEAR).astype(int), np.nan_to_num(months, nan=1).astype(int))[1]
    return ~(days > lengths)

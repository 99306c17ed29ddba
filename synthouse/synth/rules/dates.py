"""Rules for columns that hold parts of a date, such as a year, a month or a weekday.

The parts belong to a timestamp in the same row (`DateParts`), or make up a date together (`Calendar`). A variable named
`wall` holds local times without a zone, as a clock on the wall shows them.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.arrow.local_time import (
    days_and_times,
    from_wall_time,
    month_spans,
    months_since_1970,
    move_to_weekdays,
    to_wall_time,
)
from synthouse.synth.columns import AnyColumn, Numeric
from synthouse.synth.rules.base import Columns, DraftRows, Rule, join_names, replace_rows

LEAP_YEAR = 2000  # stands in for a missing year, so that 29 February exists


def _packed(*parts: Callable[[pa.Array], pa.Array]) -> Callable[[pa.Array], pa.Array]:
    """Return a function that joins parts into one number, such as 20260301, with two digits for each later part."""

    def pack(wall: pa.Array) -> pa.Array:
        number = parts[0](wall)
        for part in parts[1:]:
            number = pc.add(pc.multiply(number, 100), part(wall))
        return number

    return pack


def _formatted(format: str) -> Callable[[pa.Array], pa.Array]:
    """Return a function that formats times with this `strftime` format."""
    return lambda wall: pc.strftime(wall.cast(pa.timestamp("s"), safe=False), format)


# For each part: the function that computes it from a local time, and the fields that its digits hold. A part without
# fields cannot be written back into a timestamp. The names of the parts are stored in profiles.
PARTS: dict[str, tuple[Callable[[pa.Array], pa.Array], tuple[str, ...]]] = {
    "date": (lambda wall: wall.cast(pa.date32()), ("year", "month", "day")),
    "yyyymmdd": (_packed(pc.year, pc.month, pc.day), ("year", "month", "day")),
    "yyyymm": (_packed(pc.year, pc.month), ("year", "month")),
    "yyyy-mm": (_formatted("%Y-%m"), ("year", "month")),
    "year": (pc.year, ("year",)),
    "month": (pc.month, ("month",)),
    "mm": (_formatted("%m"), ("month",)),
    "day": (pc.day, ("day",)),
    "dd": (_formatted("%d"), ("day",)),
    "quarter": (pc.quarter, ()),
    "week": (pc.iso_week, ()),
    "day of year": (pc.day_of_year, ()),
    "weekday from Monday 0": (pc.day_of_week, ()),
    "weekday from Monday 1": (partial(pc.day_of_week, count_from_zero=False), ()),
    "weekday from Sunday 0": (partial(pc.day_of_week, week_start=7), ()),
    "weekday from Sunday 1": (partial(pc.day_of_week, count_from_zero=False, week_start=7), ()),
    "weekday's name": (_formatted("%A"), ()),
    "weekday's short name": (_formatted("%a"), ()),
    "month's name": (_formatted("%B"), ()),
    "month's short name": (_formatted("%b"), ()),
    "month since 1970": (months_since_1970, ()),
}
TIME_PARTS: dict[str, tuple[Callable[[pa.Array], pa.Array], tuple[str, ...]]] = {
    "hour": (pc.hour, ("hour",)),
    "hh": (_formatted("%H"), ("hour",)),
    "minute": (pc.minute, ("minute",)),
    "second": (pc.second, ()),
}
ALL_PARTS = PARTS | TIME_PARTS


class DateParts(Rule):
    """Columns that hold parts of the date or timestamp `column`.

    A part is computed from the drawn timestamp. A part that is known beforehand, such as a partition column, is written
    into the timestamp instead. If that is impossible, as for a quarter, the row is drawn again until it agrees.
    """

    kind: Literal["date parts"] = "date parts"
    column: str
    zone: str | None  # the time zone in which the parts are read
    parts: dict[str, str]  # by column: the name of the part that it holds, a key of `ALL_PARTS`
    known: list[str]  # the columns of `parts` that are set before this rule

    @property
    def name(self) -> str:
        return f"{join_names(list(self.parts))} of {self.column}"

    @property
    def reads(self) -> list[str]:
        return [self.column, *self.parts]

    @property
    def makes(self) -> list[str]:
        return [name for name in self.parts if name not in self.known]

    @property
    def unchecked_columns(self) -> list[str]:
        return [*self.makes, self.column] if self.known else self.makes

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
            written = self._write_parts(known, draft.encoders[self.column])
            columns[self.column] = replace_rows(columns[self.column], rows, written)
        wall = to_wall_time(columns[self.column], self.zone)
        for name in self.makes:
            type = draft.encoders[name].field.type
            columns[name] = values.from_plain(values.to_plain(self._read_part(wall, name, type)), type)

    def describe(self) -> str:
        return super().describe() + (f"; in {self.zone}" if self.zone else "")

    def _read_part(self, wall: pa.Array, name: str, type: pa.DataType) -> pa.Array:
        return ALL_PARTS[self.parts[name]][0](wall).cast(values.value_type(type), safe=False)

    def _agree(self, columns: Columns, names: list[str]) -> Flags:
        """Return the rows in which these columns match the timestamp. A known one also matches if either is null."""
        wall = to_wall_time(columns[self.column], self.zone)
        agree = np.ones(len(wall), bool)
        for name in names:
            same = hash_column(self._read_part(wall, name, columns[name].type)) == hash_column(columns[name])
            if name in self.known:
                same |= values.nulls(wall) | values.nulls(columns[name])
            agree &= same
        return agree

    def _write_parts(self, columns: Columns, encoder: AnyColumn) -> pa.Array:
        """Return the timestamps with the parts in the other `columns` written into them.

        A result is moved into the encoder's range, unless it would then no longer match those parts.
        """
        array = columns[self.column]
        known = [name for name in columns if name != self.column]
        days, times = days_and_times(array, self.zone)
        dates = pa.array(days.astype(np.int32), pa.date32())
        minute = max(values.units_a_day(array.type) // 1440, 1)  # in the column's own unit
        fields = {name: pc.call_function(name, [dates]).to_numpy() for name in ("year", "month", "day")}
        fields["hour"], fields["minute"] = np.divmod(times // minute, 60)
        written: dict[str, Ints] = {}
        for name in known:
            written |= _parse_fields(columns[name], self.parts[name])
        fields |= {field: np.where(each < 0, fields[field], each) for field, each in written.items()}

        start, length = month_spans(fields["year"], fields["month"])
        moved = start + np.minimum(fields["day"], length) - 1
        if "day" not in written and (moved != days).any():
            moved = _fit_into_month(moved, start, length, days)
        times = (60 * fields["hour"] + fields["minute"]) * minute + times % minute
        plain = from_wall_time(moved, times, array.type, self.zone)
        array = values.from_plain(plain, array.type)
        if not isinstance(encoder, Numeric):
            return array
        in_range = encoder.nearest(values.to_numbers(plain))
        return pc.if_else(self._agree(columns | {self.column: in_range}, known), in_range, array)


def _parse_fields(array: pa.Array, part: str) -> dict[str, Ints]:
    """Split a part such as 202603 into its fields, such as year and month. Each is -1 where the part is null."""
    distinct = array.dictionary_encode()
    first, *others = ALL_PARTS[part][1]
    digits = pc.replace_substring(distinct.dictionary.cast(pa.string()), "-", "").cast(pa.int64()).to_numpy()
    fields = {}
    for field in reversed(others):
        digits, fields[field] = np.divmod(digits, 100)
    fields[first] = digits
    return {field: np.r_[each, -1][distinct.indices.fill_null(-1).to_numpy()] for field, each in fields.items()}


def _fit_into_month(moved: Ints, start: Ints, length: Ints, drawn: Ints) -> Ints:
    """Adjust days that were `moved` to the months with this `start` and `length`. All days count from 1970.

    Each day is brought within the range of the days that were `drawn`, and back to the weekday that was drawn for it.
    """
    first, last = np.maximum(start, drawn.min()), np.minimum(start + length - 1, drawn.max())
    moved = np.where(first <= last, first + (moved - first) % np.maximum(last - first + 1, 1), moved)
    for month in np.unique(start):
        rows = start == month
        moved[rows] = move_to_weekdays(moved[rows], drawn[rows] % 7)
    return moved


class Calendar(Rule):
    """The rule that a day exists in its month, and in its year if there is a column for that."""

    kind: Literal["calendar"] = "calendar"
    year: str | None
    month: str
    day: str

    @property
    def name(self) -> str:
        return f"{join_names(self.reads)} make a date"

    @property
    def reads(self) -> list[str]:
        return [name for name in (self.year, self.month, self.day) if name is not None]

    def holds(self, columns: Columns) -> Flags:
        years = np.full(1, LEAP_YEAR) if self.year is None else values.to_comparable(columns[self.year])
        return day_exists(years, values.to_comparable(columns[self.month]), values.to_comparable(columns[self.day]))


def day_exists(years: Floats, months: Floats, days: Floats) -> Flags:
    """Return which days exist in their month. A NaN stands for whatever value would allow the day."""
    lengths = month_spans(np.nan_to_num(years, nan=LEAP_YEAR).astype(int), np.nan_to_num(months, nan=1).astype(int))[1]
    return ~(days > lengths)

"""Reads and moves the dates in a column, whether it holds dates, timestamps, ISO text or numbers such as 20260301."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import days_and_times, from_wall_time, to_wall_time
from synthouse.synth.storage.documents import Record

EPOCH = datetime.date(1970, 1, 1)
ISO, YYYYMMDD = "%Y-%m-%d", "%Y%m%d"
DATE_TEXT = r"^(\d{4}-\d\d-\d\d([T ].*)?|\d{8})$"  # either format; an ISO date may be followed by a time
# A date outside these years, or the epoch itself, is a placeholder for "never" or "unknown", and is not moved.
FIRST_YEAR, LAST_YEAR = 1901, 2098


def day_number(date: datetime.date) -> int:
    """Return the number of days since 1970-01-01."""
    return (date - EPOCH).days


class DateColumn(Record):
    """The column that gives each row of a windowed table its date."""

    column: str
    zone: str | None = None  # the time zone in which a timestamp's date is read
    format: str | None = None  # the dates' `strftime` format; None if the column holds a time of day too

    def days(self, array: pa.Array) -> pa.Array:
        """Return each value's date as days since 1970, or null where the value is not a date."""
        return wall_times(array, self.zone).cast(pa.date32()).view(pa.int32())

    def partition(self, date: datetime.date) -> dict[str, str | None]:
        """Return the partition column and value under which this date's rows are written.

        A column that holds only the date becomes the partition column. A column with a time of day stays in the files,
        and the partition column is `<column>_date`.
        """
        return {self.column: date.strftime(self.format)} if self.format else {f"{self.column}_date": str(date)}


def may_hold_dates(type: pa.DataType) -> bool:
    """Return whether this type can hold dates: as such, as text, or as numbers of eight digits."""
    type = values.value_type(type)
    return values.is_date(type) or values.is_text(type) or (pa.types.is_integer(type) and type.bit_width >= 32)


def wall_times(array: pa.Array, zone: str | None) -> pa.Array:
    """Return the local times in `zone`, as dates or as timestamps without a zone.

    From text and numbers only the date is parsed, and a value that is not a date becomes null.
    """
    array = array.cast(values.value_type(array.type))
    if values.is_date(array.type):
        return to_wall_time(array, zone)
    texts = array.cast(pa.string()).dictionary_encode()
    digits = pc.replace_substring(pc.utf8_slice_codeunits(texts.dictionary, 0, 10), "-", "")
    digits = pc.if_else(pc.match_substring_regex(texts.dictionary, DATE_TEXT), digits, None)
    dates = pc.strptime(digits, YYYYMMDD, "s", error_is_null=True)
    # Arrow parses 30 February as a day of March, so a date counts only if it formats back to the same digits.
    return pc.if_else(pc.equal(pc.strftime(dates, YYYYMMDD), digits), dates, None).cast(pa.date32()).take(texts.indices)


def shifted(array: pa.Array, days: Ints | int, zone: str | None) -> pa.Array:
    """Move the dates by `days`, one number or one for each row, and keep their type and format.

    The shift is in local time, so a change to summer time does not alter the hour. Placeholders, and values that are
    not dates, stay as they are.
    """
    type = array.type
    decoded = array.cast(values.value_type(type))
    wall = wall_times(decoded, zone)
    years = pc.year(wall).fill_null(0).to_numpy()
    moves = (years >= FIRST_YEAR) & (years <= LAST_YEAR)
    if values.is_date(decoded.type):
        plain = values.to_plain(decoded)
        own_days, times = days_and_times(decoded, zone)
        moves &= plain.fill_null(0).to_numpy() != 0
        moved = from_wall_time(np.where(moves, own_days + days, 0), times, decoded.type, zone)
        return values.from_plain(pc.if_else(moves, moved, plain), type)

    # Text and numbers keep their format, and whatever follows the date.
    own_days = wall.view(pa.int32()).fill_null(0).to_numpy()
    dates = pa.array((own_days + days * (moves & (own_days != 0))).astype(np.int32), pa.date32()).cast(pa.string())
    texts = decoded.cast(pa.string())
    with_rest = pc.binary_join_element_wise(dates, pc.utf8_slice_codeunits(texts, 10), "")
    formatted = pc.if_else(pc.equal(pc.utf8_length(texts), 8), pc.replace_substring(dates, "-", ""), with_rest)
    return values.from_plain(pc.if_else(moves, formatted, texts).cast(values.plain_type(type)), type)

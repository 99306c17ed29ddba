"""Reads and moves the dates in a column, whether it holds dates, timestamps, ISO text or numbers such as 20260301."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import days_and_times, from_wall, on_wall
from synthouse.synth.storage.documents import Record

EPOCH = datetime.date(1970, 1, 1)
ISO, PACKED = "%Y-%m-%d", "%Y%m%d"
SPELLED = r"^(\d{4}-\d\d-\d\d([T ].*)?|\d{8})$"
# Beyond these years, and at the epoch itself, a date stands for "never" or "unknown", and stays where it is.
FIRST_YEAR, LAST_YEAR = 1901, 2098


def day_number(date: datetime.date) -> int:
    return (date - EPOCH).days


class DateColumn(Record):
    """How the rows of a windowed table tell their date."""

    column: str
    zone: str | None = None
    spelling: str | None = None  # None if the column holds a time of day too

    def days(self, array: pa.Array) -> pa.Array:
        """Since 1970; null where there is no date."""
        return wall_times(array, self.zone).cast(pa.date32()).view(pa.int32())

    def partition(self, date: datetime.date) -> dict[str, str | None]:
        """A column that holds nothing but the date names the folder. Any other stays in the files."""
        return {self.column: date.strftime(self.spelling)} if self.spelling else {f"{self.column}_date": str(date)}


def may_hold_dates(type: pa.DataType) -> bool:
    type = values.value_type(type)
    return values.is_date(type) or values.is_text(type) or (pa.types.is_integer(type) and type.bit_width >= 32)


def wall_times(array: pa.Array, zone: str | None) -> pa.Array:
    """As dates or timestamps without a zone. Of text and numbers only the date is read."""
    array = array.cast(values.value_type(array.type))
    if values.is_date(array.type):
        return on_wall(array, zone)
    texts = array.cast(pa.string()).dictionary_encode()
    digits = pc.replace_substring(pc.utf8_slice_codeunits(texts.dictionary, 0, 10), "-", "")
    digits = pc.if_else(pc.match_substring_regex(texts.dictionary, SPELLED), digits, None)
    dates = pc.strptime(digits, PACKED, "s", error_is_null=True)
    # Arrow reads the 30th of February as a day of March.
    return pc.if_else(pc.equal(pc.strftime(dates, PACKED), digits), dates, None).cast(pa.date32()).take(texts.indices)


def shifted(array: pa.Array, days: Ints | int, zone: str | None) -> pa.Array:
    """By whole days on the wall's clock, so that a change to summer time moves no hour."""
    type, held = array.type, array.cast(values.value_type(array.type))
    wall = wall_times(held, zone)
    years = pc.year(wall).fill_null(0).to_numpy()
    moves = (years >= FIRST_YEAR) & (years <= LAST_YEAR)
    if values.is_date(held.type):
        plain, (own, times) = values.to_plain(held), days_and_times(held, zone)
        moves &= plain.fill_null(0).to_numpy() != 0
        moved = from_wall(np.where(moves, own + days, 0), times, held.type, zone)
        return values.from_plain(pc.if_else(moves, moved, plain), type)
    own = wall.view(pa.int32()).fill_null(0).to_numpy()
    dates = pa.array((own + days * (moves & (own != 0))).astype(np.int32), pa.date32()).cast(pa.string())
    texts = held.cast(pa.string())
    with_rest = pc.binary_join_element_wise(dates, pc.utf8_slice_codeunits(texts, 10), "")
    spelled = pc.if_else(pc.equal(pc.utf8_length(texts), 8), pc.replace_substring(dates, "-", ""), with_rest)
    return values.from_plain(pc.if_else(moves, spelled, texts).cast(values.plain_type(type)), type)

"""A probe's columns as small integers in the order of their values, which is how subjects are looked for."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.privacy.subjects import names_nobody
from synthouse.synth.summaries.spelling import parse

DAY_FORMATS = "%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d-%m-%Y", "%d-%b-%y"
GLANCE = 50  # values on which a format is tried
DAY, YEAR = 86_400, 31_556_952  # seconds
GENERATIONS = 15 * YEAR  # dates that spread wider than this are taken for birth dates
COMMONEST = 5
ZONES = 0, -4, -8, 4, 8, 11  # hours from UTC; nearly every zone is within two of one of these


@dataclass(frozen=True)
class CodedColumn:
    name: str
    distinct: pa.Array  # ascending, with null last
    codes: Ints  # of each row: its value's place in `distinct`
    line: Floats | None  # of each distinct value, if it is a number, or a date in seconds
    is_date: bool

    @staticmethod
    def of(name: str, array: pa.Array) -> "CodedColumn":
        encoded = values.to_plain(array).dictionary_encode("encode")
        distinct = values.from_plain(encoded.dictionary, values.value_type(array.type))
        meant = _as_meant(distinct)
        line = values.on_line(meant) if values.is_number(meant.type) else None
        order = pc.sort_indices(encoded.dictionary).to_numpy() if line is None else np.argsort(line)
        codes = np.empty(len(order), np.int32)
        codes[order] = np.arange(len(order))
        line = None if line is None else line[order]
        return CodedColumn(name, distinct.take(order), codes[encoded.indices], line, values.is_date(meant.type))

    @property
    def is_text(self) -> bool:
        """Text that spells neither dates nor decimals."""
        return values.is_text(self.distinct.type) and self.line is None

    @cached_property
    def is_whole(self) -> bool:
        if self.line is None or self.is_date or not values.largest_whole(self.distinct.type):
            return False
        return bool(len(self.numbers)) and not (self.numbers % 1).any()

    @cached_property
    def numbers(self) -> Floats:
        """The finite ones, ascending."""
        return np.zeros(0) if self.line is None else self.line[np.isfinite(self.line)]

    @cached_property
    def zero_is_nobody(self) -> bool:
        """Unless zero is simply the first of a run of numbers."""
        positive = self.numbers[self.numbers > 0]
        return not (self.is_whole and len(positive)) or bool(positive[0] > 100)

    @cached_property
    def keys(self) -> Ints:
        """The codes, with -1 for null and for placeholders."""
        return np.where(self._names_somebody[self.codes], self.codes, -1)

    @cached_property
    def breadth(self) -> float:
        return breadth_of(self.keys)

    @property
    def may_be_birth_date(self) -> bool:
        has_dates = self.is_date and len(self.numbers) > 1
        return has_dates and bool(np.ptp(np.quantile(self.numbers, [0.05, 0.95])) > GENERATIONS)

    @property
    def is_calendar(self) -> bool:
        """Whether these are dates at even steps, such as every day or every hour, and so nobody's own."""
        gaps = np.diff(self.numbers)
        return self.is_date and len(gaps) > 0 and bool(np.mean(gaps <= 1.15 * np.quantile(gaps, 0.05)) >= 0.5)

    @property
    def crowding(self) -> float:
        """The share of the different numbers that lie one step from the next. It is 1 for a counter, and for text."""
        gaps = np.diff(self.numbers)
        return float(np.mean(gaps <= 1.5 * gaps.min())) if len(gaps) else 1

    def cycles(self) -> list[Ints]:
        """Each distinct value's place in some cycles, such as a date's weekday or a number's last two digits."""
        if self.line is None or not (self.is_date or self.is_whole):
            return []
        whole = np.nan_to_num(self.line).clip(-(2**53), 2**53).astype(np.int64)
        if not self.is_date:
            return [whole % period for period in (7, 12, 24, 60, 100)]
        # Another column may give the day in a time zone that is not known here.
        days = [
            ((whole + 3600 * hours) // DAY).astype("datetime64[D]")
            for hours in ZONES[: None if (whole % DAY).any() else 1]
        ]
        within = [(each - each.astype(f"datetime64[{unit}]")).astype(np.int64) for each in days for unit in "MY"]
        return [whole // DAY % 7, whole % DAY, whole % 3600, *within]

    @cached_property
    def _names_somebody(self) -> Flags:
        return ~names_nobody(self.distinct, self.zero_is_nobody)


def breadth_of(keys: Ints) -> float:
    """How many equally common values would be as varied as these. The few commonest are left out of it."""
    counts = np.sort(np.bincount(keys[keys >= 0]))[:-COMMONEST]
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float(np.exp(-shares @ np.log(shares)) + COMMONEST) if len(shares) else 0


def _as_meant(distinct: pa.Array) -> pa.Array:
    """Text and whole numbers as the dates or decimals that they spell, if they do."""
    is_text = values.is_text(distinct.type)
    if distinct.null_count == len(distinct) or not (is_text or pa.types.is_integer(distinct.type)):
        return distinct
    if is_text and (parsed := parse(distinct)):
        return parsed[1]
    glance = distinct.drop_null()[:GLANCE].cast(pa.string())
    for format in DAY_FORMATS:
        years = pc.year(pc.strptime(glance, format, "s", error_is_null=True)).fill_null(0).to_numpy()
        is_date = (years >= 1900) & (years < 2100) & (pc.utf8_length(glance).to_numpy() >= 8)
        if is_date.mean() >= 0.95:
            return pc.strptime(distinct.cast(pa.string()), format, "s", error_is_null=True)
    return distinct

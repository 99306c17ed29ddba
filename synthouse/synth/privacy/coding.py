"""Encodes the columns of the discovery sample as small integers, on which the search for subjects works.

A column's *diversity* is its effective number of distinct values: how many equally common values would be as varied.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.privacy.subjects import is_missing_id

DAY_FORMATS = "%Y-%m-%d", "%Y%m%d", "%d.%m.%Y", "%m/%d/%Y", "%d/%m/%Y", "%Y/%m/%d", "%d-%m-%Y", "%d-%b-%y"
FORMAT_SAMPLE_SIZE = 50  # how many values a date format is tried on
DAY, YEAR = 86_400, 31_556_952  # seconds
MIN_BIRTH_DATE_SPREAD = 15 * YEAR  # dates that spread wider than this may be birth dates
IGNORED_COMMONEST = 5  # see `diversity_of`
UTC_OFFSETS = 0, -4, -8, 4, 8, 11  # in hours; nearly every time zone is within two hours of one of these


@dataclass(frozen=True)
class CodedColumn:
    """A column of the discovery sample, as integer codes that sort as its values do."""

    name: str
    distinct: pa.Array  # ascending, with null last
    codes: Ints  # for each row, the index of its value in `distinct`
    as_numbers: Floats | None  # each distinct value as a number, with dates in seconds; None for other types
    is_date: bool

    @staticmethod
    def of(name: str, array: pa.Array) -> "CodedColumn":
        """Encode a column. Dates and decimals that are stored as text or as integers sort by their parsed values."""
        encoded = values.to_plain(array).dictionary_encode("encode")
        distinct = values.from_plain(encoded.dictionary, values.value_type(array.type))
        parsed = _parse_if_possible(distinct)
        as_numbers = values.to_real_units(parsed) if values.is_number(parsed.type) else None
        order = pc.sort_indices(encoded.dictionary).to_numpy() if as_numbers is None else np.argsort(as_numbers)
        codes = np.empty(len(order), np.int32)
        codes[order] = np.arange(len(order))
        as_numbers = None if as_numbers is None else as_numbers[order]
        return CodedColumn(name, distinct.take(order), codes[encoded.indices], as_numbers, values.is_date(parsed.type))

    @property
    def is_text(self) -> bool:
        """Whether the column holds text that parses neither as dates nor as decimals."""
        return values.is_text(self.distinct.type) and self.as_numbers is None

    @cached_property
    def is_whole(self) -> bool:
        """Whether the column holds whole numbers that are not dates."""
        if self.as_numbers is None or self.is_date or not values.max_exact_integer(self.distinct.type):
            return False
        return bool(len(self.numbers)) and not (self.numbers % 1).any()

    @cached_property
    def numbers(self) -> Floats:
        """The distinct finite numbers, ascending. It is empty if the column holds no numbers or dates."""
        return np.zeros(0) if self.as_numbers is None else self.as_numbers[np.isfinite(self.as_numbers)]

    @cached_property
    def zero_is_placeholder(self) -> bool:
        """Whether 0 stands for a missing identifier. It does, unless it is simply the first of a run of numbers."""
        positive = self.numbers[self.numbers > 0]
        return not (self.is_whole and len(positive)) or bool(positive[0] > 100)

    @cached_property
    def keys(self) -> Ints:
        """The codes, with -1 for null and for placeholders such as "unknown"."""
        return np.where(self._is_real_id[self.codes], self.codes, -1)

    @cached_property
    def diversity(self) -> float:
        """The effective number of distinct values, not counting null and placeholders."""
        return diversity_of(self.keys)

    @property
    def may_be_birth_date(self) -> bool:
        """Whether the column holds dates whose middle 90% spread over enough years to be birth dates."""
        has_dates = self.is_date and len(self.numbers) > 1
        return has_dates and bool(np.ptp(np.quantile(self.numbers, [0.05, 0.95])) > MIN_BIRTH_DATE_SPREAD)

    @property
    def is_calendar(self) -> bool:
        """Whether the column holds dates at even steps, such as every day or every hour, which identify nobody."""
        gaps = np.diff(self.numbers)
        return self.is_date and len(gaps) > 0 and bool(np.mean(gaps <= 1.15 * np.quantile(gaps, 0.05)) >= 0.5)

    @property
    def density(self) -> float:
        """The share of the distinct numbers that lie one step from the next. It is 1 for a counter, and for text."""
        gaps = np.diff(self.numbers)
        return float(np.mean(gaps <= 1.5 * gaps.min())) if len(gaps) else 1

    def cycles(self) -> list[Ints]:
        """Return each distinct value's position in several cycles, with one array for each cycle.

        Examples are a date's weekday and a number's last two digits.
        """
        is_time_of_day = pa.types.is_time(self.distinct.type)
        if self.as_numbers is None or not (self.is_date or self.is_whole or is_time_of_day):
            return []
        whole = np.nan_to_num(self.as_numbers).clip(-(2**53), 2**53).astype(np.int64)
        if is_time_of_day:
            return [whole % 3600, whole % 60]
        if not self.is_date:
            return [whole % period for period in (7, 12, 24, 60, 100)]
        # Another column may give the day in a time zone that is not known here.
        offsets = UTC_OFFSETS if (whole % DAY).any() else (0,)
        days = [((whole + 3600 * hours) // DAY).astype("datetime64[D]") for hours in offsets]
        within = [(each - each.astype(f"datetime64[{unit}]")).astype(np.int64) for each in days for unit in "MY"]
        return [whole // DAY % 7, whole % DAY, whole % 3600, *within]

    @cached_property
    def _is_real_id(self) -> Flags:
        """For each distinct value, whether it is neither null nor a placeholder."""
        return ~is_missing_id(self.distinct, self.zero_is_placeholder)


def diversity_of(keys: Ints) -> float:
    """Return how many equally common values would be as varied as these keys, ignoring negative keys.

    This is the exponential of the entropy. The `IGNORED_COMMONEST` commonest values are left out of the entropy and
    count as one each. If there are no other values, the result is 0.
    """
    counts = np.sort(np.bincount(keys[keys >= 0]))[:-IGNORED_COMMONEST]
    shares = counts[counts > 0] / max(counts.sum(), 1)
    return float(np.exp(-shares @ np.log(shares)) + IGNORED_COMMONEST) if len(shares) else 0


def _parse_if_possible(distinct: pa.Array) -> pa.Array:
    """Parse text as dates or decimals, and integers such as 20240131 as dates. Return other values unchanged."""
    is_text = values.is_text(distinct.type)
    if distinct.null_count == len(distinct) or not (is_text or pa.types.is_integer(distinct.type)):
        return distinct
    for type in (pa.float64(), pa.timestamp("us"), pa.timestamp("us", "UTC")) if is_text else ():
        with suppress(pa.ArrowInvalid):
            if pc.all(pc.match_substring_regex(distinct, r"^-?\d+\.\d+$|^\d{4}-")).as_py():
                return distinct.cast(type)
    sample = distinct.drop_null()[:FORMAT_SAMPLE_SIZE].cast(pa.string())
    for format in DAY_FORMATS:
        years = pc.year(pc.strptime(sample, format, "s", error_is_null=True)).fill_null(0).to_numpy()
        is_date = (years >= 1900) & (years < 2100) & (pc.utf8_length(sample).to_numpy() >= 8)
        if is_date.mean() >= 0.95:
            return pc.strptime(distinct.cast(pa.string()), format, "s", error_is_null=True)
    return distinct

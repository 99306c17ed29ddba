"""The spelling of dates and times that are stored as text or as digits, such as `8-Nov-16`, 19841108 or 1745.

DuckDB parses and formats them. A time of day is modelled as a time, and a month without a day as a count of months.
"""

import re
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.database import cursor
from synthouse.synth.arrow.local_time import months_since_1970, to_wall_time
from synthouse.synth.conversion.spelling import Spelling, as_texts, concatenate, spread_evenly

WITH_OFFSET = r"^(?P<wall>.*?)(?P<offset> ?(?:Z|UTC|GMT|[+-]\d\d(?::?\d\d)?))$"
FRACTIONS = {"%g": "ms", "%f": "us", "%n": "ns"}  # DuckDB's codes for the fraction of a second, and their units
PRIVATE_USE = 0xE000  # the first of the characters that Unicode leaves unassigned


class DateSpelling(Spelling):
    kind: Literal["date"] = "date"
    pattern: str  # in the codes of `strftime`, without the offset from UTC
    words: dict[str, str] = {}  # what the column has in place of a part of DuckDB's text  # noqa: RUF012
    width: int = 0  # if set, the text is digits that have lost their leading zeros, as in an integer
    first_year: int | None = None  # a year of two digits lies in the hundred years from this one
    second_decimals: int | None = None  # set if a second has fewer decimals than the pattern writes
    offsets: dict[str, float] = {}  # the offsets from UTC that end the texts, each with its share  # noqa: RUF012
    follows_zone: bool = True  # the offset is that of the field's time zone; otherwise it is chosen by its share
    is_ambiguous: bool = False  # day and month could also be the other way round

    @staticmethod
    def of(name: str, pattern: str) -> "DateSpelling":
        """Return the spelling of a `strftime` pattern, with the type that holds all of its fields."""
        codes = set(re.findall("%-?(.)", pattern))
        unit = next((unit for code, unit in FRACTIONS.items() if code in pattern), "s")
        if codes.isdisjoint("Yy"):
            type = pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
        elif not codes.isdisjoint("HI"):
            type = pa.timestamp(unit)
        else:
            type = pa.int32() if codes.isdisjoint("dj") else pa.date32()
        return DateSpelling(field=pa.field(name, type), pattern=pattern)

    def parse(self, texts: pa.Array) -> pa.Array:
        type = self.field.type
        if self.offsets:
            texts, offsets = pc.extract_regex(texts, WITH_OFFSET).flatten()
        texts = _replace(pc.utf8_lpad(texts, self.width, "0"), {own: usual for usual, own in self.words.items()})
        time = f"try_strptime(x, {_quoted(self.pattern)})"
        if self.first_year:
            time = f"{time} - to_years((100 * floor((year({time}) - {self.first_year}) / 100))::INTEGER)"
        wall = _select(f"TRY(CASE WHEN isfinite({time}) THEN {time} END)", texts)
        if pa.types.is_integer(type):
            return months_since_1970(wall).cast(type)
        parsed = wall.cast(type, safe=False)
        if not self.offsets:
            return parsed
        return pc.subtract(parsed, pa.array(seconds_of(offsets), pa.duration("s")).cast(pa.duration(type.unit)))

    def format(self, array: pa.Array) -> pa.Array:
        type = array.type
        if pa.types.is_integer(type):
            array = pa.array(array.to_numpy().astype("datetime64[M]").astype("datetime64[D]"))
        elif pa.types.is_time(type):
            array = values.to_plain(array).cast(pa.timestamp(type.unit))
        offsets: pa.Array | str = ""
        if self.offsets:
            known = pa.array(list(self.offsets))
            chosen = self._choose_offsets(array, seconds_of(known))
            shifts = pa.array(seconds_of(known)[chosen], pa.duration("s")).cast(pa.duration(type.unit))
            array, offsets = pc.add(array.cast(pa.timestamp(type.unit)), shifts), known.take(chosen)
        texts = _replace(as_texts(_select(f"strftime(x, {_quoted(self.pattern)})", array)), self.words)
        if self.second_decimals:
            texts = pc.replace_substring_regex(texts, rf"(:\d\d[.,]\d{{{self.second_decimals}}})\d+", r"\1")
        return pc.replace_substring_regex(texts, r"^0+(\d)", r"\1") if self.width else concatenate(texts, offsets)

    def round_trips(self, texts: pa.Array) -> Flags:
        return super().round_trips(texts) if self.follows_zone else ~values.nulls(self.parse(texts))

    def describe(self) -> str:
        return f"written as {self.pattern!r}" + (" with an offset" if self.offsets else "")

    def _choose_offsets(self, instants: pa.Array, seconds: Ints) -> Ints:
        """Return the position of each instant's offset among `offsets`, which have these numbers of seconds."""
        if self.follows_zone:
            return np.abs(offsets_in(instants, instants.type.tz)[:, None] - seconds).argmin(1)
        return spread_evenly(np.array(list(self.offsets.values()))[:-1], np.arange(len(instants)))


def seconds_of(offsets: pa.Array) -> Ints:
    """Convert offsets from UTC, such as `+05:30` or `Z`, to seconds. Null gives 0."""
    encoded = offsets.fill_null("").dictionary_encode()
    parts = (re.search(r"([+-])(\d\d):?(\d\d)?", text) for text in encoded.dictionary.to_pylist())
    seconds = [int(f"{x[1]}1") * (3600 * int(x[2]) + 60 * int(x[3] or 0)) if x else 0 for x in parts]
    return np.array(seconds, np.int64)[encoded.indices.to_numpy()]


def offsets_in(instants: pa.Array, zone: str) -> Ints:
    """Return by how many seconds a zone's clocks are ahead of UTC at each instant."""
    return np.rint(values.to_comparable(to_wall_time(instants, zone)) - values.to_comparable(instants)).astype(np.int64)


def _replace(texts: pa.Array, words: dict[str, str]) -> pa.Array:
    """Replace each word. They pass through unused characters, so that no replacement is replaced again."""
    marks = {word: chr(PRIVATE_USE + index) for index, word in enumerate(sorted(words, key=len, reverse=True))}
    for old, new in (*marks.items(), *((mark, words[word]) for word, mark in marks.items())):
        texts = pc.replace_substring(texts, old, new)
    return texts


def _select(sql: str, array: pa.Array) -> pa.Array:
    return cursor().from_arrow(pa.table({"x": array})).project(sql).to_arrow_table().column(0).combine_chunks()


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"

"""Dates, timestamps and decimals that a table keeps as text. They are modelled as what they are, and spelled back."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrow import values
from synthouse.synth.summaries.column_summary import ColumnSummary

TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.((?:\d{3}){1,3}))?(Z?))?")
DECIMAL = re.compile(r"-?\d+\.(\d{1,6})")
UNITS = {0: "s", 3: "ms", 6: "us", 9: "ns"}
LISTED_CODES = 0.5  # decimals with this share of common values are more likely codes, such as diagnoses


class Spelling(NamedTuple):
    type: pa.DataType
    separator: str = " "  # of date and time


def spell(array: pa.Array, separator: str) -> pa.Array:
    return pc.replace_substring(array.cast(pa.large_string()), " ", separator)


def parse(texts: pa.Array) -> tuple[Spelling, pa.Array] | None:
    """None unless every value is spelled as the first is, and would come back letter for letter."""
    first = next(iter(texts.drop_null())).as_py()
    if found := TIMESTAMP.fullmatch(first):
        separator, fraction, utc = found.groups("")
        type = pa.timestamp(UNITS[len(fraction)], "UTC" if utc else None) if separator else pa.date32()
        spelling = Spelling(type, separator or " ")
    elif found := DECIMAL.fullmatch(first):
        spelling = Spelling(pa.decimal128(values.INT64_DIGITS, len(found[1])))
    else:
        return None
    try:
        parsed = texts.cast(spelling.type)
    except pa.ArrowInvalid:
        return None
    return (spelling, parsed) if spell(parsed, spelling.separator).equals(texts.cast(pa.large_string())) else None


@dataclass(frozen=True)
class TextSummary:
    """A column as text and, as long as all of it has one spelling, as what that spells."""

    text: ColumnSummary
    spellings: frozenset[Spelling | None]
    parsed: ColumnSummary | None

    def merge(self, other: "TextSummary") -> "TextSummary":
        spellings, parsed = self.spellings | other.spellings, self.parsed or other.parsed
        if len(spellings) > 1:
            parsed = None
        elif self.parsed and other.parsed:
            parsed = self.parsed.merge(other.parsed)
        return TextSummary(self.text.merge(other.text), spellings, parsed)

    def best(self, cover: Callable[[ColumnSummary], float]) -> tuple[ColumnSummary, Spelling | None]:
        """`cover` gives the share of a summary's rows whose values may be stored."""
        spelling = next(iter(self.spellings), None)
        if not (self.parsed and spelling) or (pa.types.is_decimal(spelling.type) and cover(self.text) >= LISTED_CODES):
            return self.text, None
        return replace(self.parsed, rows=self.text.rows, nulls=self.text.nulls), spelling

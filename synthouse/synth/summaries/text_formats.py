"""Dates, timestamps and decimals that a table stores as text.

Such a column is parsed and modelled as its real type, and its synthetic values are formatted as text again.
"""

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
UNITS = {0: "s", 3: "ms", 6: "us", 9: "ns"}  # a timestamp's unit, by the number of digits after its seconds
# If this share of rows has values that are common enough to store, decimals are more likely codes, such as diagnoses.
MIN_CODE_COVER = 0.5


class TextFormat(NamedTuple):
    """The type that a text column parses to, and what is needed to format it again."""

    type: pa.DataType
    separator: str = " "  # between the date and the time


def format_text(array: pa.Array, separator: str) -> pa.Array:
    """Format dates, timestamps or decimals as text, with `separator` between the date and the time."""
    return pc.replace_substring(array.cast(pa.large_string()), " ", separator)


def parse(texts: pa.Array) -> tuple[TextFormat, pa.Array] | None:
    """Parse a text column as dates, timestamps or decimals, and return its format and the parsed values.

    Return None unless every value has the format of the first, and `format_text` would restore it character for
    character. The column must have at least one non-null value.
    """
    first = next(iter(texts.drop_null())).as_py()
    if found := TIMESTAMP.fullmatch(first):
        separator, fraction, utc = found.groups("")
        type = pa.timestamp(UNITS[len(fraction)], "UTC" if utc else None) if separator else pa.date32()
        text_format = TextFormat(type, separator or " ")
    elif found := DECIMAL.fullmatch(first):
        text_format = TextFormat(pa.decimal128(values.INT64_DIGITS, len(found[1])))
    else:
        return None
    try:
        parsed = texts.cast(text_format.type)
    except pa.ArrowInvalid:
        return None
    return (
        (text_format, parsed)
        if format_text(parsed, text_format.separator).equals(texts.cast(pa.large_string()))
        else None
    )


@dataclass(frozen=True)
class TextSummary:
    """The summary of a text column, with a second summary of its parsed values as long as all have the same format."""

    text: ColumnSummary
    formats: frozenset[TextFormat | None]  # the formats of the batches; None stands for a batch that does not parse
    parsed: ColumnSummary | None

    def merge(self, other: "TextSummary") -> "TextSummary":
        formats = self.formats | other.formats
        parsed = self.parsed or other.parsed
        if len(formats) > 1:
            parsed = None
        elif self.parsed and other.parsed:
            parsed = self.parsed.merge(other.parsed)
        return TextSummary(self.text.merge(other.text), formats, parsed)

    def best(self, cover: Callable[[ColumnSummary], float]) -> tuple[ColumnSummary, TextFormat | None]:
        """Return the summary to model: the parsed one with its format, or else the text's with None.

        `cover` returns the share of a summary's rows whose values may be stored.
        """
        text_format = next(iter(self.formats), None)
        if not (self.parsed and text_format):
            return self.text, None
        if pa.types.is_decimal(text_format.type) and cover(self.text) >= MIN_CODE_COVER:
            return self.text, None
        return replace(self.parsed, rows=self.text.rows, nulls=self.text.nulls), text_format

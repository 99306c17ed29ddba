"""The contract of a *spelling*: the way in which a column writes its values, such as `11/8/2016` or `$1,234.50`.

A *placeholder* is a value that stands for a missing one, such as `N/A` or -1. It is modelled as null, and a generated
null is written as one of the placeholders, at their shares.
"""

from collections.abc import Callable
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.storage.documents import ArrowField, Record

GOLDEN_RATIO = (5**0.5 - 1) / 2


class Spelling(Record):
    """The base of all spellings. A subclass converts between distinct texts and values of the modelled type."""

    field: ArrowField  # the column as it is modelled
    placeholders: dict[str, float] = {}  # each with its share of the missing values; the rest are null  # noqa: RUF012
    irregular: float = 0  # the share of the source's rows that are written in some other way

    def parse(self, texts: pa.Array) -> pa.Array:
        """Return the value of each text in the type of `field`, or null if it cannot be read."""
        raise NotImplementedError

    def format(self, array: pa.Array) -> pa.Array:
        """Return the text of each value. The array has no nulls."""
        raise NotImplementedError

    def describe(self) -> str:
        """Say in a few words how the values are written, without quoting one."""
        raise NotImplementedError

    def round_trips(self, texts: pa.Array) -> Flags:
        """Return which texts are written exactly as `format` would write their values."""
        again = _on_distinct(self.format, self.parse(texts))
        return pc.equal(again, texts).fill_null(False).to_numpy(zero_copy_only=False)

    def read(self, stored: pa.Array) -> pa.Array:
        """Convert a stored column. A placeholder becomes null, and an unreadable value takes that of another row."""
        distinct, positions = _distinct(stored)
        texts = as_texts(distinct)
        is_placeholder = self._are_placeholders(texts)
        parsed = values.with_nulls(self.parse(texts), is_placeholder)
        array, is_unreadable = parsed.take(positions), values.nulls(parsed) & ~is_placeholder
        if not is_unreadable.any() or array.null_count == len(array):
            return array
        rows, unreadable = np.arange(len(array)), _of_rows(is_unreadable, positions)
        rows[unreadable] = np.random.default_rng(0).choice(rows[~values.nulls(array)], np.count_nonzero(unreadable))
        return array.take(rows)

    def write(self, array: pa.Array) -> pa.Array:
        """Convert a modelled column to text, which Arrow can cast to the stored type."""
        texts, missing = _on_distinct(self.format, array), values.nulls(array)
        if not (self.placeholders and missing.any()):
            return texts
        choices = pa.array([*self.placeholders, None], texts.type)
        chosen = spread_evenly(np.array(list(self.placeholders.values())), missing.cumsum())
        return pc.if_else(missing, choices.take(chosen), texts)

    def misspelled(self, stored: pa.Array) -> Flags:
        """Return which rows of a stored column hold neither null, nor a placeholder, nor a value in this spelling."""
        distinct, positions = _distinct(stored)
        texts = as_texts(distinct)
        return _of_rows(~(self.round_trips(texts) | self._are_placeholders(texts)), positions)

    def _are_placeholders(self, texts: pa.Array) -> Flags:
        return pc.is_in(texts, pa.array(list(self.placeholders), texts.type)).to_numpy(zero_copy_only=False)


class Verbatim(Spelling):
    """The spelling of a column that has placeholders, and whose other values are modelled as they are stored."""

    kind: Literal["verbatim"] = "verbatim"

    def parse(self, texts: pa.Array) -> pa.Array:
        return texts.cast(self.field.type)

    def format(self, array: pa.Array) -> pa.Array:
        return as_texts(array)

    def describe(self) -> str:
        return "with placeholders"


def as_texts(array: pa.Array) -> pa.Array:
    return array.cast(values.value_type(array.type)).cast(pa.large_string())


def matches(texts: pa.Array, pattern: str) -> Flags:
    return pc.match_substring_regex(texts, pattern).fill_null(False).to_numpy(zero_copy_only=False)


def concatenate(*parts: pa.Array | str) -> pa.Array:
    """Join columns of text and constant strings, row by row."""
    return pc.binary_join_element_wise(*(pc.cast(part, pa.large_string()) for part in (*parts, "")))


def spread_evenly(shares: Floats, counters: Ints) -> Ints:
    """Choose among `shares` for each counter, so that any run of counters has them. The rest is one more choice."""
    return np.searchsorted(shares.cumsum().round(9), counters * GOLDEN_RATIO % 1, side="right")


def _distinct(array: pa.Array) -> tuple[pa.Array, pa.Array]:
    """Return a column's distinct values, and the position of each row's value among them, which is null for null."""
    encoded = array if pa.types.is_dictionary(array.type) else array.dictionary_encode()
    return encoded.dictionary, encoded.indices


def _on_distinct(function: Callable[[pa.Array], pa.Array], array: pa.Array) -> pa.Array:
    distinct, positions = _distinct(array)
    return function(distinct).take(positions)


def _of_rows(flags: Flags, positions: pa.Array) -> Flags:
    return pa.array(flags, pa.bool_()).take(positions).fill_null(False).to_numpy(zero_copy_only=False)

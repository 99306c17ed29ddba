"""Identifiers: fresh values of the source's shape, one to a row or repeating as the source's do."""

from typing import Literal

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns.base import RowSpan
from synthouse.synth.columns.made_up import MadeUp
from synthouse.synth.errors import InputError
from synthouse.synth.identifiers.check_digits import SCHEMES
from synthouse.synth.identifiers.shapes import DATED_DAYS, Shape
from synthouse.synth.privacy.recognition import DetectedKind
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.seeds import derive, permute


class Key(MadeUp):
    kind: Literal["key", "surrogate"] = "key"
    shape: Shape | None = None  # None in format 1, whose keys count from 1, as text after the column's name
    scheme: str | None = None  # of its check digits
    is_dated: bool = False  # unique through all dates of a windowed table
    is_lasting: bool = False  # a row's number alone decides it, in a table that only grows

    @staticmethod
    def fit(column: ColumnRelease, reading: DetectedKind) -> "Key":
        repeats = reading.repeats and column.has_repeats
        return Key(
            kind="surrogate" if repeats else "key",
            reason=reading.reason,
            shape=column.shape(reading),
            scheme=reading.scheme,
            repeats=repeats,
            **MadeUp.basics(column),
        )

    def make(self, entities: Ints, span: RowSpan) -> pa.Array:
        seed, count = derive(span.seed, "key", self.name), self.count(span.total)
        if self.shape is None:
            keys = pa.array(1 + permute(entities, count, seed))
            is_text = values.is_text(self.field.type)
            return pc.binary_join_element_wise(self.name, keys.cast(pa.string()), "-") if is_text else keys
        if self.is_lasting:
            return self._as_plain(self.shape.lasting(entities, derive("lasting", self.name)))
        room = self.shape.dated_room(count) if self.is_dated else self.shape.room(count)
        assert room is not None
        numbers = room.place(entities, DATED_DAYS if self.is_dated else room.days(count), span.day, seed)
        return self._as_plain(self.shape.spell(numbers, room))

    def _as_plain(self, keys: pa.Array) -> pa.Array:
        plain, keys = values.plain_type(self.field.type), SCHEMES[self.scheme].completed(keys) if self.scheme else keys
        return (keys.cast(pa.string()) if pa.types.is_decimal(plain) else keys).cast(plain)

    def describe(self) -> str:
        check_digits = f" with {self.scheme} check digits" * bool(self.scheme)
        return f"{self.kind}, fresh values{check_digits}{self.describe_repeats()}"


def check_key_capacity(field: pa.Field, count: int, is_dated: bool = False) -> None:
    needed = (count + 1) * DATED_DAYS if is_dated else count
    if needed > (values.largest_whole(field.type) or needed):
        dates = f" on each of {DATED_DAYS:,} dates. With kind: surrogate, they may recur on other dates" * is_dated
        raise InputError(
            f"Key {field.name!r} has type {field.type}, which cannot hold {count:,} different values{dates}."
        )

"""The encoder for identifiers, which makes up new values that look like the source's."""

import math
from itertools import pairwise
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns.base import RowSpan
from synthouse.synth.columns.made_up import MadeUp
from synthouse.synth.conversion.spelling import concatenate
from synthouse.synth.errors import InputError
from synthouse.synth.identifiers.check_digits import SCHEMES
from synthouse.synth.identifiers.shapes import WINDOW_KEY_DAYS, Prefix, Shape
from synthouse.synth.privacy.recognition import DetectedKind, is_code, is_postcode
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.seeds import derive, permute


class Key(MadeUp):
    """An identifier column. Its values have the source's `Shape`: the same range of numbers, or layout of text."""

    kind: Literal["key", "surrogate"] = "key"  # a key is unique, and a surrogate repeats as the source's values do
    shape: Shape | None = None  # None in format 1, whose keys count from 1 and, as text, follow the column's name
    scheme: str | None = None  # the name of the check digit scheme, if the values have check digits
    is_windowed: bool = False  # the table is windowed, and the keys are unique across its dates
    is_append_only: bool = False  # the table is append-only, and a key depends on nothing but the row's number
    prefixes: list[Prefix] = []  # if the values begin in several ways; `shape` is then not used  # noqa: RUF012
    max_sharing: float = 1  # up to this many entities share a surrogate, sooner than that it gets longer

    @staticmethod
    def fit(column: ColumnRelease, detected: DetectedKind) -> "Key":
        repeats = detected.repeats and column.has_repeats
        return Key(
            kind="surrogate" if repeats else "key",
            reason=detected.reason,
            shape=column.shape(detected),
            scheme=detected.scheme,
            prefixes=column.prefixes(detected),
            max_sharing=_max_sharing(column, detected),
            repeats=repeats,
            **MadeUp.common_fields(column),
        )

    def make(self, entities: Ints, span: RowSpan) -> pa.Array:
        seed = derive(span.seed, "key", self.name)
        count = self.count(span.total)
        if self.shape is None:
            keys = pa.array(1 + permute(entities, count, seed))
            is_text = values.is_text(self.field.type)
            return pc.binary_join_element_wise(self.name, keys.cast(pa.string()), "-") if is_text else keys
        if self.is_append_only:
            return self._finish(self.shape.append_only_keys(entities, derive("lasting", self.name)))
        if not self.prefixes:
            return self._finish(self._in_shape(self.shape, entities, count, span, seed))
        texts, shares, shapes = zip(*self.prefixes, strict=True)
        # The entities are shuffled, and each prefix takes a run of them and numbers them from 0.
        edges, shuffled = np.rint(count * np.cumsum([0, *shares])).astype(np.int64), permute(entities, count, seed)
        chosen = np.searchsorted(edges, shuffled, side="right") - 1
        positions = [np.flatnonzero(chosen == index) for index in range(len(shapes))]
        rests = [
            self._in_shape(shape, shuffled[own] - start, stop - start, span, seed)
            for shape, own, (start, stop) in zip(shapes, positions, pairwise(edges.tolist()), strict=True)
            if stop > start
        ]
        rest = pa.concat_arrays(rests).take(np.argsort(np.concatenate(positions)))
        return self._finish(concatenate(pa.array(texts).take(chosen), rest))

    def _in_shape(self, shape: Shape, entities: Ints, count: int, span: RowSpan, seed: int) -> pa.Array:
        """Return the identifiers of some of a batch's `count` entities."""
        room = (shape.padded_below or shape.high) - shape.low
        if self.kind == "surrogate" and room < count <= self.max_sharing * room:
            count, entities = room, entities % room
        key_range = shape.windowed_key_range(count) if self.is_windowed else shape.key_range(count)
        assert key_range is not None
        days = WINDOW_KEY_DAYS if self.is_windowed else key_range.distinct_days(count)
        return shape.format(key_range.numbers_for(entities, days, span.day, seed), key_range)

    def _finish(self, keys: pa.Array) -> pa.Array:
        """Add the check digits, if the column has any, and cast the keys to the column's plain type."""
        if self.scheme:
            keys = SCHEMES[self.scheme].with_check_digits(keys)
        plain = values.plain_type(self.field.type)
        if pa.types.is_decimal(plain):
            keys = keys.cast(pa.string())
        return keys.cast(plain)

    def describe(self) -> str:
        check_digits = f" with {self.scheme} check digits" if self.scheme else ""
        return f"{self.kind}, fresh values{check_digits}{self.describe_repeats()}"


def _max_sharing(column: ColumnRelease, detected: DetectedKind) -> float:
    """A postcode always keeps its width, and another code when it nearly fits. Two subjects never share one."""
    name = column.field.name
    if name in column.policy.subject_columns or not is_code(name, detected):
        return 1
    return math.inf if is_postcode(name) else 2


def check_key_capacity(field: pa.Field, count: int, is_windowed: bool = False) -> None:
    """Raise `InputError` if the type cannot hold `count` distinct keys, or that many a date if `is_windowed`."""
    needed = (count + 1) * WINDOW_KEY_DAYS if is_windowed else count
    if needed > (values.max_exact_integer(field.type) or needed):
        message = f"Key {field.name!r} has type {field.type}, which cannot hold {count:,} different values"
        if is_windowed:
            message += f" on each of {WINDOW_KEY_DAYS:,} dates. With kind: surrogate, they may recur on other dates"
        raise InputError(f"{message}.")

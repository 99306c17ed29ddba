"""Generates rows in which some columns have given values, by drawing more rows and keeping those that do.

That gives the other columns exactly the distribution that the model has for such rows. A number seldom comes out
exactly, so a row whose number is close to the wanted one is given it, and is kept if it still obeys the rules.
"""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.columns import Categorical, Numeric
from synthouse.synth.columns.base import PROTECTED
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.history.sequences import take
from synthouse.synth.model.model import Model
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.rules.base import Columns, DraftRows, replace_rows, row_count
from synthouse.synth.rules.dates import DateParts
from synthouse.synth.rules.declared import Derived
from synthouse.synth.rules.formulas import Formula
from synthouse.synth.settings import RebalanceSettings, class_text

CLOSE_SHARE = 0.01  # a number is close if at most this share of the column's rows lie between it and the wanted one
FIRST_ROWS, MAX_ROWS = 10_000, 50_000_000  # that are drawn
MAX_FRUITLESS_ROWS = 1_000_000


@dataclass(frozen=True)
class Conditions:
    profile: Profile
    classes: dict[str, str]  # those that the strata can meet, so that no row is drawn in vain
    wanted: Columns  # the others, each as one modelled value

    @staticmethod
    def of(model: Model, conditions: Mapping[str, object]) -> "Conditions":
        profile, classes, wanted = model.card.profile, {}, {}
        for name, value in conditions.items():
            if name not in profile.encoders:
                raise InputError(f"conditions: the model has no column {name!r}. {suggest(name, profile.encoders)}")
            is_class = name in model.card.strata.columns and isinstance(profile.encoders[name], Categorical)
            if is_class and name not in profile.conversions.spellings:
                classes[name] = class_text(value)
            else:
                wanted[name] = _modelled_value(profile, name, value)
        return Conditions(profile, classes, wanted)

    def generate(self, model: Model, rows: int, rebalance: RebalanceSettings | None, seed: int, day: int) -> pa.Table:
        """Return this many rows that meet the conditions, or raise `InputError` if too few drawn rows do."""
        drawn = max(rows, FIRST_ROWS) if self.wanted and rows else rows
        while True:
            # All rows come from one batch, because keys are unique only within it.
            mixed = model.with_shares(drawn, rebalance, self.classes)
            plan = mixed.plan(drawn, max(drawn, 1), seed, day)
            parts = (columns for chunk in plan.chunks for columns in mixed.draw(plan, chunk))
            table = pa.Table.from_batches(self._written(parts), self.profile.arrow_schema)
            if not self.wanted or len(table) == rows:
                return table
            if len(table) > rows:  # histories stay whole, and partitions keep their shares
                kept = np.arange(rows) if model.has_subjects else np.arange(rows) * len(table) // rows
                return table.take(kept)
            needed = math.ceil(1.1 * drawn * (rows + 3 * rows**0.5) / len(table)) if len(table) else 10 * drawn
            if needed > (max(MAX_ROWS, 20 * rows) if len(table) else MAX_FRUITLESS_ROWS):
                raise InputError(
                    f"conditions: only {len(table):,} of {drawn:,} drawn rows have these values of "
                    f"{', '.join(self.wanted)}. Ask for fewer rows or fewer conditions. A rare category is quick to "
                    "draw if the model is fitted with its column in sample.stratify_by."
                )
            drawn = needed

    def _written(self, parts: Iterator[Columns]) -> Iterator[pa.RecordBatch]:
        for columns in parts:
            columns = self._meeting(columns) if self.wanted else columns
            yield self.profile.to_output(columns, row_count(columns))

    def _meeting(self, drawn: Columns) -> Columns:
        """Return the rows that meet the conditions once their close numbers are replaced."""
        columns, changed = dict(drawn), set[str]()
        for name, value in self.wanted.items():
            if (is_close := self._are_close(name, drawn[name])).any():
                columns[name] = replace_rows(drawn[name], is_close, value.take(np.zeros(is_close.sum(), int)))
                changed.add(name)
        columns = take(columns, np.flatnonzero(self._are_met(columns)))
        if not (changed and row_count(columns)):
            return columns
        draft = DraftRows(columns, self.profile.encoders, np.random.default_rng(0))
        is_valid = np.ones(draft.rows, bool)
        for rule in (rule for rule in self.profile.rules if not changed.isdisjoint(rule.reads)):
            has_helpers = all(helper.name in columns for helper in rule.helpers)
            if isinstance(rule, Formula | Derived | DateParts) and has_helpers:
                rule.apply(draft)
                changed.update(rule.unchecked_columns)
            is_valid &= ~rule.broken_in(draft.columns)
        return take(draft.columns, np.flatnonzero(is_valid & self._are_met(draft.columns)))

    def _are_met(self, columns: Columns) -> Flags:
        return np.logical_and.reduce(
            [hash_column(columns[x]) == hash_column(value) for x, value in self.wanted.items()]
        )

    def _are_close(self, name: str, array: pa.Array) -> Flags:
        """Return which rows have an ordinary number close to the wanted one. A running total is never changed."""
        encoder, history = self.profile.encoders[name], self.profile.history
        is_computed = history is not None and name in (*history.computed, *history.order_by)
        if not isinstance(encoder, Numeric) or is_computed or not encoder.ordinary(self.wanted[name])[0]:
            return np.zeros(len(array), bool)
        shares, [piece] = np.array(encoder.shares), encoder.find(self.wanted[name])
        if encoder.lows[piece] == encoder.highs[piece] and shares[piece] >= CLOSE_SHARE:
            return np.zeros(len(array), bool)  # the value is common enough by itself
        ranks = shares.cumsum() - shares / 2
        return encoder.ordinary(array) & (np.abs(ranks[encoder.find(array)] - ranks[piece]) <= CLOSE_SHARE)


def _modelled_value(profile: Profile, name: str, value: object) -> pa.Array:
    """Return a value as an array of one. An unknown value and a protected one get the same error, to reveal neither."""
    encoder, spelling = profile.encoders[name], profile.conversions.spellings.get(name)
    if not isinstance(encoder, Categorical | Numeric):
        raise InputError(f"conditions: the values of {name!r} are made up, so the model knows nothing about any one.")
    type, texts = values.value_type(encoder.field.type), pa.array([None if value is None else str(value)])
    try:
        array = spelling.read(texts.cast(pa.string())) if spelling else _cast(value, texts, type)
    except pa.ArrowException:
        array = pa.nulls(1, type)
    array = values.from_plain(values.to_plain(array), encoder.field.type)
    if array.null_count:
        is_possible = encoder.has_nulls and (value is None or str(value) in (spelling.placeholders if spelling else ()))
    else:
        is_possible = encoder.admits(array)[0] if isinstance(encoder, Numeric) else encoder.find(array)[0] != PROTECTED
    if not is_possible:
        raise InputError(
            f"conditions: {value!r} is no value of {name!r} that can be generated. The source does not have it, or too "
            "few hold it (privacy.min_count)."
        )
    return array


def _cast(value: object, texts: pa.Array, type: pa.DataType) -> pa.Array:
    """Convert a value by its text, or else as the object that it is, such as a timestamp for a column of dates."""
    try:
        return texts.cast(type)
    except pa.ArrowException:
        return pa.array([value]).cast(type)

"""The rule that a column is computed from others, such as `total = price * quantity`, with the source's rounding.

A formula is a sum of terms, and a term is a product of factors. All of them count in *real units*: a decimal has its
real value, and dates, times and durations are seconds.
"""

import math
from collections.abc import Callable, Mapping
from typing import Literal, NamedTuple, Self

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats
from synthouse.synth.arrow import values
from synthouse.synth.columns import Numeric
from synthouse.synth.columns.base import PROTECTED
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Evidence, replace_rows
from synthouse.synth.rules.exceptions import EXCEPTION, Breakable
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.grain import Grain, numbers_to_plain

Numbers = Mapping[str, Floats]  # by column, in real units and with NaN for null

ROUNDS_IN_RANGE = 4  # how often a row is drawn before its result may leave the range of the source's values
EXACT_TOLERANCE = 1e-9  # relative to the size of the terms, for a column that is not rounded
TIME_UNITS = {1: "seconds", 60: "minutes", 3600: "hours", 86_400: "days", 604_800: "weeks", 31_557_600: "years"}
# By name: how a number of steps is rounded, given the most by which floats may have missed it.
ROUNDINGS: dict[str, Callable[[Floats, Floats], Floats]] = {
    "nearest": lambda steps, error: np.rint(steps),
    "half up": lambda steps, error: np.sign(steps) * np.floor(np.abs(steps) + 0.5 + error),
    "down": lambda steps, error: np.floor(steps + error),
    "towards zero": lambda steps, error: np.sign(steps) * np.floor(np.abs(steps) + error),
    "up": lambda steps, error: np.ceil(steps - error),
}


class Factor(NamedTuple):
    """A power of a column, or with a `rate` of 1 + rate * column, as a discount or a tax enters a price."""

    column: str
    power: int = 1
    rate: float = 0

    def evaluate(self, numbers: Numbers) -> Floats:
        own = numbers[self.column]
        return np.asarray((1 + self.rate * own if self.rate else own) ** float(self.power))

    def __str__(self) -> str:
        scaled = self.column if abs(self.rate) == 1 else f"{self.column} / {1 / abs(self.rate or 1):g}"
        text = f"(1 {'-' if self.rate < 0 else '+'} {scaled})" if self.rate else self.column
        return text if abs(self.power) == 1 else f"{text}^{abs(self.power)}"


class Term(NamedTuple):
    coefficient: float
    factors: tuple[Factor, ...] = ()

    def evaluate(self, numbers: Numbers) -> Floats:
        return np.asarray(
            math.prod((each.evaluate(numbers) for each in self.factors), start=np.array(self.coefficient))
        )

    def __str__(self) -> str:
        """Format the term without its sign."""
        size = abs(self.coefficient)
        is_divided = 0 < size < 1 and len(f"{1 / size:.12g}") < len(f"{size:.12g}") - 2
        above = [f"{size:.12g}"] * (size != 1 and not is_divided) + [str(x) for x in self.factors if x.power > 0]
        below = [str(x) for x in self.factors if x.power < 0] + ([f"{1 / size:.12g}"] if is_divided else [])
        return " / ".join([" * ".join(above) or "1", *below])


class Formula(Breakable):
    """The engine draws the column too, which gives it its nulls and its values in the rows that are exceptions."""

    kind: Literal["formula"] = "formula"
    column: str
    terms: list[Term]
    unit: float = 1  # the size of one of the column's plain numbers in real units
    grain: Grain | None = None  # of the plain numbers; the result is rounded to it
    rounding: str = "nearest"  # a key of `ROUNDINGS`
    period: float | None = None  # the result is taken modulo this, as times of day are
    slack: int = 0  # by how many steps of the grain a row may be off, as a total of rounded parts is
    precision: float = 2e-15  # the relative error of the floats that the columns hold
    is_time: bool = False  # the column holds dates, times or durations

    @property
    def name(self) -> str:
        text = " ".join(f"{'-' if term.coefficient < 0 else '+'} {self._format(term)}" for term in self.terms)
        return f"{self.column} = {text.removeprefix('+ ')}"

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(factor.column for term in self.terms for factor in term.factors))

    @property
    def reads(self) -> list[str]:
        return [self.column, *self.inputs]

    @property
    def unchecked_columns(self) -> list[str]:
        return [self.column]

    def holds(self, columns: Columns) -> Flags:
        return ~(np.abs(self.steps_off(self._numbers(columns))) > self.slack)

    def accepts(self, columns: Columns) -> Flags | None:
        """Also reject an exception whose drawn value happens to fit, or the formula would hold too often."""
        off = np.abs(self.steps_off(self._numbers(columns)))
        return np.where(self.drawn_deviations(columns) == EXCEPTION, ~(off <= self.slack), ~(off > self.slack))

    def helper_values(self, columns: Columns, encoders: Encoders) -> Columns:
        off = self.steps_off(self._numbers(columns))
        deviations = np.where(np.abs(off) <= self.slack, off, EXCEPTION).astype(np.int64)
        return {self.deviations_name: pa.array(deviations, mask=np.isnan(off))}

    def fit(self, evidence: Evidence, encoders: Encoders, settings: TableSettings, policy: Policy) -> Self | None:
        encoder = self.fit_deviations(evidence, policy)
        if encoder is None:
            return None
        broken = float(evidence.violations[0] / evidence.rows)
        return self.replace(broken=broken, deviations=None if encoder.kind == "constant" else encoder)

    def apply(self, draft: DraftRows) -> None:
        """Compute the column. A row whose result is unlike the source's values is left as drawn, to be rejected."""
        array, encoder = draft.columns[self.column], draft.encoders[self.column]
        numbers, deviations = self._numbers(draft.columns), self.drawn_deviations(draft.columns)
        results, error = self._evaluate(numbers)
        if self.grain and self.has_exceptions:
            # Drawing an exception again because it happens to fit would make rows like it too rare.
            fits = (deviations == EXCEPTION) & (np.abs(self.steps_off(numbers)) <= self.slack)
            deviations = np.where(fits, draft.rng.choice([-1, 1], draft.rows) * (self.slack + 1), deviations)
        rows = np.isfinite(results) & np.isfinite(numbers[self.column]) & (deviations != EXCEPTION)
        if self.grain:
            results = (self._rounded(results, error) + deviations) * self.step
        results = (results[rows] % self.period if self.period else results[rows]) / self.unit
        plain = numbers_to_plain(results.clip(*_limits(array.type)), self.grain, values.plain_type(array.type))
        computed = values.from_plain(plain, array.type)
        if draft.round_number < ROUNDS_IN_RANGE:
            is_usual = encoder.admits(computed) if isinstance(encoder, Numeric) else encoder.find(computed) != PROTECTED
            rows[rows], computed = is_usual, computed.filter(is_usual)
        draft.columns[self.column] = replace_rows(array, rows, computed)

    @property
    def step(self) -> float:
        """The distance between two neighbouring results in real units, or 0 if they are not rounded."""
        return self.grain.size * self.unit if self.grain else 0

    def steps_off(self, numbers: Numbers) -> Floats:
        """Return by how many steps of the grain each row misses the result, or NaN where there is none to compare."""
        (results, error), own = self._evaluate(numbers), numbers[self.column]
        with np.errstate(all="ignore"):
            gaps = self._wrapped(own - results)
            if self.grain:
                off = np.rint(self._wrapped(own - self._rounded(results, error) * self.step) / self.step)
                # Halfway between two steps, programs round differently.
                is_right = (np.abs(gaps) <= error + self.step / 2 * (self.rounding in ("nearest", "half up"))) | (
                    off == 0
                )
            else:
                off, is_right = np.sign(gaps), np.abs(gaps) <= error * max(10, EXACT_TOLERANCE / self.precision)
        return np.where(np.isfinite(gaps), np.where(is_right, 0, off), np.nan)

    def _evaluate(self, numbers: Numbers) -> tuple[Floats, Floats]:
        """Return the results before rounding, and the most by which floats may have missed them."""
        with np.errstate(all="ignore"):
            terms = [term.evaluate(numbers) for term in self.terms]
            return np.asarray(sum(terms)), self.precision * np.asarray(sum(map(np.abs, terms)))

    def _rounded(self, results: Floats, error: Floats) -> Floats:
        return ROUNDINGS[self.rounding](results * (1 / self.step), error / self.step)

    def _wrapped(self, gaps: Floats) -> Floats:
        return (gaps + self.period / 2) % self.period - self.period / 2 if self.period else gaps

    def _numbers(self, columns: Columns) -> Numbers:
        return {name: values.to_real_units(columns[name]) for name in self.reads}

    def _format(self, term: Term) -> str:
        unit = self.is_time and len(term.factors) == 1 and TIME_UNITS.get(round(abs(term.coefficient)))
        return f"{term.factors[0]} {unit}" if unit and abs(term.coefficient) > 1 else str(term)


def _limits(type: pa.DataType) -> tuple[float, float]:
    """Return the lowest and the highest plain number that a column of this type can take."""
    type = values.value_type(type)
    if pa.types.is_integer(type):
        limits = np.iinfo(type.to_pandas_dtype())
        return limits.min, limits.max
    if pa.types.is_floating(type):
        return -float(np.finfo(type.to_pandas_dtype()).max), float(np.finfo(type.to_pandas_dtype()).max)
    if pa.types.is_decimal(type):
        return -(10.0**type.precision), 10.0**type.precision
    largest = 2**31 - 1 if type.bit_width == 32 else 2**62
    return -largest, largest

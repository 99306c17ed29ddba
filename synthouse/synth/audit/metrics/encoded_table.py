"""Tables as the metrics read them: each column both as numbers and as a few codes."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.audit.metrics.noise import rows_each
from synthouse.synth.columns import Categorical, Numeric
from synthouse.synth.privacy.subjects import row_numbers
from synthouse.synth.profiling.profile import Profile

QUANTILES = 20
MOST_CODES = 250  # the commonest categories; trees take no more
MOST_LEVELS = 10


@dataclass(frozen=True)
class Axis:
    """A category's code is its rank by frequency. A number's is its quantile in the whole table, and null's is last."""

    plan: Categorical | Numeric

    @staticmethod
    def all_of(profile: Profile) -> list["Axis"]:
        """Constants and made-up columns tell nothing about a row."""
        plans = profile.plans.values()
        return [Axis(plan) for plan in plans if isinstance(plan, Categorical | Numeric) and plan.kind != "constant"]

    @property
    def name(self) -> str:
        return self.plan.name

    @property
    def is_category(self) -> bool:
        return isinstance(self.plan, Categorical)

    @cached_property
    def has_numbers(self) -> bool:
        return bool(np.isfinite(self.plan.numbers).any())

    @cached_property
    def by_frequency(self) -> Ints:
        return np.argsort(-np.array(self.plan.shares), kind="stable")

    def read(self, array: pa.Array) -> tuple[Floats, Ints]:
        """Numbers are clipped as the profile clips them. For text, the number is the rank with no cap."""
        if isinstance(self.plan, Numeric):
            numbers = self.plan.measure(array).clip(*self._bounds)
            sides = (np.searchsorted(self._quantiles, numbers, side) for side in ("left", "right"))
            # From both sides, so that a value that fills several quantiles has a code of its own.
            return numbers, np.where(np.isnan(numbers), QUANTILES, sum(sides) // 2)
        ranks = np.r_[np.argsort(self.by_frequency), len(self.by_frequency)][self.plan.find(array)]
        numbers = values.to_numbers(values.to_plain(array)).clip(*self._bounds) if self.has_numbers else ranks
        return numbers.astype(float), np.minimum(ranks, MOST_CODES)

    def levels(self, codes: Ints) -> Ints:
        """Few enough for a two-column table."""
        return np.minimum(codes, MOST_LEVELS) if self.is_category else codes * MOST_LEVELS // QUANTILES

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        edges = [self.plan.lows[0], self.plan.highs[-1]] if isinstance(self.plan, Numeric) else []
        numbers = np.r_[self.plan.numbers, edges]
        return numbers[np.isfinite(numbers)].min(), numbers[np.isfinite(numbers)].max()

    @cached_property
    def _quantiles(self) -> Floats:
        numbers, shares = self.plan.numbers, np.array(self.plan.shares)
        finite, wanted = np.isfinite(numbers), np.arange(1, QUANTILES) / QUANTILES
        return np.quantile(numbers[finite], wanted, weights=shares[finite], method="inverted_cdf")


@dataclass(frozen=True)
class EncodedTable:
    """Its rows are in random order, so that the first few are a fair draw."""

    axes: list[Axis]
    numbers: Floats  # [columns, rows]
    codes: Ints  # [columns, rows]
    hashes: Ints  # of each row's exact values
    subjects: Ints  # the hash of each row's subject

    @staticmethod
    def of(table: pa.Table, axes: list[Axis], subjects: Ints | None = None) -> "EncodedTable":
        arrays = [table[axis.name].combine_chunks() for axis in axes]
        numbers, codes = np.empty((len(axes), len(table))), np.empty((len(axes), len(table)), np.uint8)
        for place, (axis, array) in enumerate(zip(axes, arrays, strict=True)):
            numbers[place], codes[place] = axis.read(array)
        return EncodedTable(
            axes, numbers, codes, hash_rows(arrays), row_numbers(len(table)) if subjects is None else subjects
        )

    def __len__(self) -> int:
        return len(self.hashes)

    def __getitem__(self, rows: slice | Flags | Ints) -> "EncodedTable":
        return EncodedTable(
            self.axes, self.numbers[:, rows], self.codes[:, rows], self.hashes[rows], self.subjects[rows]
        )

    def only(self, names: set[str]) -> "EncodedTable":
        kept = [place for place, axis in enumerate(self.axes) if axis.name in names]
        return replace(
            self, axes=[self.axes[place] for place in kept], numbers=self.numbers[kept], codes=self.codes[kept]
        )

    @cached_property
    def design_effects(self) -> Floats:
        """For each column, how many of the rows tell as much as one independent row. A subject's rows are alike."""
        order = np.argsort(self.subjects, kind="stable")
        is_same = np.diff(self.subjects[order]) == 0
        if not is_same.any():
            return np.ones(len(self.axes))
        same = (self.codes[:, order[1:][is_same]] == self.codes[:, order[:-1][is_same]]).mean(1)
        by_chance = np.array([np.sum((np.bincount(codes) / len(self)) ** 2) for codes in self.codes])
        likeness = ((same - by_chance) / np.maximum(1 - by_chance, 1e-9)).clip(0, 1)
        return np.asarray(1 + (rows_each(self.subjects) - 1) * likeness)

    @property
    def names(self) -> list[str]:
        return [axis.name for axis in self.axes]

    @property
    def are_categories(self) -> Flags:
        return np.array([axis.is_category for axis in self.axes], bool)

    @property
    def have_numbers(self) -> Flags:
        return np.array([axis.has_numbers for axis in self.axes], bool)


class AuditTables(NamedTuple):
    """Three tables at the source's shares of the strata."""

    real: EncodedTable
    holdout: EncodedTable
    synthetic: EncodedTable

    def only(self, names: set[str]) -> "AuditTables":
        return AuditTables(*(sheet.only(names) for sheet in self))

    def first(self, rows: int) -> "AuditTables":
        return AuditTables(*(sheet[:rows] for sheet in self))


def moments(numbers: Floats) -> tuple[Floats, Floats]:
    """Each column's mean and deviation, without its nulls: [columns, 1]. A column with no spread gets 1."""
    # Divided by the largest first, because the square of an ordinary float can overflow.
    largest = np.fmax.reduce(np.abs(numbers), axis=1, keepdims=True, initial=np.finfo(float).tiny)
    known = np.ma.masked_invalid(numbers / largest)
    means, deviations = (each.filled(0)[:, None] * largest for each in (known.mean(1), known.std(1)))
    return means, np.where(deviations > 0, deviations, 1)


def standardised(numbers: Floats, scale: tuple[Floats, Floats]) -> Floats:
    """Null is put at the mean."""
    return np.nan_to_num(numbers / scale[1] - scale[0] / scale[1])

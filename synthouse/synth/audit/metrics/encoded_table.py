"""Tables in the form that the metrics read: each value both as a number and as a small integer, its *code*.

These codes are the audit's own, and are not the slots and ranks that an engine generates.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.audit.metrics.noise import rows_per_subject
from synthouse.synth.columns import Categorical, Numeric
from synthouse.synth.privacy.subjects import row_numbers
from synthouse.synth.profiling.profile import Profile

QUANTILES = 20  # the codes of a numeric column, not counting null's
MAX_CODES = 250  # this many categories get a code of their own; the boosted trees take no more
MAX_LEVELS = 10  # the coarser codes by which pairs of columns are compared


@dataclass(frozen=True)
class Axis:
    """Turns one column's values into numbers and codes, according to the profile.

    A category's code is its rank by frequency. A number's code is its quantile in the whole table, and a null among
    numbers has the last code.
    """

    encoder: Categorical | Numeric

    @staticmethod
    def all_of(profile: Profile) -> list["Axis"]:
        """Return the axes of a profile's columns, except constant and made-up ones, which say nothing about a row."""
        encoders = profile.encoders.values()
        return [
            Axis(encoder)
            for encoder in encoders
            if isinstance(encoder, Categorical | Numeric) and encoder.kind != "constant"
        ]

    @property
    def name(self) -> str:
        return self.encoder.name

    @property
    def is_category(self) -> bool:
        return isinstance(self.encoder, Categorical)

    @cached_property
    def has_numbers(self) -> bool:
        """Whether the values are numbers. A categorical column's can be."""
        return bool(np.isfinite(self.encoder.numbers).any())

    @cached_property
    def by_frequency(self) -> Ints:
        """The column's pieces (see `columns.base`), from the commonest to the rarest."""
        return np.argsort(-np.array(self.encoder.shares), kind="stable")

    def read(self, array: pa.Array) -> tuple[Floats, Ints]:
        """Return each value's number and its code.

        Numbers are clipped to the profile's bounds. The number of a text is its rank by frequency, which unlike its
        code has no cap.
        """
        if isinstance(self.encoder, Numeric):
            numbers = self.encoder.to_numbers(array).clip(*self._bounds)
            sides = (np.searchsorted(self._quantiles, numbers, side) for side in ("left", "right"))
            # Both sides are searched, so that a value that fills several quantiles has a code of its own.
            return numbers, np.where(np.isnan(numbers), QUANTILES, sum(sides) // 2)
        ranks = np.r_[np.argsort(self.by_frequency), len(self.by_frequency)][self.encoder.find(array)]
        numbers = values.to_numbers(values.to_plain(array)).clip(*self._bounds) if self.has_numbers else ranks
        return numbers.astype(float), np.minimum(ranks, MAX_CODES)

    def levels(self, codes: Ints) -> Ints:
        """Merge codes into at most MAX_LEVELS + 1 levels, few enough for a contingency table of two columns."""
        return np.minimum(codes, MAX_LEVELS) if self.is_category else codes * MAX_LEVELS // QUANTILES

    @cached_property
    def _bounds(self) -> tuple[float, float]:
        edges = [self.encoder.lows[0], self.encoder.highs[-1]] if isinstance(self.encoder, Numeric) else []
        numbers = np.r_[self.encoder.numbers, edges]
        return numbers[np.isfinite(numbers)].min(), numbers[np.isfinite(numbers)].max()

    @cached_property
    def _quantiles(self) -> Floats:
        numbers, shares = self.encoder.numbers, np.array(self.encoder.shares)
        finite, wanted = np.isfinite(numbers), np.arange(1, QUANTILES) / QUANTILES
        return np.quantile(numbers[finite], wanted, weights=shares[finite], method="inverted_cdf")


@dataclass(frozen=True)
class EncodedTable:
    """A table as numbers and codes. Its rows are in random order, so the first few are a random sample."""

    axes: list[Axis]
    numbers: Floats  # [columns, rows]
    codes: Ints  # [columns, rows]
    hashes: Ints  # the hash of each row's exact values
    subjects: Ints  # the hash of each row's subject

    @staticmethod
    def of(table: pa.Table, axes: list[Axis], subjects: Ints | None = None) -> "EncodedTable":
        """Encode the columns that `axes` name. Without `subjects`, every row is a subject of its own."""
        arrays = [table[axis.name].combine_chunks() for axis in axes]
        numbers, codes = np.empty((len(axes), len(table))), np.empty((len(axes), len(table)), np.uint8)
        for index, (axis, array) in enumerate(zip(axes, arrays, strict=True)):
            numbers[index], codes[index] = axis.read(array)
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
        """Return the table with only these columns. The rows keep the hashes of all their columns."""
        kept = [index for index, axis in enumerate(self.axes) if axis.name in names]
        return replace(
            self, axes=[self.axes[index] for index in kept], numbers=self.numbers[kept], codes=self.codes[kept]
        )

    @cached_property
    def design_effects(self) -> Floats:
        """For each column, how many rows carry as much information as one independent row.

        It is above 1 where the rows of one subject are alike.
        """
        order = np.argsort(self.subjects, kind="stable")
        is_same = np.diff(self.subjects[order]) == 0
        if not is_same.any():
            return np.ones(len(self.axes))
        same = (self.codes[:, order[1:][is_same]] == self.codes[:, order[:-1][is_same]]).mean(1)
        by_chance = np.array([np.sum((np.bincount(codes) / len(self)) ** 2) for codes in self.codes])
        likeness = ((same - by_chance) / np.maximum(1 - by_chance, 1e-9)).clip(0, 1)
        return np.asarray(1 + (rows_per_subject(self.subjects) - 1) * likeness)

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
    """The three tables that the metrics compare. The stratified sample is thinned back to the source's shares."""

    real: EncodedTable  # rows that the generator was trained on
    holdout: EncodedTable
    synthetic: EncodedTable

    def only(self, names: set[str]) -> "AuditTables":
        """Return the tables with only these columns."""
        return AuditTables(*(table.only(names) for table in self))

    def first(self, rows: int) -> "AuditTables":
        """Return the tables with at most this many rows each."""
        return AuditTables(*(table[:rows] for table in self))


def moments(numbers: Floats) -> tuple[Floats, Floats]:
    """Return each column's mean and standard deviation [columns, 1], ignoring nulls. A deviation of 0 becomes 1."""
    # The numbers are divided by the largest first, because the square of a finite float can overflow.
    largest = np.fmax.reduce(np.abs(numbers), axis=1, keepdims=True, initial=np.finfo(float).tiny)
    known = np.ma.masked_invalid(numbers / largest)
    means, deviations = (each.filled(0)[:, None] * largest for each in (known.mean(1), known.std(1)))
    return means, np.where(deviations > 0, deviations, 1)


def standardised(numbers: Floats, scale: tuple[Floats, Floats]) -> Floats:
    """Standardise numbers [columns, rows] by the result of `moments`. Null is put at the mean."""
    return np.nan_to_num(numbers / scale[1] - scale[0] / scale[1])

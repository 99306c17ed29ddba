"""Cuts continuous columns into intervals of equal width, and numbers the rows' combinations.

A row's *combination* is its interval in each continuous column, together with its category in each other column.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from synthouse.synth.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Points:
    """Rows as HTTE reads them. Null is NaN in a continuous column, and an ordinary category in any other."""

    numbers: Floats  # [continuous columns, rows]
    categories: Ints  # [other columns, rows], numbered from 0

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, rows: Flags | Ints) -> "Points":
        return Points(self.numbers[:, rows], self.categories[:, rows])

    def __add__(self, other: "Points") -> "Points":
        return Points(np.hstack([self.numbers, other.numbers]), np.hstack([self.categories, other.categories]))


@dataclass(frozen=True)
class Axis:
    """The range of one continuous column, cut into intervals of equal width.

    In a column of whole numbers, each number n counts as the range from n to n + 1, so that an interval holds whole
    numbers.
    """

    low: float
    high: float
    intervals: int
    is_whole: bool

    @staticmethod
    def of(numbers: Floats, intervals: int) -> "Axis":
        finite = numbers[np.isfinite(numbers)]
        low, high = (finite.min(), finite.max()) if len(finite) else (0, 0)
        return Axis(float(low), float(high), intervals, bool((finite == finite.round()).all()))

    @property
    def width(self) -> float:
        """The width of one interval."""
        return (self.high + self.is_whole) / self.intervals - self.low / self.intervals

    def find(self, numbers: Floats) -> Ints:
        """Return each number's interval. Null, infinity and minus infinity get one each, after the finite ones."""
        positions = ((numbers - self.low) / (self.width or 1)).clip(0, self.intervals - 1)
        beyond = self.intervals + (numbers > 0) + 2 * (numbers < 0)
        return np.where(np.isfinite(numbers), positions, beyond).astype(np.int64)

    def draw_near(self, numbers: Floats, rng: np.random.Generator) -> Floats:
        """Draw a uniform number from the interval of each of these numbers. Nulls and infinities stay as they are."""
        intervals = self.find(numbers)
        lows, highs = self.low + intervals * self.width, self.low + (intervals + 1) * self.width
        if self.is_whole:
            lows, highs = np.ceil(lows), np.ceil(highs)
        drawn = lows + rng.random(len(numbers)) * (highs - lows)
        drawn = (np.floor(drawn) if self.is_whole else drawn).clip(self.low, self.high)
        # Rounding at an edge must not carry a number into the next interval, where the majority may be.
        return np.where(self.find(drawn) == intervals, drawn, numbers)


def combinations(points: Points, axes: list[Axis]) -> Ints:
    """Number the rows' combinations from 0. Rows get the same number if they agree in every column."""
    intervals = (axis.find(numbers) for axis, numbers in zip(axes, points.numbers, strict=True))
    keys, size = np.zeros(len(points), np.int64), 1
    for columns in intervals, points.categories:
        for column in columns:
            width = int(column.max()) + 1
            if size * width >= 2**63:  # renumber the keys before they overflow
                keys, size = pd.factorize(keys)[0], len(points)
            keys, size = keys * width + column, size * width
    return pd.factorize(keys)[0]

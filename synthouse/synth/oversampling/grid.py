"""Cuts continuous columns into equal intervals, and numbers the rows' combinations."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from synthouse.synth.arrays import Flags, Floats, Ints


@dataclass(frozen=True)
class Points:
    """Rows, as HTTE reads them. Null is NaN among numbers, and a category like any other."""

    numbers: Floats  # [continuous columns, rows]
    categories: Ints  # [other columns, rows], from 0

    def __len__(self) -> int:
        return self.numbers.shape[1]

    def __getitem__(self, rows: Flags | Ints) -> "Points":
        return Points(self.numbers[:, rows], self.categories[:, rows])

    def __add__(self, other: "Points") -> "Points":
        return Points(np.hstack([self.numbers, other.numbers]), np.hstack([self.categories, other.categories]))


@dataclass(frozen=True)
class Axis:
    """In a column of whole numbers each owns the unit above it, so that an interval holds whole ones."""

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
        return (self.high + self.is_whole) / self.intervals - self.low / self.intervals

    def cells(self, numbers: Floats) -> Ints:
        """Null and the two infinities have a cell each, after the intervals."""
        places = ((numbers - self.low) / (self.width or 1)).clip(0, self.intervals - 1)
        beyond = self.intervals + (numbers > 0) + 2 * (numbers < 0)
        return np.where(np.isfinite(numbers), places, beyond).astype(np.int64)

    def draw_beside(self, numbers: Floats, rng: np.random.Generator) -> Floats:
        """For each number, a uniform one from its interval. What lies in none stays as it is."""
        cells = self.cells(numbers)
        lows, highs = self.low + cells * self.width, self.low + (cells + 1) * self.width
        if self.is_whole:
            lows, highs = np.ceil(lows), np.ceil(highs)
        drawn = lows + rng.random(len(numbers)) * (highs - lows)
        drawn = (np.floor(drawn) if self.is_whole else drawn).clip(self.low, self.high)
        # Rounding at an edge must not carry a number into the next interval, where the majority may be.
        return np.where(self.cells(drawn) == cells, drawn, numbers)


def combinations(points: Points, axes: list[Axis]) -> Ints:
    """A number from 0 for each row, equal where rows agree in every interval and category."""
    cells = (axis.cells(numbers) for axis, numbers in zip(axes, points.numbers, strict=True))
    keys, size = np.zeros(len(points), np.int64), 1
    for columns in cells, points.categories:
        for column in columns:
            width = int(column.max()) + 1
            if size * width >= 2**63:
                keys, size = pd.factorize(keys)[0], len(points)
            keys, size = keys * width + column, size * width
    return pd.factorize(keys)[0]

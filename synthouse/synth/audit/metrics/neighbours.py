"""Rows as points, and the search for the nearest."""

from functools import cached_property

import numpy as np
import pandas as pd
from sklearn.neighbors import NearestNeighbors

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import EncodedTable, moments, standardised

WIDEST_CATEGORY = 16
MOST_DIMENSIONS = 128
ROWS_AT_ONCE = 8192


class Space:
    """A number counts in the real rows' deviations. Two categories lie about as far apart as two random numbers."""

    def __init__(self, real: EncodedTable) -> None:
        self._scale = moments(real.numbers[real.have_numbers])
        self._nullable = np.isnan(real.numbers).any(axis=1)
        self._corners = {
            place: _corners(len(axis.plan.shares) + 1) for place, axis in enumerate(real.axes) if not axis.has_numbers
        }
        self._width = len(self._scale[0]) + self._nullable.sum() + sum(each.shape[1] for each in self._corners.values())

    def place(self, sheet: EncodedTable) -> Floats:
        """[rows, dimensions]"""
        return np.vstack([self._place(sheet[at : at + ROWS_AT_ONCE]) for at in range(0, len(sheet), ROWS_AT_ONCE)])

    def _place(self, sheet: EncodedTable) -> Floats:
        numbers = standardised(sheet.numbers[sheet.have_numbers], self._scale)
        categories = (corners[sheet.numbers[place].astype(int)] for place, corners in self._corners.items())
        points = np.hstack([numbers.T, np.isnan(sheet.numbers[self._nullable]).T, *categories])
        return (points @ self._projection if self._width > MOST_DIMENSIONS else points).astype(np.float32)

    @cached_property
    def _projection(self) -> Floats:
        """A random one keeps distances nearly as they are."""
        return np.random.default_rng(0).normal(size=(self._width, MOST_DIMENSIONS)) / np.sqrt(MOST_DIMENSIONS)


def _corners(categories: int) -> Floats:
    if categories <= WIDEST_CATEGORY:
        return np.eye(categories)
    directions = np.random.default_rng(0).normal(size=(categories, WIDEST_CATEGORY))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


class Cells:
    """Equal rows make one cell. Cells lie in the order of their hashes, so a tie goes to no table's rows."""

    def __init__(self, hashes: Ints) -> None:
        self.hashes, self.first, self.of_rows, self.sizes = np.unique(hashes, True, True, True)

    def mean(self, of_rows: Floats) -> Floats:
        return np.bincount(self.of_rows, of_rows) / self.sizes

    def count(self, subjects: Ints) -> Ints:
        """How many different subjects each cell has."""
        is_first = ~pd.DataFrame({"cell": self.of_rows, "subject": subjects}).duplicated().to_numpy()
        return np.bincount(self.of_rows[is_first], minlength=len(self.sizes))


class Neighbourhood:
    def __init__(self, points: Floats) -> None:
        self.cells = Cells(pd.util.hash_pandas_object(pd.DataFrame(points), index=False).to_numpy())
        self._points = points[self.cells.first]
        self._search = NearestNeighbors(algorithm="brute").fit(self._points)

    def nearest(self, probes: Floats, count: int) -> tuple[Floats, Ints]:
        """[probes, count] of distances to the nearest rows, each duplicate counted, and the nearest row's cell."""
        found = self._search.kneighbors(probes, min(count, len(self._points)), return_distance=False)
        # Measured again: the search's shortcut leaves equal rows a little apart.
        distances = np.linalg.norm(self._points[found].astype(float) - probes[:, None], axis=2)
        order = np.argsort(distances, axis=1, kind="stable")
        found, distances = (np.take_along_axis(each, order, 1) for each in (found, distances))
        passed = (self.cells.sizes[found].cumsum(1)[:, :, None] <= np.arange(count)).sum(1)
        return np.take_along_axis(distances, passed.clip(max=found.shape[1] - 1), 1), found[:, 0]

"""Embeds rows as points, and finds the nearest neighbours among them."""

from functools import cached_property

import numpy as np
import pandas as pd

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import EncodedTable, moments, standardised
from synthouse.synth.audit.metrics.tree import Tree

MAX_CATEGORY_DIMENSIONS = 16  # the most dimensions that one categorical column takes
MAX_DIMENSIONS = 128
ROWS_AT_ONCE = 8192
# From this share of a point's length on, rounding to single precision changes a distance by less than a percent.
RESOLUTION = 0.01


class Space:
    """Embeds rows as points for Euclidean distances.

    A number is measured in standard deviations of the real rows. Two different categories lie about as far apart as two
    random numbers.
    """

    def __init__(self, real: EncodedTable) -> None:
        self._scale = moments(real.numbers[real.have_numbers])
        self._nullable = np.isnan(real.numbers).any(axis=1)
        self._category_vectors = {
            index: _category_vectors(len(axis.encoder.shares) + 1)
            for index, axis in enumerate(real.axes)
            if not axis.has_numbers
        }
        self._width = (
            len(self._scale[0]) + self._nullable.sum() + sum(each.shape[1] for each in self._category_vectors.values())
        )

    def embed(self, table: EncodedTable) -> Floats:
        """Return the rows as points [rows, dimensions]."""
        return np.vstack([self._embed(table[at : at + ROWS_AT_ONCE]) for at in range(0, len(table), ROWS_AT_ONCE)])

    def _embed(self, table: EncodedTable) -> Floats:
        numbers = standardised(table.numbers[table.have_numbers], self._scale)
        categories = (vectors[table.numbers[index].astype(int)] for index, vectors in self._category_vectors.items())
        points = np.hstack([numbers.T, np.isnan(table.numbers[self._nullable]).T, *categories])
        return (points @ self._projection if self._width > MAX_DIMENSIONS else points).astype(np.float32)

    @cached_property
    def _projection(self) -> Floats:
        """A random projection to fewer dimensions, which keeps distances nearly as they are."""
        return np.random.default_rng(0).normal(size=(self._width, MAX_DIMENSIONS)) / np.sqrt(MAX_DIMENSIONS)


def _category_vectors(categories: int) -> Floats:
    """Return a unit vector for each category: one-hot for a few categories, and in a random direction for many."""
    if categories <= MAX_CATEGORY_DIMENSIONS:
        return np.eye(categories)
    directions = np.random.default_rng(0).normal(size=(categories, MAX_CATEGORY_DIMENSIONS))
    return directions / np.linalg.norm(directions, axis=1, keepdims=True)


class DuplicateGroups:
    """Groups rows with equal hashes.

    The groups are sorted by hash, so a choice between two equally near groups favours neither the sample nor the
    holdout.
    """

    def __init__(self, hashes: Ints) -> None:
        # `first` is each group's first row, and `of_rows` is each row's group.
        self.hashes, self.first, self.of_rows, self.sizes = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True
        )

    def mean(self, row_values: Floats) -> Floats:
        """Return the mean of the rows' values in each group."""
        return np.bincount(self.of_rows, row_values) / self.sizes

    def count(self, subjects: Ints) -> Ints:
        """Count the different subjects in each group, given each row's subject."""
        is_first = ~pd.DataFrame({"group": self.of_rows, "subject": subjects}).duplicated().to_numpy()
        return np.bincount(self.of_rows[is_first], minlength=len(self.sizes))


class Neighbourhood:
    """An exact nearest-neighbour search over some points, which may hold duplicates."""

    def __init__(self, points: Floats) -> None:
        self.groups = DuplicateGroups(pd.util.hash_pandas_object(pd.DataFrame(points), index=False).to_numpy())
        self._points = points[self.groups.first]
        self._centre = self._points.mean(0)
        self._tree = Tree(self._points - self._centre)

    def nearest(self, queries: Floats, count: int) -> tuple[Floats, Ints]:
        """Return the distances [queries, count] to the nearest points, and the group of each query's nearest.

        Every duplicate counts as a neighbour of its own.
        """
        centred, wanted = queries - self._centre, min(count, len(self._points))
        found = self._tree.nearest(centred, wanted)
        # Single precision is twice as fast, but cannot rank neighbours that are very close for their distance from 0.
        distances = self._distances(queries, found)
        farthest, sizes = distances.max(1), np.linalg.norm(centred, axis=1)
        doubtful = (farthest > 0) & (farthest < RESOLUTION * sizes)
        if doubtful.any():
            found[doubtful] = self._precise_tree.nearest(queries[doubtful].astype(float), wanted)
            distances[doubtful] = self._distances(queries[doubtful], found[doubtful])
        order = np.argsort(distances, axis=1, kind="stable")
        found, distances = np.take_along_axis(found, order, 1), np.take_along_axis(distances, order, 1)
        # For each neighbour, which of the groups that were found it is in.
        group_index = (self.groups.sizes[found].cumsum(1)[:, :, None] <= np.arange(count)).sum(1)
        return np.take_along_axis(distances, group_index.clip(max=found.shape[1] - 1), 1), found[:, 0]

    @cached_property
    def _precise_tree(self) -> Tree:
        return Tree(self._points.astype(float))

    def _distances(self, queries: Floats, found: Ints) -> Floats:
        """The search's own formula would leave equal rows a little apart."""
        return np.linalg.norm(self._points[found].astype(float) - queries[:, None], axis=2)

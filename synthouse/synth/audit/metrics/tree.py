"""An exact search for the nearest points, by a k-d tree that takes all queries at once.

A leaf is large, and is compared with its queries by one matrix product. The tree rules out most leaves where rows
cluster, as they do by their categories. Where they do not, the search costs about as much as comparing all pairs,
and a tree that takes one query at a time, such as scipy's, is many times slower.
"""

from dataclasses import dataclass

import numpy as np

from synthouse.synth.arrays import Floats, Ints

LEAF_POINTS = 2048
SPREAD_POINTS = 256  # about how many of a node's points choose the dimension on which it is split
QUERIES_AT_ONCE = 512


@dataclass(frozen=True)
class Node:
    """Some points and the smallest box around them. A leaf has no `halves`."""

    positions: Ints
    low: Floats
    high: Floats
    halves: tuple["Node", "Node"] | None
    dimension: int = 0  # the first half has the points that are at most `border` in this dimension
    border: float = 0

    @staticmethod
    def of(points: Floats, positions: Ints) -> "Node":
        if len(positions) > LEAF_POINTS:
            some = points[positions[:: len(positions) // SPREAD_POINTS]]
            dimension = int(some.var(0).argmax())
            border = some[:, dimension].mean()  # unlike the median, it lies between the two values of a one-hot
            is_above = points[positions, dimension] > border
            if is_above.any() and not is_above.all():
                one, other = Node.of(points, positions[~is_above]), Node.of(points, positions[is_above])
                low, high = np.minimum(one.low, other.low), np.maximum(one.high, other.high)
                return Node(positions, low, high, (one, other), dimension, border)
        return Node(positions, points[positions].min(0), points[positions].max(0), None)


class Tree:
    """Searches in the precision of its points."""

    def __init__(self, points: Floats) -> None:
        self._root = Node.of(points, np.arange(len(points)))
        # One product then gives each squared distance, less the query's own squared length.
        self._terms = np.c_[-2 * points, _squared_lengths(points)]

    def nearest(self, queries: Floats, count: int) -> Ints:
        """Return the positions [queries, count] of the nearest points. There must be at least `count` points."""
        search = _Search(self._terms, queries, count)
        # A query's own leaf comes first, because it usually leaves a short distance for the others to beat.
        search.visit_own_leaves(self._root, np.arange(len(queries)))
        search.visit_other_leaves(self._root, np.arange(len(queries)))
        return search.positions


class _Search:
    """Holds each query's nearest points so far. *Rows* are the numbers of some of the queries."""

    def __init__(self, terms: Floats, queries: Floats, count: int) -> None:
        self.terms, self.queries, self.lengths = terms, queries, _squared_lengths(queries)
        self.extended = np.c_[queries, np.ones(len(queries), queries.dtype)]
        self.squares = np.full((len(queries), count), np.inf, queries.dtype)
        self.positions = np.zeros((len(queries), count), np.int64)
        self.own_leaves = np.empty(len(queries), np.int64)  # each is named by its first point

    def visit_own_leaves(self, node: Node, rows: Ints) -> None:
        if node.halves is None:
            self.own_leaves[rows] = node.positions[0]
            self._compare(node, rows)
            return
        is_above = self.queries[rows, node.dimension] > node.border
        self.visit_own_leaves(node.halves[0], rows[~is_above])
        self.visit_own_leaves(node.halves[1], rows[is_above])

    def visit_other_leaves(self, node: Node, rows: Ints) -> None:
        queries = self.queries[rows]
        queries -= queries.clip(node.low, node.high)
        rows = rows[_squared_lengths(queries) < self.squares[rows, -1]]
        if node.halves is None:
            self._compare(node, rows[self.own_leaves[rows] != node.positions[0]])
        elif len(rows):
            for half in node.halves:
                self.visit_other_leaves(half, rows)

    def _compare(self, leaf: Node, rows: Ints) -> None:
        terms = self.terms[leaf.positions].T
        for start in range(0, len(rows), QUERIES_AT_ONCE):
            block = rows[start : start + QUERIES_AT_ONCE]
            scores = self.extended[block] @ terms
            while len(block):  # until no query's nearest point in this leaf is among its nearest so far
                nearest, each = scores.argmin(1), np.arange(len(block))
                squares = scores[each, nearest] + self.lengths[block]
                scores[each, nearest] = np.inf
                is_nearer = squares < self.squares[block, -1]
                block, scores = block[is_nearer], scores[is_nearer]
                self._insert(block, squares[is_nearer], leaf.positions[nearest[is_nearer]])

    def _insert(self, rows: Ints, squares: Floats, positions: Ints) -> None:
        """Put a point in the place of each query's farthest, and sort again."""
        self.squares[rows, -1], self.positions[rows, -1] = squares, positions
        order = rows[:, None], self.squares[rows].argsort(1, kind="stable")
        self.squares[rows], self.positions[rows] = self.squares[order], self.positions[order]


def _squared_lengths(points: Floats) -> Floats:
    return np.einsum("ij,ij->i", points, points)

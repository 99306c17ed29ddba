"""How many children the parents of each cell have. For a windowed child of an unwindowed parent: on one date."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri, owens_t

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.privacy.sizes import child_count_classes
from synthouse.synth.sampling.strata import StratumCounts
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.column_summary import add_up
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter

MOST_CHILDREN = 2**40
PERSISTENCES = np.linspace(0, 0.99, 100)


@dataclass(frozen=True)
class JoinStats:
    """What a join of a whole table with its parent found."""

    census: StratumCounts  # of cell * MOST_CHILDREN + children
    parents: int
    repeated_keys: int
    children: int
    orphans: int
    returns: int  # ordered pairs of dates on both of which one parent had children
    keys_digest: int

    @staticmethod
    def count(cells: Ints, owners: Ints, sizes: Ints, dates: int, subjects: RowSubjects) -> StratumCounts:
        """Each group of siblings has an owner, which is a place in `cells`, and a size."""
        idle = dates - np.bincount(owners, minlength=len(cells))
        keys = np.r_[cells[owners] * MOST_CHILDREN + sizes, cells[idle > 0] * MOST_CHILDREN]
        distinct, counts = add_up(keys, np.r_[np.ones(len(owners), np.int64), idle[idle > 0]])
        places = np.searchsorted(distinct, keys[: len(owners)])
        return StratumCounts(distinct, counts, SubjectCounter.of(places, len(distinct), subjects[owners]))

    def merge(self, other: "JoinStats") -> "JoinStats":
        sums = {name: value + getattr(other, name) for name, value in vars(self).items() if name != "census"}
        return JoinStats(self.census.merge(other.census), **sums)


class ChildCounts(Record):
    """Classes of counts, by cell and then ascending. Enough subjects are in each, so no count is one customer's."""

    cells: list[int]
    means: list[float]
    weights: list[int]  # parents, or parents times dates
    persistence: float = 0  # how much of a parent's luck on one date it also has on the others

    @staticmethod
    def fit(matches: JoinStats, dates: int) -> "ChildCounts":
        census, classes = matches.census, []
        assert census.subjects is not None
        witnesses = census.subjects.witnesses()
        cells, sizes = np.divmod(census.combinations, MOST_CHILDREN)
        for cell in np.unique(cells):
            own = cells == cell
            classes += [(cell, *each) for each in child_count_classes(sizes[own], census.counts[own], witnesses[own])]
        of_cells, children, weights = np.array(classes).T
        counts = ChildCounts(cells=of_cells.tolist(), means=(children / weights).tolist(), weights=weights.tolist())
        if dates < 2:
            return counts
        return counts.replace(persistence=counts._persistence(matches.returns / matches.parents / dates / (dates - 1)))

    @cached_property
    def mean(self) -> float:
        return float(np.average(self.means, weights=self.weights))

    def share_up_to(self, sizes: Ints) -> Floats:
        """Of the counts that `draw` gives."""
        means, weights = np.array(self.means), np.array(self.weights) / sum(self.weights)
        whole, above = np.floor(means), means % 1
        points, shares = np.r_[whole, whole + 1], np.r_[weights * (1 - above), weights * above]
        order = np.argsort(points)
        return np.r_[0, shares[order].cumsum()][np.searchsorted(points[order], sizes, "right")]

    def draw(self, cells: Ints, hashes: Ints, seed: int) -> Ints:
        """For parents of these cells, with these hashes of their keys."""
        luck = uniform(hashes, seed)
        if self.persistence:
            own = np.sqrt(self.persistence) * ndtri(uniform(hashes, derive("persistence")))
            luck = ndtr(own + np.sqrt(1 - self.persistence) * ndtri(luck))
        # Evenly spaced quantiles, in the order of their luck: a heavy tail would make fair draws miss their total.
        offsets = uniform(np.arange(max(self.cells) + 1), derive(seed, int(hashes.sum())))
        quantiles = (ranks_within(cells, luck) + offsets[cells]) / np.bincount(cells)[cells]
        means = np.array(self.means)[np.searchsorted(self._starts, cells + quantiles * (1 - 1e-12), "right") - 1]
        return np.floor(means + uniform(hashes, derive(seed, "round"))).astype(np.int64)

    @cached_property
    def _starts(self) -> Floats:
        """Of each class, on a line on which each cell has the length 1."""
        cells, weights = np.array(self.cells), np.array(self.weights)
        before = weights.cumsum() - weights
        return cells + (before - before[np.searchsorted(cells, cells)]) / np.bincount(cells, weights)[cells]

    def _persistence(self, returning: float) -> float:
        """The correlation of two dates' Gaussian luck, at which this share of parents has children on both."""
        totals = np.bincount(self.cells, self.weights)
        active = np.bincount(self.cells, self.weights * np.minimum(self.means, 1)) / totals
        slopes = np.sqrt((1 - PERSISTENCES) / (1 + PERSISTENCES))[:, None]
        both = (active - 2 * owens_t(ndtri(active), slopes)) @ totals / totals.sum()
        return float(PERSISTENCES[np.abs(both - returning).argmin()])


def ranks_within(groups: Ints, order_by: Floats) -> Ints:
    order, ranks = np.lexsort((order_by, groups)), np.empty(len(groups), np.int64)
    ranks[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return ranks

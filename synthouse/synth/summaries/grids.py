"""The coarser grids that a part of a column's numbers lie on, such as prices that end in .99 or round amounts.

All numbers lie on the column's grain, and are counted here in its steps. People round large numbers more coarsely than
small ones, so each *decade*, the numbers with the same count of digits, has its own mixture of grids.
"""

from typing import NamedTuple

import numpy as np

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.storage.documents import Record

STEPS = [2, *(factor * 10**power for power in range(12) for factor in (5, 10, 25))]  # of grids without an offset
ENDINGS = 10, 100, 1000, 10_000  # the steps of grids with an offset
MIN_VALUES = 10  # a decade with fewer distinct numbers says too little
MIN_SHARE = 0.01
MIN_SIGNIFICANCE = 5  # in standard errors, by which a grid must have more rows than the numbers beside it
ITERATIONS = 200


class Grid(NamedTuple):
    """The numbers that leave `offset` when divided by `step`, and the share of a decade's rows that is put on them."""

    step: int
    offset: int
    share: float


class Grids(Record):
    by_decade: dict[int, list[Grid]]  # the rest of each decade's rows lie anywhere on the grain

    @staticmethod
    def fit(steps: Ints, rows: Ints, is_exact: Flags, min_values: int) -> "Grids | None":
        """Fit to distinct numbers with their `rows`. A grid must hold `min_values` of them. Return None if none does.

        The numbers that are marked in `is_exact` are generated as they are. They count only where few others exist.
        """
        steps, by_decade = np.abs(steps), {}
        decades = _decades(steps)
        for decade in np.unique(decades[steps > 0]).tolist():
            own = (decades == decade) & (steps > 0)
            grids = _candidates(steps[own], rows[own], decade, max(min_values, 2))
            own = own & ~is_exact if np.count_nonzero(own & ~is_exact) >= MIN_VALUES else own
            if grids := _with_shares(grids, steps[own], rows[own]):
                by_decade[decade] = grids
        return Grids(by_decade=by_decade) if by_decade else None

    def snap(self, steps: Floats, noise: Floats, low: float, high: float) -> Floats:
        """Move each number to the nearest point, from `low` to `high`, of the grid that its uniform `noise` chooses."""
        decades, sizes, offsets = _decades(np.abs(steps)), np.ones(len(steps)), np.zeros(len(steps))
        for decade, grids in self.by_decade.items():
            rows, (own_sizes, own_offsets, shares) = decades == decade, np.array([*grids, (1, 0, 1)]).T
            chosen = np.searchsorted(shares.cumsum(), noise[rows], side="right")
            sizes[rows], offsets[rows] = own_sizes[chosen], own_offsets[chosen]
        offsets *= np.sign(steps)
        snapped = np.rint((steps - offsets) / sizes) * sizes + offsets
        snapped += sizes * ((snapped < low - 0.5).astype(int) - (snapped > high + 0.5))
        return np.where((snapped > low - 0.5) & (snapped < high + 0.5), snapped, steps)


def _decades(steps: Floats | Ints) -> Ints:
    return np.log10(np.maximum(steps, 1)).astype(np.int64)


def _candidates(steps: Ints, rows: Ints, decade: int, min_values: int) -> list[Grid]:
    """Return the grids that clearly have more rows than the same grid has when it is moved aside."""
    found = []
    # The rows of a number are capped, or one very common number would make all of its grids stand out.
    weights = np.minimum(rows, np.sort(rows)[-min_values:][0])
    for step in sorted({*STEPS, *ENDINGS}):
        if step > 10**decade or 3 * step > np.ptp(steps):
            break
        remainders = steps % step
        offsets = np.argsort(-np.bincount(remainders, rows))[:8].tolist() if step in ENDINGS else [0]
        for offset in offsets:
            is_on = remainders == offset
            asides = [weights[remainders == (offset + aside) % step].sum() for aside in (-3, -1, 1, 3)]
            beside = max(sum(asides[:2]), sum(asides[2:])) / 2  # the busier side, because the density may slope
            own = weights[is_on].sum()
            if np.count_nonzero(is_on) >= min_values and own - beside > MIN_SIGNIFICANCE * np.sqrt(1 + 2 * beside):
                found.append(Grid(step, offset, 0))
    return found


def _with_shares(grids: list[Grid], steps: Ints, rows: Ints) -> list[Grid]:
    """Estimate the grids' shares by expectation-maximisation, and drop the grids that others explain."""
    if not grids:
        return []
    # Against the bare grain, a grid makes each of its points `step` times as likely.
    likelihoods = np.array([np.ones(len(steps)), *(x.step * (steps % x.step == x.offset) for x in grids)])
    likelihoods, where = np.unique(likelihoods, axis=1, return_inverse=True)
    weights, shares = np.bincount(where.ravel(), rows) / rows.sum(), np.full(len(likelihoods), 1 / len(likelihoods))
    for _ in range(ITERATIONS):
        shares *= likelihoods @ (weights / (shares @ likelihoods))
    is_kept = np.r_[shares[0] > 1e-4, shares[1:] >= MIN_SHARE]
    shares = (shares * is_kept / shares[is_kept].sum()).tolist()
    return [grid._replace(share=share) for grid, share in zip(grids, shares[1:], strict=True) if share]

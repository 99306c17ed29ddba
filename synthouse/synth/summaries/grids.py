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
MIN_SHARE = 0.005
MIN_SIGNIFICANCE = 5  # in standard errors, by which a grid must have more rows than the numbers beside it
MIN_GAIN = 7  # in the logarithm of the likelihood of the distinct numbers, for a grid to be kept
TRIAL_SHARES = np.array([0.01, 0.03, 0.1, 0.3, 0.6, 0.9, 0.999])
ITERATIONS = 50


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
        steps, by_decade = np.abs(steps), dict[int, list[Grid]]()
        decades = np.where(steps > 0, _decades(steps), -1)
        for decade in range(decades.max(initial=0) + 1):
            own, below = decades == decade, by_decade.get(decade - 1, [])
            grids = _candidates(steps[own], rows[own], decade, min_values) if own.any() else []
            grids += [each for each in below if not any(each[:2] == other[:2] for other in grids)]
            own = own & ~is_exact if np.count_nonzero(own & ~is_exact) >= MIN_VALUES else own
            # The thin end of a tail says too little by itself, so it is rounded as the decade below it is.
            if grids := _with_shares(grids, steps[own], rows[own]) if np.count_nonzero(own) >= min_values else below:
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
            asides = [[weights[remainders == (offset + side * x) % step].sum() for x in (1, 3, 7)] for side in (-1, 1)]
            beside = np.median(asides, axis=1).max()  # the busier side counts, because the density may slope
            own = weights[is_on].sum()
            if np.count_nonzero(is_on) >= min_values and own - beside > MIN_SIGNIFICANCE * np.sqrt(1 + 2 * beside):
                found.append(Grid(step, offset, 0))
    return found


def _with_shares(grids: list[Grid], steps: Ints, rows: Ints) -> list[Grid]:
    """Add grids one by one while they make the numbers clearly likelier, and return those with their shares."""
    if not grids:
        return []
    # Against the bare grain, which comes first, a grid makes each of its points `step` times as likely.
    likelihoods = np.array([np.ones(len(steps)), *(x.step * (steps % x.step == x.offset) for x in grids)])
    likelihoods, where = np.unique(likelihoods, axis=1, return_inverse=True)
    weights, chosen, shares = np.bincount(where.ravel(), rows) / rows.sum(), [0], np.ones(1)
    while len(chosen) < len(likelihoods):
        ratios = likelihoods / (shares @ likelihoods[chosen])
        gains = (np.log1p(TRIAL_SHARES[:, None, None] * (ratios - 1)) @ weights).max(0)
        gains[chosen] = 0
        if gains.max() * len(steps) < MIN_GAIN:
            break
        chosen.append(int(gains.argmax()))
        shares = np.full(len(chosen), 1 / len(chosen))
        for _ in range(ITERATIONS):  # expectation-maximisation
            shares = np.maximum(shares * (likelihoods[chosen] @ (weights / (shares @ likelihoods[chosen]))), 1e-12)
    shares *= np.r_[1, shares[1:] >= MIN_SHARE]
    found = zip(chosen[1:], (shares[1:] / shares.sum()).tolist(), strict=True)
    return [grids[index - 1]._replace(share=share) for index, share in found if share]

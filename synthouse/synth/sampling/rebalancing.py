"""Gives a batch other shares than the source's, by moving rows between strata. The engine is told each row's stratum,
so the other columns follow.
"""

from collections.abc import Mapping
from fractions import Fraction
from itertools import accumulate

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns import Categorical
from synthouse.synth.columns.base import PROTECTED, Column
from synthouse.synth.errors import InputError
from synthouse.synth.sampling.strata import POOLED, Strata
from synthouse.synth.settings import NULL_CLASS, SHARE_TOLERANCE, RebalanceSettings


class StratumShares:
    """Strata, with the rows that each is due. These may be fractions, until `rounded`."""

    def __init__(self, strata: Strata, plans: Mapping[str, Column]) -> None:
        self._strata, self._plans = strata, plans
        self._bands = np.array(strata.bands, np.int64).reshape(len(strata.rows), -1)
        self._rows = np.array(strata.rows, float)

    def shares(self, column: str) -> Floats:
        """Of each class."""
        totals = np.bincount(self._classes(column), self._rows, len(self._plans[column].shares))
        return totals / totals.sum()

    def wanted_shares(self, asked: RebalanceSettings) -> Floats:
        """The classes that are not named share the rest as they do now. Under `balanced`, null keeps its share."""
        shares = self.shares(asked.column)
        if asked.shares == "balanced":
            even = (shares > 0) & (np.arange(len(shares)) < len(shares) - self._plans[asked.column].has_nulls)
            return np.where(even, shares[even].sum() / max(even.sum(), 1), shares)
        named = [self._find("rebalance.shares", asked.column, text) for text in asked.shares]
        if len(set(named)) < len(named):
            raise InputError(f"rebalance.shares: a class of {asked.column!r} is named twice, in different spellings.")
        shares[named], rest = 0, 1 - sum(asked.shares.values())
        if rest > SHARE_TOLERANCE and not shares.any():
            raise InputError(f"rebalance.shares: they name every class of {asked.column!r}, but add up to under 1.")
        shares *= max(rest, 0) / (shares.sum() or 1)
        shares[named] = list(asked.shares.values())
        return shares / shares.sum()

    def restrict(self, column: str, text: str) -> None:
        wanted = self._find("conditions", column, text)
        self._rows = self._rows * (self._classes(column) == wanted)

    def rounded(self, rows: int, column: str | None = None, shares: Floats | None = None) -> Strata:
        """With `rows` in all. Each class gets its share to the nearest row, and passes them on to its strata."""
        classes = np.zeros(len(self._rows), int) if column is None else self._classes(column)
        counts = np.zeros(len(classes), np.int64)
        for each, total in enumerate([rows] if shares is None else apportion(rows, shares)):
            if total:
                counts[classes == each] = apportion(total, self._rows[classes == each])
        return self._strata.replace(bands=self._bands.tolist(), rows=counts.tolist())

    def _classes(self, column: str) -> Ints:
        """Each stratum's. A pool, whose rows would each draw their own, is first cut into one stratum a class."""
        if column not in self._strata.columns:
            raise InputError(
                f"The model cannot be told {column!r}. It takes its label, its partition columns and those of "
                "sample.stratify_by, so fit it with the column as one of them."
            )
        if not isinstance(self._plans[column], Categorical):
            raise InputError(f"Column {column!r} is continuous, so it has no classes. Give it kind: categorical.")
        place = self._strata.columns.index(column)
        pool, is_pool = np.array(self._strata.pool_shares[place]), self._bands[:, place] == POOLED
        pooled, copies = np.flatnonzero(pool), np.where(is_pool, np.count_nonzero(pool), 1)
        self._bands, self._rows, is_cut = (each.repeat(copies, 0) for each in (self._bands, self._rows, is_pool))
        self._bands[is_cut, place] = np.tile(pooled, is_pool.sum())
        self._rows[is_cut] *= np.tile(pool[pooled], is_pool.sum())
        return self._bands[:, place]

    def _find(self, key: str, column: str, text: str) -> int:
        """One message for a class that is unknown and one that is protected, so that it gives neither away."""
        shares, plan = self.shares(column), self._plans[column]
        assert isinstance(plan, Categorical)
        found = class_of(plan, text)
        if found == PROTECTED or not shares[found]:
            raise InputError(
                f"{key}: {text!r} is no class of {column!r} that can be generated. The source does not have it"
                f"{' beside the other conditions' * (not self._rows.all())}, or too few hold it (privacy.min_count)."
            )
        return found


def class_of(plan: Categorical, text: str) -> int:
    """Its piece, or PROTECTED. Arrow reads the text, so `1`, `true` and `True` are one boolean."""
    try:
        found = int(plan.find(pa.array([text]).cast(plan.field.type))[0])
    except pa.ArrowException:
        found = PROTECTED
    return len(plan.shares) - 1 if found == PROTECTED and text == NULL_CLASS and plan.has_nulls else found


def apportion(rows: int, weights: Floats) -> list[int]:
    """Rounding the running total keeps each part within one row of its due. Floats would lose rows of a huge batch."""
    passed = list(accumulate(map(Fraction, weights.tolist())))
    return np.diff([0, *(round(rows * each / passed[-1]) for each in passed)]).tolist()

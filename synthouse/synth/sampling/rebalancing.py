"""Gives a batch other class shares than the source has, by moving rows between strata.

A *class* is a category of one of the strata columns. The engine is conditioned on each row's stratum, so the other
columns follow the class. docs/reference/rebalancing.md describes this for users.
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
    """A working copy of the strata, whose numbers of rows can be changed and may be fractions until `rounded`."""

    def __init__(self, strata: Strata, encoders: Mapping[str, Column]) -> None:
        self._strata = strata
        self._encoders = encoders
        self._bands = np.array(strata.bands, np.int64).reshape(len(strata.rows), -1)
        self._rows = np.array(strata.rows, float)

    def shares(self, column: str) -> Floats:
        """Return the current share of each of this column's classes, indexed by piece."""
        totals = np.bincount(self._classes(column), self._rows, len(self._encoders[column].shares))
        return totals / totals.sum()

    def wanted_shares(self, rebalance: RebalanceSettings) -> Floats:
        """Return the share of each class that these settings ask for, or raise `InputError` if that is impossible.

        The classes that are not named share the rest in their current proportions. Under `balanced`, null keeps its
        share.
        """
        shares = self.shares(rebalance.column)
        if rebalance.shares == "balanced":
            even = shares > 0
            if self._encoders[rebalance.column].has_nulls:
                even[-1] = False
            return np.where(even, shares[even].sum() / max(even.sum(), 1), shares)
        named = [self._find("rebalance.shares", rebalance.column, text) for text in rebalance.shares]
        if len(set(named)) < len(named):
            raise InputError(
                f"rebalance.shares: a class of {rebalance.column!r} is named twice, in different spellings."
            )
        shares[named] = 0
        rest = 1 - sum(rebalance.shares.values())
        if rest > SHARE_TOLERANCE and not shares.any():
            raise InputError(f"rebalance.shares: they name every class of {rebalance.column!r}, but add up to under 1.")
        shares *= max(rest, 0) / (shares.sum() or 1)
        shares[named] = list(rebalance.shares.values())
        return shares / shares.sum()

    def restrict(self, column: str, text: str) -> None:
        """Keep only the strata in which this column has the class that `text` names."""
        wanted = self._find("conditions", column, text)
        self._rows = self._rows * (self._classes(column) == wanted)

    def rounded(self, rows: int, column: str | None = None, shares: Floats | None = None) -> Strata:
        """Return strata that have `rows` rows in all, optionally with these `shares` for the classes of `column`.

        Each class gets its share to the nearest row, and divides those rows among its strata in proportion.
        """
        classes = np.zeros(len(self._rows), int) if column is None else self._classes(column)
        counts = np.zeros(len(classes), np.int64)
        for each, total in enumerate([rows] if shares is None else apportion(rows, shares)):
            if total:
                counts[classes == each] = apportion(total, self._rows[classes == each])
        return self._strata.replace(bands=self._bands.tolist(), rows=counts.tolist())

    def _classes(self, column: str) -> Ints:
        """Return each stratum's class in this column.

        A pool's rows would each draw their own class, so every pool is first split into one stratum for each class.
        """
        if column not in self._strata.columns:
            raise InputError(
                f"The model cannot be conditioned on {column!r}. It takes its label, its partition columns "
                "and those of "
                "sample.stratify_by, so fit it with the column as one of them."
            )
        if not isinstance(self._encoders[column], Categorical):
            raise InputError(f"Column {column!r} is continuous, so it has no classes. Give it kind: categorical.")
        index = self._strata.columns.index(column)
        pool_shares = np.array(self._strata.pool_shares[index])
        pooled = np.flatnonzero(pool_shares)  # the classes that occur in pools
        is_pool = self._bands[:, index] == POOLED
        copies = np.where(is_pool, len(pooled), 1)
        self._bands = self._bands.repeat(copies, 0)
        self._rows = self._rows.repeat(copies)
        is_cut = is_pool.repeat(copies)
        self._bands[is_cut, index] = np.tile(pooled, is_pool.sum())
        self._rows[is_cut] *= np.tile(pool_shares[pooled], is_pool.sum())
        return self._bands[:, index]

    def _find(self, key: str, column: str, text: str) -> int:
        """Return the class that `text` names, or raise an `InputError` that mentions the config's `key`.

        An unknown class and a protected one get the same message, so that the message reveals neither.
        """
        shares = self.shares(column)
        encoder = self._encoders[column]
        assert isinstance(encoder, Categorical)
        found = _parse_class(encoder, text)
        if found == PROTECTED or not shares[found]:
            restriction = "" if self._rows.all() else " beside the other conditions"
            raise InputError(
                f"{key}: {text!r} is no class of {column!r} that can be generated. The source does not have it"
                f"{restriction}, or too few hold it (privacy.min_count)."
            )
        return found


def _parse_class(encoder: Categorical, text: str) -> int:
    """Return the piece that `text` names, or PROTECTED. Arrow parses it, so `1`, `true` and `True` are one boolean."""
    try:
        found = int(encoder.find(pa.array([text]).cast(encoder.field.type))[0])
    except pa.ArrowException:
        found = PROTECTED
    return len(encoder.shares) - 1 if found == PROTECTED and text == NULL_CLASS and encoder.has_nulls else found


def apportion(rows: int, weights: Floats) -> list[int]:
    """Divide `rows` in proportion to `weights`, into whole numbers that add up to `rows`.

    Rounding the running total keeps each part within one row of its exact value. Fractions are used because floats
    would lose rows of a huge batch.
    """
    totals = list(accumulate(map(Fraction, weights.tolist())))
    return np.diff([0, *(round(rows * each / totals[-1]) for each in totals)]).tolist()

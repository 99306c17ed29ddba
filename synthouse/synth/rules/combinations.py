"""Columns that come only in the combinations that the source has: code and name, one-hot groups, patterns of nulls."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.columns import Categorical
from synthouse.synth.columns.base import PROTECTED, Column
from synthouse.synth.columns.joint import Joint
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.tuples import Tuples
from synthouse.synth.rules.base import Columns, DraftRows, Evidence, Plans, Rule, listed, percent
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.subject_counts import RowSubjects

DEPENDENCY = 0.98  # the share of rows in which one must hold


def strength(keys: Ints, dependents: Ints, counts: Ints) -> tuple[float, float]:
    """Among the keys that repeat: the share of rows with their key's commonest dependent, and that share's mean."""
    groups = np.unique(keys, return_inverse=True)[1]
    choices, picks = np.unique(dependents, return_inverse=True)
    pairs, where = np.unique(groups * len(choices) + picks, return_inverse=True)
    rows = np.bincount(groups, counts)
    best = np.zeros(len(rows))
    np.maximum.at(best, pairs // len(choices), np.bincount(where, counts))
    rows, best = rows[rows > 1], best[rows > 1]
    return (float(best.sum() / rows.sum()), float(np.mean(best / rows))) if len(rows) else (0, 0)


class Combinations(Rule):
    """The engine draws a whole combination, and each column is looked up in it."""

    kind: Literal["combinations"] = "combinations"
    columns: list[str]
    by_null: list[str]  # those of which only counts whether they are null
    known: list[str]  # those that are set before this rule: a combination is chosen to fit them
    is_one_hot: bool = False
    claims: list[tuple[list[str], str]]  # dependencies, of which one must be true if there are any
    least_cover: float = 0  # the share of rows whose combination must be common enough to store
    joint: Joint | None = None

    @property
    def name(self) -> str:
        if self.is_one_hot:
            return f"one-hot {listed(self.columns)}"
        valued = [name for name in self.columns if name not in self.by_null]
        if not self.by_null:
            return f"combinations of {listed(valued)}"
        return f"nulls of {listed(self.by_null)}" + (f" by {listed(valued)}" if valued else "")

    @property
    def reads(self) -> list[str]:
        return self.columns

    @property
    def makes(self) -> list[str]:
        return [name for name in self.columns if name not in self.known and name not in self.by_null]

    @property
    def masks(self) -> list[str]:
        return [name for name in self.by_null if name not in self.known]

    @property
    def helpers(self) -> Sequence[Column]:
        return [self._joint]

    @property
    def _joint(self) -> Joint:
        assert self.joint is not None
        return self.joint

    @property
    def _helper(self) -> str:
        return f"[{', '.join(self.columns)}]"

    def term(self, columns: Columns, name: str) -> pa.Array:
        return columns[name].is_null() if name in self.by_null else values.to_plain(columns[name])

    def observe(self, columns: Columns, plans: Plans) -> Columns:
        return {self._helper: self._struct(columns)}

    def holds(self, columns: Columns) -> Flags:
        return self.joint.find(self._struct(columns)) != PROTECTED if self.joint else super().holds(columns)

    def accepts(self, columns: Columns) -> Flags | None:
        return self.holds(columns) if self.known and self.declared else None

    def broken_in(self, columns: Columns) -> Flags:
        broken = super().broken_in(columns)
        if self.known and not self.declared and broken.any():  # see _fitting
            broken &= np.isin(hash_rows([self.term(columns, name) for name in self.known]), self._by_known[0])
        return broken

    def apply(self, draft: DraftRows) -> None:
        pieces = draft.columns[self._helper].to_numpy()
        if self.known:
            pieces = self._fitting(
                pieces, hash_rows([self.term(draft.columns, name) for name in self.known]), draft.rng
            )
        for name, part in zip(self.columns, self._joint.parts, strict=True):
            if name in self.masks:
                is_null = part.typed.to_numpy(zero_copy_only=False)[pieces]
                draft.columns[name] = values.with_nulls(draft.columns[name], is_null)
            elif name not in self.known:
                draft.columns[name] = part.typed.take(pieces)

    def tally(self, array: pa.Array, owners: RowSubjects | None) -> Any:
        return Tuples.of(array, owners)

    def settle(self, evidence: Evidence, plans: Plans, settings: TableSettings, policy: Policy) -> Self | None:
        tuples: Tuples = evidence.tallies[self._helper]
        terms = dict(zip(self.columns, tuples.values.flatten(), strict=True))
        kept = tuples.allowed(policy)
        if self.is_one_hot:
            kept &= self._as_one_hot(tuples)
        cover = float(tuples.counts[kept].sum() / tuples.rows)
        if self.declared and not cover:
            raise InputError(f"combinations: none of {listed(self.columns)} is common enough to be reproduced.")
        shares = (
            strength(hash_rows([terms[name] for name in keys]), hash_rows([terms[dependent]]), tuples.counts)[0]
            for keys, dependent in self.claims
        )
        if not cover or cover < self.least_cover or (self.claims and not any(share >= DEPENDENCY for share in shares)):
            return None
        fields = [pa.field(name, pa.bool_()) if name in self.by_null else plans[name].field for name in self.columns]
        plain = [term.filter(kept) for term in terms.values()]
        distinct = [self._in_order(name, array, plans) for name, array in zip(self.columns, plain, strict=True)]
        pool_below = policy.fewest_to_learn(tuples.rows, settings)
        joint = Joint.fit(self._helper, fields, plain, distinct, tuples.counts[kept], pool_below)
        return self.replace(joint=joint, broken=1 - cover)

    def describe(self) -> str:
        rare = f"; {percent(self.broken)} of the source's rows have a rarer one" if self.broken else ""
        return f"{'declared' if self.declared else 'found'}; {self._joint.describe()}{rare}"

    def _struct(self, columns: Columns) -> pa.StructArray:
        return pa.StructArray.from_arrays([self.term(columns, name) for name in self.columns], self.columns)

    def _in_order(self, name: str, plain: pa.Array, plans: Plans) -> pa.Array:
        """An ordered dictionary keeps its order."""
        plan = plans[name]
        if name in self.by_null or not isinstance(plan, Categorical):
            return plain.unique().sort()
        distinct = plain.unique()
        return distinct.take(pc.sort_indices(pc.index_in(distinct, plan.plain)))

    @staticmethod
    def _as_one_hot(tuples: Tuples) -> Flags:
        """Where nearly every row has exactly one, the few that have none or several are not reproduced."""
        is_one = sum(map(values.to_numbers, tuples.values.flatten())) == 1
        return is_one | (tuples.counts[is_one].sum() < DEPENDENCY * tuples.rows)

    @cached_property
    def _by_known(self) -> tuple[Ints, Ints, Floats]:
        """Each piece's hash of the known columns, the pieces in its order, and their running share."""
        hashes = hash_rows([self._joint.parts[self.columns.index(name)].typed for name in self.known])
        order = np.argsort(hashes, kind="stable")
        return hashes, order, np.r_[0, np.array(self._joint.shares)[order].cumsum()]

    def _fitting(self, pieces: Ints, wanted: Ints, rng: np.random.Generator) -> Ints:
        """A combination that disagrees with the known columns gives way to one that agrees, by frequency.

        If the known value is so rare that none agrees, the drawn one stays.
        """
        hashes, order, passed = self._by_known
        rows = np.flatnonzero(hashes[pieces] != wanted)
        rows = rows[np.isin(wanted[rows], hashes)]
        first, stop = (np.searchsorted(hashes[order], wanted[rows], side) for side in ("left", "right"))
        chosen = np.searchsorted(passed, rng.uniform(passed[first], passed[stop]), side="right") - 1
        pieces = pieces.copy()
        pieces[rows] = order[np.minimum(chosen, stop - 1)]
        return pieces

"""The rule that some columns occur only in the combinations that the source has.

It covers a code and its name, one-hot groups, and patterns of nulls. Most such rules come from a *dependency*, in which
one or two key columns determine another column.
"""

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
from synthouse.synth.errors import NothingCommon
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.tuples import Tuples
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Evidence, join_names, percent, replace_rows
from synthouse.synth.rules.exceptions import EXCEPTION, Breakable
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.subject_counts import RowSubjects

MIN_STRENGTH = 0.98  # the share of rows in which a dependency must hold
MAX_MISMATCH_TRIES = 8


def measure_dependency(keys: Ints, dependents: Ints, counts: Ints) -> tuple[float, float]:
    """Return how well `keys` determine `dependents`, as strength and purity. `counts` has each entry's number of rows.

    The strength is the share of rows that hold their key's commonest dependent. The purity is the mean of that share
    over the keys, each with equal weight. Only keys that repeat count, and both results are 0 if none does.
    """
    groups = np.unique(keys, return_inverse=True)[1]
    choices, picks = np.unique(dependents, return_inverse=True)
    pairs, where = np.unique(groups * len(choices) + picks, return_inverse=True)
    rows = np.bincount(groups, counts)
    best = np.zeros(len(rows))
    np.maximum.at(best, pairs // len(choices), np.bincount(where, counts))
    rows, best = rows[rows > 1], best[rows > 1]
    return (float(best.sum() / rows.sum()), float(np.mean(best / rows))) if len(rows) else (0, 0)


class Combinations(Breakable):
    """The engine draws a whole combination as one helper column, in which each of `columns` is then looked up."""

    kind: Literal["combinations"] = "combinations"
    columns: list[str]
    by_null: list[str]  # the columns of which only the nulls count, and whose values the engine still draws
    known: list[str]  # the columns that are set before this rule, so that a combination is chosen to match them
    is_one_hot: bool = False
    # If false, the engine draws only the other columns' values. A history can then repeat those while `known` changes.
    draws_known: bool = True
    # The dependencies that suggested the rule, as key columns and dependent column. If there are any, at least one
    # must hold in the whole table.
    dependencies: list[tuple[list[str], str]]
    min_cover: float = 0  # the share of rows whose combination must be common enough to store
    joint: Joint | None = None  # None until the rule is fitted
    # If there are exceptions: the key of the dependency that they break, and the columns that then belong to another.
    mismatch: tuple[list[str], list[str]] | None = None

    @property
    def name(self) -> str:
        if self.is_one_hot:
            return f"one-hot {join_names(self.columns)}"
        by_value = [name for name in self.columns if name not in self.by_null]
        if not self.by_null:
            return f"combinations of {join_names(by_value)}"
        return f"nulls of {join_names(self.by_null)}" + (f" by {join_names(by_value)}" if by_value else "")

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
        return [self._drawn_joint, *super().helpers]

    @property
    def _joint(self) -> Joint:
        assert self.joint is not None
        return self.joint

    @cached_property
    def _drawn_joint(self) -> Joint:
        """The encoder of what the engine draws: whole combinations, or their parts that are not known."""
        parts = [part for part in self._joint.parts if part.field.name not in self.known]
        if self.draws_known or not parts:
            return self._joint
        _, first, where = np.unique([part.picks for part in parts], axis=1, return_index=True, return_inverse=True)
        plain = [part.plain.take(np.array(part.picks)[first]) for part in parts]
        fields, ordered = [part.field for part in parts], [part.plain for part in parts]
        shares: Any = np.bincount(where.ravel(), self._joint.shares)
        return Joint.fit(self._helper_name, fields, plain, ordered, shares, pool_below=0)

    @property
    def _helper_name(self) -> str:
        return f"[{', '.join(self.columns)}]"

    def _term(self, columns: Columns, name: str) -> pa.Array:
        """Return what a column contributes to a combination: its plain values, or only whether they are null."""
        return columns[name].is_null() if name in self.by_null else values.to_plain(columns[name])

    def helper_values(self, columns: Columns, encoders: Encoders) -> Columns:
        drawn = [part.field.name for part in self._drawn_joint.parts] if self.joint else self.columns
        deviations = {self.deviations_name: pa.array(EXCEPTION * self.exceptions_in(columns))} if self.mismatch else {}
        return {self._helper_name: self._struct(columns, drawn)} | deviations

    def exceptions_in(self, columns: Columns) -> Flags:
        """Return the rows whose key is in a stored combination, but in none with their dependent values."""
        assert self.mismatch is not None
        key, moved = self.mismatch
        stored = {part.field.name: part.typed for part in self._joint.parts}

        def is_stored(names: list[str]) -> Flags:
            return np.isin(hash_rows([columns[name] for name in names]), hash_rows([stored[name] for name in names]))

        return is_stored(key) & ~is_stored(key + moved[:1])

    def holds(self, columns: Columns) -> Flags:
        return (
            self.joint.find(self._struct(columns, self.columns)) != PROTECTED if self.joint else super().holds(columns)
        )

    def accepts(self, columns: Columns) -> Flags | None:
        return self.holds(columns) if self.known and self.declared else None

    def broken_in(self, columns: Columns) -> Flags:
        broken = super().broken_in(columns)
        if self.known and not self.declared and broken.any():
            # A row is excused if no stored combination matches its known columns (see `_match_known`).
            broken &= np.isin(hash_rows([self._term(columns, name) for name in self.known]), self._by_known[0])
        return broken

    def apply(self, draft: DraftRows) -> None:
        pieces = draft.columns[self._helper_name].to_numpy()
        if self._drawn_joint is not self._joint:
            pieces = self._with_known(pieces, draft.columns)
        if self.known:
            wanted = hash_rows([self._term(draft.columns, name) for name in self.known])
            pieces = self._match_known(pieces, wanted, draft.rng)
        for name, part in zip(self.columns, self._joint.parts, strict=True):
            if name in self.masks:
                is_null = part.typed.to_numpy(zero_copy_only=False)[pieces]
                draft.columns[name] = values.with_nulls(draft.columns[name], is_null)
            elif name not in self.known:
                draft.columns[name] = part.typed.take(pieces)
        if self.mismatch:
            self._make_exceptions(draft, *self.mismatch)

    def summarise_helper(self, array: pa.Array, subjects: RowSubjects | None) -> Any:
        return Tuples.of(array, subjects)

    def fit(self, evidence: Evidence, encoders: Encoders, settings: TableSettings, policy: Policy) -> Self | None:
        """Store the combinations that enough subjects hold. Drop the rule if its cover or dependencies are weak."""
        tuples: Tuples = evidence.summaries[self._helper_name]
        terms = dict(zip(self.columns, tuples.values.flatten(), strict=True))
        kept = tuples.allowed(policy)
        cover = float(tuples.counts[kept].sum() / tuples.rows)
        if self.declared and not cover:
            raise NothingCommon(f"combinations: none of {join_names(self.columns)} is common enough to be reproduced.")
        strengths = (
            measure_dependency(hash_rows([terms[name] for name in keys]), hash_rows([terms[dependent]]), tuples.counts)[
                0
            ]
            for keys, dependent in self.dependencies
        )
        if not cover or cover < self.min_cover:
            return None
        if self.dependencies and not any(each >= MIN_STRENGTH for each in strengths):
            return None
        fields = [pa.field(name, pa.bool_()) if name in self.by_null else encoders[name].field for name in self.columns]
        plain = [_term.filter(kept) for _term in terms.values()]
        distinct = [
            self._distinct_in_order(name, array, encoders) for name, array in zip(self.columns, plain, strict=True)
        ]
        pool_below = policy.min_rows_to_learn(tuples.rows, settings)
        joint = Joint.fit(self._helper_name, fields, plain, distinct, tuples.counts[kept], pool_below)
        return self.replace(joint=joint, broken=1 - cover)._with_exceptions(tuples, policy)

    def describe(self) -> str:
        rare = f"; {percent(self.broken)} of the source's rows have a rarer one" if self.broken else ""
        kept = f"; {percent(self.deviations.shares[1])} are kept as exceptions" if self.deviations else ""
        return f"{'declared' if self.declared else 'found'}; {self._joint.describe()}{rare}{kept}"

    def _struct(self, columns: Columns, names: list[str]) -> pa.StructArray:
        return pa.StructArray.from_arrays([self._term(columns, name) for name in names], names)

    def _with_known(self, drawn: Ints, columns: Columns) -> Ints:
        """Return the whole combination of each drawn part and its row's known columns.

        If there is none, it is one with the drawn part and other known values, which `_match_known` then replaces.
        """
        terms = {part.field.name: part.typed.take(drawn) for part in self._drawn_joint.parts}
        terms |= {name: self._term(columns, name) for name in self.known}
        pieces = self._joint.find(pa.StructArray.from_arrays([terms[name] for name in self.columns], self.columns))
        return np.where(pieces == PROTECTED, self._examples[drawn], pieces)

    @cached_property
    def _examples(self) -> Ints:
        """For each piece of `_drawn_joint`, one whole combination that contains it."""
        parts = [part for part in self._joint.parts if part.field.name not in self.known]
        drawn = self._drawn_joint.find(
            pa.StructArray.from_arrays([x.typed for x in parts], [x.field.name for x in parts])
        )
        return np.unique(drawn, return_index=True)[1]

    def _distinct_in_order(self, name: str, plain: pa.Array, encoders: Encoders) -> pa.Array:
        """Return a column's distinct values, sorted. Categories keep their encoder's order, which may be declared."""
        encoder = encoders[name]
        if name in self.by_null or not isinstance(encoder, Categorical):
            return plain.unique().sort()
        distinct = plain.unique()
        return distinct.take(pc.sort_indices(pc.index_in(distinct, encoder.plain)))

    def _with_exceptions(self, tuples: Tuples, policy: Policy) -> Self:
        """Keep the rate at which the most broken dependency is broken by combinations that are each too rare."""
        terms, best, most = dict(zip(self.columns, tuples.values.flatten(), strict=True)), self, 0.0

        def strength(key: list[str], name: str) -> float:
            return measure_dependency(hash_rows([terms[x] for x in key]), hash_rows([terms[name]]), tuples.counts)[0]

        for key, dependent in self.dependencies[:MAX_MISMATCH_TRIES]:
            others = (name for name in self.makes if name not in (*key, dependent))
            moved = [dependent, *(name for name in others if strength([dependent], name) > strength(key, name))]
            rule = self.replace(mismatch=(key, moved))
            groups = rule.exceptions_in(terms).astype(np.int64)
            rows = np.bincount(groups, tuples.counts, 2).astype(np.int64)
            is_common = policy.allows(rows, tuples.subjects and tuples.subjects.regrouped(groups, 2))[1]
            if dependent in self.makes and is_common and rows[1] > most and strength(key, dependent) >= MIN_STRENGTH:
                deviations = Categorical(
                    kind="categorical",
                    field=pa.field(self.deviations_name, pa.int64()),
                    categories=["0", str(EXCEPTION)],
                    shares=(rows / rows.sum()).tolist(),
                    slots=[0, 1],
                )
                best, most = rule.replace(deviations=deviations), rows[1]
        return best

    def _make_exceptions(self, draft: DraftRows, key: list[str], moved: list[str]) -> None:
        """Give the rows that were drawn as exceptions the `moved` values of a combination with another key."""
        columns, rows = draft.columns, np.flatnonzero(self.drawn_deviations(draft.columns) == EXCEPTION)
        parts = [part for part in self._joint.parts if part.field.name in moved]
        for _ in range(MAX_MISMATCH_TRIES):
            pieces = draft.rng.choice(len(self._joint.shares), len(rows), p=self._joint.shares)
            is_changed = np.isin(np.arange(draft.rows), rows)
            for part in parts:
                columns[part.field.name] = replace_rows(columns[part.field.name], is_changed, part.typed.take(pieces))
            rows = rows[~self.exceptions_in({name: columns[name].take(rows) for name in key + moved})]
            if not len(rows):
                break

    @cached_property
    def _by_known(self) -> tuple[Ints, Ints, Floats]:
        """Each piece's hash of the known columns, the pieces sorted by that hash, and their cumulative shares."""
        hashes = hash_rows([self._joint.parts[self.columns.index(name)].typed for name in self.known])
        order = np.argsort(hashes, kind="stable")
        return hashes, order, np.r_[0, np.array(self._joint.shares)[order].cumsum()]

    def _match_known(self, pieces: Ints, wanted: Ints, rng: np.random.Generator) -> Ints:
        """Replace each drawn piece that disagrees with its row's known columns, whose hashes are `wanted`.

        The replacement is drawn by frequency from the pieces that agree. If the known values are so rare that none
        agrees, the drawn piece stays.
        """
        hashes, order, cumulative = self._by_known
        rows = np.flatnonzero(hashes[pieces] != wanted)
        rows = rows[np.isin(wanted[rows], hashes)]
        first, stop = (np.searchsorted(hashes[order], wanted[rows], side) for side in ("left", "right"))
        chosen = np.searchsorted(cumulative, rng.uniform(cumulative[first], cumulative[stop]), side="right") - 1
        pieces = pieces.copy()
        pieces[rows] = order[np.minimum(chosen, stop - 1)]
        return pieces

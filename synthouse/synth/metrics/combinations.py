"""Looks for real people in the synthetic rows, by combinations of values that only a few real subjects have.

The other privacy tests compare the training rows with a holdout. They are blind if the same people are on both sides,
as they are when a subject was missed. This test needs no holdout, and searches the real rows for subjects again,
whatever the config says about them.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth import values
from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.columns import MadeUp
from synthouse.synth.hashing import hash_each
from synthouse.synth.metrics.noise import FEWEST_ROWS, worst
from synthouse.synth.metrics.results import Figure
from synthouse.synth.privacy.discovery import Finding, SubjectSearch
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import row_numbers
from synthouse.synth.probe import Probe
from synthouse.synth.profile import Profile
from synthouse.synth.seeds import derive, mix
from synthouse.synth.settings import TableSettings

NAME = "real_combinations"
MOST_CHANCE = 0.1  # columns in which strangers match more often than this single nobody out
DOUBT = 0.25  # the relative error of an estimate of chance, since an honest generator is not the source itself
MOST_NAMED = 4  # columns in a message


@dataclass(frozen=True)
class Combinations:
    profile: Profile
    settings: TableSettings
    real: pa.Table  # in random order
    synthetic: pa.Table

    def figures(self) -> list[Figure]:
        """The worst set of columns. A table that is too coarse to single anybody out has no figure."""
        if min(len(self.real), len(self.synthetic)) < FEWEST_ROWS or not self._names:
            return []
        figures = [figure for names, owners in self._sets() for figure in self._compare(names, owners)]
        return [worst(figures)] if figures else []

    def _sets(self) -> Iterator[tuple[list[str], Ints | None]]:
        """Sets of columns, each with the real rows' owners. Without owners, every row stands for a person."""
        modelled = [name for name in self._names if not isinstance(self.profile.plans[name], MadeUp)]
        alone = {name for name in self._names if self._search.is_unique_worldwide(name)}
        whole_rows = [modelled] * (len(modelled) > 1)
        for names in _different(
            [*whole_rows, *self._search.fine_pairs(self._names), *([name] for name in sorted(alone))]
        ):
            yield names, None
        for finding in self._search.findings:
            fine = [each.name for each in finding.group.fine if each.name in self._names]
            constant = [each.name for each in finding.group.columns if each.name in modelled]
            sets = [*map(list, combinations(fine, 2)), *[constant] * bool(set(constant) & set(fine) and constant[1:])]
            sets += [[each.name] for each in finding.group.columns if each.name in alone]
            owners = self._owners(finding)
            yield from ((names, owners) for names in _different(sets))

    def _owners(self, finding: Finding) -> Ints:
        """What may be no person, such as a shop, is no secret if many of the table's known subjects share it."""
        subject, policy = finding.subject, self.profile.policy
        known = policy.main_subject
        is_personal = finding.is_person or any(each.may_be_birth_date for each in finding.group.fine)
        if known and not is_personal and set(policy.subject_columns).isdisjoint(subject.columns):
            subject = known if set(known.columns) <= set(self.real.column_names) else subject
        return subject.hashes(self.real, row_numbers(len(self.real)))

    def _compare(self, names: list[str], owners: Ints | None) -> Iterator[Figure]:
        real, made = ([columns[name] for name in names] for columns in self._columns)
        is_whole, is_made_whole = (_filled(columns) for columns in (real, made))
        if is_whole.sum() < FEWEST_ROWS or not is_made_whole.any():
            return
        policy = self.profile.policy.for_audit()
        known = RealCombinations.of(_joined(real)[is_whole], None if owners is None else owners[is_whole], policy)
        hashes, rng = [column.hashes[is_made_whole] for column in made], np.random.default_rng(derive(NAME))
        shuffled = _hash_together([hashes[0], *map(rng.permutation, hashes[1:])]) if len(names) > 1 else None
        about = " with ".join(names) if len(names) <= MOST_NAMED else f"{len(names)} columns from {names[0]}"
        yield from known.figures(about, _hash_together(hashes), shuffled)

    @cached_property
    def _names(self) -> list[str]:
        """The table's own columns that are not public."""
        others = {*self.profile.supplied, *self.profile.beside, *self.profile.policy.public}
        return [name for name in self.profile.plans if name not in others and name in self.synthetic.column_names]

    @cached_property
    def _search(self) -> SubjectSearch:
        """It looks for subjects even where the config says that there is none, or names another."""
        names = [name for name in self.profile.plans if name not in self.profile.supplied | self.profile.beside]
        rows = self.real.select(names)[: round(Probe.share(len(self.real), len(names)) * len(self.real))]
        probe = {name: rows[name].combine_chunks() for name in names}
        return SubjectSearch(
            probe, min(1, len(rows) / self.profile.rows), self.settings, self.profile.policy.for_audit()
        )

    @cached_property
    def _columns(self) -> tuple["_HashedColumns", "_HashedColumns"]:
        return _HashedColumns(self.real), _HashedColumns(self.synthetic)


@dataclass(frozen=True)
class RealCombinations:
    """The different combinations that real rows have in one set of columns."""

    index: pd.Index  # of their hashes
    is_rare: Flags
    chance: float  # that a stranger's combination is a rare one of these, if it is none of the common ones
    owners: int

    @staticmethod
    def of(hashes: Ints, owners: Ints | None, policy: Policy) -> "RealCombinations":
        """Chance is measured by taking each owner in turn for a stranger, and comparing them with all others."""
        codes, distinct = pd.factorize(hashes)
        if owners is not None:
            codes = codes[~pd.Index(mix(owners, 0) + hashes).duplicated()]
        holders = np.bincount(codes)
        others = holders[codes] - 1
        others = others[~policy.allows(others, None)]
        chance = np.count_nonzero(others) / max(len(others), 1)
        return RealCombinations(pd.Index(distinct), ~policy.allows(holders, None), chance, len(others))

    def figures(self, about: str, made: Ints, shuffled: Ints | None) -> Iterator[Figure]:
        """One figure for the share of synthetic rows that are somebody real, and one for the real who come out."""
        places = self.index.get_indexer(made)
        is_hit, is_open = np.r_[self.is_rare, False][places], np.r_[self.is_rare, True][places]
        rare, chance = int(self.is_rare.sum()), self.chance * is_open.mean()
        if shuffled is not None:  # keys that count up from 1, say, match in any two tables
            chance = max(chance, np.r_[self.is_rare, False][self.index.get_indexer(shuffled)].mean())
        if max(chance, self.chance) > MOST_CHANCE or rare < FEWEST_ROWS:
            return
        sizes = np.bincount(pd.factorize(made)[0])  # a made-up person who matches does so in all of their rows
        yield self._figure(about, is_hit.mean(), chance, len(made) ** 2 / float(sizes @ sizes))
        if (found_by_chance := chance * len(made) / rare) <= MOST_CHANCE:
            found = len(np.unique(places[is_hit])) / rare
            yield self._figure(f"{about}, as a share of the real ones", found, found_by_chance, rare)

    def _figure(self, about: str, value: float, chance: float, draws: float) -> Figure:
        # One match more, so that finding none among few owners is not taken for certainty.
        variance = (chance + 1 / self.owners) * (1 / draws + 1 / self.owners) + (DOUBT * chance) ** 2
        return Figure(name=NAME, about=about, value=value, real=chance, excess=value - chance, error=np.sqrt(variance))


@dataclass(frozen=True)
class _HashedColumn:
    hashes: Ints
    is_null: Flags


class _HashedColumns(dict[str, _HashedColumn]):
    """Hashes a column when it is first asked for."""

    def __init__(self, table: pa.Table) -> None:
        self._table = table

    def __missing__(self, name: str) -> _HashedColumn:
        array = values.to_plain(self._table[name])
        self[name] = _HashedColumn(hash_each(array), values.nulls(array))
        return self[name]


def _filled(columns: list[_HashedColumn]) -> Flags:
    """The rows that have two values in these columns, or the one value of a single column."""
    return np.sum([~column.is_null for column in columns], axis=0) >= min(2, len(columns))


def _joined(columns: list[_HashedColumn]) -> Ints:
    return _hash_together([column.hashes for column in columns])


def _hash_together(columns: list[Ints]) -> Ints:
    hashes = columns[0]
    for column in columns[1:]:
        hashes = mix(hashes, 0) + column
    return hashes


def _different(sets: list[list[str]]) -> list[list[str]]:
    return list({frozenset(names): names for names in sets}.values())

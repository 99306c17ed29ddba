"""Looks for real people in the synthetic rows, by combinations of values that only a few real subjects have.

The other privacy tests compare the training rows with a holdout. They are blind if the same people are on both sides,
as they are when a subject was missed. This test needs no holdout, and searches the real rows for subjects again,
whatever the config says about them.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each, hash_together
from synthouse.synth.audit.metrics.noise import FEWEST_ROWS, rows_each, worst
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.columns import MadeUp
from synthouse.synth.privacy.discovery import Finding, SubjectSearch
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import row_numbers
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.seeds import derive, mix
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.discovery_sample import DiscoverySample

NAME = "real_combinations"
MOST_CHANCE = 0.1  # columns in which strangers match more often than this single nobody out
DOUBT = 0.25  # the relative error of an estimate of chance, since an honest generator is not the source itself
NEAR = 0.005  # of the rows, in the order of a column
MOST_NAMED = 4  # columns in a message


class ColumnSet(NamedTuple):
    names: list[str]
    owners: Ints | None = None  # of each real row; without them, every row stands for a person
    crowding: float | None = None  # of a single measure or date: the share of its possible values that are real


@dataclass(frozen=True)
class Combinations:
    profile: Profile
    settings: TableSettings
    real: pa.Table  # in random order
    synthetic: pa.Table
    unseen_rows: int = 0  # the last so many real rows are a holdout that the generator never saw

    def figures(self) -> list[Figure]:
        """The worst set of columns. A table that is too coarse to single anybody out has no figure."""
        if min(len(self.real), len(self.synthetic)) < FEWEST_ROWS or not self._names:
            return []
        figures = [figure for columns in self._sets() for figure in self._compare(*columns)]
        return [worst(figures)] if figures else []

    def _sets(self) -> Iterator[ColumnSet]:
        modelled = [name for name in self._names if not isinstance(self.profile.plans[name], MadeUp)]
        alone = [name for name in self._names if self._search.is_unique_worldwide(name)]
        whole_rows = [modelled] * (len(modelled) > 1)
        yield from map(ColumnSet, _different([*whole_rows, *self._search.fine_pairs(self._names)]))
        yield from (ColumnSet([name]) for name in alone)
        for finding in self._search.findings:
            group, owners = finding.group, self._owners(finding)
            fine = [each.name for each in group.fine if each.name in self._names]
            attributes = [each.name for each in group.columns if each.name in modelled]
            together = [attributes] * (len(attributes) > 1 and not set(attributes).isdisjoint(fine))
            for names in _different([*map(list, combinations(fine, 2)), *together]):
                yield ColumnSet(names, owners)
            yield from (ColumnSet([each.name], owners) for each in group.columns if each.name in alone)
            # A salary to the cent is somebody's own too. If it is the key, chance cannot be measured.
            exact = [each for each in group.fine if each.name in modelled and each.name not in finding.subject.columns]
            yield from (ColumnSet([each.name], owners, each.crowding) for each in exact)

    def _owners(self, finding: Finding) -> Ints:
        """What may be no person, such as a shop, is no secret if many of the table's known subjects share it."""
        subject, policy = finding.subject, self.profile.policy
        known = policy.main_subject
        is_personal = finding.is_person or any(each.may_be_birth_date for each in finding.group.fine)
        if known and not is_personal and set(policy.subject_columns).isdisjoint(subject.columns):
            subject = known if set(known.columns) <= set(self.real.column_names) else subject
        return subject.hashes(self.real, row_numbers(len(self.real)))

    def _compare(self, names: list[str], owners: Ints | None, crowding: float | None) -> Iterator[Figure]:
        real, made = ([columns[name] for name in names] for columns in self._columns)
        is_filled, is_made_filled = (_filled(columns) for columns in (real, made))
        if is_filled.sum() < FEWEST_ROWS or not is_made_filled.any():
            return
        known = RealCombinations.of(
            hash_together([column.hashes for column in real])[is_filled],
            None if owners is None else owners[is_filled],
            # A subject's own columns are judged without the holdout, which may hold the same people.
            np.flatnonzero(is_filled) >= len(self.real) - (self.unseen_rows if owners is None else 0),
            self.profile.policy.for_audit(),
        )
        about = " with ".join(names) if len(names) <= MOST_NAMED else f"{len(names)} columns from {names[0]}"
        hashes = _with_decoys(made, is_made_filled)
        if crowding is None:
            yield from known.figures(about, *hashes)
        else:  # an honest batch that is large enough has every date and every amount, so only its rows' share tells
            yield from islice(replace(known, chance=max(known.chance, crowding)).figures(about, *hashes), 1)

    @cached_property
    def _names(self) -> list[str]:
        """The table's own columns that are not public."""
        others = {*self.profile.from_parents, *self.profile.joined_columns, *self.profile.policy.public}
        return [name for name in self.profile.plans if name not in others and name in self.synthetic.column_names]

    @cached_property
    def _search(self) -> SubjectSearch:
        """It looks for subjects even where the config says that there is none, or names another."""
        names = [
            name for name in self.profile.plans if name not in self.profile.from_parents | self.profile.joined_columns
        ]
        rows = self.real.select(names)[: round(DiscoverySample.share(len(self.real), len(names)) * len(self.real))]
        probe = {name: rows[name].combine_chunks() for name in names}
        return SubjectSearch(
            probe, min(1, len(rows) / self.profile.rows), self.settings, self.profile.policy.for_audit()
        )

    @cached_property
    def _columns(self) -> list[dict[str, "_Column"]]:
        """Of the real rows, and of the synthetic ones."""
        tables = self.real, self.synthetic
        return [{name: _Column(values.to_plain(rows[name])) for name in self._names} for rows in tables]


@dataclass(frozen=True)
class RealCombinations:
    """The different combinations that real rows have in one set of columns."""

    index: pd.Index  # of their hashes
    is_rare: Flags
    is_unseen: Flags  # only rows that the generator never saw have it
    chance: float  # that a stranger's combination is a rare one of these, if it is none of the common ones
    owners: int

    @staticmethod
    def of(hashes: Ints, owners: Ints | None, is_unseen: Flags, policy: Policy) -> "RealCombinations":
        """Chance is measured by taking each owner in turn for a stranger, and comparing them with all others."""
        codes, distinct = pd.factorize(hashes)
        only_unseen = np.bincount(codes, ~is_unseen) == 0
        if owners is not None:
            codes = codes[~pd.Index(mix(owners, 0) + hashes).duplicated()]
        holders = np.bincount(codes)
        others = holders[codes] - 1
        others = others[~policy.allows(others, None)]
        chance, is_rare = np.count_nonzero(others) / max(len(others), 1), ~policy.allows(holders, None)
        return RealCombinations(pd.Index(distinct), is_rare, is_rare & only_unseen, chance, len(others))

    def figures(self, about: str, made: Ints, *decoys: Ints) -> Iterator[Figure]:
        """One figure for the share of synthetic rows that are somebody real, and one for the real who come out."""
        places, rare = self.index.get_indexer(made), int(self.is_rare.sum())
        is_hit, chance = _at(self.is_rare, places), self._chance(places, decoys)
        if max(chance, self.chance) > MOST_CHANCE or rare < FEWEST_ROWS:
            return
        # A made-up person who matches does so in all of their rows.
        yield self._figure(about, is_hit.mean(), chance, len(made) / rows_each(made))
        if (found_by_chance := chance * len(made) / rare) <= MOST_CHANCE:
            found = len(np.unique(places[is_hit])) / rare
            figure = self._figure(f"{about}, as a share of the real ones", found, found_by_chance, rare)
            # The error of the owners' estimate grows with the batch, as the estimate does.
            yield figure.replace(
                error=math.hypot(figure.error, (2 * self.chance / self.owners) ** 0.5 * len(made) / rare)
            )

    def _chance(self, places: Ints, decoys: tuple[Ints, ...]) -> float:
        """The share of these rows that would match if they were honest. Each estimate can miss a reason to match."""
        estimates = [self.chance * (1 - _at(~self.is_rare, places).mean())]
        estimates += [_at(self.is_rare, self.index.get_indexer(decoy)).mean() for decoy in decoys]
        if self.is_unseen.sum() >= FEWEST_ROWS:
            estimates.append(_at(self.is_unseen, places).mean() * self.is_rare.sum() / self.is_unseen.sum())
        return float(max(estimates))

    def _figure(self, about: str, value: float, chance: float, draws: float) -> Figure:
        # Owners match in pairs. One pair is added, so that finding none among few is not taken for certainty.
        variance = (chance + 2 / self.owners) * (1 / draws + 2 / self.owners) + (DOUBT * chance) ** 2
        return Figure(name=NAME, about=about, value=value, real=chance, excess=value - chance, error=np.sqrt(variance))


def _at(flags: Flags, places: Ints) -> Flags:
    """The place of a combination that no real row has is -1, and its flag is false."""
    return np.append(flags, False)[places]


@dataclass(frozen=True)
class _Column:
    array: pa.Array

    @cached_property
    def hashes(self) -> Ints:
        return hash_each(self.array)

    @cached_property
    def is_null(self) -> Flags:
        return values.nulls(self.array)

    @cached_property
    def distinct(self) -> int:
        return len(pd.unique(self.hashes))

    @cached_property
    def order(self) -> Ints:
        return np.asarray(pc.sort_indices(self.array))


def _filled(columns: list[_Column]) -> Flags:
    """The rows that have two values in these columns, or the one value of a single column."""
    return np.sum([~column.is_null for column in columns], axis=0) >= min(2, len(columns))


def _with_decoys(columns: list[_Column], chosen: Flags) -> list[Ints]:
    """The hashes of the chosen rows, and of decoys that are like them but cannot be anybody's.

    In a decoy, the finest column has another row's value: that of any row, or of one that is close in that column.
    """
    finest, hashes = max(columns, key=lambda column: column.distinct), [column.hashes for column in columns]
    order = finest.order[chosen[finest.order]]
    near = np.roll(order, math.ceil(len(order) * max(NEAR, 2 / finest.distinct)))
    donors = [order, *[np.random.default_rng(derive(NAME)).permutation(order), near] * (len(columns) > 1)]
    return [
        hash_together([each[rows if column is finest else order] for column, each in zip(columns, hashes, strict=True)])
        for rows in donors
    ]


def _different(sets: list[list[str]]) -> list[list[str]]:
    return list({frozenset(names): names for names in sets}.values())

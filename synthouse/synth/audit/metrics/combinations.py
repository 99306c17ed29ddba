"""Looks for real people in the synthetic rows, by combinations of values that only a few real subjects have.

The other privacy tests compare the training rows with a holdout. They are blind if the same people are on both sides,
as they are when a subject was missed. This test needs no holdout, and searches the real rows for subjects again,
whatever the config says about them.

A combination is *rare* if too few real subjects have it to hide among each other. *Chance* is the rate at which the
rows of an honest generator would equal a rare one. A *fine* column is one with many different values.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import combine_hashes, hash_column
from synthouse.synth.audit.metrics.noise import MIN_ROWS, rows_per_subject, worst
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
MAX_CHANCE = 0.1  # a set of columns that matches by chance more often than this identifies nobody
CHANCE_ERROR = 0.25  # the relative error of an estimate of chance, since an honest generator is not the source itself
NEAR = 0.005  # how far away a near decoy's value comes from, as a share of the rows sorted by that column
MAX_NAMED = 4  # columns in a message


class ColumnSet(NamedTuple):
    """Columns whose values are compared together."""

    names: list[str]
    subjects: Ints | None = None  # the subject of each real row; without them, every row is a person of its own
    density: float | None = None  # for a single number or date: the share of its possible values that are real


@dataclass(frozen=True)
class Combinations:
    """Computes the `real_combinations` figure of one synthetic table."""

    profile: Profile
    settings: TableSettings
    real: pa.Table  # in random order
    synthetic: pa.Table
    unseen_rows: int = 0  # the last so many real rows are a holdout that the generator never saw

    def figures(self) -> list[Figure]:
        """Return the figure of the worst set of columns, or none if the table is too coarse to identify anybody."""
        if min(len(self.real), len(self.synthetic)) < MIN_ROWS or not self._names:
            return []
        figures = [figure for columns in self._sets() for figure in self._compare(*columns)]
        return [worst(figures)] if figures else []

    def _sets(self) -> Iterator[ColumnSet]:
        """Yield the sets of columns to compare: first those of whole rows, then those of each kind of subject."""
        modelled = [name for name in self._names if not isinstance(self.profile.encoders[name], MadeUp)]
        alone = [name for name in self._names if self._search.is_unique_worldwide(name)]
        whole_rows = [modelled] if len(modelled) > 1 else []
        yield from map(ColumnSet, _without_repeats([*whole_rows, *self._search.fine_pairs(self._names)]))
        yield from (ColumnSet([name]) for name in alone)
        for finding in self._search.findings:
            group, subjects = finding.group, self._subjects(finding)
            fine = [each.name for each in group.fine if each.name in self._names]
            attributes = [each.name for each in group.columns if each.name in modelled]
            together = [attributes] if len(attributes) > 1 and not set(attributes).isdisjoint(fine) else []
            for names in _without_repeats([*map(list, combinations(fine, 2)), *together]):
                yield ColumnSet(names, subjects)
            yield from (ColumnSet([each.name], subjects) for each in group.columns if each.name in alone)
            # A single exact value, such as a salary to the cent, can identify somebody too. The subject's key is left
            # out, because chance cannot be measured for it.
            exact = [each for each in group.fine if each.name in modelled and each.name not in finding.subject.columns]
            yield from (ColumnSet([each.name], subjects, each.density) for each in exact)

    def _subjects(self, finding: Finding) -> Ints:
        """Return the subject of each real row, for the columns that describe a subject that the search found.

        That subject may be no person, but a shop for example. Its values are no secret if many of the table's known
        subjects share them, so in that case the known subjects are counted instead.
        """
        subject, policy = finding.subject, self.profile.policy
        known = policy.main_subject
        is_personal = finding.is_person or any(each.may_be_birth_date for each in finding.group.fine)
        if known and not is_personal and set(policy.subject_columns).isdisjoint(subject.columns):
            subject = known if set(known.columns) <= set(self.real.column_names) else subject
        return subject.hashes(self.real, row_numbers(len(self.real)))

    def _compare(self, names: list[str], subjects: Ints | None, density: float | None) -> Iterator[Figure]:
        """Yield the figures of one set of columns. There are none if it has too few values or identifies nobody."""
        real, synthetic = ([columns[name] for name in names] for columns in self._columns)
        is_filled, is_synthetic_filled = (_filled(columns) for columns in (real, synthetic))
        if is_filled.sum() < MIN_ROWS or not is_synthetic_filled.any():
            return
        known = RealCombinations.of(
            combine_hashes([column.hashes for column in real])[is_filled],
            None if subjects is None else subjects[is_filled],
            # A subject's own columns are judged without the holdout, which may hold the same people.
            np.flatnonzero(is_filled) >= len(self.real) - (self.unseen_rows if subjects is None else 0),
            self.profile.policy.for_audit(),
        )
        about = " with ".join(names) if len(names) <= MAX_NAMED else f"{len(names)} columns from {names[0]}"
        if density is not None:
            known = replace(known, chance=max(known.chance, density))
        matches = known.match(*_with_decoys(synthetic, is_synthetic_filled))
        if matches is None:
            return
        yield known.share_of_synthetic(about, matches)
        # An honest batch that is large enough has every date and every amount. So for a single such column, the share
        # of the real values that come out says nothing.
        if density is None and (figure := known.share_of_real(about, matches)):
            yield figure

    @cached_property
    def _names(self) -> list[str]:
        """The table's own columns that are not public."""
        others = {*self.profile.from_parents, *self.profile.joined_columns, *self.profile.policy.public}
        return [name for name in self.profile.encoders if name not in others and name in self.synthetic.column_names]

    @cached_property
    def _search(self) -> SubjectSearch:
        """A new search for subjects in the real rows. It runs even if the config declares another subject, or none."""
        names = [
            name
            for name in self.profile.encoders
            if name not in self.profile.from_parents | self.profile.joined_columns
        ]
        rows = self.real.select(names)[: round(DiscoverySample.share(len(self.real), len(names)) * len(self.real))]
        discovery_sample = {name: rows[name].combine_chunks() for name in names}
        return SubjectSearch(
            discovery_sample, min(1, len(rows) / self.profile.rows), self.settings, self.profile.policy.for_audit()
        )

    @cached_property
    def _columns(self) -> list[dict[str, "_Column"]]:
        """The compared columns by name: those of the real rows, and those of the synthetic rows."""
        tables = self.real, self.synthetic
        return [{name: _Column(values.to_plain(rows[name])) for name in self._names} for rows in tables]


class Matches(NamedTuple):
    """The synthetic rows that equal a rare real combination, in one set of columns."""

    hashes: Ints  # of all synthetic rows that were compared
    hits: Ints  # for each row that matches, the position of its combination in `RealCombinations.index`
    chance: float  # the share of the rows that would match if they were honest


@dataclass(frozen=True)
class RealCombinations:
    """The different combinations that real rows have in one set of columns."""

    index: pd.Index  # the hashes of the combinations
    is_rare: Flags
    is_unseen: Flags  # it is rare, and only rows that the generator never saw have it
    chance: float  # that a new subject has one of the rare combinations, if they have none of the common ones
    subjects: int  # how many subjects `chance` was estimated from

    @staticmethod
    def of(hashes: Ints, subjects: Ints | None, is_unseen: Flags, policy: Policy) -> "RealCombinations":
        """Count the subjects of each combination, given the hash and the subject of each real row.

        Chance is estimated by leaving out each subject in turn, and looking for their combination among the others.
        """
        codes, distinct = pd.factorize(hashes)
        only_unseen = np.bincount(codes, ~is_unseen) == 0
        if subjects is not None:
            codes = codes[~pd.Index(mix(subjects, 0) + hashes).duplicated()]
        subject_counts = np.bincount(codes)
        others = subject_counts[codes] - 1
        others = others[~policy.allows(others, None)]
        chance, is_rare = np.count_nonzero(others) / max(len(others), 1), ~policy.allows(subject_counts, None)
        return RealCombinations(pd.Index(distinct), is_rare, is_rare & only_unseen, chance, len(others))

    def match(self, synthetic: Ints, *decoys: Ints) -> Matches | None:
        """Look up the hashes of the synthetic rows. Return None if a match in these columns identifies nobody."""
        positions = self.index.get_indexer(synthetic)
        chance = self._chance(positions, decoys)
        if max(chance, self.chance) > MAX_CHANCE or self.is_rare.sum() < MIN_ROWS:
            return None
        return Matches(synthetic, positions[_at(self.is_rare, positions)], chance)

    def share_of_synthetic(self, about: str, matches: Matches) -> Figure:
        """Return the figure for the share of the synthetic rows that equal a rare real combination."""
        rows = len(matches.hashes)
        # A synthetic person who matches does so in all of their rows, so those are not independent draws.
        return self._figure(about, len(matches.hits) / rows, matches.chance, rows / rows_per_subject(matches.hashes))

    def share_of_real(self, about: str, matches: Matches) -> Figure | None:
        """Return the figure for the share of the rare real combinations that some synthetic row has.

        Return None if the batch is so large that too many would come out by chance.
        """
        rows, rare = len(matches.hashes), int(self.is_rare.sum())
        found_by_chance = matches.chance * rows / rare
        if found_by_chance > MAX_CHANCE:
            return None
        found = len(np.unique(matches.hits)) / rare
        figure = self._figure(f"{about}, as a share of the real ones", found, found_by_chance, rare)
        # The error of the estimate of chance grows with the batch, as the estimate itself does.
        return figure.replace(error=math.hypot(figure.error, (2 * self.chance / self.subjects) ** 0.5 * rows / rare))

    def _chance(self, positions: Ints, decoys: tuple[Ints, ...]) -> float:
        """Return the share of the synthetic rows that would match if they were honest.

        It is the largest of several estimates, because each can miss a reason to match: one from the real subjects, one
        from each kind of decoy, and one from the combinations that only the holdout has.
        """
        estimates = [self.chance * (1 - _at(~self.is_rare, positions).mean())]
        estimates += [_at(self.is_rare, self.index.get_indexer(decoy)).mean() for decoy in decoys]
        if self.is_unseen.sum() >= MIN_ROWS:
            estimates.append(_at(self.is_unseen, positions).mean() * self.is_rare.sum() / self.is_unseen.sum())
        return float(max(estimates))

    def _figure(self, about: str, value: float, chance: float, draws: float) -> Figure:
        # Subjects match in pairs. One pair is added, so that finding none among few is not taken for certainty.
        variance = (chance + 2 / self.subjects) * (1 / draws + 2 / self.subjects) + (CHANCE_ERROR * chance) ** 2
        return Figure(name=NAME, about=about, value=value, real=chance, excess=value - chance, error=np.sqrt(variance))


def _at(flags: Flags, positions: Ints) -> Flags:
    """Return the flags at these positions. Position -1, a combination that no real row has, gives false."""
    return np.append(flags, False)[positions]


@dataclass(frozen=True)
class _Column:
    """One column of a table, with what several sets of columns need of it computed once."""

    array: pa.Array

    @cached_property
    def hashes(self) -> Ints:
        return hash_column(self.array)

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
    """Return which rows have at least two values in these columns, or have a value if there is only one column."""
    return np.sum([~column.is_null for column in columns], axis=0) >= min(2, len(columns))


def _with_decoys(columns: list[_Column], chosen: Flags) -> list[Ints]:
    """Return the hashes of the chosen rows, and then those of decoys that resemble them but cannot be copies.

    A decoy takes its finest column from another row. There are two kinds: from any row, and from a row that is close in
    that column. A single column has no decoys.
    """
    finest, hashes = max(columns, key=lambda column: column.distinct), [column.hashes for column in columns]
    order = finest.order[chosen[finest.order]]
    near = np.roll(order, math.ceil(len(order) * max(NEAR, 2 / finest.distinct)))
    donors = [order]
    if len(columns) > 1:
        donors += [np.random.default_rng(derive(NAME)).permutation(order), near]
    return [
        combine_hashes(
            [each[rows if column is finest else order] for column, each in zip(columns, hashes, strict=True)]
        )
        for rows in donors
    ]


def _without_repeats(sets: list[list[str]]) -> list[list[str]]:
    """Return the sets without repeats, whatever the order of the names within a set."""
    return list({frozenset(names): names for names in sets}.values())

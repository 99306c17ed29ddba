"""Finds the columns that repeat together, as a person's columns do in all of that person's rows.

Each varied column is tried as a *key*. Rows with the same key are compared with rows whose keys are merely neighbours
in sorted order. A column that agrees among the first and not among the second is an *attribute* of the key: it belongs
to the key for no reason that a model could learn, as a birth date belongs to a customer.

An *alias* is a column that could serve as the key by itself. A *fine* column is diverse enough to help single somebody
out, and a *coarse* one is not. coding.py defines *diversity*.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.privacy.coding import CodedColumn, diversity_of

MIN_KEY_DIVERSITY = 8  # a less diverse column is not tried as a key
MIN_FINE_DIVERSITY = 20  # the diversity from which a column helps to single somebody out
MAX_PAIRS = 4000  # the most pairs of rows that are compared for one key
MAX_COMPARISONS = 400_000  # the most pairs of rows times columns
MIN_REPEATS = 10  # how many different keys must repeat before anything is concluded from them
# How often an attribute may differ within a key, relative to how often it does between neighbours.
MAX_DISAGREEMENT = 0.25
MIN_ALIAS_SHARE = 0.7  # an attribute with this share of the key's diversity tells the same subjects apart
MIN_LIFT = 3  # an associated column agrees this many times as often within a key as between neighbouring keys
MAX_KEY_PARTS = 4  # the most columns in a composite key
MAX_STARTS = 12  # how many columns are tried as the first part of a composite key
MAX_FINE_COLUMNS = 6  # the most fine columns that a group lists
MAX_KEYS = 4000  # the most keys on which a group's columns are compared
MIN_FORMULA_FIT = 0.8  # a column counts as computed from others if they explain this share of the variance of its ranks


@dataclass(frozen=True)
class Group:
    """A key of one or more columns, and its attributes: the columns that are constant among the rows that share it."""

    key: list[CodedColumn]
    keys: Ints  # the code of each row's key, or -1 where the row has none
    attributes: list[CodedColumn]  # the most diverse first

    @cached_property
    def sizes(self) -> Ints:
        """The number of sampled rows that each key has."""
        sizes = np.bincount(self.keys[self.keys >= 0])
        return sizes[sizes > 0]

    @cached_property
    def diversity(self) -> float:
        return diversity_of(self.keys)

    @cached_property
    def first_rows(self) -> Ints:
        """The index of the first row of each key, for at most `MAX_KEYS` keys."""
        keys, first = np.unique(self.keys, return_index=True)
        return np.sort(first[keys >= 0])[:MAX_KEYS]

    @property
    def columns(self) -> list[CodedColumn]:
        """The key's columns, followed by the attributes."""
        return self.key + self.attributes

    @cached_property
    def aliases(self) -> list[CodedColumn]:
        """The columns that could each serve as the key, starting with the key itself if it is a single column.

        An attribute that has values in many more rows than the key is left out, because the key says nothing about
        those rows.
        """
        alike = [
            each
            for each in self.attributes
            if each.diversity >= MIN_ALIAS_SHARE * self.diversity
            and MIN_ALIAS_SHARE * np.count_nonzero(each.keys >= 0) <= self.sizes.sum()
        ]
        return self.key + alike if len(self.key) == 1 else alike

    @cached_property
    def fine(self) -> list[CodedColumn]:
        """The key's columns and the fine attributes, without attributes that are computed from an earlier column."""
        return finest(self.attributes, self.first_rows, self.key)

    @property
    def arbitrary_attributes(self) -> list[CodedColumn]:
        """The attributes, however coarse, that are not computed from the key's first column."""
        return [each for each in self.attributes if not _is_computed_from(each, self.key[0], self.first_rows)]


@dataclass(frozen=True)
class _Agreement:
    """For one key and each column, the share of pairs of rows that have the same value in that column."""

    same: Floats  # [columns]: for two rows with the same key
    near: Floats  # [columns]: for two rows with neighbouring keys
    repeats: int  # how many different keys the compared pairs have
    pairs: int  # how many pairs of rows with the same key were compared

    @staticmethod
    def of(keys: Ints, matrix: Ints) -> "_Agreement":
        """Measure the agreement for each row's `keys` in a `matrix` of codes, [rows, columns].

        Every key that repeats gets about equally many pairs, so that a few large groups do not decide.
        """
        # Sorting each key together with its row is several times faster than a stable argsort.
        order = np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys)))[np.count_nonzero(keys < 0) :] & 0xFFFFFFFF
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        sizes = np.diff(starts, append=len(order))
        groups = np.repeat(np.arange(len(sizes)), sizes)
        max_pairs = min(MAX_PAIRS, MAX_COMPARISONS // matrix.shape[1])
        ranks = np.arange(len(order)) - starts[groups]
        pairs_each = max(1, max_pairs // max(int(np.count_nonzero(sizes > 1)), 1))
        rows = np.flatnonzero((ranks > 0) & (ranks <= pairs_each))
        rows = rows[:: len(rows) // max_pairs + 1]
        others = (groups[rows] + 1) % max(len(sizes), 1)
        # Each chosen row is compared with the previous row of its key, and with a row of the next key.
        partners = rows - 1, starts[others] + ranks[rows] % sizes[others]
        same, near = ((matrix[order[rows]] == matrix[order[each]]).sum(0) / max(len(rows), 1) for each in partners)
        return _Agreement(same, near, len(np.unique(groups[rows])), len(rows))

    @property
    def is_constant(self) -> Flags:
        """For each column, whether it is nearly constant within a key although it differs between neighbouring keys."""
        differs = 1 - self.near
        has_evidence = (differs >= 0.1) & (differs * self.repeats >= 0.8 * MIN_REPEATS)
        return (1 - self.same <= MAX_DISAGREEMENT * differs) & has_evidence

    @property
    def is_associated(self) -> Flags:
        """For each column, whether it agrees clearly more often within a key than between neighbouring keys."""
        return (self.same >= MIN_LIFT * self.near) & ((self.same - self.near) * self.pairs >= 3 * MIN_REPEATS)


def finest(columns: list[CodedColumn], rows: Ints, first: Sequence[CodedColumn] = ()) -> list[CodedColumn]:
    """Return the columns in `first`, followed by the fine ones among `columns` with the most diverse first.

    A column is left out if, in these `rows`, it is computed from an earlier one.
    """
    found = list(first)
    fine = [each for each in columns if each.diversity >= MIN_FINE_DIVERSITY]
    rows = rows[:MAX_KEYS]
    for column in sorted(fine, key=lambda each: -each.diversity):
        if len(found) < MAX_FINE_COLUMNS and not any(_is_computed_from(column, other, rows) for other in found):
            found.append(column)
    return found


def find_groups(columns: list[CodedColumn]) -> list[Group]:
    """Return a group for each varied column, the most diverse first, and then the groups with composite keys."""
    keys = sorted((each for each in columns if each.diversity >= MIN_KEY_DIVERSITY), key=lambda each: -each.diversity)
    if not keys:
        return []
    matrix = np.stack([column.codes for column in columns], axis=1)
    agreements = {key.name: _Agreement.of(key.keys, matrix) for key in keys}
    groups = [_group([key], key.keys, agreements[key.name], columns) for key in keys]
    explained = {each.name for group in groups if len(group.fine) > 1 for each in group.columns}
    column_indices = {column.name: index for index, column in enumerate(columns)}
    candidates = [
        key for key in keys if key.name not in explained and not (key.is_calendar and not key.may_be_birth_date)
    ]
    return [*groups, *_composites(candidates, agreements, columns, matrix, column_indices)]


def _group(key: list[CodedColumn], keys: Ints, agreement: _Agreement, columns: list[CodedColumn]) -> Group:
    constant = [columns[index] for index in np.flatnonzero(agreement.is_constant)]
    attributes = [each for each in constant if not any(each is part for part in key)]
    return Group(key, keys, sorted(attributes, key=lambda each: -each.diversity))


def _composites(
    candidates: list[CodedColumn],
    agreements: dict[str, _Agreement],
    columns: list[CodedColumn],
    matrix: Ints,
    column_indices: dict[str, int],
) -> Iterator[Group]:
    """Yield the groups whose key takes several of the `candidates` together.

    A key starts as one column, and is extended by the column that agrees with it best until it determines something.
    """

    def are_associated(one: CodedColumn, other: CodedColumn) -> bool:
        pairs = (one, other), (other, one)
        return all(agreements[key.name].is_associated[column_indices[column.name]] for key, column in pairs)

    taken: set[str] = set()
    for start in candidates[:MAX_STARTS]:
        key, keys = [start], start.keys
        agreement = agreements[start.name]
        while len(key) < MAX_KEY_PARTS and start.name not in taken:
            options = [
                each for each in candidates if all(each is not part and are_associated(each, part) for part in key)
            ]
            if not options:
                break
            best = max(
                options, key=lambda each: (agreement.same - agreement.near)[column_indices[each.name]] * each.diversity
            )
            pairs = np.unique(best.codes.astype(np.int64) * (keys.max() + 1) + keys, return_inverse=True)[1]
            key = [*key, best]
            keys = np.where((keys < 0) | (best.keys < 0), -1, pairs)
            agreement = _Agreement.of(keys, matrix)
            group = _group(key, keys, agreement, columns)
            own = [
                each
                for each in group.attributes
                if each.name in agreements and all(are_associated(each, part) for part in key)
            ]
            has_evidence = own or (any(part.may_be_birth_date for part in key) and best.diversity >= MIN_FINE_DIVERSITY)
            if has_evidence and _are_unrelated([*key, *own[:1]], group.first_rows):
                taken |= {each.name for each in group.columns}
                yield group


def _are_unrelated(columns: list[CodedColumn], rows: Ints) -> bool:
    """Return whether no column says much about another in `rows`, which has one row for each subject.

    A person's attributes are unrelated in this sense, and the columns of a timetable are not.
    """
    matrix = np.stack([column.codes[rows] for column in columns], axis=1)
    has_birth_date = any(column.may_be_birth_date for column in columns)
    for one, other in combinations(range(len(columns)), 2):
        for key, column in (one, other), (other, one):
            by_chance = np.sum((np.bincount(matrix[:, column]) / len(rows)) ** 2)
            allowed = by_chance + 0.1 if has_birth_date else min(by_chance + 0.1, 2 * by_chance + 0.01)
            if _Agreement.of(matrix[:, key], matrix).same[column] > allowed:
                return False
    return _explained_variance(matrix) < MIN_FORMULA_FIT


def _explained_variance(matrix: Ints) -> float:
    """Return the largest share of one column's variance that a linear fit on the other columns explains."""
    centred = matrix - matrix.mean(0)
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    return float(1 - 1 / np.diag(np.linalg.inv(scaled.T @ scaled + 1e-6 * np.eye(matrix.shape[1]))).max())


def _is_computed_from(column: CodedColumn, source: CodedColumn, rows: Ints) -> bool:
    """Return whether, in these `rows`, a column rises or falls with `source` or repeats with one of its cycles."""
    own, theirs = column.codes[rows], source.codes[rows]
    if _explained_variance(np.c_[own, theirs]) >= 0.95:
        return True
    for cycle in source.cycles():
        agreement = _Agreement.of(cycle[theirs], own[:, None])
        if agreement.pairs >= MIN_REPEATS and (agreement.same[0] >= 0.9 or agreement.is_constant[0]):
            return True
    return False

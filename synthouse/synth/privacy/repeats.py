"""Finds the columns that repeat together, as a person's do in all of their rows.

Rows with the same key are compared with rows whose keys are merely neighbours. A column that agrees among the first and
not among the second belongs to the key for no reason that a model could learn, as a birth date belongs to a customer.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.privacy.coding import CodedColumn, breadth_of

FEWEST_VALUES = 8  # the breadth of a key
FINE = 20  # the breadth from which a column helps to single somebody out
MOST_PAIRS, MOST_COMPARISONS = 4000, 400_000
FEWEST_REPEATS = 10  # different keys that must repeat before anything follows from them
CHANGES = 0.25  # of the disagreement between neighbours, that may be left among rows with the same key
SAME_SUBJECT = 0.7  # an attribute with this share of the key's different values tells the same subjects apart
LIFT = 3  # how much more often than neighbours the parts of a composite key agree
MOST_PARTS, MOST_SEEDS = 4, 12
MOST_FINE, MOST_KEYS = 6, 4000  # the fine columns of a group that are listed, and the keys on which they are compared
FORMULA = 0.8  # the share of a column's variance in rank that others explain, if it is computed from them


@dataclass(frozen=True)
class Group:
    """A key, and the columns that are constant among the rows that share it."""

    key: list[CodedColumn]
    keys: Ints  # of each row; -1 where it has none
    attributes: list[CodedColumn]

    @cached_property
    def sizes(self) -> Ints:
        sizes = np.bincount(self.keys[self.keys >= 0])
        return sizes[sizes > 0]

    @cached_property
    def breadth(self) -> float:
        return breadth_of(self.keys)

    @cached_property
    def first_rows(self) -> Ints:
        """One row for each key, or for some of them if they are many."""
        keys, first = np.unique(self.keys, return_index=True)
        return np.sort(first[keys >= 0])[:MOST_KEYS]

    @property
    def columns(self) -> list[CodedColumn]:
        return self.key + self.attributes

    @cached_property
    def aliases(self) -> list[CodedColumn]:
        """The columns that could each serve as the key. A sparse key says nothing about a column's other rows."""
        alike = [
            each
            for each in self.attributes
            if each.breadth >= SAME_SUBJECT * self.breadth
            and SAME_SUBJECT * np.count_nonzero(each.keys >= 0) <= self.sizes.sum()
        ]
        return self.key * (len(self.key) == 1) + alike

    @cached_property
    def fine(self) -> list[CodedColumn]:
        """The key's columns and the varied attributes, less those that are computed from an earlier one."""
        return finest(self.attributes, self.first_rows, self.key)

    @property
    def arbitrary(self) -> list[CodedColumn]:
        """The attributes, however coarse, that are not computed from the key."""
        return [each for each in self.attributes if not _follows(each, self.key[0], self.first_rows)]


@dataclass(frozen=True)
class _Agreement:
    """For each column, how often two rows agree in it."""

    same: Floats  # if they have the same key
    near: Floats  # if their keys are neighbours
    repeats: int  # how many different keys the pairs have
    pairs: int

    @staticmethod
    def of(keys: Ints, matrix: Ints) -> "_Agreement":
        """Every key that repeats gets about as many pairs, so that a few large groups do not decide."""
        # Sorting each key together with its row is several times faster than a stable argsort.
        order = np.sort(keys.astype(np.int64) << 32 | np.arange(len(keys)))[np.count_nonzero(keys < 0) :] & 0xFFFFFFFF
        starts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        sizes = np.diff(starts, append=len(order))
        groups, most = np.repeat(np.arange(len(sizes)), sizes), min(MOST_PAIRS, MOST_COMPARISONS // matrix.shape[1])
        ranks = np.arange(len(order)) - starts[groups]
        pairs_each = max(1, most // max(int(np.count_nonzero(sizes > 1)), 1))
        rows = np.flatnonzero((ranks > 0) & (ranks <= pairs_each))
        rows = rows[:: len(rows) // most + 1]
        others = (groups[rows] + 1) % max(len(sizes), 1)
        partners = rows - 1, starts[others] + ranks[rows] % sizes[others]
        same, near = ((matrix[order[rows]] == matrix[order[each]]).sum(0) / max(len(rows), 1) for each in partners)
        return _Agreement(same, near, len(np.unique(groups[rows])), len(rows))

    @property
    def is_constant(self) -> Flags:
        differs = 1 - self.near
        return (
            (1 - self.same <= CHANGES * differs) & (differs >= 0.1) & (differs * self.repeats >= 0.8 * FEWEST_REPEATS)
        )

    @property
    def is_raised(self) -> Flags:
        return (self.same >= LIFT * self.near) & ((self.same - self.near) * self.pairs >= 3 * FEWEST_REPEATS)


def finest(columns: list[CodedColumn], rows: Ints, first: Sequence[CodedColumn] = ()) -> list[CodedColumn]:
    """`first`, and then the most varied columns, less those that are computed from an earlier one in these rows."""
    found = list(first)
    for column in sorted((each for each in columns if each.breadth >= FINE), key=lambda each: -each.breadth):
        if len(found) < MOST_FINE and not any(_follows(column, other, rows[:MOST_KEYS]) for other in found):
            found.append(column)
    return found


def find_groups(columns: list[CodedColumn]) -> list[Group]:
    """A group for each varied column, the finest first, and then those that only several columns together make."""
    keys = sorted((each for each in columns if each.breadth >= FEWEST_VALUES), key=lambda each: -each.breadth)
    if not keys:
        return []
    matrix = np.stack([column.codes for column in columns], axis=1)
    agreements = {key.name: _Agreement.of(key.keys, matrix) for key in keys}
    groups = [_group([key], key.keys, agreements[key.name], columns) for key in keys]
    explained = {each.name for group in groups if len(group.fine) > 1 for each in group.columns}
    places = {column.name: place for place, column in enumerate(columns)}
    free = [key for key in keys if key.name not in explained and not (key.is_calendar and not key.may_be_birth_date)]
    return [*groups, *_composites(free, agreements, columns, matrix, places)]


def _group(key: list[CodedColumn], keys: Ints, agreement: _Agreement, columns: list[CodedColumn]) -> Group:
    constant = [columns[place] for place in np.flatnonzero(agreement.is_constant)]
    attributes = [each for each in constant if not any(each is part for part in key)]
    return Group(key, keys, sorted(attributes, key=lambda each: -each.breadth))


def _composites(
    free: list[CodedColumn],
    agreements: dict[str, _Agreement],
    columns: list[CodedColumn],
    matrix: Ints,
    places: dict[str, int],
) -> Iterator[Group]:
    """A key grows by the column that agrees with it best, until it determines something."""

    def go_together(one: CodedColumn, other: CodedColumn) -> bool:
        pairs = (one, other), (other, one)
        return all(agreements[key.name].is_raised[places[column.name]] for key, column in pairs)

    taken: set[str] = set()
    for seed in free[:MOST_SEEDS]:
        key, keys, agreement = [seed], seed.keys, agreements[seed.name]
        while len(key) < MOST_PARTS and seed.name not in taken:
            options = [each for each in free if all(each is not part and go_together(each, part) for part in key)]
            if not options:
                break
            best = max(options, key=lambda each: (agreement.same - agreement.near)[places[each.name]] * each.breadth)
            pairs = np.unique(best.codes.astype(np.int64) * (keys.max() + 1) + keys, return_inverse=True)[1]
            key, keys = [*key, best], np.where((keys < 0) | (best.keys < 0), -1, pairs)
            agreement = _Agreement.of(keys, matrix)
            group = _group(key, keys, agreement, columns)
            own = [
                each
                for each in group.attributes
                if each.name in agreements and all(go_together(each, part) for part in key)
            ]
            has_evidence = own or (any(part.may_be_birth_date for part in key) and best.breadth >= FINE)
            if has_evidence and _are_unrelated([*key, *own[:1]], group.first_rows):
                taken |= {each.name for each in group.columns}
                yield group


def _are_unrelated(columns: list[CodedColumn], rows: Ints) -> bool:
    """Whether, with one row for each subject, no column tells much about another. Those of a timetable would."""
    matrix = np.stack([column.codes[rows] for column in columns], axis=1)
    has_birth_date = any(column.may_be_birth_date for column in columns)
    for one, other in combinations(range(len(columns)), 2):
        for key, column in (one, other), (other, one):
            by_chance = np.sum((np.bincount(matrix[:, column]) / len(rows)) ** 2)
            allowed = by_chance + 0.1 if has_birth_date else min(by_chance + 0.1, 2 * by_chance + 0.01)
            if _Agreement.of(matrix[:, key], matrix).same[column] > allowed:
                return False
    return _explained(matrix) < FORMULA


def _explained(matrix: Ints) -> float:
    """The largest share of one column's variance that a linear fit on the others explains."""
    centred = matrix - matrix.mean(0)
    scaled = centred / np.maximum(np.linalg.norm(centred, axis=0), 1e-9)
    return float(1 - 1 / np.diag(np.linalg.inv(scaled.T @ scaled + 1e-6 * np.eye(matrix.shape[1]))).max())


def _follows(column: CodedColumn, source: CodedColumn, rows: Ints) -> bool:
    """Whether a column rises or falls with another, or repeats with one of its cycles."""
    own, theirs = column.codes[rows], source.codes[rows]
    if _explained(np.c_[own, theirs]) >= 0.95:
        return True
    for cycle in source.cycles():
        agreement = _Agreement.of(cycle[theirs], own[:, None])
        if agreement.pairs >= FEWEST_REPEATS and (agreement.same[0] >= 0.9 or agreement.is_constant[0]):
            return True
    return False

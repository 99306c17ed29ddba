"""Looks in the probe for columns that are tied: dependencies, one-hot groups, and nulls that go together."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.rules.combinations import strength
from synthouse.synth.summaries.discovery_sample import together

LIKELY = 0.977  # on the probe; the whole table must then reach DEPENDENCY
PURE_KEYS = 0.9  # so that a few huge groups do not carry a dependency
LEFT_OVER = 0.1  # of the mistakes that are made without it
SURPRISE = 15  # this many rows would break a tie if the columns were independent
NEIGHBOURS = 1024
PAIR_ROWS = 8192
MOST_PAIRS = 1000
FEW_VALUES = 32
FEW_PAIRS, NEARLY_ALL = 1024, 0.998  # with more, two columns narrow down most others by chance


class Dependency(NamedTuple):
    columns: tuple[str, ...]  # of a dependency, the dependent comes last
    by_null: tuple[str, ...] = ()
    strength: float | None = None  # of a dependency


def dependencies(codes: dict[str, Ints]) -> Iterator[Dependency]:
    """On one column, the finest first, then on two that are needed together."""
    if len(codes) < 2:
        return
    names = sorted(codes, key=lambda name: -codes[name].max())
    matrix = np.stack([codes[name] for name in names], axis=1)
    by_chance = np.array([1 - np.sum((np.bincount(column) / len(column)) ** 2) for column in matrix.T])
    alone, derived = {}, set()
    for index, name in enumerate(names):
        alone[name], pairs = _disagreement(codes[name], matrix)
        for other in _suspects(alone[name], by_chance, pairs):
            if other != index and (share := _confirmed(codes[name], codes[names[other]])):
                derived.add((name, names[other]))
                yield Dependency((name, names[other]), strength=share)

    keys = [name for name in reversed(names) if codes[name].max() > 1]
    for one, two in islice(_nearest_first(keys), MOST_PAIRS):
        if {(one, two), (two, one)} & derived:
            continue
        rates, pairs = _disagreement(together(codes[one][:PAIR_ROWS], codes[two][:PAIR_ROWS]), matrix)
        for other in _suspects(rates, np.minimum(np.minimum(alone[one], alone[two]), by_chance), pairs):
            if {(one, names[other]), (two, names[other])} & derived:
                continue
            both = together(codes[one], codes[two])
            share = _confirmed(both, codes[names[other]])
            if share and (share >= NEARLY_ALL or both.max() < FEW_PAIRS):
                yield Dependency((one, two, names[other]), strength=share)


def _nearest_first(names: list[str]) -> Iterator[tuple[str, str]]:
    """Every pair, those of the coarsest columns first."""
    return ((earlier, later) for index, later in enumerate(names) for earlier in names[:index])


def _disagreement(keys: Ints, matrix: Ints) -> tuple[np.ndarray, int]:
    """For each column, how often two rows with the same key differ in it; and on how many such pairs."""
    order = np.argsort(keys, kind="stable")
    same = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    same = same[:: len(same) // NEIGHBOURS + 1]
    return (matrix[order[same]] != matrix[order[same + 1]]).sum(0) / max(len(same), 1), len(same)


def _suspects(rates: np.ndarray, otherwise: np.ndarray, pairs: int) -> Ints:
    return np.flatnonzero((rates <= np.minimum(0.08, 2 * LEFT_OVER * otherwise)) & (pairs * otherwise >= SURPRISE))


def _confirmed(keys: Ints, dependents: Ints) -> float | None:
    share, purity = strength(keys, dependents, np.ones(len(keys), int))
    guessed_wrong = 1 - np.bincount(dependents).max() / len(dependents)
    return share if share >= max(LIKELY, 1 - LEFT_OVER * guessed_wrong) and purity >= PURE_KEYS else None


def one_hot_groups(ones: dict[str, Flags]) -> Iterator[list[str]]:
    """Among columns of 0 and 1, in the table's order: groups in which no row has two ones."""
    left = list(ones)
    while left:
        group, taken = [], np.zeros(len(ones[left[0]]), bool)
        for name in left:
            if not (taken & ones[name]).any():
                group.append(name)
                taken |= ones[name]
            elif taken.all():
                break
        shares = np.array([ones[name].mean() for name in group])
        clashes = len(taken) * (shares.sum() ** 2 - np.sum(shares**2)) / 2
        is_group = np.count_nonzero(shares) > 1 and (taken.all() or clashes >= SURPRISE * len(group))
        if is_group:
            yield group
        left = [name for name in left[1:] if not (is_group and name in group)]


def null_ties(nulls: dict[str, Flags], codes: dict[str, Ints]) -> Iterator[Dependency]:
    """Wherever a column is never null, or always, given another's nulls or one of its few values."""
    if not nulls:
        return
    names, matrix = list(nulls), np.stack(list(nulls.values()), axis=1).astype(np.float32)
    given = [(name, nulls[name].astype(int), True) for name in names]
    given += [(name, column, False) for name, column in codes.items() if column.max() < FEW_VALUES]
    for name, column, by_null in given:
        rows = np.bincount(column)[:, None]
        null_rows = csr_array((np.ones(len(column), np.float32), (column, np.arange(len(column))))) @ matrix
        never = (null_rows == 0) & (rows * matrix.mean(0) >= SURPRISE)
        always = (null_rows == rows) & (rows * (1 - matrix.mean(0)) >= SURPRISE)
        for other in np.flatnonzero((never | always).any(0)):
            if names[other] != name:
                yield Dependency((name, names[other]), (name,) * by_null + (names[other],))

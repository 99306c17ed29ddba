"""Searches the discovery sample for dependencies, one-hot groups, and nulls that follow another column.

In a *dependency*, a key of one or two columns determines another column, the dependent. `measure_dependency` defines
its strength and purity. Every key is first screened cheaply against all columns at once, and only the columns that pass
are measured on the whole sample.

Here `codes` are dictionary codes, which number a column's distinct values from 0, and not an encoder's codes.
"""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.rules.combinations import measure_dependency
from synthouse.synth.summaries.discovery_sample import factorize_pairs

MIN_SAMPLE_STRENGTH = 0.977  # in the sample; the whole table must then reach `combinations.MIN_STRENGTH`
MIN_PURITY = 0.9  # the mean strength over the keys, so that a few huge groups cannot carry a dependency
MAX_ERROR_RATIO = 0.1  # the errors in guessing the dependent from the key, as a share of those made without the key
MIN_EVIDENCE_ROWS = 15  # a rule counts only if about this many rows would break it, were the columns independent
MAX_ROW_PAIRS = 1024  # pairs of rows with equal keys that the screening compares
PAIR_SCREENING_ROWS = 8192  # rows in which a key of two columns is screened
MAX_COLUMN_PAIRS = 1000  # keys of two columns that are tried
MAX_NULL_KEY_VALUES = 32  # only a column with at most this many values is tried as the cause of another's nulls
# A key of two columns with this many combinations narrows down most columns by chance, so it must be nearly exact.
MANY_KEY_VALUES = 1024
NEARLY_EXACT = 0.998


class Dependency(NamedTuple):
    """A key that determines a column's values, or only where that column is null."""

    columns: tuple[str, ...]  # the key columns, and then the dependent column
    by_null: tuple[str, ...] = ()  # those of which only the nulls count
    strength: float | None = None  # in the sample; None for a dependency of nulls


def find_dependencies(codes: dict[str, Ints]) -> Iterator[Dependency]:
    """Yield the dependencies whose key is one column, the finest keys first, and then those whose key needs two."""
    if len(codes) < 2:
        return
    names = sorted(codes, key=lambda name: -codes[name].max())
    matrix = np.stack([codes[name] for name in names], axis=1)
    # For each column, how often two random rows differ in it.
    by_chance = np.array([1 - np.sum((np.bincount(column) / len(column)) ** 2) for column in matrix.T])
    alone = {}  # by key: how often two rows with the same key differ in each column
    found = set()  # the pairs of key and dependent that were found
    for index, name in enumerate(names):
        alone[name], pairs = _disagreement(codes[name], matrix)
        for other in _screen(alone[name], by_chance, pairs):
            if other != index and (strength := _confirmed_strength(codes[name], codes[names[other]])):
                found.add((name, names[other]))
                yield Dependency((name, names[other]), strength=strength)

    keys = [name for name in reversed(names) if codes[name].max() > 1]  # the coarsest first
    for one, two in islice(_pairs(keys), MAX_COLUMN_PAIRS):
        if {(one, two), (two, one)} & found:
            continue
        head = factorize_pairs(codes[one][:PAIR_SCREENING_ROWS], codes[two][:PAIR_SCREENING_ROWS])
        rates, pairs = _disagreement(head, matrix)
        for other in _screen(rates, np.minimum(np.minimum(alone[one], alone[two]), by_chance), pairs):
            if {(one, names[other]), (two, names[other])} & found:
                continue
            both = factorize_pairs(codes[one], codes[two])
            strength = _confirmed_strength(both, codes[names[other]])
            if strength and (strength >= NEARLY_EXACT or both.max() < MANY_KEY_VALUES):
                yield Dependency((one, two, names[other]), strength=strength)


def _pairs(names: list[str]) -> Iterator[tuple[str, str]]:
    """Yield every pair of names, in an order that reaches each name only after all pairs of the names before it."""
    return ((earlier, later) for index, later in enumerate(names) for earlier in names[:index])


def _disagreement(keys: Ints, matrix: Ints) -> tuple[np.ndarray, int]:
    """Return how often two rows with the same key differ in each column, and how many pairs of rows were compared.

    `matrix` holds the codes as [rows, columns].
    """
    order = np.argsort(keys, kind="stable")
    same = np.flatnonzero(keys[order[1:]] == keys[order[:-1]])
    same = same[:: len(same) // MAX_ROW_PAIRS + 1]
    return (matrix[order[same]] != matrix[order[same + 1]]).sum(0) / max(len(same), 1), len(same)


def _screen(rates: np.ndarray, baseline: np.ndarray, pairs: int) -> Ints:
    """Return the indices of the columns whose `rates` of disagreement are low, and far below their `baseline`."""
    is_low = rates <= np.minimum(0.08, 2 * MAX_ERROR_RATIO * baseline)
    return np.flatnonzero(is_low & (pairs * baseline >= MIN_EVIDENCE_ROWS))


def _confirmed_strength(keys: Ints, dependents: Ints) -> float | None:
    """Return the dependency's strength in the whole sample, or None if it is too weak to propose."""
    strength, purity = measure_dependency(keys, dependents, np.ones(len(keys), int))
    guessed_wrong = 1 - np.bincount(dependents).max() / len(dependents)
    required = max(MIN_SAMPLE_STRENGTH, 1 - MAX_ERROR_RATIO * guessed_wrong)
    return strength if strength >= required and purity >= MIN_PURITY else None


def find_one_hot_groups(ones: dict[str, Flags]) -> Iterator[list[str]]:
    """Yield the groups of columns in which no row has two ones. `ones` has the binary columns, in the table's order."""
    left = list(ones)
    while left:
        group = []
        taken = np.zeros(len(ones[left[0]]), bool)  # the rows that have a 1 in the group
        for name in left:
            if not (taken & ones[name]).any():
                group.append(name)
                taken |= ones[name]
            elif taken.all():
                break
        shares = np.array([ones[name].mean() for name in group])
        # How many pairs of ones would share a row if the columns were independent.
        clashes = len(taken) * (shares.sum() ** 2 - np.sum(shares**2)) / 2
        is_group = np.count_nonzero(shares) > 1 and (taken.all() or clashes >= MIN_EVIDENCE_ROWS * len(group))
        if is_group:
            yield group
        left = [name for name in left[1:] if not (is_group and name in group)]


def find_null_dependencies(nulls: dict[str, Flags], codes: dict[str, Ints]) -> Iterator[Dependency]:
    """Yield a dependency wherever a column is never null, or always null, for some value of another column.

    The other column counts either by its own nulls, or by its values if it has few.
    """
    if not nulls:
        return
    names = list(nulls)
    matrix = np.stack(list(nulls.values()), axis=1).astype(np.float32)
    keys_to_try = [(name, nulls[name].astype(int), True) for name in names]
    keys_to_try += [(name, column, False) for name, column in codes.items() if column.max() < MAX_NULL_KEY_VALUES]
    for name, column, key_by_null in keys_to_try:
        rows = np.bincount(column)[:, None]
        # [values of the key, columns]: how many rows with each value are null in each column.
        null_rows = csr_array((np.ones(len(column), np.float32), (column, np.arange(len(column))))) @ matrix
        never = (null_rows == 0) & (rows * matrix.mean(0) >= MIN_EVIDENCE_ROWS)
        always = (null_rows == rows) & (rows * (1 - matrix.mean(0)) >= MIN_EVIDENCE_ROWS)
        for other in np.flatnonzero((never | always).any(0)):
            if names[other] != name:
                pair = name, names[other]
                yield Dependency(pair, by_null=pair if key_by_null else (names[other],))

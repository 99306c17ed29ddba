"""Finds each minority class's safe combinations, and draws new rows from them.

The combinations (see `grid`) that hold rows of the class and none of the majority class are ranked as in the paper. The
first (majority rows - the class's rows) / `split_num` of them are *safe*.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.errors import InputError
from synthouse.synth.oversampling.grid import Axis, Points, combinations

FALLBACK_SAFE = 5  # how many are safe if split_num would leave at most one


class Parameters(NamedTuple):
    """HTTE's two parameters, named as in `synthouse.htte.HTTE`."""

    intervals: int
    split_num: int


class NoRoomError(InputError):
    """Every combination that holds a row of some minority class also holds a row of the majority class."""


@dataclass(frozen=True)
class Regions:
    """The safe combinations of each minority class, each represented by the position of one row in it."""

    axes: list[Axis]
    safe: dict[int, Ints]  # by class, with the best combination first

    @staticmethod
    def of(points: Points, classes: Ints, wanted: Ints, parameters: Parameters, seed: int) -> "Regions":
        """Find the safe combinations of the `wanted` classes. `classes` numbers each row's class from 0."""
        axes = [Axis.of(numbers, parameters.intervals) for numbers in points.numbers]
        combination, sizes = combinations(points, axes), np.bincount(classes)
        _, first, counts = np.unique(combination * len(sizes) + classes, return_index=True, return_counts=True)
        # From here on, the arrays have one entry for each pair of a combination and a class that occurs.
        combination, pair_classes = combination[first], classes[first]
        entropies = np.bincount(combination, entr(counts / np.bincount(combination, counts)[combination])).astype(float)
        is_free = np.bincount(combination, pair_classes == sizes.argmax())[combination] == 0
        rng = np.random.default_rng(seed)
        safe: dict[int, Ints] = {}
        for minority in wanted.tolist():
            own = np.flatnonzero(is_free & (pair_classes == minority))
            if not len(own):
                raise NoRoomError(
                    f"HTTE cannot add rows to a minority class: with {parameters.intervals} intervals a column, each "
                    "of its combinations holds a majority row too. "
                    f"Try finer intervals, such as {4 * parameters.intervals}."
                )
            weights = counts[own] / sizes[minority] * np.log(len(points) / (counts[own] + 1))  # TF x IDF
            order = _ranked(entropies[combination[own]], weights, rng)
            limit = (sizes.max() - sizes[minority]) / parameters.split_num
            safe[minority] = first[own[order[: int(limit) if limit > 1 else FALLBACK_SAFE]]]
        return Regions(axes, safe)

    def pick(self, counts: Mapping[int, int], rng: np.random.Generator) -> Ints:
        """Pick `counts[class]` safe combinations of each class at random, and return the rows that represent them."""
        return np.concatenate([np.empty(0, int), *(rng.choice(self.safe[each], n) for each, n in counts.items())])

    def draw_near(self, points: Points, rng: np.random.Generator) -> Points:
        """Draw a new row in the combination of each of these rows."""
        numbers = np.empty_like(points.numbers)
        for index, axis in enumerate(self.axes):
            numbers[index] = axis.draw_near(points.numbers[index], rng)
        return Points(numbers, points.categories)


def _ranked(entropies: Floats, weights: Floats, rng: np.random.Generator) -> Ints:
    """Return the order of the combinations by the paper's value, entropy / weight, ascending.

    With one minority class that value is always 0. Ties go to the larger weight, and are then broken at random.
    """
    values = np.divide(entropies, weights, out=np.zeros(len(weights)), where=weights > 0)
    return np.lexsort((rng.random(len(weights)), -weights, values))

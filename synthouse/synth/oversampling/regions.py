"""HTTE's safe combinations, and the drawing of rows from them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import entr

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.errors import InputError
from synthouse.synth.oversampling.grid import Axis, Points, combinations

FEWEST_SAFE = 5  # where split_num would leave one or none


class Parameters(NamedTuple):
    intervals: int
    split_num: int


class NoRoomError(InputError):
    """A minority class has no combination to itself."""


@dataclass(frozen=True)
class Regions:
    axes: list[Axis]
    safe: dict[int, Ints]  # by class: a row of each of its safe combinations, the best first

    @staticmethod
    def of(points: Points, classes: Ints, wanted: Ints, parameters: Parameters, seed: int) -> "Regions":
        """`classes` count from 0, and `wanted` are those that will get rows."""
        axes = [Axis.of(numbers, parameters.intervals) for numbers in points.numbers]
        cells, sizes = combinations(points, axes), np.bincount(classes)
        _, first, counts = np.unique(cells * len(sizes) + classes, return_index=True, return_counts=True)
        cells, owners = cells[first], classes[first]  # from here on, of each pair of a combination and a class
        entropies = np.bincount(cells, entr(counts / np.bincount(cells, counts)[cells])).astype(float)
        is_free = np.bincount(cells, owners == sizes.argmax())[cells] == 0
        rng = np.random.default_rng(seed)
        safe: dict[int, Ints] = {}
        for minority in wanted.tolist():
            own = np.flatnonzero(is_free & (owners == minority))
            if not len(own):
                raise NoRoomError(
                    f"HTTE cannot add rows to a minority class: with {parameters.intervals} intervals a column, each "
                    "of its combinations holds a majority row too. "
                    f"Try finer intervals, such as {4 * parameters.intervals}."
                )
            weights = counts[own] / sizes[minority] * np.log(len(points) / (counts[own] + 1))  # TF x IDF
            order = _ranked(entropies[cells[own]], weights, rng)
            most = (sizes.max() - sizes[minority]) / parameters.split_num
            safe[minority] = first[own[order[: int(most) if most > 1 else FEWEST_SAFE]]]
        return Regions(axes, safe)

    def pick(self, counts: Mapping[int, int], rng: np.random.Generator) -> Ints:
        """So many rows of each class, each standing for a random safe combination."""
        return np.concatenate([np.empty(0, int), *(rng.choice(self.safe[each], n) for each, n in counts.items())])

    def draw_beside(self, points: Points, rng: np.random.Generator) -> Points:
        """For each row, a new one in its combination."""
        numbers = np.empty_like(points.numbers)
        for index, axis in enumerate(self.axes):
            numbers[index] = axis.draw_beside(points.numbers[index], rng)
        return Points(numbers, points.categories)


def _ranked(entropies: Floats, weights: Floats, rng: np.random.Generator) -> Ints:
    """By the paper's value. With one minority class that is always 0, so the weight decides, and then chance."""
    values = np.divide(entropies, weights, out=np.zeros(len(weights)), where=weights > 0)
    return np.lexsort((rng.random(len(weights)), -weights, values))

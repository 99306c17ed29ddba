"""HTTE inside a batch. It learns from the engine's rows and replaces codes, so rules and keys apply afterwards."""

from dataclasses import dataclass

import numpy as np

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns import Numeric
from synthouse.synth.columns.base import Codes, Column, RowSpan
from synthouse.synth.oversampling.grid import Points
from synthouse.synth.oversampling.regions import Regions
from synthouse.synth.sampling.strata import StratumNumbering, widths_of
from synthouse.synth.settings import RebalanceSettings

Generated = tuple[Codes, Ints]  # with what the engine was given


@dataclass(frozen=True)
class TopUp:
    """Of the rows that it learned from, it keeps one for each safe combination, sorted by stratum."""

    columns: list[Column]
    numbering: StratumNumbering
    place: int  # of the class among the given columns
    added: Floats  # of each class, the share of its rows that HTTE makes
    regions: Regions
    strata: Ints
    codes: Codes

    @staticmethod
    def fit(
        columns: list[Column],
        given: list[Column],
        rows: Generated,
        wanted_shares: Floats,
        asked: RebalanceSettings,
        seed: int,
    ) -> "TopUp":
        """`rows` have the source's shares. The engine goes on making a class at its rate beside the majority."""
        from synthouse.synth.oversampling.search import search  # a task that only generates needs no scikit-learn

        codes, bands = rows
        place = [column.name for column in given].index(asked.column)
        classes, numbering = bands[:, place], StratumNumbering(widths_of(given))
        sizes = np.bincount(classes, minlength=len(wanted_shares))
        natural = sizes / sizes.max() * wanted_shares[sizes.argmax()]
        wanted = np.flatnonzero((wanted_shares > natural) & (sizes > 0) & (sizes < sizes.max()))
        added = np.zeros(len(sizes))
        added[wanted] = 1 - natural[wanted] / wanted_shares[wanted]

        points = _as_points(columns, codes, np.delete(bands, place, axis=1).T)
        parameters = search(points, classes, wanted, asked.intervals, asked.split_num, seed)
        regions = Regions.of(points, classes, wanted, parameters, seed)
        safe = np.concatenate([np.empty(0, int), *regions.safe.values()])
        safe = safe[np.argsort(numbering.number(bands[safe]), kind="stable")]
        kept = Codes(codes.slots[:, safe], codes.ranks[:, safe])
        return TopUp(columns, numbering, place, added, regions, numbering.number(bands[safe]), kept)

    def apply(self, codes: Codes, bands: Ints, rng: np.random.Generator) -> Codes:
        """A row takes a safe combination of its own stratum. Where that has none, it stays the engine's."""
        first, stop = (np.searchsorted(self.strata, self.numbering.number(bands), side) for side in ("left", "right"))
        rows = np.flatnonzero((rng.random(len(bands)) < self.added[bands[:, self.place]]) & (first < stop))
        picked = rng.integers(first[rows], stop[rows])
        new = Codes(self.codes.slots[:, picked], self.codes.ranks[:, picked])
        drawn = self.regions.draw_beside(_as_points(self.columns, new, bands[rows].T), rng)
        continuous = (each for each in enumerate(self.columns) if isinstance(each[1], Numeric))
        for (index, column), numbers in zip(continuous, drawn.numbers, strict=True):
            assert isinstance(column, Numeric)
            moved = np.isfinite(numbers)
            new.slots[index, moved], new.ranks[index, moved] = column.encode(column.spell(numbers[moved]), rng)
        slots, ranks = codes.slots.copy(), codes.ranks.copy()
        slots[:, rows], ranks[:, rows] = new
        return Codes(slots, ranks)


def _as_points(columns: list[Column], codes: Codes, bands: Ints) -> Points:
    """A special value is a category, so that it comes back exactly."""
    numbers, categories, rows = [], list(bands), codes.slots.shape[1]
    for index, column in enumerate(columns):
        own = codes.column(index)
        if isinstance(column, Numeric):
            is_ordinary = column.ranked[own.slots]
            numbers.append(
                np.where(is_ordinary, column.measure(column.decode(own, RowSpan(np.arange(rows), rows, 0))), np.nan)
            )
            categories += [np.where(is_ordinary, 0, own.slots)] * (column.kind == "mixed")
        else:
            categories.append(column.locate(own)[0])
    return Points(
        np.reshape(numbers, (len(numbers), rows)), np.reshape(categories, (len(categories), rows)).astype(int)
    )

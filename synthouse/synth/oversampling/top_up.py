"""Applies HTTE to a generated batch, by replacing some of the engine's rows of the minority classes.

HTTE learns from generated rows and never from real ones. It replaces codes (see `columns.base`) before they are
decoded, so rules and keys apply to its rows as to any other.
"""

from dataclasses import dataclass

import numpy as np

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns import Numeric
from synthouse.synth.columns.base import Codes, Column, RowSpan
from synthouse.synth.oversampling.grid import Points
from synthouse.synth.oversampling.regions import Regions
from synthouse.synth.sampling.strata import StratumNumbering, widths_of
from synthouse.synth.settings import RebalanceSettings

Generated = tuple[Codes, Ints]  # generated codes, and the bands [rows, conditioning columns] that they were drawn for


@dataclass(frozen=True)
class TopUp:
    """HTTE, fitted for one batch. It keeps one generated row for each safe combination, sorted by stratum."""

    columns: list[Column]
    numbering: StratumNumbering
    class_column: int  # the position of the rebalanced column among the conditioning columns
    added: Floats  # for each class, the share of its rows that HTTE makes
    regions: Regions
    strata: Ints  # the stratum of each kept row, as `numbering` numbers it
    codes: Codes  # the kept rows

    @staticmethod
    def fit(
        columns: list[Column],
        conditioning_columns: list[Column],
        rows: Generated,
        wanted_shares: Floats,
        asked: RebalanceSettings,
        seed: int,
    ) -> "TopUp":
        """Fit HTTE on generated `rows` that have the source's shares of the classes.

        The engine goes on making each class at its natural ratio to the majority class, and HTTE makes the rest of that
        class's wanted share.
        """
        from synthouse.synth.oversampling.search import search  # a task that only generates needs no scikit-learn

        codes, bands = rows
        class_column = [column.name for column in conditioning_columns].index(asked.column)
        classes, numbering = bands[:, class_column], StratumNumbering(widths_of(conditioning_columns))
        sizes = np.bincount(classes, minlength=len(wanted_shares))
        natural = sizes / sizes.max() * wanted_shares[sizes.argmax()]
        wanted = np.flatnonzero((wanted_shares > natural) & (sizes > 0) & (sizes < sizes.max()))
        added = np.zeros(len(sizes))
        added[wanted] = 1 - natural[wanted] / wanted_shares[wanted]

        points = _as_points(columns, codes, np.delete(bands, class_column, axis=1).T)
        parameters = search(points, classes, wanted, asked.intervals, asked.split_num, seed)
        regions = Regions.of(points, classes, wanted, parameters, seed)
        safe = np.concatenate([np.empty(0, int), *regions.safe.values()])
        safe = safe[np.argsort(numbering.number(bands[safe]), kind="stable")]
        kept = Codes(codes.slots[:, safe], codes.ranks[:, safe])
        return TopUp(columns, numbering, class_column, added, regions, numbering.number(bands[safe]), kept)

    def apply(self, codes: Codes, bands: Ints, rng: np.random.Generator) -> Codes:
        """Return the codes with HTTE's share of each class replaced by new rows.

        A new row comes from a safe combination in the same stratum. If the stratum has none, the engine's row stays.
        """
        first, stop = (np.searchsorted(self.strata, self.numbering.number(bands), side) for side in ("left", "right"))
        rows = np.flatnonzero((rng.random(len(bands)) < self.added[bands[:, self.class_column]]) & (first < stop))
        picked = rng.integers(first[rows], stop[rows])
        new = Codes(self.codes.slots[:, picked], self.codes.ranks[:, picked])
        drawn = self.regions.draw_near(_as_points(self.columns, new, bands[rows].T), rng)
        continuous = (each for each in enumerate(self.columns) if isinstance(each[1], Numeric))
        for (index, column), numbers in zip(continuous, drawn.numbers, strict=True):
            assert isinstance(column, Numeric)
            moved = np.isfinite(numbers)
            new.slots[index, moved], new.ranks[index, moved] = column.encode(column.from_numbers(numbers[moved]), rng)
        slots, ranks = codes.slots.copy(), codes.ranks.copy()
        slots[:, rows], ranks[:, rows] = new
        return Codes(slots, ranks)


def _as_points(columns: list[Column], codes: Codes, bands: Ints) -> Points:
    """Turn codes and bands [conditioning columns, rows] into HTTE's points.

    A numeric column's special value becomes a category, so that it comes back exactly.
    """
    rows = codes.slots.shape[1]
    numbers, categories = [], list(bands)
    for index, column in enumerate(columns):
        own = codes.column(index)
        if isinstance(column, Numeric):
            is_ordinary = column.ranked[own.slots]
            numbers.append(
                np.where(is_ordinary, column.to_numbers(column.decode(own, RowSpan(np.arange(rows), rows, 0))), np.nan)
            )
            if column.kind == "mixed":
                categories.append(np.where(is_ordinary, 0, own.slots))
        else:
            categories.append(column.to_pieces(own)[0])
    return Points(
        np.reshape(numbers, (len(numbers), rows)), np.reshape(categories, (len(categories), rows)).astype(int)
    )

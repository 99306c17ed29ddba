"""The rule that a latitude and a longitude lie where the source's points are.

The globe is cut into a quadtree. A *cell* is split as long as most of its points lie in quarters that have enough
subjects, so no stored number is anybody's position. The engine draws the longitude given the latitude or the other way
round, which it does only roughly. A point that then lies in no cell is moved to a random spot in a cell nearby.
"""

from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import Numeric
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.tuples import Tuples
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Evidence, Rule, replace_rows
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.subject_counts import RowSubjects

SPAN = 720  # the root cell's side in degrees; it begins at -360, because longitudes may also run from 0 to 360
MAX_DEPTH = 19  # such a cell is about 150 metres high, which still holds many homes
MIN_SPLIT_SHARE = 0.6  # of a cell's points; the others are left out
MAX_CELLS = 4000
NEARBY_CELLS = 12  # among which a point is moved


class Location(Rule):
    holds_once_applied = True

    kind: Literal["location"] = "location"
    latitude: str
    longitude: str
    depth: int  # of the smallest cells
    cells: list[tuple[float, float, int, float]] = []  # each one's centre, depth and share, in Z-order  # noqa: RUF012

    @property
    def name(self) -> str:
        return f"location by {self.latitude} and {self.longitude}"

    @property
    def reads(self) -> list[str]:
        return [self.latitude, self.longitude]

    def describe(self) -> str:
        return f"found; {len(self.cells):,} cells"

    def helper_values(self, columns: Columns, encoders: Encoders) -> Columns:
        """Return the smallest cell of each point, for the verifying pass to count. No engine learns it."""
        is_point, points = self._points(columns, encoders)
        parts = [pa.array(each, mask=~is_point) for each in centres_of(points, self.depth).T]
        return {f"[{self.name}]": pa.StructArray.from_arrays(parts, self.reads)}

    def summarise_helper(self, array: pa.Array, subjects: RowSubjects | None) -> Any:
        return Tuples.of(array, subjects)

    def fit(self, evidence: Evidence, encoders: Encoders, settings: TableSettings, policy: Policy) -> Self | None:
        tuples: Tuples = evidence.summaries[f"[{self.name}]"]
        points = np.column_stack([values.to_numbers(part) for part in tuples.values.flatten()])
        is_point, points = ~np.isnan(points[:, 0]), np.nan_to_num(points)
        depths = self._depths(tuples, points, is_point, policy.for_columns(*self.reads))
        rows = np.flatnonzero(depths > 0)
        _, first, cells = np.unique(_first_codes(points[rows], depths[rows]), return_index=True, return_inverse=True)
        counts, rows = np.bincount(cells, tuples.counts[rows]), rows[first]
        columns = *centres_of(points[rows], depths[rows, None]).T, depths[rows], counts / (counts.sum() or 1)
        return (
            self.replace(cells=list(zip(*(each.tolist() for each in columns), strict=True))) if len(rows) > 1 else None
        )

    def apply(self, draft: DraftRows) -> None:
        (is_point, points), (centres, depths, _) = self._points(draft.columns, draft.encoders), self._cells
        starts = _first_codes(centres, depths)
        before = (np.searchsorted(starts, _codes(points), side="right") - 1).clip(0)
        is_stray = is_point & (_first_codes(points, depths[before]) != starts[before])
        if not is_stray.any():
            return
        cells = self._nearby(points[is_stray], draft.rng)
        for axis, name in enumerate(self.reads):
            encoder, halves = draft.encoders[name], SPAN / 2.0 ** (1 + depths[cells])
            assert isinstance(encoder, Numeric)
            degrees = centres[cells, axis] + halves * draft.rng.uniform(-1, 1, len(cells))
            moved = encoder.nearest(degrees / values.real_unit(encoder.field.type))
            draft.columns[name] = replace_rows(draft.columns[name], is_stray, moved)

    @cached_property
    def _cells(self) -> tuple[Floats, Ints, Floats]:
        """The cells' centres [cells, 2], depths and shares."""
        table = np.array(self.cells)
        return table[:, :2], table[:, 2].astype(np.int64), table[:, 3]

    def _points(self, columns: Columns, encoders: Encoders) -> tuple[Flags, Floats]:
        """Return which rows are points, and not nulls or placeholders such as (0, 0), and their degrees [rows, 2]."""
        is_point = np.logical_and(*(encoders[name].ordinary(columns[name]) for name in self.reads))
        return is_point, np.column_stack([np.where(is_point, values.to_comparable(columns[x]), 0) for x in self.reads])

    def _nearby(self, points: Floats, rng: np.random.Generator) -> Ints:
        """Choose one of the nearest cells for each point, by their shares.

        Distances are measured in ranks, because the engine's errors are small in ranks and not in degrees.
        """
        from scipy.spatial import KDTree  # slow to import, and few tables have locations

        centres, _, shares = self._cells

        def ranks(degrees: Floats) -> Floats:
            orders = np.argsort(centres, axis=0).T
            return np.column_stack(
                [np.interp(degrees[:, x], centres[o, x], shares[o].cumsum()) for x, o in enumerate(orders)]
            )

        distances, cells = KDTree(ranks(centres)).query(ranks(points), min(NEARBY_CELLS, len(shares)))
        totals = (shares[cells] / (distances + 1 / len(shares)) ** 2).cumsum(1)
        return cells[np.arange(len(cells)), (totals < rng.random((len(cells), 1)) * totals[:, -1:]).sum(1)]

    def _depths(self, tuples: Tuples, points: Floats, is_point: Flags, policy: Policy) -> Ints:
        """Return the depth of the cell that each counted point lies in, or -1 if it is left out."""
        counts, depths = tuples.counts * is_point, np.full(len(points), -1)
        codes, parents, is_open = _codes(points), np.zeros(len(points), np.int64), is_point
        for depth in range(1, self.depth + 1):
            cells = np.unique(np.where(is_point, codes >> 2 * (MAX_DEPTH - depth), -1), return_inverse=True)[1]
            rows = np.bincount(cells, counts).astype(np.int64)
            is_allowed = policy.allows(rows, tuples.subjects and tuples.subjects.regrouped(cells, len(rows)))
            is_kept = (is_allowed & (rows >= counts.sum() / MAX_CELLS))[cells]
            is_split = np.bincount(parents, counts * is_kept) >= MIN_SPLIT_SHARE * np.bincount(parents, counts)
            depths[is_open & ~is_split[parents]] = depth - 1
            parents, is_open = cells, is_open & is_split[parents] & is_kept
        depths[is_open] = self.depth
        return depths


def centres_of(points: Floats, depth: int | Ints) -> Floats:
    """Return the centre of the cell of this depth that each point [points, 2] lies in."""
    size = SPAN / 2.0**depth
    return ((points + SPAN / 2) // size + 0.5) * size - SPAN / 2


def _codes(points: Floats) -> Ints:
    """Number the smallest cells by interleaving the bits of their row and column, which is their Z-order."""
    cells, codes = ((points + SPAN / 2) // (SPAN / 2**MAX_DEPTH)).astype(np.int64), np.zeros(len(points), np.int64)
    for bit in range(MAX_DEPTH):
        codes |= (cells[:, 0] >> bit & 1) << (2 * bit + 1) | (cells[:, 1] >> bit & 1) << (2 * bit)
    return codes


def _first_codes(points: Floats, depths: Ints) -> Ints:
    """Return the lowest code within the cell of each point, at these depths."""
    shifts = 2 * (MAX_DEPTH - depths)
    return _codes(points) >> shifts << shifts

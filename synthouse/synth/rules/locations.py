"""The rule that draws a latitude and a longitude together, within the places where the source's points lie.

The globe is cut into a quadtree. A *cell* is split as long as most of its points lie in quarters that have enough
subjects. The engine draws a cell, and the point is uniform within it, so no stored number is anybody's position.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import Numeric
from synthouse.synth.columns.base import Column
from synthouse.synth.columns.joint import Joint, Member
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.tuples import Tuples
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Evidence, Rule
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.subject_counts import RowSubjects

SPAN = 720  # the root cell's side in degrees; it begins at -360, because longitudes may also run from 0 to 360
MAX_DEPTH = 19  # such a cell is about 150 metres high, which still holds many homes
MIN_SPLIT_SHARE = 0.6  # of a cell's points; the others count towards the nearest cell that is kept
MAX_CELLS = 4000
MAX_REGIONS, MIN_REGION_ROWS = 256, 40  # the engine chooses among regions of neighbouring cells


class Location(Rule):
    holds_once_applied = True

    kind: Literal["location"] = "location"
    latitude: str
    longitude: str
    depth: int  # of the smallest cells
    # A piece is the centre of a cell, or a pair that is no point, such as nulls or (0, 0). None until fitted.
    places: Joint | None = None
    depths: list[int] = []  # of the first pieces, which are the cells  # noqa: RUF012

    @property
    def name(self) -> str:
        return f"location by {self.latitude} and {self.longitude}"

    @property
    def reads(self) -> list[str]:
        return [self.latitude, self.longitude]

    @property
    def makes(self) -> list[str]:
        return self.reads

    @property
    def helpers(self) -> Sequence[Column]:
        return [self.places] if self.places else []

    def describe(self) -> str:
        return f"found; {len(self.depths):,} cells"

    def helper_values(self, columns: Columns, encoders: Encoders) -> Columns:
        """Return the centre of each point's cell, which is one of the smallest until the rule is fitted."""
        is_point = np.logical_and(*(encoders[name].ordinary(columns[name]) for name in self.reads))
        points = np.column_stack([np.where(is_point, values.to_comparable(columns[x]), 0) for x in self.reads])
        centres = centres_of(points, self.depth)
        centres = (
            self._centres[_nearest_cells(centres, self._centres, np.array(self.depths))] if self.places else centres
        )
        parts = [
            pc.if_else(is_point, centres[:, axis], columns[x].cast(pa.float64())) for axis, x in enumerate(self.reads)
        ]
        fields = [*self.reads] if self.places else [*self.reads, f"[{self.name}]"]
        return {f"[{self.name}]": pa.StructArray.from_arrays([*parts, pa.array(is_point)][: len(fields)], fields)}

    def summarise_helper(self, array: pa.Array, subjects: RowSubjects | None) -> Any:
        return Tuples.of(array, subjects)

    def fit(self, evidence: Evidence, encoders: Encoders, settings: TableSettings, policy: Policy) -> Self | None:
        tuples: Tuples = evidence.summaries[f"[{self.name}]"]
        policy, (*parts, flags) = policy.for_columns(*self.reads), tuples.values.flatten()
        is_point = flags.to_numpy(zero_copy_only=False)
        points = np.column_stack([np.where(is_point, values.to_numbers(part), 0) for part in parts])
        centres, depths = self._cells(tuples, points, is_point, policy)
        if len(depths) < 2:
            return None
        counts = np.bincount(_nearest_cells(points[is_point], centres, depths), tuples.counts[is_point])
        regions = min(MAX_REGIONS, 1 + min(tuples.rows, settings.sample.rows) // MIN_REGION_ROWS)
        slots = np.unique((counts.cumsum() - counts / 2) / counts.sum() * regions // 1, return_inverse=True)[1]
        others = ~is_point & tuples.allowed(policy)
        shares, members = np.r_[counts, tuples.counts[others]], []
        for axis, (name, part) in enumerate(zip(self.reads, parts, strict=True)):
            own = pa.concat_arrays([pa.array(centres[:, axis]), part.filter(others)]).dictionary_encode("encode")
            field = pa.field(name, pa.float64())
            members.append(Member(field=field, values=values.to_json(own.dictionary), picks=own.indices.to_pylist()))
        places = Joint(
            field=pa.field(f"[{self.name}]", pa.int64()),
            shares=(shares / shares.sum()).tolist(),
            slots=[*slots.tolist(), *range(slots[-1] + 1, slots[-1] + 1 + np.count_nonzero(others))],
            parts=members,
        )
        return self.replace(places=places, depths=depths.tolist())

    def apply(self, draft: DraftRows) -> None:
        assert self.places is not None
        pieces = draft.columns[self.places.name].to_numpy()
        is_point, halves = (
            pieces < len(self.depths),
            SPAN / 2 ** (1.0 + np.array(self.depths).take(pieces, mode="clip")),
        )
        for name, part in zip(self.reads, self.places.parts, strict=True):
            encoder, stored = draft.encoders[name], part.typed.take(pieces)
            assert isinstance(encoder, Numeric)
            unit, centres = values.real_unit(encoder.field.type), stored.fill_null(0).to_numpy()
            low, high = (((centres + side * halves) / unit).clip(*encoder.ordinary_range) for side in (-1, 1))
            numbers = np.where(is_point, low + draft.rng.random(len(pieces)) * (high - low), centres / unit)
            draft.columns[name] = values.with_nulls(encoder.from_numbers(numbers), values.nulls(stored))

    @cached_property
    def _centres(self) -> Floats:
        assert self.places is not None
        return np.column_stack([values.to_numbers(part.typed) for part in self.places.parts])[: len(self.depths)]

    def _cells(self, tuples: Tuples, points: Floats, is_point: Flags, policy: Policy) -> tuple[Floats, Ints]:
        """Return the centres and depths of the cells, in an order that keeps neighbours together."""
        counts, depths = tuples.counts * is_point, np.full(len(points), -1)
        codes, parents, is_open = _codes(points, self.depth), np.zeros(len(points), np.int64), is_point
        for depth in range(1, self.depth + 1):
            cells = np.unique(np.where(is_point, codes >> 2 * (self.depth - depth), -1), return_inverse=True)[1]
            rows = np.bincount(cells, counts).astype(np.int64)
            is_allowed = policy.allows(rows, tuples.subjects and tuples.subjects.regrouped(cells, len(rows)))
            is_kept = (is_allowed & (rows >= counts.sum() / MAX_CELLS))[cells]
            is_split = np.bincount(parents, counts * is_kept) >= MIN_SPLIT_SHARE * np.bincount(parents, counts)
            depths[is_open & ~is_split[parents]] = depth - 1
            parents, is_open = cells, is_open & is_split[parents] & is_kept
        depths[is_open] = self.depth
        rows = np.flatnonzero(depths > 0)
        shifts = 2 * (self.depth - depths[rows])
        rows = rows[np.unique(codes[rows] >> shifts << shifts, return_index=True)[1]]
        return centres_of(points[rows], depths[rows, None]), depths[rows]


def centres_of(points: Floats, depth: int | Ints) -> Floats:
    """Return the centre of the cell of this depth that each point [points, 2] lies in."""
    size = SPAN / 2.0**depth
    return ((points + SPAN / 2) // size + 0.5) * size - SPAN / 2


def _codes(points: Floats, depth: int) -> Ints:
    """Number the cells of one depth by interleaving the bits of their row and column, which is their Z-order."""
    cells, codes = ((points + SPAN / 2) // (SPAN / 2**depth)).astype(np.int64), np.zeros(len(points), np.int64)
    for bit in range(depth):
        codes |= (cells[:, 0] >> bit & 1) << (2 * bit + 1) | (cells[:, 1] >> bit & 1) << (2 * bit)
    return codes


def _nearest_cells(points: Floats, centres: Floats, depths: Ints) -> Ints:
    """Return the cell that each point lies in, or else the one with the nearest centre. The cells are in Z-order."""
    from scipy.spatial import KDTree  # slow to import, and few tables have locations

    shifts, codes = 2 * (MAX_DEPTH - depths), _codes(points, MAX_DEPTH)
    starts = _codes(centres, MAX_DEPTH) >> shifts << shifts
    cells = (np.searchsorted(starts, codes, side="right") - 1).clip(0)
    is_outside = codes >> shifts[cells] != starts[cells] >> shifts[cells]
    cells[is_outside] = KDTree(centres).query(points[is_outside])[1]
    return cells

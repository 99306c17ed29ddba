"""Pairs of numbers or times: one is never below the other, or follows it closely."""

from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import Numeric
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.rules.base import Columns, DraftRows, Evidence, Pattern, Plans, Rule, replaced
from synthouse.synth.settings import TableSettings


class Ordering(Rule):
    """A value on the wrong side gives way to the nearest right one that its column has in the batch."""

    kind: Literal["ordering"] = "ordering"
    low: str
    high: str
    strict: bool = False
    of_times: bool
    moves: str | None  # None if both are set by others
    is_bound: bool = False  # by a parent's value, which drawing again would not change

    @property
    def name(self) -> str:
        return f"{self.high} {'>' if self.strict and self.declared else '>='} {self.low}"

    @property
    def reads(self) -> list[str]:
        return [self.low, self.high]

    @property
    def answers_for(self) -> list[str]:
        return [self.moves] if self.moves and self.is_bound else []

    @property
    def tolerance(self) -> float:
        """Clocks and typists make a few mistakes. Numbers that nearly always lie in order may just be correlated."""
        return 0.001 if self.of_times else 0

    def holds(self, columns: Columns) -> Flags:
        return ~self._compare(columns, "less_equal" if self.strict else "less")

    def breaches(self, columns: Columns) -> Ints:
        return np.r_[super().breaches(columns), np.count_nonzero(self._compare(columns, "equal"))]

    def settle(self, evidence: Evidence, plans: Plans, settings: TableSettings, policy: Policy) -> Self | None:
        settled = super().settle(evidence, plans, settings, policy)
        return settled and settled.replace(strict=self.strict or not (self.declared or evidence.breaches[1]))

    def apply(self, draft: DraftRows) -> None:
        wrong = ~self.holds(draft.columns)
        if self.moves is None or not wrong.any():
            return
        sign, other = (1, self.low) if self.moves == self.high else (-1, self.high)
        own, array = sign * values.on_line(draft.columns[self.moves]), draft.columns[self.moves]
        order = np.argsort(own, kind="stable")[: np.count_nonzero(~np.isnan(own))]
        bounds = sign * values.on_line(draft.columns[other])[wrong]
        nearest = np.searchsorted(own[order], bounds, "right" if self.strict else "left").clip(max=len(order) - 1)
        draft.columns[self.moves] = replaced(array, wrong, array.take(order[nearest]))
        if self.is_bound and (wrong := ~self.holds(draft.columns)).any():
            beyond = self._just_beyond(draft.columns[other].filter(wrong), array.type, sign)
            draft.columns[self.moves] = replaced(draft.columns[self.moves], wrong, beyond)

    def _just_beyond(self, bounds: pa.Array, type: pa.DataType, sign: int) -> pa.Array:
        """For a parent that lies beyond all children of the batch: its own value, or the next whole unit or second."""
        if bounds.type == type and not self.strict:
            return bounds
        plain = values.plain_type(type)
        unit = values.on_line(values.from_plain(pa.array([1]).cast(plain), type))[0]
        step = max(unit, 1) if values.is_date(type) else unit
        steps = sign * (np.floor(sign * values.on_line(bounds) / step + 1e-6) + 1)
        return values.from_plain(pa.array(steps * round(step / unit)).cast(plain, safe=False), type)

    def _compare(self, columns: Columns, function: str) -> Flags:
        """Of high with low. False where either is null or NaN."""
        pair = columns[self.high], columns[self.low]
        arrays = list(map(values.to_plain if pair[0].type == pair[1].type else values.on_line, pair))
        return pc.call_function(function, list(map(pa.array, arrays))).fill_null(False).to_numpy(zero_copy_only=False)


class Gap(Pattern):
    """An engine draws a time to within a bin, which can be weeks wide, but a gap of minutes to within seconds."""

    kind: Literal["gap"] = "gap"
    column: str
    base: str

    @property
    def name(self) -> str:
        return f"gap from {self.base} to {self.column}"

    @property
    def reads(self) -> list[str]:
        return [self.column, self.base]

    def observe(self, columns: Columns, plans: Plans) -> Columns:
        gaps = pc.subtract(values.to_plain(columns[self.column]), values.to_plain(columns[self.base]))
        return {f"[{self.name}]": values.with_nulls(gaps, ~self._rows(columns, plans))}

    def apply(self, draft: DraftRows) -> None:
        columns, plan, rows = draft.columns, draft.plans[self.column], self._rows(draft.columns, draft.plans)
        assert isinstance(plan, Numeric)
        base, gaps = (values.to_numbers(values.to_plain(columns[name]))[rows] for name in (self.base, f"[{self.name}]"))
        columns[self.column] = replaced(columns[self.column], rows, plan.nearest(base + gaps))

    def _rows(self, columns: Columns, plans: Plans) -> Flags:
        return np.logical_and(*(plans[name].ordinary(columns[name]) for name in self.reads))

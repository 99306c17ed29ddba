"""Rules for two numeric or time columns: one is never below the other, or follows it closely."""

from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import Numeric
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Evidence, Pattern, replace_rows
from synthouse.synth.rules.exceptions import EXCEPTION, Breakable
from synthouse.synth.settings import TableSettings

ROUNDS_IN_RANGE = 3  # how often a row is drawn before its time may leave its column's range to follow a parent's
MAX_EXCEPTIONS = 0.025  # the share of the rows that may be exceptions


class Ordering(Breakable):
    """The rule that `high` is never below `low`.

    A value on the wrong side is replaced by the nearest valid value that its column has in another drawn row.
    """

    kind: Literal["ordering"] = "ordering"
    low: str
    high: str
    strict: bool = False  # the two may not be equal either
    of_times: bool  # the columns hold dates or times
    moves: str | None  # the column that `apply` corrects; None if neither may change, so that rows are drawn again
    has_parent_bound: bool = False  # one of the columns is a parent's value, which drawing again would not change

    @property
    def name(self) -> str:
        return f"{self.high} {'>' if self.strict and self.declared else '>='} {self.low}"

    @property
    def reads(self) -> list[str]:
        return [self.low, self.high]

    @property
    def unchecked_columns(self) -> list[str]:
        return [self.moves] if self.moves and self.has_parent_bound else []

    @property
    def tolerance(self) -> float:
        """The share of rows that may be out of order.

        Where exceptions cannot be generated, only the few mistakes that clocks and typists make in times are allowed.
        """
        return MAX_EXCEPTIONS if self._may_have_exceptions else 0.001 if self.of_times else 0

    @property
    def _may_have_exceptions(self) -> bool:
        return self.moves is not None and not (self.declared or self.has_parent_bound)

    def helper_values(self, columns: Columns, encoders: Encoders) -> Columns:
        if not self._may_have_exceptions:
            return {}
        is_null = values.nulls(columns[self.low]) | values.nulls(columns[self.high])
        return {self.deviations_name: pa.array(EXCEPTION * self._compare(columns, "less"), mask=is_null)}

    def holds(self, columns: Columns) -> Flags:
        return ~self._compare(columns, "less_equal" if self.strict else "less")

    def count_violations(self, columns: Columns) -> Ints:
        """Count the rows that break the rule, and then the rows in which the two columns are equal."""
        return np.r_[super().count_violations(columns), np.count_nonzero(self._compare(columns, "equal"))]

    def fit(self, evidence: Evidence, encoders: Encoders, settings: TableSettings, policy: Policy) -> Self | None:
        """Fit as usual, and make a found ordering strict if its columns are never equal in the source."""
        fitted = super().fit(evidence, encoders, settings, policy)
        deviations = self.fit_deviations(evidence, policy) if self._may_have_exceptions else None
        return fitted and fitted.replace(
            strict=self.strict or not (self.declared or evidence.violations[1]),
            deviations=deviations if deviations and deviations.kind != "constant" else None,
        )

    def apply(self, draft: DraftRows) -> None:
        if self.moves is None:
            return
        sign, other = (1, self.low) if self.moves == self.high else (-1, self.high)
        array, holds = draft.columns[self.moves], self.holds(draft.columns)
        is_exception = self.drawn_deviations(draft.columns) == EXCEPTION
        array = _moved_beyond(array, draft.columns[other], ~holds & ~is_exception, sign, self.strict)
        draft.columns[self.moves] = _moved_beyond(array, draft.columns[other], holds & is_exception, -sign, True)
        if self.has_parent_bound and (wrong := ~self.holds(draft.columns)).any():
            beyond = self._just_beyond(draft.columns[other].filter(wrong), array.type, sign)
            encoder = draft.encoders[self.moves]
            if self.of_times and isinstance(encoder, Numeric) and draft.round_number < ROUNDS_IN_RANGE:
                wrong[wrong] = is_in_range = encoder.admits(beyond)  # the others may yet get another parent
                beyond = beyond.filter(is_in_range)
            draft.columns[self.moves] = replace_rows(draft.columns[self.moves], wrong, beyond)

    def _just_beyond(self, bounds: pa.Array, type: pa.DataType, sign: int) -> pa.Array:
        """Return valid values for rows whose parent's value, in `bounds`, lies beyond all drawn values.

        Each is the bound itself if the types are equal and the rule is not strict, and otherwise the next whole unit or
        second.
        """
        if bounds.type == type and not self.strict:
            return bounds
        plain = values.plain_type(type)
        unit = values.to_comparable(values.from_plain(pa.array([1]).cast(plain), type))[0]
        step = max(unit, 1) if values.is_date(type) else unit
        steps = sign * (np.floor(sign * values.to_comparable(bounds) / step + 1e-6) + 1)
        return values.from_plain(pa.array(steps * round(step / unit)).cast(plain, safe=False), type)

    def _compare(self, columns: Columns, function: str) -> Flags:
        """Apply Arrow's comparison `function` to `high` and `low`. The result is false where either is null or NaN."""
        high, low = columns[self.high], columns[self.low]
        comparable = values.to_plain if high.type == low.type else values.to_comparable
        arrays = [pa.array(comparable(high)), pa.array(comparable(low))]
        return pc.call_function(function, arrays).fill_null(False).to_numpy(zero_copy_only=False)


def _moved_beyond(array: pa.Array, bounds: pa.Array, rows: Flags, sign: int, strict: bool) -> pa.Array:
    """Give these rows the column's nearest value above their bounds, or with a `sign` of -1 the nearest below."""
    if not rows.any():
        return array
    own, limits = sign * values.to_comparable(array), sign * values.to_comparable(bounds)
    rows = rows & ~np.isnan(own) & ~np.isnan(limits)
    order = np.argsort(own, kind="stable")[: np.count_nonzero(~np.isnan(own))]
    nearest = np.searchsorted(own[order], limits[rows], "right" if strict else "left").clip(max=len(order) - 1)
    return replace_rows(array, rows, array.take(order[nearest]))


class Gap(Pattern):
    """A column that closely follows the column `base`, and is generated as `base` plus a drawn gap.

    An engine draws a time only to within a bin, which can be weeks wide, but it draws a gap of minutes to within
    seconds.
    """

    kind: Literal["gap"] = "gap"
    column: str
    base: str

    @property
    def name(self) -> str:
        return f"gap from {self.base} to {self.column}"

    @property
    def reads(self) -> list[str]:
        return [self.column, self.base]

    def helper_values(self, columns: Columns, encoders: Encoders) -> Columns:
        gaps = pc.subtract(values.to_plain(columns[self.column]), values.to_plain(columns[self.base]))
        if pa.types.is_time(type := columns[self.column].type):  # the shorter way round the clock
            day = values.units_a_day(type)
            gaps = pa.array((gaps.fill_null(0).to_numpy() + day // 2) % day - day // 2)
        return {f"[{self.name}]": values.with_nulls(gaps, ~self._ordinary_rows(columns, encoders))}

    def apply(self, draft: DraftRows) -> None:
        columns, encoder = draft.columns, draft.encoders[self.column]
        rows = self._ordinary_rows(columns, draft.encoders)
        assert isinstance(encoder, Numeric)
        base, gaps = (values.to_numbers(values.to_plain(columns[name]))[rows] for name in (self.base, f"[{self.name}]"))
        type = encoder.field.type
        moved = (base + gaps) % values.units_a_day(type) if pa.types.is_time(type) else base + gaps
        columns[self.column] = replace_rows(columns[self.column], rows, encoder.nearest(moved))

    def _ordinary_rows(self, columns: Columns, encoders: Encoders) -> Flags:
        """Return the rows in which neither column holds null, a special value or a placeholder."""
        return np.logical_and(*(encoders[name].ordinary(columns[name]) for name in self.reads))

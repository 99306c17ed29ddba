"""A timestamp's weekday and time of day, which are far finer than the bins of a number that spans years."""

from typing import Literal

import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import days_and_times, from_wall, on_weekdays
from synthouse.synth.columns import Numeric
from synthouse.synth.rules.base import Columns, DraftRows, Pattern, Plans, replaced


class Clock(Pattern):
    kind: Literal["clock"] = "clock"
    column: str
    zone: str | None
    weekday: bool
    time_of_day: bool

    @property
    def name(self) -> str:
        parts = ["weekday"] * self.weekday + ["time of day"] * self.time_of_day
        return f"{' and '.join(parts)} of {self.column}"

    @property
    def reads(self) -> list[str]:
        return [self.column]

    def observe(self, columns: Columns, plans: Plans) -> Columns:
        array = columns[self.column]
        (days, times), apart = days_and_times(array, self.zone), ~plans[self.column].ordinary(array)
        parts = [("weekday", days % 7)] * self.weekday + [("time", times)] * self.time_of_day
        return {self._helper(part): pa.array(numbers, mask=apart) for part, numbers in parts}

    def apply(self, draft: DraftRows) -> None:
        array, plan = draft.columns[self.column], draft.plans[self.column]
        assert isinstance(plan, Numeric)
        rows = plan.ordinary(array)
        days, times = days_and_times(array.filter(rows), self.zone)
        if self.weekday:
            days = on_weekdays(days, draft.columns[self._helper("weekday")].to_numpy()[rows])
        if self.time_of_day:
            times = draft.columns[self._helper("time")].to_numpy()[rows]
        # At the ends of the range, a step inwards keeps the pattern where clipping would not.
        moved = values.to_numbers(from_wall(days, times, array.type, self.zone))
        inwards = (moved < plan.ordinary_range[0]).astype(int) - (moved > plan.ordinary_range[1])
        moved = values.to_numbers(from_wall(days + inwards * (7 if self.weekday else 1), times, array.type, self.zone))
        draft.columns[self.column] = replaced(array, rows, plan.nearest(moved))

    def _helper(self, part: str) -> str:
        return f"[{part} of {self.column}]"

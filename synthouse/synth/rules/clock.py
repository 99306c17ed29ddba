"""The rule that keeps a date's or timestamp's pattern of weekdays and times of day."""

from typing import Literal

import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import days_and_times, from_wall_time, move_to_weekdays
from synthouse.synth.columns import Numeric
from synthouse.synth.rules.base import Columns, DraftRows, Encoders, Pattern, replace_rows


class Clock(Pattern):
    """Draws the weekday and the time of day as helper columns, and moves each drawn timestamp to match them.

    The bins of a column that spans years are far too wide to show either.
    """

    kind: Literal["clock"] = "clock"
    column: str
    zone: str | None  # the time zone in which the weekday and the time of day are read
    weekday: bool  # whether there is a helper column for the weekday
    time_of_day: bool  # whether there is a helper column for the time of day

    @property
    def name(self) -> str:
        parts = []
        if self.weekday:
            parts.append("weekday")
        if self.time_of_day:
            parts.append("time of day")
        return f"{' and '.join(parts)} of {self.column}"

    @property
    def reads(self) -> list[str]:
        return [self.column]

    def helper_values(self, columns: Columns, encoders: Encoders) -> Columns:
        array = columns[self.column]
        days, times = days_and_times(array, self.zone)
        skipped = ~encoders[self.column].ordinary(array)
        helpers = {}
        if self.weekday:
            helpers[self._helper_name("weekday")] = pa.array(days % 7, mask=skipped)
        if self.time_of_day:
            helpers[self._helper_name("time")] = pa.array(times, mask=skipped)
        return helpers

    def apply(self, draft: DraftRows) -> None:
        array, encoder = draft.columns[self.column], draft.encoders[self.column]
        assert isinstance(encoder, Numeric)
        rows = encoder.ordinary(array)
        days, times = days_and_times(array.filter(rows), self.zone)
        if self.weekday:
            days = move_to_weekdays(days, draft.columns[self._helper_name("weekday")].to_numpy()[rows])
        if self.time_of_day:
            times = draft.columns[self._helper_name("time")].to_numpy()[rows]
        # A value that has left the column's range steps back by a week or a day. Clipping it would lose the pattern.
        moved = values.to_numbers(from_wall_time(days, times, array.type, self.zone))
        inwards = (moved < encoder.ordinary_range[0]).astype(int) - (moved > encoder.ordinary_range[1])
        moved = values.to_numbers(
            from_wall_time(days + inwards * (7 if self.weekday else 1), times, array.type, self.zone)
        )
        draft.columns[self.column] = replace_rows(array, rows, encoder.nearest(moved))

    def _helper_name(self, part: str) -> str:
        return f"[{part} of {self.column}]"

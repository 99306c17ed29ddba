"""Moves rows from one date to another.

Every real row is moved to one date, the anchor, as it is read. So a model learns a single day, with each time relative
to its row's date, and two windows can be compared. Generated rows are moved from the anchor to their batch's date.
"""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each
from synthouse.synth.rules.base import Columns, Rule
from synthouse.synth.rules.dates import PARTS, TIME_PARTS
from synthouse.synth.rules.declared import Derived
from synthouse.synth.storage.documents import Record
from synthouse.synth.window.date_column import DateColumn, day_number, shifted, wall_times

ANCHOR = datetime.date(2024, 1, 15)  # weeks from any change of clocks
READERS = {name: read for name, (read, _) in (PARTS | TIME_PARTS).items() if name not in ("minute", "second")}
READERS["weekend"] = lambda wall: pc.greater_equal(pc.day_of_week(wall), 5)


class Part(Record):
    """A column that is read off a date, such as its month."""

    of: str
    name: str
    zone: str | None

    def read(self, columns: Columns, type: pa.DataType) -> pa.Array:
        part = READERS[self.name](wall_times(columns[self.of], self.zone))
        return values.from_plain(values.to_plain(part.cast(values.value_type(type), safe=False)), type)


class Timeline(Record):
    dating: DateColumn
    stamps: dict[str, str | None]  # the columns that move, each with the zone of its clock
    parts: dict[str, Part]
    derived: list[Derived]  # those that read a column that moves

    @property
    def moving(self) -> set[str]:
        return {*self.stamps, *self.parts, *(rule.field.name for rule in self.derived)}

    def needs(self, names: list[str]) -> set[str]:
        """The columns that it takes to move these."""
        needed = {*names, self.dating.column}
        for rule in reversed(self.derived):
            needed |= set(rule.inputs) if rule.field.name in needed else set()
        return needed | {part.of for name, part in self.parts.items() if name in needed}

    def moved(self, columns: Columns, days: Ints | int) -> Columns:
        moved = columns | {
            name: shifted(columns[name], days, zone) for name, zone in self.stamps.items() if name in columns
        }
        for name, part in self.parts.items():
            if name in columns:
                has_both = ~(values.nulls(columns[name]) | values.nulls(wall_times(moved[part.of], part.zone)))
                moved[name] = pc.if_else(has_both, part.read(moved, columns[name].type), columns[name])
        for rule in self.derived:
            if rule.field.name in columns:
                moved[rule.field.name] = rule.evaluate(moved, columns[rule.field.name].type)
        return moved

    def anchored(self, batch: pa.RecordBatch, days: Ints | int) -> pa.RecordBatch:
        """Rows whose own dates are these days since 1970."""
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return pa.record_batch(self.moved(columns, day_number(ANCHOR) - days), batch.schema)


class ValidOnDate(Rule):
    """Rejects a drawn row with a time that its date lacks, such as 02:30 on the night when summer time begins."""

    timeline: Timeline
    days: int

    @property
    def name(self) -> str:
        return "times exist on the batch's date"

    @property
    def reads(self) -> list[str]:
        return list(self.timeline.stamps)

    def holds(self, columns: Columns) -> Flags:
        exists = np.ones(len(columns[self.reads[0]]), bool)
        for name, zone in self.timeline.stamps.items():
            back = shifted(shifted(columns[name], self.days, zone), -self.days, zone)
            exists &= hash_each(back) == hash_each(columns[name])
        return exists

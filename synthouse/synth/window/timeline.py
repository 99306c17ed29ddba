"""Moves the rows of a windowed table from one date to another.

Every real row is moved to one fixed date, the *reference date* (`REFERENCE_DATE`), as it is read. A model therefore
learns a single day, with each time relative to its row's date, and two windows can be compared. Generated rows are
moved from the reference date to their batch's date.
"""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.rules.base import Columns, Rule
from synthouse.synth.rules.dates import ALL_PARTS
from synthouse.synth.rules.declared import Derived
from synthouse.synth.storage.documents import Record
from synthouse.synth.window.date_column import DateColumn, day_number, shifted, wall_times

REFERENCE_DATE = datetime.date(2024, 1, 15)  # the reference date, which is weeks away from any change of clocks
# By name, the function that computes a part of a date from a local time.
READERS = {name: read for name, (read, _) in ALL_PARTS.items() if name not in ("minute", "second")}
READERS["weekend"] = lambda wall: pc.greater_equal(pc.day_of_week(wall), 5)


class PartColumn(Record):
    """A column that holds a part of another column's date, such as its month."""

    of: str  # the column that holds the date
    name: str  # which part this is: a key of `READERS`
    zone: str | None

    def read(self, columns: Columns, type: pa.DataType) -> pa.Array:
        """Compute this column, as an array of this type, from the date in `columns`."""
        part = READERS[self.name](wall_times(columns[self.of], self.zone))
        return values.from_plain(values.to_plain(part.cast(values.value_type(type), safe=False)), type)


class Timeline(Record):
    """The columns that change when a row moves to another date, and how each of them changes."""

    date_column: DateColumn  # the column that gives each row its date
    shifted_columns: dict[
        str, str | None
    ]  # the columns of dates and timestamps that are shifted, each with its time zone
    parts: dict[str, PartColumn]  # the columns that are computed again from a shifted date
    derived: list[Derived]  # the config's derived columns that read a moving column, in the order of evaluation

    @property
    def moving(self) -> set[str]:
        """The names of all columns that change."""
        return {*self.shifted_columns, *self.parts, *(rule.field.name for rule in self.derived)}

    def needs(self, names: list[str]) -> set[str]:
        """Return the columns that must be read in order to move these, including these themselves."""
        needed = {*names, self.date_column.column}
        for rule in reversed(self.derived):
            if rule.field.name in needed:
                needed.update(rule.inputs)
        return needed | {part.of for name, part in self.parts.items() if name in needed}

    def moved(self, columns: Columns, days: Ints | int) -> Columns:
        """Return the rows moved by `days`, one number or one for each row. `columns` may be a subset (see `needs`)."""
        moved = columns | {
            name: shifted(columns[name], days, zone) for name, zone in self.shifted_columns.items() if name in columns
        }
        for name, part in self.parts.items():
            if name in columns:
                has_both = ~(values.nulls(columns[name]) | values.nulls(wall_times(moved[part.of], part.zone)))
                moved[name] = pc.if_else(has_both, part.read(moved, columns[name].type), columns[name])
        for rule in self.derived:
            if rule.field.name in columns:
                moved[rule.field.name] = rule.evaluate(moved, columns[rule.field.name].type)
        return moved

    def at_reference_date(self, batch: pa.RecordBatch, days: Ints | int) -> pa.RecordBatch:
        """Move rows to the reference date from their own dates, which `days` gives as days since 1970."""
        columns = dict(zip(batch.schema.names, batch.columns, strict=True))
        return pa.record_batch(self.moved(columns, day_number(REFERENCE_DATE) - days), batch.schema)


class ValidOnDate(Rule):
    """Rejects a drawn row whose time does not exist on the batch's date, such as 02:30 when summer time begins.

    The model adds this rule for each batch, so it is never stored.
    """

    timeline: Timeline
    days: int  # from the reference date to the batch's date

    @property
    def name(self) -> str:
        return "times exist on the batch's date"

    @property
    def reads(self) -> list[str]:
        return list(self.timeline.shifted_columns)

    def holds(self, columns: Columns) -> Flags:
        exists = np.ones(len(columns[self.reads[0]]), bool)
        for name, zone in self.timeline.shifted_columns.items():
            back = shifted(shifted(columns[name], self.days, zone), -self.days, zone)
            exists &= hash_column(back) == hash_column(columns[name])
        return exists

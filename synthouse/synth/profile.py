"""A table's profile: what was counted in each column, and what was decided from it."""

from collections.abc import Iterator
from functools import cached_property

import pyarrow as pa

from synthouse.synth import values
from synthouse.synth.columns import AnyColumn, Numeric
from synthouse.synth.columns.base import Column
from synthouse.synth.columns.decide import decide
from synthouse.synth.errors import InputError
from synthouse.synth.settings import TableSettings
from synthouse.synth.stored import Document, Record
from synthouse.synth.summaries import ColumnSummary


class ColumnProfile(Record):
    """The counts leave out the holdout."""

    rows: int
    nulls: int
    distinct: int
    replaced: int  # rows whose category is too rare to be stored
    plan: AnyColumn

    @staticmethod
    def of(field: pa.Field, summary: ColumnSummary, settings: TableSettings) -> "ColumnProfile":
        if summary.rows < settings.min_count:
            raise InputError(
                f"The source has {summary.rows} rows to learn from, fewer than privacy.min_count "
                f"({settings.min_count}), so none of its values may be reproduced."
            )
        plan = decide(field.with_type(values.with_room_for(summary.distinct, field.type)), summary, settings)
        rare = summary.present - int(summary.held_by(settings.min_count)[1].sum())
        return ColumnProfile(
            rows=summary.rows,
            nulls=summary.nulls,
            distinct=summary.distinct,
            replaced=0 if isinstance(plan, Numeric) else rare,
            plan=plan,
        )


class Profile(Document):
    rows: int  # of the whole source
    columns: list[ColumnProfile]

    @cached_property
    def plans(self) -> dict[str, AnyColumn]:
        return {column.plan.name: column.plan for column in self.columns}

    def select(self, names: list[str]) -> list[Column]:
        return [self.plans[name] for name in names]

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema([column.plan.field for column in self.columns])


def summarise(rows: pa.RecordBatch, settings: TableSettings) -> Iterator[ColumnSummary]:
    for name, array in zip(rows.schema.names, rows.columns, strict=True):
        yield ColumnSummary.of(array, settings.column(name).asks_for_categories or name in settings.partitions)

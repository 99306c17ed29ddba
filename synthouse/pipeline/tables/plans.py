"""A table's plan: how it is refreshed, resolved once from its config.

There are four ways to refresh a table, and one class for each. Other code calls the plan's methods, and does not ask
the config whether a table is windowed, append-only or a copy.
"""

import datetime
from dataclasses import dataclass, replace
from typing import ClassVar, Literal

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig, WindowConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.sources import source_of
from synthouse.pipeline.sources.window import date_column_of
from synthouse.pipeline.stages import GENERATING_STAGES, STAGES, Stage
from synthouse.pipeline.tables.stable_keys import with_stable_keys
from synthouse.pipeline.targets import Target, target_of
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.storage.paths import StoragePath
from synthouse.synth.window.date_column import DateColumn


@dataclass(frozen=True)
class PinnedInput:
    """The real rows that one run learns from."""

    dataset: Dataset
    fields: list[pa.Field]  # the columns that the source has at the run's date
    date_rows: int | None = None  # for a windowed table, the rows of the date without its look-back
    date_column: DateColumn | None = None
    warnings: tuple[str, ...] = ()

    @property
    def rows(self) -> int:
        """The number of rows from which the twin's size follows."""
        return self.date_rows or self.dataset.rows

    def with_fields(self, fields: list[pa.Field]) -> "PinnedInput":
        """Return the input with only these columns in its dataset."""
        return replace(self, dataset=self.dataset.select_fields(fields))


class TablePlan:
    """The ordinary plan: every run learns from the whole source, and its batch replaces the whole table."""

    stages: ClassVar[tuple[Stage, ...]] = STAGES
    is_windowed: ClassVar[bool] = False
    is_append_only: ClassVar[bool] = False

    def __init__(self, name: str, table: TableConfig) -> None:
        self.name, self.table = name, table
        self.source = source_of(table)

    @property
    def preparation(self) -> Literal["extract", "wait"] | None:
        """The task that must finish before a run can begin."""
        return "extract" if self.source.needs_extract else None

    def default_date(self, today: datetime.date) -> datetime.date:
        """Return the date of a run that was given none."""
        return today

    def pin(self, date: datetime.date, may_be_empty: bool) -> PinnedInput:
        """List the real rows for a run. Raises `Skipped` if its date has none and the config allows that."""
        dataset = self.source.pin(date, may_be_empty)
        return PinnedInput(dataset, dataset.fields)

    def preview(self, date: datetime.date, may_be_empty: bool) -> PinnedInput:
        """List the source for `synthouse validate`, which must not fail because one date has no rows."""
        return self.pin(date, may_be_empty)

    def run_id_prefix(self, date: datetime.date) -> str:
        """Return the start of a run's id. If it holds the date, then each date gives a new batch."""
        return f"{date}-"

    def depends_on(self, parent: "TablePlan") -> bool:
        """Whether a new run of this parent calls for a new run of this table."""
        return True

    def is_tied_to(self, parent: "TablePlan") -> bool:
        """Whether this table's published rows stop joining when this parent publishes another batch."""
        return self.depends_on(parent)

    def with_stable_keys(self, profile: Profile, shapes_file: StoragePath) -> Profile:
        """Adapt the profile's key columns, so that a batch repeats no key of the rows that stay published."""
        return profile

    def published_targets(self) -> list[Target]:
        """Return the targets that together hold the published table."""
        return [target_of(self.table)]

    def target_on(self, date: datetime.date | None) -> Target | None:
        """Return the target that holds the rows for a date, if there is one."""
        return target_of(self.table)

    def retained_targets(self, date: datetime.date, appends: bool) -> list[Target]:
        """Return the targets whose published rows are still there after the run of this date."""
        return []

    def describe_size(self, source_rows: int) -> str:
        if self.table.main_key and not self.table.sets_own_size:
            return "rows for each parent,"
        return f"{self.table.output_rows(source_rows):,} rows"


class WindowedPlan(TablePlan):
    """Every run learns from one date and its look-back, and replaces only that date's partition."""

    is_windowed = True

    def __init__(self, name: str, table: TableConfig, window: WindowConfig) -> None:
        super().__init__(name, table)
        self.window = window

    @property
    def preparation(self) -> Literal["extract", "wait"] | None:
        return "wait" if self.window.ready_marker else super().preparation

    def default_date(self, today: datetime.date) -> datetime.date:
        return today - datetime.timedelta(self.window.lag_days)  # today's own rows are still arriving

    def pin(self, date: datetime.date, may_be_empty: bool) -> PinnedInput:
        window = self.source.pin_window(self.window, date)
        return PinnedInput(
            window.dataset, window.own_fields, window.own_rows, window.date_column, tuple(window.warnings())
        )

    def preview(self, date: datetime.date, may_be_empty: bool) -> PinnedInput:
        dataset = self.source.pin(date)
        return PinnedInput(dataset, dataset.fields, date_rows=1, date_column=date_column_of(dataset, self.window))

    def depends_on(self, parent: TablePlan) -> bool:
        return not parent.is_append_only  # such a parent keeps every key that a published date refers to

    def with_stable_keys(self, profile: Profile, shapes_file: StoragePath) -> Profile:
        return with_stable_keys(profile, shapes_file, is_windowed=True)

    def published_targets(self) -> list[Target]:
        return list(target_of(self.table).dates().values())

    def target_on(self, date: datetime.date | None) -> Target | None:
        return target_of(self.table).dates().get(date) if date else None

    def retained_targets(self, date: datetime.date, appends: bool) -> list[Target]:
        return [target for other, target in target_of(self.table).dates().items() if other != date]

    def describe_size(self, source_rows: int) -> str:
        return "one date at a time,"


class AppendOnlyPlan(TablePlan):
    """The published dates of a windowed table refer to this one's rows, so a run only adds rows to it."""

    is_append_only = True

    def run_id_prefix(self, date: datetime.date) -> str:
        return ""

    def is_tied_to(self, parent: TablePlan) -> bool:
        return False  # its parents are append-only too, or copies

    def with_stable_keys(self, profile: Profile, shapes_file: StoragePath) -> Profile:
        return with_stable_keys(profile, shapes_file, is_append_only=True)

    def retained_targets(self, date: datetime.date, appends: bool) -> list[Target]:
        return self.published_targets() if appends else []


class CopyPlan(TablePlan):
    """`copy: true`. Nothing is learned, and the real rows are published again whenever the source changes."""

    stages = GENERATING_STAGES

    def run_id_prefix(self, date: datetime.date) -> str:
        return ""

    def depends_on(self, parent: TablePlan) -> bool:
        return False

    def describe_size(self, source_rows: int) -> str:
        return f"{source_rows:,} real rows"


def plan_table(config: Config, name: str) -> TablePlan:
    """Return the plan of one table of a config."""
    return plan_of(name, config.tables[name], name in config.referenced_by_dates)


def plan_of(name: str, table: TableConfig, is_referenced_by_dates: bool) -> TablePlan:
    if table.is_copied:
        return CopyPlan(name, table)
    if table.window:
        return WindowedPlan(name, table, table.window)
    return AppendOnlyPlan(name, table) if is_referenced_by_dates else TablePlan(name, table)


def date_folder_of(date_column: DateColumn | None, date: datetime.date) -> str | None:
    """Return the partition folder in which a windowed table publishes a date, and None for any other table."""
    return str(hive.folder_for(date_column.partition(date))) if date_column else None

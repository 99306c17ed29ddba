"""Checks a table's config against the columns of its source, and fills in the defaults that depend on them.

Everything that can be refused without reading a row is refused here, before Spark starts.
"""

import datetime
from collections.abc import Mapping

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.pipeline.tables.evolution import allowed_fields
from synthouse.pipeline.tables.plans import PinnedInput, date_folder_of, plan_table
from synthouse.pipeline.tables.references import references_of
from synthouse.pipeline.targets import target_of, target_schema
from synthouse.synth.columns.key import check_key_capacity
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.window.date_column import DateColumn


def bind_table(
    name: str, table: TableConfig, pinned: PinnedInput, fields: list[pa.Field], parents: Mapping[str, BoundTable]
) -> BoundTable:
    """Bind a table to these columns of its source. `parents` must hold the tables that it refers to."""
    dataset, date_column = pinned.dataset.select_fields(fields), pinned.date_column
    table = table.model_copy(update={"partition_by": _partition_columns(table, dataset, date_column)})
    bound = BoundTable(table, dataset, references_of(name, table, dataset, parents))
    target_schema(bound.output, table)  # raises for a type that the target lacks
    if table.is_copied:
        _check_copy(bound)
    else:
        _check_modelled(bound, pinned)
    return bound


def check_tables(config: Config, today: datetime.date) -> dict[str, BoundTable]:
    """Check every table as a run would, but write nothing, and return the tables that could be checked.

    A source that only Spark can read is left out, and so are the tables that refer to it.
    """
    checked: dict[str, BoundTable] = {}
    for name, table in config.tables.items():
        plan = plan_table(config, name)
        if plan.source.needs_extract or any(parent not in checked for parent in table.parents):
            continue
        date = plan.default_date(today)
        pinned = plan.preview(date)
        target = target_of(table, date_folder_of(pinned.date_column, date))
        target.check(overwrite=False)
        # The files of all dates were listed, so a windowed table's columns need not be those of any one date.
        published = None if plan.is_windowed else target.source_fields(date)
        checked[name] = bind_table(name, table, pinned, allowed_fields(published, pinned.fields, table), checked)
    return checked


def _partition_columns(table: TableConfig, dataset: Dataset, date_column: DateColumn | None) -> list[str]:
    partitions = table.partition_by
    if partitions is None:
        partitions = [name for name in dataset.partition_by if table.column(name).kind != "drop"]
    if date_column and date_column.format:
        return [name for name in partitions if name != date_column.column]  # it names the date's own folder
    return partitions


def _check_copy(bound: BoundTable) -> None:
    table = bound.settings
    _check_names("columns", list(table.columns), bound.dataset.arrow_schema.names)
    _check_names("partition_by", table.partitions, bound.output.names)
    if len(bound.output) <= len(table.partitions):
        raise InputError("No column is left to write: each is dropped or a partition column.")


def _check_modelled(bound: BoundTable, pinned: PinnedInput) -> None:
    table, flat, date_column = bound.settings, bound.selection.flat, pinned.date_column
    rows = table.output_rows(pinned.date_rows or bound.dataset.rows)
    for column in flat:
        if table.column(column.name).kind == "key":
            check_key_capacity(column, rows, is_windowed=date_column is not None)
    _check_names("drift.ignore", table.drift.ignore, flat.names)
    if date_column and not date_column.format:
        [folder] = date_column.partition(datetime.date.min)
        if folder in bound.dataset.arrow_schema.names:
            raise InputError(
                f"window.column: the dates' folders would be named {folder!r}, as a column is. Use that one."
            )


def _check_names(key: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{key}: the source has no column {name!r}. {suggest(name, known)}")

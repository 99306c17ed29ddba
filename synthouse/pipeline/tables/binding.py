"""Checks a table's settings against its source's schema, and fills in the defaults that depend on it."""

import datetime
from collections.abc import Mapping

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.tables.references import BoundTable, references_of
from synthouse.pipeline.targets import as_stored
from synthouse.synth.columns.key import check_key_capacity
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.window.date_column import DateColumn


def fitted(
    name: str,
    table: TableConfig,
    source: Dataset,
    dating: DateColumn | None,
    rows: int,
    parents: Mapping[str, BoundTable],
) -> BoundTable:
    """`rows` are those of the source that one batch stands for."""
    partitions = table.partition_by
    if partitions is None:
        partitions = [name for name in source.partition_by if table.column(name).kind != "drop"]
    if dating and dating.spelling:
        partitions = [name for name in partitions if name != dating.column]  # it names the date's own folder
    table = table.model_copy(update={"partition_by": partitions})
    own = BoundTable(table, source, references_of(name, table, source, parents))
    as_stored(own.output, table)  # raises for a type that the target lacks
    if table.is_copied:
        _check_names("columns", list(table.columns), source.arrow_schema.names)
        _check_names("partition_by", partitions, own.output.names)
        if len(own.output) <= len(partitions):
            raise InputError("No column is left to write: each is dropped or a partition column.")
        return own
    flat = own.selection.flat
    for field in flat:
        if table.column(field.name).kind == "key":
            check_key_capacity(field, table.output_rows(rows), is_dated=table.window is not None)
    _check_names("drift.ignore", table.drift.ignore, flat.names)
    if dating and not dating.spelling:
        [folder] = dating.partition(datetime.date.min)
        if folder in source.arrow_schema.names:
            raise InputError(
                f"window.column: the dates' folders would be named {folder!r}, as a column is. Use that one."
            )
    return own


def _check_names(key: str, names: list[str], known: list[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"{key}: the source has no column {name!r}. {suggest(name, known)}")

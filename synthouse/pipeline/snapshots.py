"""A catalog's or a database's table as Parquet files, so that all stages of a run read the same rows."""

import datetime
from contextlib import suppress

from synthouse.pipeline.table import TableConfig
from synthouse.synth.places import Place, StoredPlace, info, remove_tree, sizes_in
from synthouse.synth.stored import Document

RECORD = "snapshot.json"


class Snapshot(Document):
    folder: StoredPlace
    digest: str  # of its rows, in whatever order they came

    @staticmethod
    def of(table: TableConfig, date: datetime.date) -> "Snapshot":
        return Snapshot.read(home_of(table, date) / RECORD)


def home_of(table: TableConfig, date: datetime.date) -> Place:
    return table.source / date.isoformat()


def extract_arguments(arguments: list[str]) -> tuple[TableConfig, datetime.date]:
    """Of the script."""
    settings, date = arguments
    return TableConfig.model_validate_json(settings), datetime.date.fromisoformat(date)


def forget_snapshot(table: TableConfig, date: datetime.date) -> None:
    if table.table:
        remove_tree(home_of(table, date))


def forget_snapshots_before(table: TableConfig, moment: datetime.datetime) -> None:
    homes: list[Place] = list(table.source.glob("*")) if table.table else []
    for home in homes:
        written = (info(home / name).mtime_ns or 0 for name in sizes_in(home))
        with suppress(ValueError):  # it has no file yet
            if max(written) < moment.timestamp() * 1e9:
                remove_tree(home)

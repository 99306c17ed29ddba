"""A catalog's or a database's table as Parquet files, so that all stages of a run read the same rows."""

import datetime
from contextlib import suppress

from synthouse.pipeline.config.table import TableConfig
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import StoragePath, StoredPath, file_info, file_sizes, remove_tree

RECORD = "snapshot.json"


class Snapshot(Document):
    folder: StoredPath
    digest: str  # of its rows, in whatever order they came

    @staticmethod
    def of(table: TableConfig, date: datetime.date) -> "Snapshot":
        return Snapshot.read(home_of(table, date) / RECORD)


def home_of(table: TableConfig, date: datetime.date) -> StoragePath:
    return table.source / date.isoformat()


def extract_arguments(arguments: list[str]) -> tuple[TableConfig, datetime.date]:
    """Of the script."""
    settings, date = arguments
    return TableConfig.model_validate_json(settings), datetime.date.fromisoformat(date)


def forget_snapshot(table: TableConfig, date: datetime.date) -> None:
    if table.table:
        remove_tree(home_of(table, date))


def forget_snapshots_before(table: TableConfig, moment: datetime.datetime) -> None:
    homes: list[StoragePath] = list(table.source.glob("*")) if table.table else []
    for home in homes:
        written = (file_info(home / name).mtime_ns or 0 for name in file_sizes(home))
        with suppress(ValueError):  # it has no file yet
            if max(written) < moment.timestamp() * 1e9:
                remove_tree(home)

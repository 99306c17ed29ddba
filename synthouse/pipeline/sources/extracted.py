"""A source that only Spark can read: a table in its catalog, or in a database over JDBC.

The extract stage copies the rows into a snapshot of Parquet files, so that all stages of a run read the same rows.
"""

import datetime

from synthouse.pipeline.config.table import TableConfig, WindowConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import pin_dataset
from synthouse.pipeline.sources.base import Source
from synthouse.pipeline.sources.window import Window, pin_window
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import PathField, StoragePath, file_info, file_sizes, remove_tree

SNAPSHOT = "snapshot.json"


class Snapshot(Document):
    folder: PathField
    digest: str  # a hash of the rows that does not depend on their order


class ExtractedSource(Source):
    needs_extract = True

    def date_folder(self, date: datetime.date) -> StoragePath:
        """Return the folder for one date's snapshot, its lock and the record of a failed extract."""
        return self.table.source / date.isoformat()

    def snapshot(self, date: datetime.date) -> Snapshot:
        return Snapshot.read(self.date_folder(date) / SNAPSHOT)

    def list_rows(self, date: datetime.date) -> Dataset:
        return pin_dataset(self.snapshot(date).folder, may_be_empty=True)

    def pin_window(self, window: WindowConfig, date: datetime.date) -> Window:
        return pin_window(self.snapshot(date).folder, window, date)

    def fingerprint(self, dataset: Dataset, date: datetime.date) -> str:
        return self.snapshot(date).digest

    def release(self, date: datetime.date) -> None:
        remove_tree(self.date_folder(date))

    def release_older(self, moment: datetime.datetime) -> None:
        remove_folders_older(self.table.source, moment)


def remove_folders_older(parent: StoragePath, moment: datetime.datetime) -> None:
    """Delete the folders in `parent` whose files were all written before this moment."""
    folders: list[StoragePath] = list(parent.glob("*"))
    for folder in folders:
        written_ns = [file_info(folder / name).mtime_ns or 0 for name in file_sizes(folder)]
        if written_ns and max(written_ns) < moment.timestamp() * 1e9:
            remove_tree(folder)


def parse_extract_arguments(arguments: list[str]) -> tuple[ExtractedSource, datetime.date]:
    """Parse the command line of the extract script: `TableConfig.for_extract()`, and an ISO date."""
    settings, date = arguments
    return ExtractedSource(TableConfig.model_validate_json(settings)), datetime.date.fromisoformat(date)

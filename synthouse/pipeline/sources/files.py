"""The sources whose files are read where they lie: plain Parquet, Delta Lake and Iceberg."""

import datetime

from synthouse.pipeline.config.table import WindowConfig
from synthouse.pipeline.lakes.delta import DeltaSnapshot
from synthouse.pipeline.lakes.iceberg import IcebergSnapshot
from synthouse.pipeline.lakes.snapshot import LakeSnapshot
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import pin_dataset
from synthouse.pipeline.parquet.listing import table_format_of
from synthouse.pipeline.sources.base import Source
from synthouse.pipeline.sources.window import Window, check_ready, pin_lake_window, pin_window
from synthouse.synth.storage.digests import digest
from synthouse.synth.storage.paths import StoragePath


def snapshot_at(path: StoragePath) -> LakeSnapshot | None:
    """Open the current version of the Delta or Iceberg table in this folder. Return None if it holds neither."""
    match table_format_of(path):
        case "Delta":
            return DeltaSnapshot(path)
        case "Iceberg":
            return IcebergSnapshot.in_folder(path)
    return None


def pin_table(path: StoragePath) -> Dataset:
    """Pin the table at this path, whatever its format. It may have no rows."""
    snapshot = snapshot_at(path)
    return snapshot.pin() if snapshot else pin_dataset(path, may_be_empty=True)


class ParquetSource(Source):
    """The file or folder that `source` names, on a disk or in an object store. It may be a Delta or Iceberg table."""

    def locate(self, date: datetime.date) -> StoragePath:
        """Return the file or folder that the run of this date reads."""
        return self.table.source

    def list_rows(self, date: datetime.date) -> Dataset:
        return pin_table(self.locate(date))

    def pin_window(self, window: WindowConfig, date: datetime.date) -> Window:
        path = self.locate(date)
        if snapshot := snapshot_at(path):
            check_ready(path, window, date)
            return pin_lake_window(snapshot, window, date)
        return pin_window(path, window, date)

    def fingerprint(self, dataset: Dataset, date: datetime.date) -> str:
        return _fingerprint(dataset)


class IcebergCatalogSource(Source):
    """The table that `iceberg.source` names."""

    def list_rows(self, date: datetime.date) -> Dataset:
        return self._snapshot().pin()

    def pin_window(self, window: WindowConfig, date: datetime.date) -> Window:
        return pin_lake_window(self._snapshot(), window, date)

    def fingerprint(self, dataset: Dataset, date: datetime.date) -> str:
        return _fingerprint(dataset)

    def _snapshot(self) -> LakeSnapshot:
        assert self.table.iceberg.source is not None
        return IcebergSnapshot.in_catalog(self.table.iceberg.catalog, self.table.iceberg.source)


def _fingerprint(dataset: Dataset) -> str:
    """Files are taken to be unchanged if their names, sizes, modification times, row groups and deleted rows are.

    A lake's columns count too, because they can change while no file does. Its snapshot's id does not, so a commit
    that changes none of the pinned files calls for no new run.
    """
    columns = [dataset.model_dump_json(include={"fields", "mapping"})] if dataset.mapping else []
    return digest(*(file.model_dump_json(exclude={"rows_in_window"}) for file in dataset.files), *columns)

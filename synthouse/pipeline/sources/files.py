"""A source that is a Parquet file or folder, on a disk or in an object store."""

import datetime

from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.sources.base import Source
from synthouse.synth.storage.digests import digest
from synthouse.synth.storage.paths import StoragePath


class ParquetSource(Source):
    def locate(self, date: datetime.date) -> StoragePath:
        return self.table.source

    def fingerprint(self, dataset: Dataset, date: datetime.date) -> str:
        """Files are taken to be unchanged if their names, sizes, modification times and row groups are."""
        return digest(*(file.model_dump_json(exclude={"rows_in_window"}) for file in dataset.files))

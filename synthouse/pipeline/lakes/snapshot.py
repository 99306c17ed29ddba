"""One version of a Delta or Iceberg table. Its library reads the metadata, and Spark's tasks read the files."""

import datetime
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import pyarrow as pa

from synthouse.pipeline.parquet.column_mapping import MappedColumn, field_id
from synthouse.pipeline.parquet.dataset import Dataset, DatasetFile, Partition
from synthouse.pipeline.parquet.footers import read_footer
from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.representation import plainest
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath
from synthouse.synth.window.date_column import ISO, YYYYMMDD


class LiveFile(NamedTuple):
    path: str  # as in `DatasetFile`
    constants: Partition
    deleted: Callable[[], Ints] | None  # it reads the positions of the deleted rows


class DateRange(NamedTuple):
    """The dates of a column outside which files need not be listed. Both ends are included."""

    field: pa.Field
    first: datetime.date
    last: datetime.date

    def bounds(self) -> list[tuple[str, str] | tuple[int, int]]:
        """Return the ends as literals of the column's type. Text may spell dates in two ways, so it has two ranges."""

        def spelled(pattern: str) -> tuple[str, str]:
            return self.first.strftime(pattern), self.last.strftime(pattern)

        type = self.field.type
        if values.is_text(type):
            return [spelled(ISO), spelled(YYYYMMDD)]
        if pa.types.is_timestamp(type):
            return [spelled(f"{ISO}T00:00:00{'+00:00' if type.tz else ''}")]
        first, last = spelled(YYYYMMDD)
        return [spelled(ISO) if pa.types.is_date(type) else (int(first), int(last))]


class LakeSnapshot(ABC):
    root: StoragePath
    schema: pa.Schema
    partition_by: list[str]
    mapping: list[MappedColumn]

    @abstractmethod
    def live_files(self, dates: DateRange | None) -> Iterator[LiveFile]:
        """List the files that hold the snapshot's rows, less those that the metadata shows to be of other dates."""

    def pin(self, dates: DateRange | None = None) -> Dataset:
        with ThreadPoolExecutor(8) as threads:
            files = list(threads.map(self._pin_file, sorted(self.live_files(dates), key=lambda file: file.path)))
        fields = list(map(plainest, self.schema))
        return Dataset(root=self.root, fields=fields, partition_by=self.partition_by, files=files, mapping=self.mapping)

    def _pin_file(self, live: LiveFile) -> DatasetFile:
        file, stored = read_footer(self.root, live.path)
        has_names = any(column.stored_names for column in self.mapping)
        if not has_names and any(field_id(field) is None for field in stored):
            raise InputError(f"{file.under(self.root)} has no field ids, and its table has no name mapping.")
        file = file.replace(constants=live.constants)
        return file.without_rows(live.deleted()) if live.deleted else file


def as_text(value: object, type: pa.DataType) -> str | None:
    """Return a partition value as the text from which Arrow casts it back to its type."""
    return pa.scalar(value, type).cast(pa.string()).as_py()

"""A `Dataset` is a Parquet table whose files were listed once, so that every pass of a run reads the same rows.

It is read in splits, which Spark schedules and pyarrow reads. Spark's own reader would lose or refuse several of
Arrow's types.
"""

import dataclasses
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.joined_columns import JoinedColumns
from synthouse.synth.arrays import Ints
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import InputError
from synthouse.synth.storage.documents import ArrowField, Document, Record
from synthouse.synth.storage.paths import ObjectPath, PathField, StoragePath, file_info, open_input
from synthouse.synth.window.date_column import DateColumn

ROWS_PER_SPLIT = 1_000_000
MAX_SPLITS = 512
VALUES_PER_BATCH = 4_000_000


class DatasetFile(Record):
    path: str  # relative to the dataset's root
    size: int
    modified_ns: int
    row_groups: list[int]  # the number of rows in each
    rows_in_window: list[int] | None = None  # for a windowed table, how many rows of each row group are read


class LookBack(Record):
    """The range of dates whose rows a windowed table learns from. `first` and `last` count days since 1970."""

    date_column: DateColumn
    first: int
    last: int
    dates: int = 1  # how many dates in the range have rows

    def find(self, batch: pa.RecordBatch) -> tuple[Ints, Ints]:
        """Return the positions of the rows that lie in the range, and their days since 1970."""
        days = self.date_column.days(batch[self.date_column.column]).fill_null(self.first - 1).to_numpy()
        positions = np.flatnonzero((days >= self.first) & (days <= self.last))
        return positions, days[positions]


@dataclass(frozen=True)
class Split:
    """The row groups that one Spark task reads."""

    root: StoragePath
    parts: list[tuple[DatasetFile, list[int]]]  # each a file with consecutive row groups
    partition: dict[str, str | None] = dataclasses.field(default_factory=dict)  # as in `Dataset`
    joined: JoinedColumns | None = None

    @property
    def rows(self) -> int:
        return sum(file.row_groups[group] for file, groups in self.parts for group in groups)

    def read(self, schema: pa.Schema) -> Iterator[RowBatch]:
        """Read these columns, cast to these types. A column that a file lacks is null."""
        if self.joined:
            return self.joined.attach(self._read(self.joined.stored_columns(schema)), schema)
        return self._read(schema)

    def _read(self, schema: pa.Schema) -> Iterator[RowBatch]:
        for file, groups in self.parts:
            path, first = self.root / file.path, sum(file.row_groups[: groups[0]])
            _check_unchanged(path, file)
            try:
                for batch in _batches(path, groups, schema, self.partition | hive.partition_of(file.path)):
                    yield RowBatch(batch, file.path, first)
                    first += len(batch)
            finally:
                _check_unchanged(path, file)  # a file that was rewritten meanwhile may or may not have failed to parse


def _check_unchanged(path: StoragePath, file: DatasetFile) -> None:
    status = file_info(path)
    if (status.size, status.mtime_ns) != (file.size, file.modified_ns):
        raise InputError(f"{path} changed while the run was reading it. Run again once it has settled.")


class Dataset(Document):
    kind = "dataset"

    root: PathField
    fields: list[ArrowField]
    partition_by: list[str]
    files: list[DatasetFile]
    look_back: LookBack | None = None
    partition: dict[str, str | None] = {}  # if the root is a partition folder, its values  # noqa: RUF012
    joined: list[JoinedColumns] = []  # after a join with its parents, one for each split  # noqa: RUF012
    split_rows: int | None = None  # in place of ROWS_PER_SPLIT; it must not change once there are joined columns

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema(self.fields)

    @property
    def rows(self) -> int:
        return sum(sum(file.rows_in_window or file.row_groups) for file in self.files)

    def select_fields(self, fields: list[pa.Field]) -> "Dataset":
        """Return the dataset with only the columns that have these names."""
        names = {field.name for field in fields}
        return self.replace(
            fields=[field for field in self.fields if field.name in names],
            partition_by=[name for name in self.partition_by if name in names],
        )

    def splits(self) -> list[Split]:
        """Cut the dataset into splits. They depend only on the files, so results are the same on any cluster."""
        size = max(self.split_rows or ROWS_PER_SPLIT, self.rows // MAX_SPLITS)
        splits: list[Split] = []
        rows_left = 0
        for file in self.files:
            for group, rows in enumerate(file.rows_in_window or file.row_groups):
                if rows_left <= 0 < rows:
                    splits.append(
                        Split(self.root, [], self.partition, self.joined[len(splits)] if self.joined else None)
                    )
                    rows_left = size
                if rows:
                    parts = splits[-1].parts
                    if not parts or parts[-1][0] is not file or parts[-1][1][-1] != group - 1:
                        parts.append((file, []))
                    parts[-1][1].append(group)
                    rows_left -= rows
        return splits


@contextmanager
def open_parquet(path: StoragePath) -> Iterator[pq.ParquetFile]:
    with open_input(path) as file:
        # A store answers few large requests sooner than many small ones.
        options = {"pre_buffer": isinstance(path, ObjectPath), "page_checksum_verification": True}
        yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)


def _batches(
    path: StoragePath, groups: list[int], schema: pa.Schema, partition: dict[str, str | None]
) -> Iterator[pa.RecordBatch]:
    def column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
        if field.name in stored:
            return batch[field.name].cast(field.type)
        if partition.get(field.name) is None:
            return pa.nulls(len(batch), field.type)
        return pa.repeat(pa.scalar(partition[field.name]).cast(field.type), len(batch))

    try:
        with open_parquet(path) as parquet:
            stored = set(parquet.schema_arrow.names)
            wanted = [name for name in schema.names if name in stored]
            size = max(1024, VALUES_PER_BATCH // max(len(schema), 1))
            for batch in parquet.iter_batches(size, groups, wanted, use_threads=False):
                if len(schema):
                    batch = pa.RecordBatch.from_arrays([column(batch, field) for field in schema], schema=schema)
                batch.validate(full=True)
                yield batch
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or "AWS Error" in str(error):  # an I/O error, which may be temporary
            raise
        # Arrow's own message may quote a value.
        raise InputError(f"{path} has damaged pages, or values that do not fit their column's type.") from None

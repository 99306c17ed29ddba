"""A `Dataset` is a Parquet table whose files were listed once, so that every pass of a run reads the same rows.

It is read in splits, which Spark schedules and pyarrow reads. Spark's own reader would lose or refuse several of
Arrow's types.
"""

import base64
import dataclasses
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pydantic import Field

from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.column_mapping import MappedColumn, current_fields
from synthouse.pipeline.parquet.joined_columns import JoinedColumns
from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow.representation import cast
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import InputError
from synthouse.synth.storage.documents import ArrowField, Document, Record
from synthouse.synth.storage.paths import (
    ObjectPath,
    PathField,
    StoragePath,
    file_info,
    is_io_error,
    open_input,
    parse_path,
)
from synthouse.synth.window.date_column import DateColumn

ROWS_PER_SPLIT = 1_000_000
MAX_SPLITS = 8192  # a larger table gets larger splits, because each split sends a part to each reducer
VALUES_PER_BATCH = 4_000_000

Partition = dict[str, str | None]  # the value of each column as text


def _left_out_if_none() -> Any:
    """A source's fingerprint hashes its stored files, and must not change when they gain a field."""
    return Field(default=None, exclude_if=lambda value: value is None)


class DatasetFile(Record):
    path: str  # relative to the dataset's root, or a URL for a lake's file that lies elsewhere
    size: int
    modified_ns: int
    row_groups: list[int]  # the number of rows in each, without those that are deleted
    rows_in_window: list[int] | None = None  # for a windowed table, how many rows of each row group are read
    # What a lake's metadata says about the file: the values of columns that it lacks, and which rows are deleted.
    constants: Partition | None = _left_out_if_none()
    deleted: str | None = _left_out_if_none()  # a compressed bitmap

    @property
    def partition(self) -> Partition:
        return hive.partition_of(self.path) if self.constants is None else self.constants

    def under(self, root: StoragePath) -> StoragePath:
        return path_under(root, self.path)

    def without_rows(self, positions: Ints) -> "DatasetFile":
        """Return the file with the rows at these positions deleted."""
        is_deleted = np.zeros(sum(self.row_groups), bool)
        is_deleted[positions] = True
        groups = np.split(is_deleted, np.cumsum(self.row_groups)[:-1])
        bitmap = base64.b64encode(zlib.compress(np.packbits(is_deleted).tobytes())).decode()
        return self.replace(row_groups=[int((~each).sum()) for each in groups], deleted=bitmap)

    def live_rows(self) -> Flags | None:
        """Return for each stored row whether it is not deleted, or None if none is."""
        if self.deleted is None:
            return None
        return np.unpackbits(np.frombuffer(zlib.decompress(base64.b64decode(self.deleted)), np.uint8)) == 0


def path_under(root: StoragePath, name: str) -> StoragePath:
    return parse_path(name) if "://" in name else root / name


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
    partition: Partition = dataclasses.field(default_factory=dict)  # as in `Dataset`
    joined: JoinedColumns | None = None
    mapping: list[MappedColumn] | None = None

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
            path, first = file.under(self.root), sum(file.row_groups[: groups[0]])
            _check_unchanged(path, file)
            try:
                for batch in self._batches(file, groups, schema):
                    yield RowBatch(batch, file.path, first)
                    first += len(batch)
            finally:
                _check_unchanged(path, file)  # a file that was rewritten meanwhile may or may not have failed to parse

    def _batches(self, file: DatasetFile, groups: list[int], schema: pa.Schema) -> Iterator[pa.RecordBatch]:
        path, partition, is_live = file.under(self.root), self.partition | file.partition, file.live_rows()

        def column(batch: pa.RecordBatch, field: pa.Field) -> pa.Array:
            if field.name in stored:
                name, type = stored[field.name]
                return cast(batch[name] if batch[name].type == type else batch[name].view(type), field.type)
            if partition.get(field.name) is None:
                return pa.nulls(len(batch), field.type)
            return pa.repeat(pa.scalar(partition[field.name]).cast(field.type), len(batch))

        try:
            with open_parquet(path) as parquet:
                fields = current_fields(parquet.schema_arrow, self.mapping)
                stored = {field.name: (name, field.type) for name, field in fields.items()}
                wanted = [stored[name][0] for name in schema.names if name in stored]
                size = max(1024, VALUES_PER_BATCH // max(len(schema), 1))
                start = sum(parquet.metadata.row_group(group).num_rows for group in range(groups[0]))
                for batch in parquet.iter_batches(size, groups, wanted, use_threads=False):
                    if len(schema):
                        batch = pa.RecordBatch.from_arrays([column(batch, field) for field in schema], schema=schema)
                    batch.validate(full=True)
                    if is_live is not None:
                        kept, start = is_live[start : start + len(batch)], start + len(batch)
                        batch = batch.filter(kept) if len(schema) else batch.slice(0, kept.sum())
                    if len(batch):
                        yield batch
        except (pa.ArrowException, OSError) as error:
            if is_io_error(error):
                raise
            # Arrow's own message may quote a value.
            raise InputError(f"{path} has damaged pages, or values that do not fit their column's type.") from None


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
    partition: Partition = {}  # if the root is a partition folder, its values  # noqa: RUF012
    joined: list[JoinedColumns] = []  # after a join with its parents, one for each split  # noqa: RUF012
    split_rows: int | None = None  # in place of ROWS_PER_SPLIT; it must not change once there are joined columns
    file_cost: int = 1000  # opening a file takes about as long as reading this many rows; it must not change either
    mapping: list[MappedColumn] | None = None  # for a lake's table, how its files name its columns

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema(self.fields)

    @property
    def rows(self) -> int:
        return sum(sum(file.rows_in_window or file.row_groups) for file in self.files)

    @property
    def values(self) -> int:
        return self.rows * len(self.fields)

    def select_fields(self, fields: list[pa.Field]) -> "Dataset":
        """Return the dataset with only the columns that have these names."""
        names = {field.name for field in fields}
        return self.replace(
            fields=[field for field in self.fields if field.name in names],
            partition_by=[name for name in self.partition_by if name in names],
        )

    def splits(self) -> list[Split]:
        """Cut the dataset into splits. They depend only on the files, so results are the same on any cluster."""
        size = max(self.split_rows or ROWS_PER_SPLIT, (self.rows + self.file_cost * len(self.files)) // MAX_SPLITS)
        splits: list[Split] = []
        rows_left = 0
        for file in self.files:
            for group, rows in enumerate(file.rows_in_window or file.row_groups):
                if rows_left <= 0 < rows:
                    joined = self.joined[len(splits)] if self.joined else None
                    splits.append(Split(self.root, [], self.partition, joined, self.mapping))
                    rows_left = size
                if rows:
                    parts = splits[-1].parts
                    if not parts or parts[-1][0] is not file or parts[-1][1][-1] != group - 1:
                        parts.append((file, []))
                    parts[-1][1].append(group)
                    rows_left -= rows + (self.file_cost if group == 0 else 0)
        return splits


@contextmanager
def open_parquet(path: StoragePath) -> Iterator[pq.ParquetFile]:
    with open_input(path) as file:
        # A store answers few large requests sooner than many small ones.
        options = {"pre_buffer": isinstance(path, ObjectPath), "page_checksum_verification": True}
        yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)

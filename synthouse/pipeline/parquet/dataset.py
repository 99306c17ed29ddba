"""A Parquet source: its files are listed once and pinned, then read in splits.

Spark schedules the splits and pyarrow reads them. Spark's own reader would lose or refuse several of Arrow's types.
"""

import dataclasses
import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.joined_columns import JoinedColumns
from synthouse.synth.arrays import Ints
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import InputError
from synthouse.synth.storage.documents import ArrowField, Document, Record
from synthouse.synth.storage.paths import ObjectPath, StoragePath, StoredPath, file_info, open_input
from synthouse.synth.window.date_column import DateColumn

SPLIT_ROWS = 1_000_000
MAX_SPLITS = 512
VALUES_PER_BATCH = 4_000_000
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class DatasetFile(Record):
    path: str  # from the source's root
    size: int
    modified_ns: int
    row_groups: list[int]  # the rows in each
    kept: list[int] | None = None  # with a window: those of them that lie in it


class LookBack(Record):
    """The days since 1970 whose rows are read."""

    dating: DateColumn
    first: int
    last: int
    dates: int = 1  # how many of them have rows

    def find(self, batch: pa.RecordBatch) -> tuple[Ints, Ints]:
        """The places of the rows that lie in it, and their days."""
        days = self.dating.days(batch[self.dating.column]).fill_null(self.first - 1).to_numpy()
        places = np.flatnonzero((days >= self.first) & (days <= self.last))
        return places, days[places]


@dataclass(frozen=True)
class Split:
    """What one task reads: some row groups of some files."""

    root: StoragePath
    parts: list[tuple[DatasetFile, list[int]]]  # row groups that follow each other
    partition: dict[str, str | None] = dataclasses.field(default_factory=dict)  # that the root itself stands for
    side: JoinedColumns | None = None

    @property
    def rows(self) -> int:
        return sum(file.row_groups[group] for file, groups in self.parts for group in groups)

    def read(self, schema: pa.Schema) -> Iterator[RowBatch]:
        return self.side.attach(self._read(self.side.rest_of(schema)), schema) if self.side else self._read(schema)

    def _read(self, schema: pa.Schema) -> Iterator[RowBatch]:
        for file, groups in self.parts:
            path, first = self.root / file.path, sum(file.row_groups[: groups[0]])
            _check_unchanged(path, file)
            try:
                for batch in _batches(path, groups, schema, self.partition | hive.partition_of(file.path)):
                    yield RowBatch(batch, file.path, first)
                    first += len(batch)
            finally:
                _check_unchanged(path, file)  # a file that is being rewritten can look damaged, or sound


def _check_unchanged(path: StoragePath, file: DatasetFile) -> None:
    status = file_info(path)
    if (status.size, status.mtime_ns) != (file.size, file.modified_ns):
        raise InputError(f"{path} changed while the run was reading it. Run again once it has settled.")


class Dataset(Document):
    root: StoredPath
    fields: list[ArrowField]
    partition_by: list[str]
    files: list[DatasetFile]
    look_back: LookBack | None = None
    partition: dict[str, str | None] = {}  # noqa: RUF012
    sides: list[JoinedColumns] = []  # once it is joined with its parents: one for each split  # noqa: RUF012

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema(self.fields)

    @property
    def rows(self) -> int:
        return sum(sum(file.kept or file.row_groups) for file in self.files)

    def with_only(self, fields: list[pa.Field]) -> "Dataset":
        """The columns of these names."""
        names = {field.name for field in fields}
        return self.replace(
            fields=[field for field in self.fields if field.name in names],
            partition_by=[name for name in self.partition_by if name in names],
        )

    def splits(self, split_rows: int | None = None) -> list[Split]:
        """They depend on the files alone, so results do not depend on the cluster's size."""
        size = max(split_rows or SPLIT_ROWS, self.rows // MAX_SPLITS)
        splits: list[Split] = []
        room = 0
        for file in self.files:
            for group, rows in enumerate(file.kept or file.row_groups):
                if room <= 0 < rows:
                    splits.append(Split(self.root, [], self.partition, self.sides[len(splits)] if self.sides else None))
                    room = size
                if rows:
                    parts = splits[-1].parts
                    if not parts or parts[-1][0] is not file or parts[-1][1][-1] != group - 1:
                        parts.append((file, []))
                    parts[-1][1].append(group)
                    room -= rows
        return splits


def pin_dataset(path: StoragePath) -> Dataset:
    """Lists the files and reads their footers, but no row."""
    root, names = list_files(path)
    if not names:
        raise InputError(f"The source {path} holds no files.")
    with ThreadPoolExecutor(8) as threads:
        source = merge_footers(root, threads.map(partial(read_footer, root), names))
    if not source.rows:
        raise InputError(f"The source {path} has no rows.")
    return source


def list_files(
    path: StoragePath, is_wanted: Callable[[str], bool] = lambda folder: True
) -> tuple[StoragePath, list[str]]:
    """The source's root, and its files from there."""
    if not path.exists():
        raise InputError(f"The source {path} does not exist.")
    if (path / "_delta_log").exists():
        raise InputError(
            f"{path} is a Delta table. Its folder holds deleted rows too, so it cannot be read as Parquet."
        )
    return (path, sorted(_data_files(path, "", is_wanted))) if path.is_dir() else (path.parent, [path.name])


def merge_footers(root: StoragePath, footers: Iterable[tuple[DatasetFile, pa.Schema]]) -> Dataset:
    files: list[DatasetFile] = []
    schemas: dict[pa.Schema, str] = {}  # each different one, and a file that has it
    for file, schema in footers:
        files.append(file)
        schemas.setdefault(schema, file.path)
    fields = _unified(schemas, root)
    partitions = _partition_fields([file.path for file in files], root)
    stored = {field.name for field in fields}
    return Dataset(
        root=root,
        fields=fields + [field for field in partitions if field.name not in stored],
        partition_by=[field.name for field in partitions],
        files=files,
    )


def _data_files(folder: StoragePath, prefix: str, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    try:
        entries: list[StoragePath] = list(folder.iterdir())
    except PermissionError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    for entry in filter(is_data, entries):
        if not entry.is_dir():
            yield prefix + entry.name
        elif is_wanted(entry.name):
            yield from _data_files(entry, f"{prefix}{entry.name}/", is_wanted)


def is_data(entry: StoragePath) -> bool:
    """As Spark decides it."""
    return not (entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name))


@contextmanager
def _open(path: StoragePath) -> Iterator[pq.ParquetFile]:
    with open_input(path) as file:
        # A store answers few large requests sooner than many small ones.
        options = {"pre_buffer": isinstance(path, ObjectPath), "page_checksum_verification": True}
        yield pq.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)


def read_metadata(path: StoragePath) -> pq.FileMetaData:
    with _open(path) as parquet:
        return parquet.metadata


def read_footer(root: StoragePath, name: str) -> tuple[DatasetFile, pa.Schema]:
    path = root / name
    try:
        status = file_info(path)
        with _open(path) as parquet:
            row_groups = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
            # INT96, Spark's default, is an instant with no unit or zone of its own.
            instants = {column.path for column in parquet.schema if column.physical_type == "INT96"}
            fields = [
                field.with_type(pa.timestamp("us", "UTC")) if field.name in instants else field
                for field in parquet.schema_arrow
                if not PANDAS_INDEX.fullmatch(field.name)
            ]
    except (pa.ArrowException, OSError):
        raise InputError(f"{path} {_why_unreadable(path)}.") from None
    file = DatasetFile(path=name, size=status.size, modified_ns=status.mtime_ns, row_groups=row_groups)
    return file, pa.schema(fields)


def _why_unreadable(path: StoragePath) -> str:
    try:
        with open_input(path) as file:
            magic = file.read(4)
    except (FileNotFoundError, PermissionError) as error:
        return f"cannot be read: {os.strerror(error.errno or errno.ENOENT)}"
    causes = {b"": "is empty", b"PAR1": "is cut short, or its footer is damaged", b"PARE": "is encrypted"}
    return causes.get(magic, "is not a Parquet file")


def _unified(schemas: dict[pa.Schema, str], root: StoragePath) -> list[pa.Field]:
    """Every file's columns, each in a type that holds all of its versions."""
    if len(schemas) == 1:
        return list(next(iter(schemas)))
    fields: dict[str, pa.Field] = {}
    for schema, file in schemas.items():
        for field in schema:
            known = fields.setdefault(field.name, field)
            if known.equals(field):
                continue
            try:
                fields[field.name] = widened(known, field)
            except pa.ArrowException:
                raise InputError(
                    f"Column {field.name!r} is {field.type} in {root / file}, but {known.type} in earlier files."
                ) from None
    everywhere = set.intersection(*(set(schema.names) for schema in schemas))
    return [field if name in everywhere else field.with_nullable(True) for name, field in fields.items()]


def widened(*fields: pa.Field) -> pa.Field:
    """Of a type that holds the values of each. Raises Arrow's error if there is none."""
    schemas = [pa.schema([_without_dictionary(field)]) for field in fields]
    return pa.unify_schemas(schemas, promote_options="permissive").field(0)


def _without_dictionary(field: pa.Field) -> pa.Field:
    return field.with_type(field.type.value_type) if pa.types.is_dictionary(field.type) else field


def _partition_fields(files: list[str], root: StoragePath) -> list[pa.Field]:
    partitions = [hive.partition_of(file) for file in files]
    for file, partition in zip(files, partitions, strict=True):
        if list(partition) != list(partitions[0]):
            raise InputError(f"{root / file} and {root / files[0]} are partitioned by different columns.")
    return [pa.field(name, hive.infer_type([each[name] for each in partitions])) for name in partitions[0]]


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
        with _open(path) as parquet:
            stored = set(parquet.schema_arrow.names)
            wanted = [name for name in schema.names if name in stored]
            size = max(1024, VALUES_PER_BATCH // max(len(schema), 1))
            for batch in parquet.iter_batches(size, groups, wanted, use_threads=False):
                if len(schema):
                    batch = pa.RecordBatch.from_arrays([column(batch, field) for field in schema], schema=schema)
                batch.validate(full=True)
                yield batch
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None) or "AWS Error" in str(error):  # the system's or the store's, which may pass
            raise
        # Arrow's own message may quote a value.
        raise InputError(f"{path} has damaged pages, or values that do not fit their column's type.") from None

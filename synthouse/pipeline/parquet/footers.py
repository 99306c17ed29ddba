"""Reads the footers of a Parquet table's files, and merges them into a `Dataset`."""

import errno
import os
import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.dataset import Dataset, DatasetFile, open_parquet, path_under
from synthouse.pipeline.parquet.listing import list_files
from synthouse.synth.arrow.representation import common_field, with_leaves
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath, file_info, is_io_error, open_input

PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def pin_dataset(path: StoragePath, may_be_empty: bool = False) -> Dataset:
    """Pin the Parquet file or folder at this path. It reads footers, and no rows."""
    root, names = list_files(path)
    if not names:
        raise InputError(f"The source {path} holds no files.")
    source = merge_footers(root, read_footers(root, names))
    if not (source.rows or may_be_empty):
        raise InputError(f"The source {path} has no rows.")
    return source


def merge_footers(root: StoragePath, footers: Iterable[tuple[DatasetFile, pa.Schema]]) -> Dataset:
    """Build a dataset whose schema covers the columns of all these files and of their partition folders."""
    files: list[DatasetFile] = []
    schemas: dict[pa.Schema, str] = {}  # each distinct schema, with a file that has it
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


def read_footers(root: StoragePath, names: Iterable[str]) -> list[tuple[DatasetFile, pa.Schema]]:
    with ThreadPoolExecutor(8) as threads:
        return list(threads.map(partial(read_footer, root), names))


def read_footer(root: StoragePath, name: str) -> tuple[DatasetFile, pa.Schema]:
    path = path_under(root, name)
    try:
        status = file_info(path)
        with open_parquet(path) as parquet:
            row_groups = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
            fields = [field for field in _with_instants(parquet) if not PANDAS_INDEX.fullmatch(field.name)]
    except (pa.ArrowException, OSError) as error:
        if is_io_error(error) and not isinstance(error, FileNotFoundError | PermissionError):
            raise
        raise InputError(f"{path} {_why_unreadable(path)}.") from None
    file = DatasetFile(path=name, size=status.size, modified_ns=status.mtime_ns, row_groups=row_groups)
    return file, pa.schema(fields)


def _with_instants(parquet: pq.ParquetFile) -> list[pa.Field]:
    """Return a file's fields. INT96, Spark's default for timestamps, is an instant with no unit or zone of its own."""
    is_int96 = [
        column.physical_type == "INT96"
        for column in parquet.schema
        if column.physical_type == "INT96" or column.logical_type.type == "TIMESTAMP"
    ]
    if not any(is_int96):
        return list(parquet.schema_arrow)
    remaining = iter(is_int96)

    def typed(type: pa.DataType) -> pa.DataType:
        return pa.timestamp("us", "UTC") if pa.types.is_timestamp(type) and next(remaining) else type

    return [with_leaves(field, typed) for field in parquet.schema_arrow]


def _why_unreadable(path: StoragePath) -> str:
    try:
        with open_input(path) as file:
            magic = file.read(4)
    except (FileNotFoundError, PermissionError) as error:
        return f"cannot be read: {os.strerror(error.errno or errno.ENOENT)}"
    causes = {b"": "is empty", b"PAR1": "is cut short, or its footer is damaged", b"PARE": "is encrypted"}
    return causes.get(magic, "is not a Parquet file")


def _unified(schemas: dict[pa.Schema, str], root: StoragePath) -> list[pa.Field]:
    """Return the columns of all files, each with a type that holds its values in every file."""
    if len(schemas) == 1:
        return list(next(iter(schemas)))
    fields: dict[str, pa.Field] = {}
    for schema, file in schemas.items():
        for field in schema:
            known = fields.setdefault(field.name, field)
            if known.equals(field):
                continue
            try:
                fields[field.name] = common_field(known, field)
            except pa.ArrowException:
                raise InputError(
                    f"Column {field.name!r} is {field.type} in {root / file}, but {known.type} in earlier files."
                ) from None
    _check_case(schemas, root)
    everywhere = set.intersection(*(set(schema.names) for schema in schemas))
    return [field if name in everywhere else field.with_nullable(True) for name, field in fields.items()]


def _check_case(schemas: dict[pa.Schema, str], root: StoragePath) -> None:
    """Raise `InputError` if files write one column's name in different cases. It would become two half-empty ones."""
    first: dict[str, tuple[set[str], str]] = {}  # by lower-case name: its spellings in the first file, and that file
    for schema, file in schemas.items():
        written: dict[str, set[str]] = {}
        for name in schema.names:
            written.setdefault(name.lower(), set()).add(name)
        for lowered, names in written.items():
            known, earlier = first.setdefault(lowered, (names, file))
            if known.isdisjoint(names):
                raise InputError(
                    f"A column is named {min(known)!r} in {root / earlier} and {min(names)!r} in {root / file}. "
                    "The names differ only in case, so rename one of them."
                )


def _partition_fields(files: list[str], root: StoragePath) -> list[pa.Field]:
    partitions = [hive.partition_of(file) for file in files]
    for file, partition in zip(files, partitions, strict=True):
        if list(partition) != list(partitions[0]):
            raise InputError(f"{root / file} and {root / files[0]} are partitioned by different columns.")
    return [pa.field(name, hive.infer_type([each[name] for each in partitions])) for name in partitions[0]]

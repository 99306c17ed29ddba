"""Lists the files of a Parquet table and reads their footers, which together pin a `Dataset`."""

import errno
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.pipeline.parquet import hive
from synthouse.pipeline.parquet.dataset import Dataset, DatasetFile, open_parquet
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath, file_info, open_input

PANDAS_INDEX = re.compile(r"__index_level_\d+__")


def pin_dataset(path: StoragePath, may_be_empty: bool = False) -> Dataset:
    """Pin the Parquet file or folder at this path. It reads footers, and no rows."""
    root, names = list_files(path)
    if not names:
        raise InputError(f"The source {path} holds no files.")
    with ThreadPoolExecutor(8) as threads:
        source = merge_footers(root, threads.map(partial(read_footer, root), names))
    if not (source.rows or may_be_empty):
        raise InputError(f"The source {path} has no rows.")
    return source


def list_files(
    path: StoragePath, is_wanted: Callable[[str], bool] = lambda folder: True
) -> tuple[StoragePath, list[str]]:
    """Return the root folder and the data files relative to it. Only subfolders that are wanted are entered."""
    if not path.exists():
        raise InputError(f"The source {path} does not exist.")
    if (path / "_delta_log").exists():
        raise InputError(
            f"{path} is a Delta table. Its folder holds deleted rows too, so it cannot be read as Parquet."
        )
    return (path, sorted(_data_files(path, "", is_wanted))) if path.is_dir() else (path.parent, [path.name])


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


def _data_files(folder: StoragePath, prefix: str, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    try:
        entries: list[StoragePath] = list(folder.iterdir())
    except PermissionError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    for entry in filter(is_data_entry, entries):
        if not entry.is_dir():
            yield prefix + entry.name
        elif is_wanted(entry.name):
            yield from _data_files(entry, f"{prefix}{entry.name}/", is_wanted)


def is_data_entry(entry: StoragePath) -> bool:
    """Whether Spark would read this file or folder, which it does not for hidden ones and for markers like _SUCCESS."""
    return not (entry.name.startswith(".") or (entry.name.startswith("_") and "=" not in entry.name))


def read_metadata(path: StoragePath) -> pq.FileMetaData:
    with open_parquet(path) as parquet:
        return parquet.metadata


def read_footer(root: StoragePath, name: str) -> tuple[DatasetFile, pa.Schema]:
    path = root / name
    try:
        status = file_info(path)
        with open_parquet(path) as parquet:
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
    first: dict[
        str, tuple[set[str], str]
    ] = {}  # by lower-case name: how the first file with it writes it, and that file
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


def common_field(*fields: pa.Field) -> pa.Field:
    """Return a field whose type holds the values of all these. Raises Arrow's error if there is no such type."""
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

"""A Parquet source: its files are listed once and pinned, then read in splits.

Spark schedules the splits and pyarrow reads them. Spark's own reader would lose or refuse several of Arrow's types.
"""

import dataclasses
import os
import re
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.pipeline import hive
from synthouse.synth.errors import InputError
from synthouse.synth.holdout import Rows
from synthouse.synth.stored import ArrowField, Document, Record
from synthouse.synth.window.dating import Dating

SPLIT_ROWS = 1_000_000
MAX_SPLITS = 512
VALUES_PER_BATCH = 4_000_000
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class SourceFile(Record):
    path: str  # from the source's root
    size: int
    modified_ns: int
    row_groups: list[int]  # the rows in each
    kept: list[int] | None = None  # with a window: those of them that lie in it


class LookBack(Record):
    """The days since 1970 whose rows are read."""

    dating: Dating
    first: int
    last: int


@dataclass(frozen=True)
class Split:
    """What one task reads: some row groups of some files."""

    root: Path
    parts: list[tuple[SourceFile, list[int]]]  # row groups that follow each other
    partition: dict[str, str | None] = dataclasses.field(default_factory=dict)  # that the root itself stands for

    def read(self, schema: pa.Schema) -> Iterator[Rows]:
        for file, groups in self.parts:
            path, first = self.root / file.path, sum(file.row_groups[: groups[0]])
            _check_unchanged(path, file)
            try:
                for batch in _batches(path, groups, schema, self.partition | hive.partition_of(file.path)):
                    yield Rows(batch, file.path, first)
                    first += len(batch)
            finally:
                _check_unchanged(path, file)  # a file that is being rewritten can look damaged, or sound


def _check_unchanged(path: Path, file: SourceFile) -> None:
    if not path.exists() or (path.stat().st_size, path.stat().st_mtime_ns) != (file.size, file.modified_ns):
        raise InputError(f"{path} changed while the run was reading it. Run again once it has settled.")


class Source(Document):
    root: Path
    fields: list[ArrowField]
    partition_by: list[str]
    files: list[SourceFile]
    look_back: LookBack | None = None
    partition: dict[str, str | None] = {}  # noqa: RUF012

    @property
    def arrow_schema(self) -> pa.Schema:
        return pa.schema(self.fields)

    @property
    def rows(self) -> int:
        return sum(sum(file.kept or file.row_groups) for file in self.files)

    def with_only(self, fields: list[pa.Field]) -> "Source":
        """The columns of these names."""
        names = {field.name for field in fields}
        return self.changed(
            fields=[field for field in self.fields if field.name in names],
            partition_by=[name for name in self.partition_by if name in names],
        )

    def splits(self) -> list[Split]:
        """They depend on the files alone, so results do not depend on the cluster's size."""
        size = max(SPLIT_ROWS, self.rows // MAX_SPLITS)
        splits: list[Split] = []
        room = 0
        for file in self.files:
            for group, rows in enumerate(file.kept or file.row_groups):
                if room <= 0 < rows:
                    splits.append(Split(self.root, [], self.partition))
                    room = size
                if rows:
                    parts = splits[-1].parts
                    if not parts or parts[-1][0] is not file or parts[-1][1][-1] != group - 1:
                        parts.append((file, []))
                    parts[-1][1].append(group)
                    room -= rows
        return splits


def pin_source(path: Path) -> Source:
    """Lists the files and reads their footers, but no row."""
    root, names = list_files(path)
    if not names:
        raise InputError(f"The source {path} holds no files.")
    with ThreadPoolExecutor(8) as threads:
        source = merged_source(root, threads.map(partial(read_footer, root), names))
    if not source.rows:
        raise InputError(f"The source {path} has no rows.")
    return source


def list_files(path: Path, is_wanted: Callable[[str], bool] = lambda folder: True) -> tuple[Path, list[str]]:
    """The source's root, and its files from there."""
    if not path.exists():
        raise InputError(f"The source {path} does not exist.")
    if (path / "_delta_log").exists():
        raise InputError(
            f"{path} is a Delta table. Its folder holds deleted rows too, so it cannot be read as Parquet."
        )
    return (path, sorted(_data_files(path, is_wanted))) if path.is_dir() else (path.parent, [path.name])


def merged_source(root: Path, footers: Iterable[tuple[SourceFile, pa.Schema]]) -> Source:
    files: list[SourceFile] = []
    schemas: dict[pa.Schema, str] = {}  # each different one, and a file that has it
    for file, schema in footers:
        files.append(file)
        schemas.setdefault(schema, file.path)
    fields = _unified(schemas, root)
    partitions = _partition_fields([file.path for file in files], root)
    stored = {field.name for field in fields}
    return Source(
        root=root,
        fields=fields + [field for field in partitions if field.name not in stored],
        partition_by=[field.name for field in partitions],
        files=files,
    )


def _data_files(root: Path, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    def is_data(name: str) -> bool:  # as Spark decides it
        return not (name.startswith(".") or (name.startswith("_") and "=" not in name))

    def refuse(error: OSError) -> None:
        raise InputError(f"Cannot list {error.filename}: {error.strerror}.")

    for folder, subfolders, names in os.walk(root, onerror=refuse, followlinks=True):
        subfolders[:] = filter(is_wanted, filter(is_data, subfolders))
        yield from (Path(folder, name).relative_to(root).as_posix() for name in names if is_data(name))


def _open(path: Path) -> pq.ParquetFile:
    return pq.ParquetFile(path, coerce_int96_timestamp_unit="us", page_checksum_verification=True)


def read_footer(root: Path, name: str) -> tuple[SourceFile, pa.Schema]:
    path = root / name
    try:
        status = path.stat()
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
    file = SourceFile(path=name, size=status.st_size, modified_ns=status.st_mtime_ns, row_groups=row_groups)
    return file, pa.schema(fields)


def _why_unreadable(path: Path) -> str:
    try:
        with path.open("rb") as file:
            magic = file.read(4)
    except OSError as error:
        return f"cannot be read: {error.strerror}"
    causes = {b"": "is empty", b"PAR1": "is cut short, or its footer is damaged", b"PARE": "is encrypted"}
    return causes.get(magic, "is not a Parquet file")


def _unified(schemas: dict[pa.Schema, str], root: Path) -> list[pa.Field]:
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


def _partition_fields(files: list[str], root: Path) -> list[pa.Field]:
    partitions = [hive.partition_of(file) for file in files]
    for file, partition in zip(files, partitions, strict=True):
        if list(partition) != list(partitions[0]):
            raise InputError(f"{root / file} and {root / files[0]} are partitioned by different columns.")
    return [pa.field(name, hive.infer_type([each[name] for each in partitions])) for name in partitions[0]]


def _batches(
    path: Path, groups: list[int], schema: pa.Schema, partition: dict[str, str | None]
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
            size = max(1024, VALUES_PER_BATCH // len(schema))
            for batch in parquet.iter_batches(size, groups, wanted, use_threads=False):
                batch = pa.RecordBatch.from_arrays([column(batch, field) for field in schema], schema=schema)
                batch.validate(full=True)
                yield batch
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):  # the system's fault, which may pass
            raise
        # Arrow's own message may quote a value.
        raise InputError(f"{path} has damaged pages, or values that do not fit their column's type.") from None

"""`StoragePath` is a local `Path` or a path in an object store. The functions here work on both."""

import os
import re
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path, PurePath, PurePosixPath
from typing import Annotated, Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs
from pydantic import PlainSerializer, PlainValidator

from synthouse.synth.errors import InputError

S3_ATTEMPTS = 10  # the pauses between them double, and add up to about half a minute
PARQUET_SUFFIX = r"(?i:\.(parquet|parq|pq))$"
HADOOP_MARKER = "_$folder$"  # the ending of an object that Hadoop's older S3 clients write beside each folder
STORE_ERROR = r"AWS Error|google::cloud::Status|Azure Error|HDFS \w+ failed"  # how pyarrow reports a failed request


@dataclass(frozen=True)
class ObjectPath:
    """A path in an object store that pyarrow can reach, with those methods of `Path` that such a store supports."""

    store: str  # such as s3://bucket
    key: PurePosixPath  # from the top of the store, which is /
    listed_as: fs.FileType | None = field(default=None, compare=False)  # known from a listing, which saves a request

    def __str__(self) -> str:
        return f"{self.store}{self.key}"

    def __truediv__(self, name: str | PurePath) -> "ObjectPath":
        return ObjectPath(self.store, self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def parent(self) -> "ObjectPath":
        return ObjectPath(self.store, self.key.parent)

    @property
    def parents(self) -> list["ObjectPath"]:
        return [ObjectPath(self.store, key) for key in self.key.parents]

    def with_name(self, name: str) -> "ObjectPath":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "ObjectPath":
        return ObjectPath(self.store, self.key.with_suffix(suffix))

    def as_uri(self) -> str:
        return self.store + self.key.as_uri().removeprefix("file://")

    def exists(self) -> bool:
        return file_info(self).type != fs.FileType.NotFound

    def is_dir(self) -> bool:
        return (self.listed_as or _type_of(file_info(self))) == fs.FileType.Directory

    def is_file(self) -> bool:
        return (self.listed_as or _type_of(file_info(self))) == fs.FileType.File

    def iterdir(self) -> Iterator["ObjectPath"]:
        system, path = filesystem_of(self)
        found = system.get_file_info(fs.FileSelector(path, allow_not_found=True))
        # A folder can be listed twice: for its marker, and for the objects in it.
        types = {entry.base_name.removesuffix(HADOOP_MARKER): _type_of(entry) for entry in _below(path, found)}
        return (replace(self / name, listed_as=type) for name, type in types.items() if name)

    def glob(self, pattern: str) -> Iterator["ObjectPath"]:
        """Match the names directly in this folder. Unlike for `Path`, the pattern cannot contain a slash."""
        return (entry for entry in self.iterdir() if fnmatchcase(entry.name, pattern))

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        """Create the folder and its parents. The arguments only match `Path`'s, and a folder that exists is fine."""
        system, path = filesystem_of(self)
        try:
            system.create_dir(path)
        except OSError as error:
            if "non-directory entry" not in str(error):  # pyarrow's words for a folder that has a marker
                raise

    def read_bytes(self) -> bytes:
        with open_input(self) as file:
            return file.read()

    def write_bytes(self, content: bytes) -> None:
        with open_output(self) as file:
            file.write(content)

    def unlink(self, missing_ok: bool = False) -> None:
        """Delete the file. The argument only matches `Path`'s, and a missing file is never an error."""
        system, path = filesystem_of(self)
        with suppress(FileNotFoundError):
            system.delete_file(path)


StoragePath = Path | ObjectPath


def _type_of(entry: fs.FileInfo) -> fs.FileType:
    """Stores have no folders, so Azure, Hadoop and others mark one with an empty object.

    An empty object is a file only if it is named like Parquet, which is then damaged, or like `_SUCCESS`.
    """
    is_named_as_file = re.search(rf"^[_.][^=]*$|{PARQUET_SUFFIX}", entry.base_name)
    is_marker = entry.size == 0 and (entry.base_name.endswith(HADOOP_MARKER) or not is_named_as_file)
    return fs.FileType.Directory if is_marker else entry.type


def _below(folder: str, entries: list[fs.FileInfo]) -> Iterator[fs.FileInfo]:
    """Some stores also list the markers of the folder itself, and of its ancestors."""
    return (entry for entry in entries if entry.path.rstrip("/").startswith(f"{folder}/"))


def is_io_error(error: BaseException) -> bool:
    """Whether a disk or a store failed, which may pass. pyarrow also raises `OSError` for a damaged file."""
    return bool(getattr(error, "errno", None) or re.search(STORE_ERROR, str(error)))


def parse_path(text: Any) -> StoragePath:
    """Parse a local path or a URL. It raises `ValueError`, because pydantic calls it as a validator."""
    if isinstance(text, StoragePath):
        return text
    if not isinstance(text, str) or not text:
        raise ValueError("the path is empty" if text == "" else "give a path or a URL")
    scheme, is_url, rest = text.partition("://")
    if not is_url or scheme == "file":
        return Path(rest if is_url else text)
    bucket, _, key = rest.partition("/")
    # A key may hold slashes, as in abfs://ACCOUNT:ab/cd==@HOST, and the @ then comes after the first of them.
    has_port = scheme in ("hdfs", "viewfs") and re.fullmatch(r"[^:]*:\d+", bucket)
    if (re.match(r"[^/]*:.*@", rest) and not has_port) or "?" in rest:
        raise ValueError("a URL may hold neither credentials nor options. They come from the environment")
    if not bucket or ".." in key.split("/"):
        raise ValueError("a URL needs a bucket, and cannot hold '..'")
    return ObjectPath(f"{'s3' if scheme == 's3a' else scheme}://{bucket}", PurePosixPath("/", key.lstrip("/")))


# The type of a path in a pydantic model, where it is read and written as text.
PathField = Annotated[StoragePath, PlainValidator(parse_path), PlainSerializer(str)]


@cache
def _connect(store: str) -> tuple[fs.FileSystem, str]:
    try:
        system, top = fs.FileSystem.from_uri(store)
    except (pa.ArrowException, ValueError, ImportError) as error:
        raise InputError(f"pyarrow cannot open {store}: {error}") from None
    if isinstance(system, fs.S3FileSystem):  # as it is made from a URL, it repeats no request that the store fails
        endpoint = os.environ.get("AWS_ENDPOINT_URL_S3") or os.environ.get("AWS_ENDPOINT_URL")
        retries = fs.AwsDefaultS3RetryStrategy(max_attempts=S3_ATTEMPTS)
        system = fs.S3FileSystem(region=system.region, endpoint_override=endpoint, retry_strategy=retries)
    return system, top


def filesystem_of(where: StoragePath) -> tuple[fs.FileSystem, str]:
    """Return pyarrow's file system for a path, and the path as that file system spells it."""
    if isinstance(where, Path):
        return fs.LocalFileSystem(), str(where)
    system, top = _connect(where.store)
    return system, f"{top}{where.key}".rstrip("/")


def file_info(where: StoragePath) -> fs.FileInfo:
    system, path = filesystem_of(where)
    return system.get_file_info(path)


def open_input(where: StoragePath) -> pa.NativeFile:
    system, path = filesystem_of(where)
    return system.open_input_file(path)


def open_output(where: StoragePath) -> pa.NativeFile:
    system, path = filesystem_of(where)
    return system.open_output_stream(path, compression=None)


def is_within(inner: StoragePath, outer: StoragePath) -> bool:
    return inner == outer or outer in inner.parents


def write_atomically(where: StoragePath, content: bytes) -> None:
    """Write a file so that a reader finds all of it or none of it. An object store guarantees that by itself."""
    if isinstance(where, ObjectPath):
        where.write_bytes(content)
        return
    draft = where.with_name(f".{where.name}.{uuid.uuid4().hex}")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(where)


def read_parquet(where: StoragePath, columns: list[str] | None = None) -> pa.Table:
    with open_input(where) as file:
        table = pq.ParquetFile(file).read(columns)
    return table if columns is None else table.select(columns)


def write_parquet(rows: pa.Table, where: StoragePath) -> None:
    with open_output(where) as file:
        pq.write_table(rows, file)


def file_sizes(root: StoragePath) -> dict[str, int]:
    """Return the size in bytes of every file under a folder, by its relative path."""
    if isinstance(root, Path):
        paths = (path for path in root.rglob("*") if path.is_symlink() or not path.is_dir())
        return {path.relative_to(root).as_posix(): path.lstat().st_size for path in paths}
    system, top = filesystem_of(root)
    found = system.get_file_info(fs.FileSelector(top, allow_not_found=True, recursive=True))
    files = (entry for entry in _below(top, found) if _type_of(entry) == fs.FileType.File)
    return {entry.path.removeprefix(f"{top}/"): entry.size for entry in files}


def remove_tree(root: StoragePath) -> None:
    system, path = filesystem_of(root)
    with suppress(FileNotFoundError):
        if isinstance(root, Path):
            shutil.rmtree(root)
        else:
            system.delete_dir(path)


def has_files(folder: StoragePath) -> bool:
    """Use this instead of `exists` for a folder, because object stores differ in whether an empty folder exists."""
    entries: Iterator[StoragePath] = folder.glob("*")
    return any(not entry.is_dir() or has_files(entry) for entry in entries)


@contextmanager
def scratch_folder(folder: StoragePath) -> Iterator[StoragePath]:
    """Create a temporary folder that Spark's tasks can reach too, and delete it when the block ends."""
    scratch = folder / f"scratch-{uuid.uuid4().hex[:12]}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        with suppress(OSError):  # a speculative task may still be writing
            remove_tree(scratch)

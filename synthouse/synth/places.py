"""A place is a path on this machine, or a URL in a store that pyarrow can reach. Both answer to the same calls."""

import os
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


@dataclass(frozen=True)
class Url:
    """The part of `Path` that an object store can honour. Nothing is asked of the store until it is needed."""

    store: str  # such as s3://bucket
    key: PurePosixPath  # from its top, which is /
    listed_as: fs.FileType | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.store}{self.key}"

    def __truediv__(self, name: str | PurePath) -> "Url":
        return Url(self.store, self.key / name)

    @property
    def name(self) -> str:
        return self.key.name

    @property
    def parent(self) -> "Url":
        return Url(self.store, self.key.parent)

    @property
    def parents(self) -> list["Url"]:
        return [Url(self.store, key) for key in self.key.parents]

    def with_name(self, name: str) -> "Url":
        return self.parent / name

    def with_suffix(self, suffix: str) -> "Url":
        return Url(self.store, self.key.with_suffix(suffix))

    def as_uri(self) -> str:
        return self.store + self.key.as_uri().removeprefix("file://")

    def exists(self) -> bool:
        return info(self).type != fs.FileType.NotFound

    def is_dir(self) -> bool:
        return (self.listed_as or info(self).type) == fs.FileType.Directory

    def is_file(self) -> bool:
        return (self.listed_as or info(self).type) == fs.FileType.File

    def iterdir(self) -> Iterator["Url"]:
        system, path = on_system(self)
        for entry in system.get_file_info(fs.FileSelector(path, allow_not_found=True)):
            yield replace(self / entry.base_name, listed_as=entry.type)

    def glob(self, pattern: str) -> Iterator["Url"]:
        """Of names in this folder."""
        return (entry for entry in self.iterdir() if fnmatchcase(entry.name, pattern))

    def mkdir(self, mode: int = 0o777, parents: bool = False, exist_ok: bool = False) -> None:
        system, path = on_system(self)
        system.create_dir(path)

    def read_bytes(self) -> bytes:
        with opened(self) as file:
            return file.read()

    def write_bytes(self, content: bytes) -> None:
        with created(self) as file:
            file.write(content)

    def unlink(self, missing_ok: bool = False) -> None:
        system, path = on_system(self)
        with suppress(FileNotFoundError):
            system.delete_file(path)


Place = Path | Url


def place(text: Any) -> Place:
    if isinstance(text, Place):
        return text
    if not isinstance(text, str) or not text:
        raise ValueError("the path is empty" if text == "" else "give a path or a URL")
    scheme, is_url, rest = text.partition("://")
    if not is_url or scheme == "file":
        return Path(rest if is_url else text)
    bucket, _, key = rest.partition("/")
    if ":" in bucket.rpartition("@")[0] or "?" in rest:
        raise ValueError("a URL may hold neither credentials nor options. They come from the environment")
    if not bucket or ".." in key.split("/"):
        raise ValueError("a URL needs a bucket, and cannot hold '..'")
    return Url(f"{'s3' if scheme == 's3a' else scheme}://{bucket}", PurePosixPath("/", key.lstrip("/")))


StoredPlace = Annotated[Place, PlainValidator(place), PlainSerializer(str)]


@cache
def _connect(store: str) -> tuple[fs.FileSystem, str]:
    try:
        return fs.FileSystem.from_uri(store)
    except (pa.ArrowException, ValueError, ImportError) as error:
        raise InputError(f"pyarrow cannot open {store}: {error}") from None


def on_system(where: Place) -> tuple[fs.FileSystem, str]:
    if isinstance(where, Path):
        return fs.LocalFileSystem(), str(where)
    system, top = _connect(where.store)
    return system, f"{top}{where.key}".rstrip("/")


def info(where: Place) -> fs.FileInfo:
    system, path = on_system(where)
    return system.get_file_info(path)


def opened(where: Place) -> pa.NativeFile:
    system, path = on_system(where)
    return system.open_input_file(path)


def created(where: Place) -> pa.NativeFile:
    system, path = on_system(where)
    return system.open_output_stream(path, compression=None)


def lies_in(inner: Place, outer: Place) -> bool:
    return inner == outer or outer in inner.parents


def write_whole(where: Place, content: bytes) -> None:
    """In one step, so that a reader finds all of it or none. An object store does that by itself."""
    if isinstance(where, Url):
        where.write_bytes(content)
        return
    draft = where.with_name(f".{where.name}.{uuid.uuid4().hex}")
    with draft.open("wb") as file:
        file.write(content)
        file.flush()
        os.fsync(file.fileno())
    draft.replace(where)


def read_rows(where: Place, columns: list[str] | None = None) -> pa.Table:
    with opened(where) as file:
        table = pq.ParquetFile(file).read(columns)
    return table if columns is None else table.select(columns)


def write_rows(rows: pa.Table, where: Place) -> None:
    with created(where) as file:
        pq.write_table(rows, file)


def sizes_in(root: Place) -> dict[str, int]:
    """Of every file below it, by its path from there."""
    if isinstance(root, Path):
        paths = (path for path in root.rglob("*") if path.is_symlink() or not path.is_dir())
        return {path.relative_to(root).as_posix(): path.lstat().st_size for path in paths}
    system, top = on_system(root)
    found = system.get_file_info(fs.FileSelector(top, allow_not_found=True, recursive=True))
    return {entry.path.removeprefix(f"{top}/"): entry.size for entry in found if entry.is_file}


def remove_tree(root: Place) -> None:
    system, path = on_system(root)
    with suppress(FileNotFoundError):
        if isinstance(root, Path):
            shutil.rmtree(root)
        else:
            system.delete_dir(path)


def holds_files(folder: Place) -> bool:
    """Whether an empty folder exists is up to the store: some keep it, and some drop it after a while."""
    entries: Iterator[Place] = folder.glob("*")
    return any(not entry.is_dir() or holds_files(entry) for entry in entries)


@contextmanager
def scratch_in(folder: Place) -> Iterator[Place]:
    scratch = folder / f"scratch-{uuid.uuid4().hex[:12]}"
    scratch.mkdir(parents=True)
    try:
        yield scratch
    finally:
        with suppress(OSError):  # a speculative task may still be writing
            remove_tree(scratch)

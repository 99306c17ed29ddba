"""The contract of every kind of target, and the protocol by which a published version is replaced whole.

A `Target` is what is published at once: a table, or one date of a windowed table. A subclass implements `_replace`.
Next to the table `NAME`, and so in the same store but out of its readers' sight, the state folder `.NAME.synthouse/`
holds:

    staging/      batches being written or audited
    previous/     the version before this one
    older/        those before that; in an object store, all of them
    withdrawn/    the version that was last rolled back
    intent.json   a replacement that has begun; the next process that takes the lock finishes it
    lock
    dates/        all of the above for each date of a windowed table
"""

import datetime
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Self

import pyarrow as pa
from pydantic import Field

from synthouse.pipeline.parquet import hive
from synthouse.pipeline.targets.manifest import MANIFEST, Manifest
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath, file_sizes, has_files, remove_tree


class SwapIntent(Document):
    """Written before a version is replaced and deleted afterwards, so that an interrupted swap can be finished."""

    batch: str
    restores: str | None = None  # in a rollback, the folder of the batch, relative to the state folder
    versions: int = 1  # how many earlier versions to keep
    began: int = Field(default_factory=time.time_ns)  # names the folder that keeps the replaced version


class Target(ABC):
    def __init__(self, table: StoragePath, date_folder: str | None = None) -> None:
        """For one date of a windowed table, `date_folder` is its partition folder, such as `ds=2026-03-01`."""
        self.table, self.date_folder = table, date_folder
        self._table_state = state_folder(table)
        self._state = self._table_state / "dates" / date_folder if date_folder else self._table_state
        self.staging = self._state / "staging"
        self.previous = self._state / "previous"
        self.withdrawn = self._state / "withdrawn"
        self._older = self._state / "older"
        self._intent = self._state / "intent.json"

    def __str__(self) -> str:
        return str(self.root)

    @cached_property
    def root(self) -> StoragePath:
        """The folder to which the paths in a manifest are relative."""
        return self.table / self.date_folder if self.date_folder else self.table

    def on_date(self, date_folder: str) -> Self:
        return type(self)(self.table, date_folder)

    @abstractmethod
    def _replace(self, intent: SwapIntent, incoming: StoragePath) -> None:
        """Put the incoming version in place and keep the old one. It must be safe to repeat after an interruption."""

    @property
    def partition(self) -> dict[str, str | None]:
        """The column and the value of the date folder. It is empty for a whole table."""
        return hive.partition_of(f"{self.date_folder or '.'}/file")

    def dates(self) -> dict[datetime.date, Self]:
        """Return the target of each date of a windowed table, in order.

        The state folders are listed too, because a date that is halfway through a swap may have no other.
        """
        found = {}
        for folder in *(self._table_state / "dates").glob("*=*"), *self.table.glob("*=*"):
            with suppress(ValueError):
                found[datetime.date.fromisoformat(folder.name.partition("=")[2])] = self.on_date(folder.name)
        return dict(sorted(found.items()))

    def earlier_dates(self, date: datetime.date) -> list[tuple[Self, Manifest]]:
        """Return the published dates before this one, in order, each with its manifest."""
        earlier = (target for other, target in self.dates().items() if other < date)
        return [(target, manifest) for target in earlier if (manifest := target.manifest())]

    def neighbours(self, date: datetime.date) -> list[list[Self]]:
        """Return four lists of targets in which to look for a model or a schema that suits this date.

        They are this target, the earlier dates from the nearest, the later dates from the nearest, and the later dates
        from the latest.
        """
        dates = self.dates() if self.date_folder else {}
        before = [target for other, target in dates.items() if other < date]
        after = [target for other, target in dates.items() if other > date]
        return [[self], before[::-1], after, after[::-1]]

    def source_fields(self, date: datetime.date) -> list[pa.Field] | None:
        """Return the columns that the source had when this target, or the nearest date, was published."""
        manifest = self.nearest_manifest(date)
        return manifest.source_fields if manifest else None

    def nearest_manifest(self, date: datetime.date) -> Manifest | None:
        """Return the manifest of this target, or else of the nearest published date."""
        manifests = (target.manifest() for targets in self.neighbours(date) for target in targets)
        return next(filter(None, manifests), None)

    def manifest(self) -> Manifest | None:
        """Return the manifest of the published version, or None if there is none that this release can read."""
        return manifest_in(self._manifest_folder)

    def versions(self) -> list[Manifest]:
        """Return the manifests of the published version and of the kept ones, the latest first."""
        return [manifest for folder in (self._manifest_folder, *self._earlier()) if (manifest := manifest_in(folder))]

    def batch(self) -> str | None:
        """Return the name of the published batch."""
        manifest = self.manifest()
        return None if manifest is None else manifest.batch

    def holds_run(self, run: str) -> bool:
        """Whether this run's batch is published, with no file missing, changed in size or added."""
        manifest = self.manifest()
        return manifest is not None and manifest.run == run and self._is_whole(self._manifest_folder, manifest)

    def check(self, overwrite: bool) -> None:
        """Raise unless a new version may replace what is there."""
        for folder in self.table, self.root:
            if folder.is_file():
                raise InputError(f"The target {folder} is a file. A target is a folder.")
        if isinstance(self.table, Path):
            _check_writable(self.table)
        self._check_layout()
        if overwrite:
            return
        ours = (
            Manifest.read(self._manifest_folder / MANIFEST).paths
            if (self._manifest_folder / MANIFEST).exists()
            else set()
        )
        if foreign := sorted(self._foreign(ours)):
            raise InputError(
                f"The target {self} holds files that synthouse did not write, such as {foreign[0]}. "
                "Choose another target, or replace them with --overwrite."
            )

    def check_columns(self, columns: list[pa.Field], partition_by: list[str]) -> None:  # noqa: B027 (optional)
        """Raise if the table's format does not allow a version with these columns and partitions."""

    def check_not_replaced(self, replaces: str | None) -> None:
        """Raise if another run has published since the batch `replaces` was the published one."""
        if self.batch() != replaces:
            raise SynthouseError(
                f"Another run published to {self} after this one began, so its version stays. Run again to replace it."
            )

    def recover(self) -> None:
        """Finish a replacement that was interrupted."""
        if self._intent.exists():
            with self._locked():
                pass

    def publish(self, manifest: Manifest, replaces: str | None, overwrite: bool, versions: int = 1) -> None:
        """Put `staging/<batch>` in place, unless the published version is no longer the one that it `replaces`."""
        with self._locked() as check_lock:
            if self.batch() == manifest.batch and self.holds_run(manifest.run):
                return
            self.check_ready(manifest, replaces, overwrite)
            staged = self.staging / manifest.batch
            for name in file_sizes(staged).keys() - manifest.paths:  # failed and speculative tasks leave such files
                (staged / name).unlink()
            manifest.write(staged / MANIFEST)
            check_lock()
            SwapIntent(batch=manifest.batch, versions=versions).write(self._intent)
            self._finish()

    def check_ready(self, manifest: Manifest, replaces: str | None, overwrite: bool) -> None:
        """Raise if publishing this staged batch would fail."""
        self.check_not_replaced(replaces)
        self.check(overwrite)
        self.check_columns(manifest.columns, manifest.partition_by)
        staged = self.staging / manifest.batch
        if missing := sorted(manifest.paths - manifest.kept - {MANIFEST} - file_sizes(staged).keys()):
            raise SynthouseError(f"{staged / missing[0]} has gone since the audit. Nothing was published.")

    def roll_back(self, batch: str | None = None) -> Manifest:
        """Put a kept version back, by default the previous one, and return its manifest."""
        self.recover()
        self.previous_version()
        with self._locked() as check_lock:
            for folder in self._earlier():
                manifest, kept_in = self._restorable(folder), str(folder).removeprefix(f"{self._state}/")
                check_lock()
                SwapIntent(batch=manifest.batch, restores=kept_in).write(self._intent)
                self._finish()
                if batch in (None, manifest.batch):
                    break
        return manifest

    def previous_version(self) -> Manifest:
        if not self._earlier():
            raise InputError(f"No earlier version of {self} is kept.")
        return self._restorable(self._earlier()[0])

    def check_restorable(self, batch: str) -> None:
        """Raise unless this batch, and each later one that a rollback passes through, is kept and undamaged."""
        for manifest in map(self._restorable, self._earlier()):
            self.check_columns(manifest.columns, manifest.partition_by)
            if manifest.batch == batch:
                return
        raise InputError(f"The version {batch} of {self} is no longer kept.")

    def delete_earlier_versions(self) -> None:
        if self._earlier() or self.withdrawn.exists():
            with self._locked():
                for folder in self.withdrawn, *self._earlier():
                    remove_tree(folder)

    @property
    def _manifest_folder(self) -> StoragePath:
        """The folder of the published version's manifest."""
        return self.root

    def _is_whole(self, folder: StoragePath, manifest: Manifest) -> bool:
        sizes = file_sizes(folder)
        return sizes.keys() == manifest.paths and all(sizes[file.path] == file.size for file in manifest.files)

    def _foreign(self, ours: set[str]) -> set[str]:
        """Return the files in the target that synthouse did not write."""
        return file_sizes(self.root).keys() - ours

    def _check_layout(self) -> None:
        """Raise if the table's folder holds something that cannot be published next to."""
        column = (self.date_folder or "").partition("=")[0]
        for name in sorted(entry.name for entry in self.table.glob("[!.]*")) if self.date_folder else ():
            is_ignored = name.startswith("_") and name not in (MANIFEST, "_delta_log")  # by Spark and other readers
            if not (is_ignored or name.startswith(f"{column}=")):
                raise InputError(
                    f"The target {self.table} holds {name}, and a windowed table has only folders named "
                    f"{column}=DATE. Move it away, or choose another target."
                )

    def _restorable(self, folder: StoragePath) -> Manifest:
        manifest = manifest_in(folder)
        if manifest is None or not self._is_whole(folder, manifest):
            raise InputError(f"The earlier version in {folder} is damaged, or synthouse did not write it.")
        return manifest

    def _earlier(self) -> list[StoragePath]:
        """Return the folders of the kept versions, the latest first."""
        older: list[StoragePath] = [folder for folder in self._older.glob("*") if has_files(folder)]
        return [*self._state.glob(self.previous.name), *sorted(older, key=str, reverse=True)]

    @contextmanager
    def _locked(self) -> Iterator[Callable[[], None]]:
        with hold_lock(self._state / "lock") as check_lock:
            if self._intent.exists():
                self._finish()
            yield check_lock

    def _finish(self) -> None:
        intent = SwapIntent.read(self._intent)
        self._replace(intent, self._state / intent.restores if intent.restores else self.staging / intent.batch)
        for folder in [] if intent.restores else self._earlier()[intent.versions :]:
            remove_tree(folder)
        self._intent.unlink()


def state_folder(table: StoragePath) -> StoragePath:
    return table.with_name(f".{table.name}.synthouse")


def manifest_in(folder: StoragePath) -> Manifest | None:
    try:
        return Manifest.read(folder / MANIFEST)
    except InputError:
        return None


def _check_writable(table: Path) -> None:
    if table.is_mount():
        raise InputError(f"The target {table} is a mount point, which cannot be swapped. Use a folder in it.")
    nearest = next(parent for parent in table.parents if parent.exists())
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"Cannot write the target {table}: {nearest} is not a writable folder.")

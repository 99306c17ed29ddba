"""What is published at once, a table or one date of it, and the swap that replaces it whole.

Beside the target `NAME`, and so on its file system but outside its root, `.NAME.synthouse/` holds:

    staging/      batches being written or audited
    previous/     the version before this one
    older/        those before that, if more are kept
    withdrawn/    the version that was last rolled back
    intent.json   a swap that has begun; whoever finds it finishes it
    lock
    dates/        all of the above for each date of a windowed table
"""

import ctypes
import datetime
import os
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import pyarrow as pa
from filelock import FileLock

from synthouse.pipeline import hive
from synthouse.pipeline.manifest import MANIFEST, Manifest
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.stored import Document

AT_FDCWD = -100
RENAME_EXCHANGE = 2


class Intent(Document):
    batch: str
    restores: Path | None = None  # in a rollback: where the batch lies, from the home folder
    versions: int = 1  # how many earlier ones to keep


class Target:
    def __init__(self, table: Path, unit: str | None = None) -> None:
        """`unit` is a date's folder in the table."""
        home = table.with_name(f".{table.name}.synthouse")
        self.table, self.unit = table, unit
        self.root, self._home = (table / unit, home / "dates" / unit) if unit else (table, home)
        self.staging = self._home / "staging"
        self.previous = self._home / "previous"
        self.withdrawn = self._home / "withdrawn"
        self._older = self._home / "older"
        self._outgoing = self._home / "outgoing"
        self._intent = self._home / "intent.json"

    @property
    def partition(self) -> dict[str, str | None]:
        """The column and the value that a date's folder stands for."""
        return hive.partition_of(f"{self.unit or '.'}/file")

    def dates(self) -> dict[datetime.date, "Target"]:
        """Of a windowed table, in their order. One that is halfway through a swap may have only its home folder."""
        found = {}
        for folder in *Target(self.table)._home.glob("dates/*"), *self.table.glob("*=*"):
            with suppress(ValueError):
                found[datetime.date.fromisoformat(folder.name.partition("=")[2])] = Target(self.table, folder.name)
        return dict(sorted(found.items()))

    def around(self, date: datetime.date) -> list[list["Target"]]:
        """This one; the dates before it and those after it, each from the nearest; and all, from the latest."""
        dates = self.dates() if self.unit else {}
        before = [target for other, target in dates.items() if other < date]
        after = [target for other, target in dates.items() if other > date]
        return [[self], before[::-1], after, after[::-1]]

    def source_fields(self, date: datetime.date) -> list[pa.Field] | None:
        """The source's columns when this or the nearest date was published."""
        manifests = (target.manifest() for targets in self.around(date) for target in targets)
        return next((manifest.source_fields for manifest in manifests if manifest), None)

    def manifest(self) -> Manifest | None:
        """None if there is none that this release can read."""
        return _manifest_in(self.root)

    def versions(self) -> list[Manifest]:
        """Of the published version and of those that are kept, the latest first."""
        return [manifest for folder in (self.root, *self._earlier()) if (manifest := _manifest_in(folder))]

    def batch(self) -> str | None:
        """The published version."""
        manifest = self.manifest()
        return None if manifest is None else manifest.batch

    def holds(self, run: str) -> bool:
        """Whether this run's batch is published, whole and alone."""
        manifest = self.manifest()
        return manifest is not None and manifest.run == run and _is_whole(self.root, manifest)

    def check(self, overwrite: bool) -> None:
        """Raise unless a new version may replace what is there."""
        for folder in self.table, self.root:
            if folder.exists() and not folder.is_dir():
                raise InputError(f"The target {folder} is a file. A target is a folder.")
        if self.table.is_mount():
            raise InputError(f"The target {self.table} is a mount point, which cannot be swapped. Use a folder in it.")
        nearest = next(parent for parent in self.table.parents if parent.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot write the target {self.table}: {nearest} is not a writable folder.")
        if self.unit:
            self._check_layout(self.unit.partition("=")[0])
        if overwrite:
            return
        ours = Manifest.read(self.root / MANIFEST).paths if (self.root / MANIFEST).exists() else set()
        if foreign := sorted(_files(self.root) - ours):
            raise InputError(
                f"The target {self.root} holds files that synthouse did not write, such as {foreign[0]}. "
                "Choose another target, or replace them with --overwrite."
            )

    def _check_layout(self, column: str) -> None:
        for entry in sorted(self.table.glob("[!.]*")):
            is_ignored = entry.name.startswith("_") and entry.name != MANIFEST  # by readers
            if not (is_ignored or entry.name.startswith(f"{column}=")):
                raise InputError(
                    f"The target {self.table} holds {entry.name}, and a windowed table has only folders named "
                    f"{column}=DATE. Move it away, or choose another target."
                )

    def recover(self) -> None:
        """Finish a swap that was interrupted."""
        if self._intent.exists():
            with self._locked():
                pass

    def publish(self, manifest: Manifest, replaces: str | None, overwrite: bool, versions: int = 1) -> None:
        """Swap in `staging/<batch>`, unless the published version is no longer the one that it `replaces`."""
        with self._locked():
            if self.holds(manifest.run):
                return
            if self.batch() != replaces:
                raise SynthouseError(
                    f"Another run published to {self.root} after this one began, so its version stays. "
                    "Run again to replace it."
                )
            self.check(overwrite)
            staged = self.staging / manifest.batch
            _prune(staged, manifest.paths)
            if missing := sorted(manifest.paths - {MANIFEST} - _files(staged)):
                raise SynthouseError(f"{staged / missing[0]} has gone since the audit. Nothing was published.")
            if self.root.exists():
                shutil.copymode(self.root, staged)  # a folder that its owner closed to others stays closed
            manifest.write(staged / MANIFEST)
            Intent(batch=manifest.batch, versions=versions).write(self._intent)
            self._finish()

    def roll_back(self) -> Manifest:
        """Swap the previous version back in, and return its manifest."""
        self.recover()
        if not self._earlier():
            raise InputError(f"No earlier version of {self.root} is kept.")
        with self._locked():
            folder = self._earlier()[0]
            manifest = _manifest_in(folder)
            if manifest is None or not _is_whole(folder, manifest):
                raise InputError(f"The earlier version in {folder} is damaged, or synthouse did not write it.")
            Intent(batch=manifest.batch, restores=folder.relative_to(self._home)).write(self._intent)
            self._finish()
        return manifest

    def forget_earlier(self) -> None:
        if self._earlier() or self.withdrawn.exists():
            with self._locked():
                for folder in self.withdrawn, *self._earlier():
                    shutil.rmtree(folder, ignore_errors=True)

    def _earlier(self) -> list[Path]:
        return [*self._home.glob(self.previous.name), *sorted(self._older.glob("*"), reverse=True)]

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # The system frees this lock when its holder dies.
        with FileLock(self._home / "lock"):
            if self._intent.exists():
                self._finish()
            yield

    def _finish(self) -> None:
        """Carry out the intent. It can be cut off after any step and begun again."""
        intent = Intent.read(self._intent)
        incoming = self._home / intent.restores if intent.restores else self.staging / intent.batch
        if self.batch() != intent.batch and incoming.exists() and not _exchange(incoming, self.root):
            if self.root.exists():
                self.root.rename(self._outgoing)
            self.root.parent.mkdir(exist_ok=True)
            incoming.rename(self.root)
        for old in filter(Path.exists, (incoming, self._outgoing)):
            shutil.rmtree(self.withdrawn, ignore_errors=True)
            if self.previous.exists() and not intent.restores:
                self._older.mkdir(exist_ok=True)
                self.previous.rename(self._older / str(time.time_ns()))
            old.rename(self.withdrawn if intent.restores else self.previous)
        for folder in [] if intent.restores else self._earlier()[intent.versions :]:
            shutil.rmtree(folder)
        self._intent.unlink()


def _manifest_in(folder: Path) -> Manifest | None:
    try:
        return Manifest.read(folder / MANIFEST)
    except InputError:
        return None


def _is_whole(folder: Path, manifest: Manifest) -> bool:
    return _files(folder) == manifest.paths and all(
        (folder / file.path).stat().st_size == file.size for file in manifest.files
    )


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders in one step. False where the system or the file system cannot, or one is missing."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return renameat2 is not None and renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) == 0


def _files(root: Path) -> set[str]:
    return {path.relative_to(root).as_posix() for path in root.rglob("*") if path.is_symlink() or not path.is_dir()}


def _prune(staged: Path, keep: set[str]) -> None:
    """Failed and speculative tasks leave files that nobody reported."""
    for name in _files(staged) - keep:
        (staged / name).unlink()

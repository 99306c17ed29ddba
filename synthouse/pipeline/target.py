"""The published table, and the swap that replaces it whole.

Beside the target `NAME`, and so on its file system but outside its root, `.NAME.synthouse/` holds:

    staging/      batches being written or audited
    previous/     the version before this one
    intent.json   a swap that has begun; whoever finds it finishes it
    lock
"""

import ctypes
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock

from synthouse.pipeline.manifest import MANIFEST, Manifest
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.stored import Document

AT_FDCWD = -100
RENAME_EXCHANGE = 2


class Intent(Document):
    batch: str


class Target:
    def __init__(self, root: Path) -> None:
        self.root = root
        self._home = root.with_name(f".{root.name}.synthouse")
        self.staging = self._home / "staging"
        self.previous = self._home / "previous"
        self._outgoing = self._home / "outgoing"
        self._intent = self._home / "intent.json"

    def manifest(self) -> Manifest | None:
        """None if there is none that this release can read."""
        try:
            return Manifest.read(self.root / MANIFEST)
        except InputError:
            return None

    def batch(self) -> str | None:
        """The published version."""
        manifest = self.manifest()
        return None if manifest is None else manifest.batch

    def holds(self, run: str) -> bool:
        """Whether this run's batch is published, whole and alone."""
        manifest = self.manifest()
        if manifest is None or manifest.run != run or _files(self.root) != manifest.paths:
            return False
        return all((self.root / file.path).stat().st_size == file.size for file in manifest.files)

    def check(self, overwrite: bool) -> None:
        """Raise unless a new version may replace what is there."""
        if self.root.exists() and not self.root.is_dir():
            raise InputError(f"The target {self.root} is a file. A target is a folder.")
        if self.root.is_mount():
            raise InputError(f"The target {self.root} is a mount point, which cannot be swapped. Use a folder in it.")
        nearest = next(parent for parent in self.root.parents if parent.exists())
        if not nearest.is_dir() or not os.access(nearest, os.W_OK):
            raise InputError(f"Cannot write the target {self.root}: {nearest} is not a writable folder.")
        if overwrite:
            return
        ours = Manifest.read(self.root / MANIFEST).paths if (self.root / MANIFEST).exists() else set()
        if foreign := sorted(_files(self.root) - ours):
            raise InputError(
                f"The target {self.root} holds files that synthouse did not write, such as {foreign[0]}. "
                "Choose another target, or replace them with --overwrite."
            )

    def recover(self) -> None:
        """Finish a swap that was interrupted."""
        if self._intent.exists():
            with self._locked():
                pass

    def publish(self, manifest: Manifest, replaces: str | None, overwrite: bool) -> None:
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
            Intent(batch=manifest.batch).write(self._intent)
            self._finish()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        # The system frees this lock when its holder dies.
        with FileLock(self._home / "lock"):
            if self._intent.exists():
                self._finish()
            yield

    def _finish(self) -> None:
        """Carry out the intent. It can be cut off after any step and begun again."""
        batch = Intent.read(self._intent).batch
        staged = self.staging / batch
        if self.batch() != batch and staged.exists() and not _exchange(staged, self.root):
            if self.root.exists():
                self.root.rename(self._outgoing)
            staged.rename(self.root)
        for old in staged, self._outgoing:
            if old.exists():
                shutil.rmtree(self.previous, ignore_errors=True)
                old.rename(self.previous)
        self._intent.unlink()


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

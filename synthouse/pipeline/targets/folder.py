"""Parquet on a disk. A batch is published by swapping its staged folder with the published one."""

import ctypes
import shutil
import sys
from pathlib import Path

from synthouse.pipeline.targets.base import SwapIntent, Target
from synthouse.pipeline.targets.manifest import MANIFEST, Manifest
from synthouse.synth.storage.paths import StoragePath, remove_tree

AT_FDCWD = -100
RENAME_EXCHANGE = 2


class FolderTarget(Target):
    root: Path
    previous: Path
    withdrawn: Path
    _state: Path
    _older: Path

    def _replace(self, intent: SwapIntent, incoming: StoragePath) -> None:
        assert isinstance(incoming, Path)
        outgoing = self._state / "outgoing"
        if self.batch() != intent.batch and incoming.exists():
            if self.root.exists():
                self._carry_over(incoming)
            if not _exchange(incoming, self.root):
                if self.root.exists():
                    self.root.rename(outgoing)
                self.root.parent.mkdir(exist_ok=True)
                incoming.rename(self.root)
        for old in filter(Path.exists, (incoming, outgoing)):
            remove_tree(self.withdrawn)
            if self.previous.exists() and not intent.restores:
                self._older.mkdir(exist_ok=True)
                self.previous.rename(self._older / str(intent.began))
            old.rename(self.withdrawn if intent.restores else self.previous)

    def _carry_over(self, incoming: Path) -> None:
        """Give the incoming folder the published one's permissions, and the files that an append-only table keeps."""
        shutil.copymode(self.root, incoming)
        for name in Manifest.read(incoming / MANIFEST).kept:
            if not (incoming / name).exists():
                (incoming / name).parent.mkdir(parents=True, exist_ok=True)
                (incoming / name).hardlink_to(self.root / name)


def _exchange(one: Path, other: Path) -> bool:
    """Swap two folders atomically. Return False if the system cannot do that, or if one of them is missing."""
    renameat2 = getattr(ctypes.CDLL(None), "renameat2", None) if sys.platform == "linux" else None
    return renameat2 is not None and renameat2(AT_FDCWD, bytes(one), AT_FDCWD, bytes(other), RENAME_EXCHANGE) == 0

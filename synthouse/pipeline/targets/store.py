"""Parquet in an object store, which cannot rename folders.

The new files are copied in next to the old ones, then the manifest is replaced, and then the old files are deleted.
"""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pyarrow import fs

from synthouse.pipeline.targets.base import SwapIntent, Target
from synthouse.pipeline.targets.manifest import MANIFEST, Manifest
from synthouse.synth.storage.paths import StoragePath, file_sizes, filesystem_of, remove_tree

COPIES_AT_ONCE = 16


class StoreTarget(Target):
    def _replace(self, intent: SwapIntent, incoming: StoragePath) -> None:
        if self.batch() != intent.batch:
            new = Manifest.read(incoming / MANIFEST)
            kept_in, old = self.withdrawn if intent.restores else self._older / str(intent.began), file_sizes(self.root)
            # A new file in the root means that an interrupted try has saved the old version and begun to replace it.
            if old.keys().isdisjoint({file.path for file in new.files} - new.kept):
                remove_tree(self.withdrawn)
                copy_files(old.keys() - new.kept, self.root, kept_in)
            copy_files({file.path for file in new.files} - new.kept, incoming, self.root)
            for name in sorted(new.paths - {file.path for file in new.files}):  # the manifest is last
                copy_files([name], incoming, self.root)
        wanted = Manifest.read(self.root / MANIFEST).paths
        with ThreadPoolExecutor(COPIES_AT_ONCE) as threads:
            list(threads.map(lambda name: (self.root / name).unlink(), file_sizes(self.root).keys() - wanted))
        remove_tree(incoming)


def copy_files(names: Iterable[str], source: StoragePath, target: StoragePath) -> None:
    """Copy files. Within one store, their content does not pass through this process."""

    def copy(name: str) -> None:
        (system, path), (other_system, other_path) = filesystem_of(source / name), filesystem_of(target / name)
        if isinstance(target, Path):
            (target / name).parent.mkdir(parents=True, exist_ok=True)
        if system is other_system:
            system.copy_file(path, other_path)
        else:
            fs.copy_files(path, other_path, source_filesystem=system, destination_filesystem=other_system)

    with ThreadPoolExecutor(COPIES_AT_ONCE) as threads:
        list(threads.map(copy, names))

"""Parquet in an object store, which cannot rename: the new files go in beside the old, and the manifest switches."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor

from synthouse.pipeline.manifest import MANIFEST, Manifest
from synthouse.pipeline.targets.base import Intent, Target
from synthouse.synth.places import Place, on_system, remove_tree, sizes_in

COPIES_AT_ONCE = 16


class StoreTarget(Target):
    def _replace(self, intent: Intent, incoming: Place) -> None:
        if self.batch() != intent.batch:
            new = Manifest.read(incoming / MANIFEST)
            kept_in, old = self.withdrawn if intent.restores else self._older / str(intent.began), sizes_in(self.root)
            # Once a new file is in the root, the old ones were all saved, and its schema file may be the new one.
            if old.keys().isdisjoint({file.path for file in new.files} - new.kept):
                remove_tree(self.withdrawn)
                copy_files(old.keys() - new.kept, self.root, kept_in)
            copy_files({file.path for file in new.files} - new.kept, incoming, self.root)
            for name in sorted(new.paths - {file.path for file in new.files}):  # the manifest is last
                copy_files([name], incoming, self.root)
        wanted = Manifest.read(self.root / MANIFEST).paths
        with ThreadPoolExecutor(COPIES_AT_ONCE) as threads:
            list(threads.map(lambda name: (self.root / name).unlink(), sizes_in(self.root).keys() - wanted))
        remove_tree(incoming)


def copy_files(names: Iterable[str], source: Place, target: Place) -> None:
    """Within the store, so no byte passes through this process."""

    def copy(name: str) -> None:
        system, path = on_system(source / name)
        system.copy_file(path, on_system(target / name)[1])

    with ThreadPoolExecutor(COPIES_AT_ONCE) as threads:
        list(threads.map(copy, names))

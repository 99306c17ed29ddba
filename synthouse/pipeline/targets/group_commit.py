"""Publishes or rolls back several tables together.

All changes are checked and recorded in the workdir before the first is made. If the process dies, the next one that
finds the record finishes them.
"""

from collections.abc import Iterator
from contextlib import contextmanager

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.targets import Target, target_of
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath

COMMIT_FILE = "replacing.json"


class VersionChange(Record):
    """The replacement of one target's published version, by a staged batch or by a kept one."""

    table: TableConfig
    date_folder: str | None
    manifest: Manifest  # of the incoming version
    replaces: str | None
    is_rollback: bool = False
    overwrite: bool = False
    versions: int = 1

    @property
    def target(self) -> Target:
        return target_of(self.table, self.date_folder)

    def check(self) -> None:
        if self.is_rollback:
            self.target.check_not_replaced(self.replaces)
            self.target.check_restorable(self.manifest.batch)
        else:
            self.target.check_ready(self.manifest, self.replaces, self.overwrite)

    def apply(self) -> None:
        self.target.recover()
        if not self.is_rollback:
            self.target.publish(self.manifest, self.replaces, self.overwrite, self.versions)
        elif self.target.batch() != self.manifest.batch:
            self.target.roll_back(self.manifest.batch)


class GroupCommit(Document):
    kind = "group commit"

    changes: list[VersionChange]


@contextmanager
def group_commit(workdir: StoragePath) -> Iterator[list[VersionChange]]:
    """Yield a list for the block to fill, and then make all of its changes or none. Commits run one at a time."""
    with hold_lock(workdir / "replacing.lock"):
        _finish(workdir)
        changes: list[VersionChange] = []
        yield changes
        if len(changes) == 1:  # a single target records its own swap
            changes[0].apply()
        elif changes:
            for change in changes:
                change.check()
            GroupCommit(changes=changes).write(workdir / COMMIT_FILE)
            _finish(workdir)


def finish_group_commit(workdir: StoragePath) -> None:
    """Finish a commit that was interrupted, if there is one."""
    if (workdir / COMMIT_FILE).exists():
        with group_commit(workdir):
            pass


def _finish(workdir: StoragePath) -> None:
    record = workdir / COMMIT_FILE
    if record.exists():
        for change in GroupCommit.read(record).changes:
            try:
                change.apply()
            except SynthouseError as error:
                record.unlink()  # a retry would fail in the same way
                raise SynthouseError(
                    f"{error} Tables that refer to each other may now not join. The next run makes them anew."
                ) from None
        record.unlink()

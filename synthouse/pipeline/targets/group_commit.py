"""Replaces the versions of several tables as one: the whole change is recorded first, and whoever finds it ends it."""

from collections.abc import Iterator
from contextlib import contextmanager

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.targets import Target, target_of
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.locks import hold_lock
from synthouse.synth.storage.paths import StoragePath

RECORD = "replacing.json"


class VersionChange(Record):
    table: TableConfig
    unit: str | None
    manifest: Manifest  # of the version that comes in
    replaces: str | None
    is_rollback: bool = False
    overwrite: bool = False
    versions: int = 1

    @property
    def target(self) -> Target:
        return target_of(self.table, self.unit)

    def check(self) -> None:
        if self.is_rollback:
            self.target.check_rivals(self.replaces)
            self.target.check_restorable(self.manifest.batch)
        else:
            self.target.check_ready(self.manifest, self.replaces, self.overwrite)

    def take(self) -> None:
        self.target.recover()
        if not self.is_rollback:
            self.target.publish(self.manifest, self.replaces, self.overwrite, self.versions)
        elif self.target.batch() != self.manifest.batch:
            self.target.roll_back(self.manifest.batch)


class GroupCommit(Document):
    steps: list[VersionChange]


@contextmanager
def group_commit(workdir: StoragePath) -> Iterator[list[VersionChange]]:
    """The steps that the block adds are all taken, or none is. No other change begins meanwhile."""
    with hold_lock(workdir / "replacing.lock"):
        _finish(workdir)
        steps: list[VersionChange] = []
        yield steps
        if len(steps) == 1:  # a target keeps its own record
            steps[0].take()
        elif steps:
            for step in steps:
                step.check()
            GroupCommit(steps=steps).write(workdir / RECORD)
            _finish(workdir)


def finish_group_commit(workdir: StoragePath) -> None:
    if (workdir / RECORD).exists():
        with group_commit(workdir):
            pass


def _finish(workdir: StoragePath) -> None:
    record = workdir / RECORD
    if record.exists():
        for step in GroupCommit.read(record).steps:
            try:
                step.take()
            except SynthouseError as error:
                record.unlink()  # no later try would fare better
                raise SynthouseError(
                    f"{error} Tables that refer to each other may now not join. The next run makes them anew."
                ) from None
        record.unlink()

"""Replaces the versions of several tables as one: the whole change is recorded first, and whoever finds it ends it."""

from collections.abc import Iterator
from contextlib import contextmanager

from synthouse.pipeline.locks import holding
from synthouse.pipeline.manifest import Manifest
from synthouse.pipeline.table import TableConfig
from synthouse.pipeline.targets import Target, target_of
from synthouse.synth.errors import SynthouseError
from synthouse.synth.places import Place
from synthouse.synth.stored import Document, Record

RECORD = "replacing.json"


class Step(Record):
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


class Change(Document):
    steps: list[Step]


@contextmanager
def changing(workdir: Place) -> Iterator[list[Step]]:
    """The steps that the block adds are all taken, or none is. No other change begins meanwhile."""
    with holding(workdir / "replacing.lock"):
        _finish(workdir)
        steps: list[Step] = []
        yield steps
        if len(steps) == 1:  # a target keeps its own record
            steps[0].take()
        elif steps:
            for step in steps:
                step.check()
            Change(steps=steps).write(workdir / RECORD)
            _finish(workdir)


def finish_change(workdir: Place) -> None:
    if (workdir / RECORD).exists():
        with changing(workdir):
            pass


def _finish(workdir: Place) -> None:
    record = workdir / RECORD
    if record.exists():
        for step in Change.read(record).steps:
            try:
                step.take()
            except SynthouseError as error:
                record.unlink()  # no later try would fare better
                raise SynthouseError(
                    f"{error} Tables that refer to each other may now not join. The next run makes them anew."
                ) from None
        record.unlink()

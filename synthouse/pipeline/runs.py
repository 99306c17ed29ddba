"""A run's folder. Stages talk through it and nothing else, and `Run` owns its paths."""

import datetime
import hashlib
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from synthouse.pipeline.config import Config, TableConfig
from synthouse.pipeline.sources import Source, pin_source
from synthouse.pipeline.target import Target
from synthouse.synth.columns.key import check_room_for_keys
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.gate import Verdict
from synthouse.synth.holdout import Holdout
from synthouse.synth.profile import Profile
from synthouse.synth.seeds import derive
from synthouse.synth.selection import Selection
from synthouse.synth.stored import Document

STAGES = ("profile", "sample", "train", "generate", "audit", "publish")


class Order(Document):
    """What a run was asked to do."""

    id: str
    table: str
    date: datetime.date
    seed: int
    config_hash: str
    settings: TableConfig
    source_rows: int
    overwrite: bool
    replaces: str | None  # the batch that was published when the run began


class Marker(Document):
    """Commits one attempt as its stage's result."""

    attempt: str
    seconds: float


def inspect_table(table: TableConfig) -> tuple[TableConfig, Source]:
    """The source, and the settings with its partitions as their default. Raises if the two do not fit."""
    source = pin_source(table.source)
    if table.partition_by is None:
        kept = [name for name in source.partition_by if table.column(name).kind != "drop"]
        table = table.model_copy(update={"partition_by": kept})
    for field in Selection.of(source.arrow_schema, table).flat:
        if table.column(field.name).kind == "key":
            check_room_for_keys(field, table.output_rows(source.rows))
    return table, source


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:16]


class Run:
    """One table's run. The same table, date, config and source files give the same folder."""

    def __init__(self, folder: Path, order: Order | None = None) -> None:
        self.folder = folder
        self.order = order or Order.read(folder / "run.json")
        self.settings = self.order.settings
        self.target = Target(self.settings.target)
        self._private = folder / "private"

    @staticmethod
    def begin(
        config: Config,
        name: str,
        date: datetime.date,
        rows: int | None = None,
        overwrite: bool = False,
        rebalance: dict[str, Any] | None = None,
    ) -> "Run":
        """Check all that can be checked without reading rows, then create the run or take it up again."""
        settings, source = inspect_table(config.tables[name].with_rows(rows).with_rebalance(rebalance))
        target = Target(settings.target)
        target.recover()
        target.check(overwrite)
        # Without the defaults, a release that adds a key does not change every hash.
        # Without the audit's settings, a refused run goes on with its model once they are changed.
        config_hash = _digest(str(config.seed), settings.model_dump_json(exclude_defaults=True, exclude={"audit"}))
        files = _digest(*(file.model_dump_json() for file in source.files))
        order = Order(
            id=f"{date}-{_digest(name, config_hash, files)}",
            table=name,
            date=date,
            seed=config.seed,
            config_hash=config_hash,
            settings=settings,
            source_rows=source.rows,
            overwrite=overwrite,
            replaces=target.batch(),
        )
        run = Run(config.workdir / name / order.id, order)
        try:
            run._set_up(source)
        except OSError as error:
            raise InputError(f"Cannot write to the workdir {config.workdir}: {error.strerror}.") from None
        return run

    def _set_up(self, source: Source) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        if self._marker("audit").exists() and not self.is_published and Run(self.folder).settings != self.settings:
            self._marker("audit").unlink()  # that verdict was by other limits
        self.order.write(self.folder / "run.json")
        if self.is_published:
            self.clean_up()
            return
        self._private.mkdir(mode=0o700, exist_ok=True)
        source.write(self._private / "source.json")  # private, because file names can hold partition values
        self._marker("publish").unlink(missing_ok=True)

    @property
    def is_published(self) -> bool:
        return self.target.holds(self.order.id)

    @property
    def rows(self) -> int:
        return self.settings.output_rows(self.order.source_rows)

    @property
    def holdout(self) -> Holdout:
        return Holdout.of(self.order.source_rows, self.settings)

    @property
    def model_seed(self) -> int:
        return derive(self.order.seed, self.order.table)

    @property
    def batch_seed(self) -> int:
        return derive(self.order.seed, self.order.table, self.order.date.isoformat())

    def source(self) -> Source:
        return Source.read(self._private / "source.json")

    def profile(self) -> Profile:
        return Profile.read(self.result("profile") / "profile.json")

    def verdict(self) -> Verdict:
        return Verdict.read(self.result("audit") / "verdict.json")

    @property
    def report(self) -> Path:
        """Of the latest audit. It lies outside the attempt, so that it outlasts a refusal."""
        return self.folder / "report.html"

    def staged(self) -> Path:
        """The generated files."""
        return self.staging_for(self.result("generate"))

    def staging_for(self, attempt: Path) -> Path:
        return self.target.staging / f"{self.order.id}-{attempt.name}"

    def result(self, stage: str) -> Path:
        """The folder of a stage's committed attempt."""
        if not self._marker(stage).exists():
            raise SynthouseError(f"The {stage} stage of {self.folder} has not finished.")
        return self._attempts(stage) / Marker.read(self._marker(stage)).attempt

    def seconds(self, stage: str) -> float:
        return Marker.read(self._marker(stage)).seconds

    def finished(self, stage: str) -> bool:
        """Whether the stage was committed, and what it wrote is still there."""
        if not self._marker(stage).exists():
            return False
        return self.result(stage).exists() and (stage != "generate" or self.staged().exists())

    @contextmanager
    def attempt(self, stage: str) -> Iterator[Path]:
        """A fresh folder, which becomes the stage's result if the block succeeds and is deleted if it does not."""
        folder = self._attempts(stage) / uuid.uuid4().hex[:12]
        folder.mkdir(parents=True)
        started = time.monotonic()
        try:
            yield folder
        except BaseException:
            for written in folder, self.staging_for(folder):
                shutil.rmtree(written, ignore_errors=True)
            raise
        if stage == "generate":
            self._marker("audit").unlink(missing_ok=True)  # that verdict was on other files
        Marker(attempt=folder.name, seconds=time.monotonic() - started).write(self._marker(stage))

    def clean_up(self) -> None:
        """Once published: delete the real rows, and any batch that a killed attempt left."""
        if self._private.exists():
            shutil.rmtree(self._private)
        for staged in self.target.staging.glob(f"{self.order.id}-*"):
            shutil.rmtree(staged, ignore_errors=True)

    def _attempts(self, stage: str) -> Path:
        return (self._private if stage == "sample" else self.folder) / stage

    def _marker(self, stage: str) -> Path:
        return self.folder / f"{stage}.done"

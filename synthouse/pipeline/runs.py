"""A run's folder. Stages talk through it and nothing else, and `Run` owns its paths."""

import datetime
import errno
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from synthouse.pipeline.config import STAGES, RetentionConfig, TableConfig
from synthouse.pipeline.sources import Source
from synthouse.pipeline.target import Target
from synthouse.synth.card import ModelCard
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.gate import Verdict
from synthouse.synth.profile import Profile
from synthouse.synth.seeds import derive
from synthouse.synth.stored import ArrowField, Document

FULL_BELOW_BYTES = 2**16


class Order(Document):
    """What a run was asked to do."""

    id: str
    table: str
    date: datetime.date
    seed: int
    config_hash: str
    settings: TableConfig
    source_rows: int  # with a window: of the date and its look-back
    source_fields: list[ArrowField] | None = None
    date_rows: int | None = None  # with a window: of the date alone
    unit: str | None = None  # with a window: the date's folder in the target
    model: Path | None = None  # of a run that has no source, and only generates
    warnings: list[str] = []  # noqa: RUF012
    retention: RetentionConfig = RetentionConfig()
    overwrite: bool
    replaces: str | None  # the batch that was published when the run began


class Choice(Document):
    model: Path | None  # None to train one
    reason: str


class Marker(Document):
    """Commits one attempt as its stage's result."""

    attempt: str
    seconds: float


class Failure(Document):
    stage: str
    message: str
    is_final: bool  # no retry would mend it


class Run:
    """One table's run. The same table, date, config and source files give the same folder."""

    def __init__(self, folder: Path, order: Order | None = None) -> None:
        self.folder = folder
        self.order = order or Order.read(folder / "run.json")
        self.settings = self.order.settings
        self.target = Target(self.settings.target, self.order.unit)
        self.report = folder / "report.html"  # outside the audit's attempt, so that it outlasts a refusal
        self.key_shapes = folder.parent / "keys.json"  # shared by the table's runs
        self.private = folder / "private"  # for all that may hold real values
        self._failure = folder / "failure.json"
        self._lock = FileLock(folder / "lock")  # the system frees it when its holder dies

    @staticmethod
    def take_up(workdir: Path, order: Order, source: Source | None) -> "Run":
        run = Run(workdir / order.table / order.id, order)
        try:
            run.folder.mkdir(parents=True, exist_ok=True)
            with run.locked():
                run._set_up(source)
        except OSError as error:
            fault = OSError if error.errno == errno.ENOSPC else InputError  # a full disk may pass
            raise fault(f"Cannot write to the workdir {workdir}: {error.strerror}.") from None
        return run

    @staticmethod
    def all_of(workdir: Path, table: str) -> list["Run"]:
        """The runs that this release can read, the latest last."""
        runs = []
        for order in (workdir / table).glob("*/run.json"):
            with suppress(InputError, FileNotFoundError):
                run = Run(order.parent)
                runs.append((run.last_active, run))
        return [run for _, run in sorted(runs, key=lambda pair: pair[0])]

    def _set_up(self, source: Source | None) -> None:
        if self.is_published:
            self.order.write(self.folder / "run.json")
            self.clean_up()
            return
        for stage in self._outdated():
            self._marker(stage).unlink(missing_ok=True)
        self.order.write(self.folder / "run.json")
        self.forget_failure()
        self.private.mkdir(mode=0o700, exist_ok=True)
        if source:
            source.write(self.private / "source.json")  # private, because file names can hold partition values

    def _outdated(self) -> tuple[str, ...]:
        """The stages of an earlier try that must be done again."""
        try:
            if "profile" in self.seconds() and (self.finished("train") or not self.trains):
                self.card()  # raises if the model is damaged
            if self.finished("audit") and Run(self.folder).settings.audit != self.settings.audit:
                return "audit", "publish"
        except InputError as error:
            print(f"{self.order.table}: starting afresh. {error}", file=sys.stderr)
            return STAGES
        return ("publish",)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Held for a stage at a time, so two processes with the same run share its work."""
        try:
            self._lock.acquire(blocking=False)
        except Timeout:
            print(f"{self.order.table}: waiting for another process that works on {self.folder}", file=sys.stderr)
            self._lock.acquire()
        try:
            yield
        finally:
            self._lock.release()

    @property
    def is_busy(self) -> bool:
        try:
            with self._lock.acquire(blocking=False):
                return False
        except Timeout:
            return True

    @property
    def last_active(self) -> datetime.datetime:
        written = [self.folder / "run.json", *self.folder.glob("*.done"), *self.folder.glob(self._failure.name)]
        return datetime.datetime.fromtimestamp(max(path.stat().st_mtime for path in written), datetime.UTC)

    @property
    def is_published(self) -> bool:
        return self.target.holds(self.order.id)

    @property
    def rows(self) -> int:
        return self.settings.output_rows(self.order.date_rows or self.order.source_rows)

    @property
    def model_seed(self) -> int:
        return derive(self.order.seed, self.order.table)

    @property
    def batch_seed(self) -> int:
        return derive(self.order.seed, self.order.table, self.order.date.isoformat())

    def source(self) -> Source:
        return Source.read(self.private / "source.json")

    def profile(self) -> Profile:
        """Of the source as this run found it."""
        return Profile.read(self.result("profile") / "profile.json")

    def choice(self) -> Choice:
        if self.order.model:
            return Choice(model=self.order.model, reason="it was asked for")
        path = self.result("profile") / "choice.json"
        return Choice.read(path) if path.exists() else Choice(model=None, reason="every run did before format 3")

    @property
    def trains(self) -> bool:
        return self.choice().model is None

    @property
    def model(self) -> Path:
        return self.choice().model or self.result("train")

    def card(self) -> ModelCard:
        return ModelCard.of(self.model)

    def needs(self, stage: str) -> bool:
        if stage in ("profile", "sample"):
            return self.order.model is None
        return stage != "train" or self.trains

    def verdict(self) -> Verdict:
        return Verdict.read(self.result("audit") / "verdict.json")

    def failure(self) -> Failure | None:
        return Failure.read(self._failure) if self._failure.exists() else None

    def forget_failure(self) -> None:
        self._failure.unlink(missing_ok=True)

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

    def seconds(self) -> dict[str, float]:
        return {stage: Marker.read(self._marker(stage)).seconds for stage in STAGES if self._marker(stage).exists()}

    def finished(self, stage: str) -> bool:
        """Whether the stage was committed, and what it wrote is still there."""
        if not self._marker(stage).exists():
            return False
        return self.result(stage).exists() and (stage != "generate" or self.staged().exists())

    @contextmanager
    def attempt(self, stage: str) -> Iterator[Path]:
        """A fresh folder, which becomes the stage's result if the block succeeds and is deleted if it does not."""
        if stage == "generate":
            self._marker("audit").unlink(missing_ok=True)  # that verdict was on other files
            self._drop_batches()  # a killed attempt's may be what filled the disk
        folder, started = self._attempts(stage) / uuid.uuid4().hex[:12], time.monotonic()
        try:
            folder.mkdir(parents=True)
            yield folder
            Marker(attempt=folder.name, seconds=time.monotonic() - started).write(self._marker(stage))
        except BaseException as error:
            cause = self._full_disk(error) or error
            for written in folder, self.staging_for(folder):
                shutil.rmtree(written, ignore_errors=True)
            # Any other error's message may quote a value.
            message = str(cause) if isinstance(cause, SynthouseError | OSError) else type(cause).__name__
            with suppress(OSError):
                Failure(stage=stage, message=message, is_final=isinstance(cause, SynthouseError)).write(self._failure)
            if cause is error:
                raise
            raise cause from None
        self.forget_failure()

    def _full_disk(self, error: BaseException) -> OSError | None:
        """Spark and several libraries report a full disk in words of their own, and none says which."""
        if isinstance(error, SynthouseError) or not isinstance(error, Exception):
            return None
        for folder in self.target.staging, self.folder:
            if shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free < FULL_BELOW_BYTES:
                return OSError(f"No space is left on the disk of {folder}. Free some, and run again.")
        if "No space left on device" in str(error):
            return OSError("No space is left on the disk of the workdir, of the target or of spark.local.dir.")
        return None

    def clean_up(self) -> None:
        """Once published or given up: delete the real rows, and any staged batch."""
        if self.private.exists():
            shutil.rmtree(self.private)
        self._drop_batches()

    def _drop_batches(self) -> None:
        self.target.recover()  # a staged batch may be halfway in
        for staged in self.target.staging.glob(f"{self.order.id}-*"):
            shutil.rmtree(staged, ignore_errors=True)

    def _attempts(self, stage: str) -> Path:
        return (self.private if stage == "sample" else self.folder) / stage

    def _marker(self, stage: str) -> Path:
        return self.folder / f"{stage}.done"

"""A run's folder. Stages talk through it and nothing else, and `Run` owns its paths."""

import datetime
import errno
import shutil
import sys
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from pathlib import Path

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import STAGES, RetentionConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.targets import target_of
from synthouse.pipeline.targets.manifest import Batch
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.model.batch_plan import BatchPlan
from synthouse.synth.model.card import ModelCard
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.link import Reference
from synthouse.synth.seeds import derive
from synthouse.synth.storage.documents import ArrowField, Document
from synthouse.synth.storage.locks import hold_lock, is_locked
from synthouse.synth.storage.migrations import FIRST_SAFE_FORMAT
from synthouse.synth.storage.paths import StoragePath, StoredPath, file_info, has_files, remove_tree

FULL_BELOW_BYTES = 2**16
FAILURE = "failure.json"


class RunSpec(Document):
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
    model: StoredPath | None = None  # of a run that has no source, and only generates
    warnings: list[str] = []  # noqa: RUF012
    retention: RetentionConfig = RetentionConfig()
    overwrite: bool
    replaces: str | None  # the batch that was published when the run began
    references: list[Reference] = []  # noqa: RUF012
    parents: dict[str, "RunSpec"] = {}  # noqa: RUF012
    grows: bool = False  # dates of its descendants depend on its keys, so no row is ever replaced
    kept_rows: int = 0  # that it already has

    @property
    def main(self) -> Reference | None:
        return next((reference for reference in self.references if reference.role == "main"), None)

    @property
    def follows_parent(self) -> bool:
        """Whether its size is known only once each parent's children are drawn."""
        return self.main is not None and not (self.main.is_daily or self.settings.has_size)

    @property
    def expected_rows(self) -> int:
        """With those that are kept."""
        parent = self.main and self.parents[self.main.table]
        return self.settings.output_rows(self._own_rows, parent.expected_rows / parent._own_rows if parent else 1)

    @property
    def bound_to(self) -> list[str]:
        """The parents whose next batch makes this table's outdated. A growing one keeps every key that was used."""
        return [name for name, parent in self.parents.items() if not (self.grows or (self.unit and parent.grows))]

    @property
    def _own_rows(self) -> int:
        return self.date_rows or self.source_rows


class Choice(Document):
    model: StoredPath | None  # None to train one
    reason: str


class StageMarker(Document):
    """Commits one attempt as its stage's result."""

    attempt: str
    seconds: float


class Failure(Document):
    stage: str
    message: str
    is_final: bool  # no retry would mend it

    @staticmethod
    def of(stage: str, cause: BaseException) -> "Failure":
        # Any other error's message may quote a value.
        message = str(cause) if isinstance(cause, SynthouseError | OSError) else type(cause).__name__
        return Failure(stage=stage, message=message, is_final=isinstance(cause, SynthouseError))


@contextmanager
def writing_to(workdir: StoragePath) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        fault = OSError if error.errno in (errno.ENOSPC, None) else InputError  # a full disk or a store may mend
        raise fault(f"Cannot write to the workdir {workdir}: {error.strerror or error}.") from None


class Run:
    """One table's run. The same table, date, config and source files give the same folder."""

    def __init__(self, folder: StoragePath, order: RunSpec | None = None) -> None:
        self.folder = folder
        self.order = order or RunSpec.read(folder / "run.json")
        self.settings = self.order.settings
        self.target = target_of(self.settings, self.order.unit)
        self.report = folder / "report.html"  # outside the audit's attempt, so that it outlasts a refusal
        self.key_shapes = folder.parent / "keys.json"  # shared by the table's runs
        self.private = folder / "private"  # for all that may hold real values
        self._failure = folder / FAILURE
        self._lock = folder / "lock"

    @staticmethod
    def take_up(workdir: StoragePath, order: RunSpec, sources: dict[str, Dataset]) -> "Run":
        """`sources` are the table's own and its ancestors'."""
        run = Run(workdir / order.table / order.id, order)
        with writing_to(workdir):
            run.folder.mkdir(parents=True, exist_ok=True)
            with run.locked():
                run._set_up(sources)
        return run

    @staticmethod
    def all_of(workdir: StoragePath, table: str) -> list["Run"]:
        """The runs that this release can read, the latest last."""
        runs = []
        for folder in (workdir / table).glob("*"):
            with suppress(InputError):
                run = Run(folder)
                runs.append((run.last_active, run))
        return [run for _, run in sorted(runs, key=lambda pair: pair[0])]

    def _set_up(self, sources: dict[str, Dataset]) -> None:
        if self.is_published:
            self.order.write(self.folder / "run.json")
            self.clean_up()
            return
        for stage in self._outdated():
            self._marker(stage).unlink(missing_ok=True)
        self.order.write(self.folder / "run.json")
        self.forget_failure()
        self.private.mkdir(mode=0o700, exist_ok=True)
        for name, source in sources.items():
            source.write(self._pinned(name))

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

    def check_release(self) -> None:
        """A scheduler can go on with a run that an older release began. Its profile may hold real people."""
        if (
            self.order.original_format >= FIRST_SAFE_FORMAT
            or self.settings.retrain == "never"
            or not self.needs("profile")
        ):
            return
        raise SynthouseError(
            f"An older release began {self.folder}, and what it learned may hold real people. "
            "Run again from the first task, which starts afresh."
        )

    def locked(self) -> AbstractContextManager[None]:
        """Held for a stage at a time, so two processes with the same run share its work."""
        waiting = f"{self.order.table}: waiting for another process that works on {self.folder}"
        return hold_lock(self._lock, on_wait=partial(print, waiting, file=sys.stderr))

    @property
    def is_busy(self) -> bool:
        return is_locked(self._lock)

    @property
    def last_active(self) -> datetime.datetime:
        written = [self.folder / "run.json", self._failure, *self.folder.glob("*.done")]
        return datetime.datetime.fromtimestamp(
            max(file_info(path).mtime_ns or 0 for path in written) / 1e9, datetime.UTC
        )

    @cached_property
    def parents(self) -> dict[str, "Run"]:
        return {
            name: Run(self.folder.parent.parent / name / order.id, order) for name, order in self.order.parents.items()
        }

    @property
    def is_published(self) -> bool:
        """And built on the published batches of its parents."""
        manifest = self.target.manifest()
        if manifest is None or not self.target.holds(self.order.id):
            return False
        parents = {name: self.parents[name] for name in self.order.bound_to}
        return all(
            run.is_published and run.target.batch() == manifest.builds_on.get(name) for name, run in parents.items()
        )

    def builds_on(self) -> dict[str, str | None]:
        """The batches that one generated now would build on."""
        own = {self.order.table: self.order.replaces} if self.order.kept_rows else {}
        return own | {name: parent._batch_name() for name, parent in self.parents.items()}

    def _batch_name(self) -> str | None:
        if self.is_published:
            return self.target.batch()
        return self.staged().name if self.finished("generate") else None

    def forget_outdated_batch(self) -> None:
        if self.finished("generate") and self.batch().builds_on != self.builds_on():
            self._marker("generate").unlink()

    @property
    def rows(self) -> int:
        """That this run makes."""
        if (self.order.follows_parent or self.order.grows) and self._marker("generate").exists():
            return BatchPlan.read(self.result("generate") / "plan.json").rows
        return self.rows_due

    @property
    def rows_due(self) -> int:
        return max(1, self.order.expected_rows - self.order.kept_rows)

    @property
    def model_seed(self) -> int:
        return derive(self.order.seed, self.order.table)

    @property
    def batch_seed(self) -> int:
        order = self.order
        return derive(order.seed, order.table, order.date.isoformat(), *filter(None, [order.kept_rows]))

    def source(self, table: str | None = None) -> Dataset:
        """Its own, or an ancestor's."""
        return Dataset.read(self._pinned(table or self.order.table))

    def _pinned(self, table: str) -> StoragePath:
        """Private, because file names can hold partition values."""
        return self.private / ("source.json" if table == self.order.table else f"source-of-{table}.json")

    def batch(self) -> Batch:
        return Batch.read(self.result("generate") / "batch.json")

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
        return not self.settings.is_copied and self.choice().model is None

    @property
    def model(self) -> StoragePath:
        return self.choice().model or self.result("train")

    def card(self) -> ModelCard:
        return ModelCard.of(self.model)

    def needs(self, stage: str) -> bool:
        if stage in ("profile", "sample"):
            return self.order.model is None and not self.settings.is_copied
        return stage != "train" or self.trains

    def verdict(self) -> Verdict:
        return Verdict.read(self.result("audit") / "verdict.json")

    def failure(self) -> Failure | None:
        return Failure.read(self._failure) if self._failure.exists() else None

    def forget_failure(self) -> None:
        self._failure.unlink(missing_ok=True)

    def staged(self) -> StoragePath:
        """The generated files."""
        return self.staging_for(self.result("generate"))

    def staging_for(self, attempt: StoragePath) -> StoragePath:
        return self.target.staging / f"{self.order.id}-{attempt.name}"

    def result(self, stage: str) -> StoragePath:
        """The folder of a stage's committed attempt."""
        if not self._marker(stage).exists():
            raise SynthouseError(f"The {stage} stage of {self.folder} has not finished.")
        return self._attempts(stage) / StageMarker.read(self._marker(stage)).attempt

    def seconds(self) -> dict[str, float]:
        return {
            stage: StageMarker.read(self._marker(stage)).seconds for stage in STAGES if self._marker(stage).exists()
        }

    def finished(self, stage: str) -> bool:
        """Whether the stage was committed, and what it wrote is still there."""
        if not self._marker(stage).exists():
            return False
        written = [self.result(stage), *([self.staged()] if stage == "generate" else [])]
        return stage == "publish" or all(map(has_files, written))

    @contextmanager
    def attempt(self, stage: str) -> Iterator[StoragePath]:
        """A fresh folder, which becomes the stage's result if the block succeeds and is deleted if it does not."""
        if stage == "generate":
            self._marker("audit").unlink(missing_ok=True)  # that verdict was on other files
            self._drop_batches()  # a killed attempt's may be what filled the disk
        folder, started = self._attempts(stage) / uuid.uuid4().hex[:12], time.monotonic()
        try:
            folder.mkdir(parents=True)
            yield folder
            StageMarker(attempt=folder.name, seconds=time.monotonic() - started).write(self._marker(stage))
        except BaseException as error:
            cause = self._full_disk(error) or error
            for written in folder, self.staging_for(folder):
                with suppress(OSError):
                    remove_tree(written)
            with suppress(OSError):
                Failure.of(stage, cause).write(self._failure)
            if cause is error:
                raise
            raise cause from None
        self.forget_failure()

    def _full_disk(self, error: BaseException) -> OSError | None:
        """Spark and several libraries report a full disk in words of their own, and none says which."""
        if isinstance(error, SynthouseError) or not isinstance(error, Exception):
            return None
        for folder in (each for each in (self.target.staging, self.folder) if isinstance(each, Path)):
            if shutil.disk_usage(next(filter(Path.exists, [folder, *folder.parents]))).free < FULL_BELOW_BYTES:
                return OSError(f"No space is left on the disk of {folder}. Free some, and run again.")
        if "No space left on device" in str(error):
            return OSError("No space is left on the disk of the workdir, of the target or of spark.local.dir.")
        return None

    def clean_up(self) -> None:
        """Once published or given up: delete the real rows, and any staged batch."""
        remove_tree(self.private)
        self._drop_batches()

    def _drop_batches(self) -> None:
        self.target.recover()  # a staged batch may be halfway in
        for staged in self.target.staging.glob(f"{self.order.id}-*"):
            with suppress(OSError):  # a task that Spark gave up on may still be writing
                remove_tree(staged)

    def _attempts(self, stage: str) -> StoragePath:
        return (self.private if stage == "sample" else self.folder) / stage

    def _marker(self, stage: str) -> StoragePath:
        return self.folder / f"{stage}.done"

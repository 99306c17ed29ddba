"""`Run` is a stage's view of its run: the spec, the folder, the state of the stages, the target and its relatives."""

from contextlib import suppress

from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.filtering import filtered_folder
from synthouse.pipeline.runs.folder import RunFolder
from synthouse.pipeline.runs.lock import RunLock
from synthouse.pipeline.runs.producers import GivenModel, Producer, RunModel, SourceCopy
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.runs.stage_state import StageState
from synthouse.pipeline.tables.plans import plan_of
from synthouse.pipeline.targets import target_of
from synthouse.pipeline.targets.manifest import StagedBatch
from synthouse.synth.audit.gate import Verdict
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.model.batch_plan import BatchPlan
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.storage.paths import StoragePath, file_info, remove_tree


class Run:
    """One table's run. The same table, date, config and source files always give the same folder."""

    def __init__(self, path: StoragePath, spec: RunSpec | None = None) -> None:
        """Open the run in this folder. Pass `spec` if it has not been written yet."""
        self.folder = RunFolder(path)
        self.spec = spec or RunSpec.read(self.folder.spec)
        self.settings = self.spec.settings
        self.plan = plan_of(self.spec.table, self.settings, self.spec.append_only)
        self.target = target_of(self.settings, self.spec.date_folder)
        self.stages = StageState(self.folder, self.target, self.spec.id)
        self.lock = RunLock(self.folder, self.spec.table)
        self.model = (GivenModel if self.spec.model else RunModel)(self.spec, self.stages)
        self.producer: Producer = SourceCopy(self.spec, self.stages) if self.settings.is_copied else self.model
        self._relatives: dict[str, Run | None] = {}  # they are read on demand, as a lookup may have hundreds

    @staticmethod
    def of(workdir: StoragePath, spec: RunSpec) -> "Run":
        return Run(RunFolder.of(workdir, spec.table, spec.id).path, spec)

    def find_relative(self, table: str) -> "Run | None":
        """Return the run of this table, of one that it refers to or of a child, unless that run has expired."""
        if table == self.spec.table:
            return self
        if table not in self._relatives:
            run_id = self.spec.parents.get(table) or self.spec.relatives.get(table)
            folder = RunFolder.of(self.folder.workdir, table, run_id) if run_id else None
            self._relatives[table] = Run(folder.path) if folder and folder.spec.exists() else None
        return self._relatives[table]

    def relative(self, table: str) -> "Run":
        if (found := self.find_relative(table)) is None:
            raise SynthouseError(
                f"The run of {table}, which {self.spec.table} needs, has expired. Run again from the first task."
            )
        return found

    @property
    def is_published(self) -> bool:
        """Whether the target holds this run's batch, and that batch still fits the published tables that it is tied to.

        Those are its ancestors, and the tables from which it was completed.
        """
        pending, seen = [self], {self.spec.table}
        while pending:
            run = pending.pop()
            manifest = run.target.manifest()
            if manifest is None or not run.target.holds_run(run.spec.id):
                return False
            completed_from = run.spec.relatives.keys() & manifest.builds_on.keys()
            for other in filter(None, map(run.find_relative, {*run.spec.tied_parents, *completed_from})):
                name = other.spec.table
                if other.spec.append_only and name not in run.spec.tied_parents:
                    continue
                if other.target.batch() != manifest.builds_on.get(name):
                    return False
                if name not in seen:
                    seen.add(name)
                    pending.append(other)
        return True

    def builds_on(self) -> dict[str, str | None]:
        """Return the batches that a batch generated now would depend on, as in `StagedBatch.builds_on`."""
        own = {self.spec.table: self.spec.replaces} if self.spec.published_rows else {}
        return own | {name: self.relative(name).batch_name() for name in self.spec.parents}

    def batch_name(self) -> str | None:
        """Return the name of this run's published or staged batch, or None if it has neither."""
        if self.is_published:
            return self.target.batch()
        return self.stages.staged_batch().name if self.stages.is_finished("generate") else None

    @property
    def rows(self) -> int:
        """The number of rows in the batch. Before the generate stage, it may be an estimate."""
        if self.stages.is_marked("generate") and (plan := self.stages.result("generate") / "plan.json").exists():
            return BatchPlan.read(plan).rows - self.batch().left_out
        return self.spec.rows_to_generate

    def dataset(self, table: str | None = None) -> Dataset:
        """Return the source as it was pinned when the run began, or that of a table that this one refers to."""
        return Dataset.read(self.folder.dataset(None if table == self.spec.table else table))

    def profile(self) -> Profile:
        """Return the profile of the source as this run found it. A reused model has an older one."""
        return Profile.read(self.stages.result("profile") / "profile.json")

    def batch(self) -> StagedBatch:
        return StagedBatch.read(self.stages.result("generate") / "batch.json")

    def replace_batch(self, batch: StagedBatch) -> None:
        """Make other files in the staging folder the run's batch, and delete those that they replace."""
        replaced = {file.path for file in self.batch().files} - {file.path for file in batch.files}
        self.stages.reset("audit")
        batch.write(self.stages.result("generate") / "batch.json")
        for path in replaced:
            (self.stages.staged_batch() / path).unlink(missing_ok=True)

    def verdict(self) -> Verdict:
        return Verdict.read(self.stages.result("audit") / "verdict.json")

    def release_source(self) -> None:
        """Delete the copies of the source that the extract and filter stages made."""
        self.plan.source.release(self.spec.date)
        remove_tree(filtered_folder(self.folder.workdir, self.spec.table, self.spec.date))

    def clean_up(self) -> None:
        """Delete the real rows and any staged batch, once the run has published or has expired."""
        remove_tree(self.folder.private)
        self.stages.delete_staged_batches()


def list_runs(workdir: StoragePath, table: str) -> list[Run]:
    """Return the runs of a table that this release can read, the latest last."""
    runs = []
    for path in (workdir / table).glob("*"):
        with suppress(InputError):
            runs.append(Run(path))
    return sorted(runs, key=lambda run: run.folder.last_active)


def last_begun_run(workdir: StoragePath, table: str) -> Run | None:
    """Return the run that was last begun or resumed, or found to be up to date. Each of those writes its spec."""
    written_ns = {path: file_info(RunFolder(path).spec).mtime_ns for path in (workdir / table).glob("*")}
    for path in sorted(filter(written_ns.get, written_ns), key=lambda path: written_ns[path], reverse=True):
        with suppress(InputError):
            return Run(path)
    return None

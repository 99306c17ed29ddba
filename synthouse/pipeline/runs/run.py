"""`Run` is a stage's view of its run: the spec, the folder, the state of the stages, the target and the parents."""

from contextlib import suppress
from functools import cached_property

from synthouse.pipeline.parquet.dataset import Dataset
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
from synthouse.synth.storage.paths import StoragePath, remove_tree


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

    @staticmethod
    def of(workdir: StoragePath, spec: RunSpec) -> "Run":
        return Run(RunFolder.of(workdir, spec.table, spec.id).path, spec)

    @cached_property
    def parents(self) -> dict[str, "Run"]:
        """The runs of the tables that this one refers to. An old run's parents may have expired, and are left out."""
        folders = {name: RunFolder.of(self.folder.workdir, name, run_id) for name, run_id in self.spec.parents.items()}
        return {name: Run(folder.path) for name, folder in folders.items() if folder.spec.exists()}

    def parent(self, table: str) -> "Run":
        if table not in self.parents:
            raise SynthouseError(f"The run of its parent {table} has expired. Run again from the first task.")
        return self.parents[table]

    @property
    def is_published(self) -> bool:
        """Whether the target holds this run's batch, and that batch still joins with its published ancestors."""
        pending, seen = [self], {self.spec.table}
        while pending:
            run = pending.pop()
            manifest = run.target.manifest()
            if manifest is None or not run.target.holds_run(run.spec.id):
                return False
            for name in run.parents.keys() & run.spec.tied_parents:
                if run.parents[name].target.batch() != manifest.builds_on.get(name):
                    return False
                if name not in seen:
                    seen.add(name)
                    pending.append(run.parents[name])
        return True

    def builds_on(self) -> dict[str, str | None]:
        """Return the batches that a batch generated now would depend on, as in `StagedBatch.builds_on`."""
        own = {self.spec.table: self.spec.replaces} if self.spec.published_rows else {}
        return own | {name: self.parent(name)._batch_name() for name in self.spec.parents}

    def _batch_name(self) -> str | None:
        if self.is_published:
            return self.target.batch()
        return self.stages.staged_batch().name if self.stages.is_finished("generate") else None

    @property
    def rows(self) -> int:
        """The number of rows in the batch. Before the generate stage, it may be an estimate."""
        if (self.spec.follows_parent or self.spec.append_only) and self.stages.is_marked("generate"):
            return BatchPlan.read(self.stages.result("generate") / "plan.json").rows
        return self.spec.rows_to_generate

    def dataset(self, table: str | None = None) -> Dataset:
        """Return the source as it was pinned when the run began, or the source of one of the table's ancestors."""
        return Dataset.read(self.folder.dataset(None if table == self.spec.table else table))

    def profile(self) -> Profile:
        """Return the profile of the source as this run found it. A reused model has an older one."""
        return Profile.read(self.stages.result("profile") / "profile.json")

    def batch(self) -> StagedBatch:
        return StagedBatch.read(self.stages.result("generate") / "batch.json")

    def verdict(self) -> Verdict:
        return Verdict.read(self.stages.result("audit") / "verdict.json")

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

"""Sets up a run's folder, and decides which stages of an earlier try of the same run can be kept."""

import sys
from contextlib import suppress

from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.failures import writing_to
from synthouse.pipeline.runs.folder import RunFolder
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.stages import STAGES
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.migrations import FIRST_SAFE_FORMAT
from synthouse.synth.storage.paths import StoragePath


def create(workdir: StoragePath, spec: RunSpec) -> None:
    """Write the spec of a run that is new, or whose relatives are. Any other keeps its spec for `create_or_resume`."""
    folder = RunFolder.of(workdir, spec.table, spec.id)
    with writing_to(workdir), suppress(InputError):  # a damaged spec is replaced by `create_or_resume`
        folder.path.mkdir(parents=True, exist_ok=True)
        if not folder.spec.exists():
            spec.write(folder.spec)
        elif (earlier := RunSpec.read(folder.spec)).relatives != spec.relatives:
            earlier.replace(relatives=spec.relatives).write(folder.spec)


def create_or_resume(workdir: StoragePath, spec: RunSpec, datasets: dict[str, Dataset]) -> Run:
    """Write the spec and the pinned sources to the run's folder. `datasets` are its own and those that it needs."""
    run = Run.of(workdir, spec)
    with writing_to(workdir):
        run.folder.path.mkdir(parents=True, exist_ok=True)
        with run.lock.hold():
            if run.is_published:
                spec.write(run.folder.spec)
                run.clean_up()
                return run
            run.stages.reset(*_outdated_stages(run))
            spec.write(run.folder.spec)
            run.folder.failure.unlink(missing_ok=True)
            run.folder.private.mkdir(mode=0o700, exist_ok=True)
            for name, dataset in datasets.items():
                dataset.write(run.folder.dataset(None if name == spec.table else name))
    return run


def _outdated_stages(run: Run) -> tuple[str, ...]:
    try:
        if "profile" in run.stages.seconds() and (run.stages.is_finished("train") or not run.model.is_new):
            run.model.card()  # raises if the model is damaged
        if run.stages.is_finished("audit") and RunSpec.read(run.folder.spec).settings.audit != run.settings.audit:
            return "audit", "publish"
    except InputError as error:
        print(f"{run.spec.table}: starting afresh. {error}", file=sys.stderr)
        return STAGES
    return ("publish",)


def reset_outdated_batch(run: Run) -> None:
    """Make the generate stage run again if its batch refers to batches that have since been replaced."""
    if run.stages.is_finished("generate") and run.batch().builds_on != run.builds_on():
        run.stages.reset("generate")


def check_resumable(run: Run) -> None:
    """Refuse to go on with what a release before format 4 learned, as Airflow's next task would after an upgrade."""
    is_safe = run.spec.original_format >= FIRST_SAFE_FORMAT
    if is_safe or run.settings.retrain == "never" or not run.producer.needs("profile"):
        return
    raise SynthouseError(
        f"An older release began {run.folder}, and what it learned may hold real people. "
        "Run again from the first task, which starts afresh."
    )

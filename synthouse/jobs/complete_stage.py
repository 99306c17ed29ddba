"""The complete stage: once all tables of a group have their rows, it fills in aggregates and deferred foreign keys."""

import sys

from synthouse.jobs.display import Display, exit_on_error
from synthouse.jobs.passes.relational.completing import complete_rows
from synthouse.jobs.stage import Attempt, run_stage, script_workers
from synthouse.pipeline.runs.completion import Completion, needs_completion
from synthouse.pipeline.runs.run import Run
from synthouse.synth.storage.paths import parse_path, scratch_folder


def complete(attempt: Attempt) -> None:
    """Complete one table. The tables of a group take their turns children first, because totals add up from below."""
    run, completion = attempt.run, Completion.of(attempt.run)
    batch, inputs = run.batch(), completion.inputs()
    with scratch_folder(run.folder.private) as scratch:
        files = complete_rows(attempt.workers, completion, scratch) or batch.files  # an empty table keeps its one file
    completed = batch.replace(
        files=files, completed=completion.columns, completed_from=inputs, aggregates=completion.aggregates
    )
    run.replace_batch(completed)
    completed.write(attempt.folder / "batch.json")


if __name__ == "__main__":
    with exit_on_error(), script_workers() as workers:
        for member in (Run(parse_path(folder)) for folder in reversed(sys.argv[1:])):
            if needs_completion(member):
                run_stage(complete, member, workers, Display())

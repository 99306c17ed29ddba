"""Checks whether a copy's new batch could leave orphans in tables that keep their published rows."""

from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.sizing import values_of
from synthouse.pipeline.workers import ThisProcess
from synthouse.synth.errors import InputError

MAX_VALUES = 50_000_000  # the publish stage has no Spark, so a larger copy is assumed to lose keys


def loses_keys(run: Run) -> bool:
    """Return whether the published copy has a key that the staged one lacks."""
    # Only a group in which a table has failed needs these, and they are slow to import.
    from synthouse.jobs.passes.inspection import count_repeats
    from synthouse.jobs.passes.relational.generated import dataset_of, published_dataset

    manifest = run.target.manifest()
    if not (manifest and manifest.rows and run.spec.referred_keys):
        return False
    if not run.stages.is_finished("generate") or max(values_of(run), manifest.rows) > MAX_VALUES:
        return True
    keys = run.spec.referred_keys
    try:
        old, new = published_dataset(run), dataset_of(run, run.stages.staged_batch(), run.batch().files)
        in_both, in_new = (count_repeats(ThisProcess(), tables, keys) for tables in ([new, old], [new]))
    except InputError:  # the published files are damaged, or their keys have another type
        return True
    return any(both - own < old.rows for both, own in zip(in_both, in_new, strict=True))

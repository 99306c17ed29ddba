"""Decides whether a stage's tables are so small that starting Spark jobs would take longer than the work does."""

from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.stages import SPARK_STAGES


def needs_spark(run: Run, stage: str, min_values: int) -> bool:
    """Whether this stage runs on Spark, because a table that it reads or writes has at least this many values."""
    if stage not in SPARK_STAGES:
        return False
    with_twin = stage not in ("profile", "sample")
    return any(values_of(each, with_twin) >= min_values for each in _tables_read(run, stage))


def values_of(run: Run, with_twin: bool = True) -> int:
    """Return the rows times the columns of a run's source, or of its twin if that is larger."""
    spec = run.spec
    twin_rows = max(spec.expected_rows, spec.published_rows) if with_twin else 0
    return len(spec.source_fields or run.producer.schema()) * max(0 if spec.model else spec.source_rows, twin_rows)


def _tables_read(run: Run, stage: str) -> list[Run]:
    """Return the run with its ancestors and sisters, and for the complete stage with its children too."""
    others = run.spec.relatives if stage == "complete" else run.spec.sisters
    found, pending = {}, [run, *map(run.relative, others)]
    while pending:
        each = pending.pop()
        found[each.spec.table] = each
        parents = {reference.table for reference in each.spec.references} - found.keys()
        pending += map(each.relative, parents)
    return list(found.values())

"""Publish: the audited batches of a family of tables replace their targets, and the run's real rows are deleted."""

import datetime

from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.sources.extracted import forget_snapshot
from synthouse.pipeline.tables.references import BoundTable
from synthouse.pipeline.targets import as_stored
from synthouse.pipeline.targets.group_commit import VersionChange, group_commit
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.errors import SynthouseError


def publish(attempt: Attempt) -> None:
    """The first of a family to get here publishes all."""
    run, family = attempt.run, attempt.family or [attempt.run]
    with group_commit(run.folder.parent.parent) as steps:
        for member in family:
            member.target.recover()
        steps += [_step(member) for member in family if not member.is_published]
    for member in family:
        forget_snapshot(member.settings, member.order.date)
    run.clean_up()


def _step(run: Run) -> VersionChange:
    order, published = run.order, run.target.manifest()
    run.target.check_rivals(order.replaces)
    verdict, batch, now = run.verdict(), run.batch(), run.builds_on()
    for name in order.bound_to:
        if batch.builds_on[name] != now[name]:
            raise SynthouseError(f"{name} has a new batch since {order.table} was generated. Run again.")
    kept = published.files if published and order.kept_rows else []
    card = None if run.settings.is_copied else run.card()
    schema = card.profile.arrow_schema if card else BoundTable(run.settings, run.source(), []).output
    manifest = Manifest(
        table=order.table,
        date=order.date,
        run=order.id,
        batch=run.staged().name,
        published_at=datetime.datetime.now(datetime.UTC),
        rows=order.kept_rows + run.rows,
        model=run.model if card else None,
        trained=run.trains,
        # What follows a colon can be a figure about the real rows, such as how far a category has drifted.
        why=run.choice().reason.partition(":")[0] if card else "it is a copy",
        model_format=card.original_format if card else None,
        kept_format=published.oldest_format if published and kept else None,
        verdict=verdict.replace(checks=[]),
        partition_by=run.settings.partitions,
        columns=list(as_stored(schema, run.settings)),
        source_fields=order.source_fields,
        files=kept + batch.files,
        builds_on=batch.builds_on,
        grows=order.grows,
        kept_files=len(kept),
    )
    return VersionChange(
        table=run.settings,
        unit=order.unit,
        manifest=manifest,
        replaces=order.replaces,
        overwrite=order.overwrite,
        versions=order.retention.versions,
    )


if __name__ == "__main__":
    run_as_script(publish)

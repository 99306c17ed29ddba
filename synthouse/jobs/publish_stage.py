"""Publish: the audited batch replaces the target, and the run's real rows are deleted."""

import datetime

from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.manifest import Batch, Manifest


def publish(attempt: Attempt) -> None:
    run, order = attempt.run, attempt.run.order
    manifest = Manifest(
        table=order.table,
        date=order.date,
        run=order.id,
        batch=run.staged().name,
        published_at=datetime.datetime.now(datetime.UTC),
        rows=run.rows,
        seed=order.seed,
        config_hash=order.config_hash,
        model=run.model,
        trained=run.trains,
        why=run.choice().reason,
        verdict=run.verdict(),
        partition_by=run.settings.partitions,
        columns=list(run.card().profile.arrow_schema),
        source_fields=order.source_fields,
        files=Batch.read(run.result("generate") / "batch.json").files,
    )
    run.target.publish(manifest, order.replaces, order.overwrite, order.retention.versions)
    run.clean_up()


if __name__ == "__main__":
    run_as_script(publish)

"""The publish stage: replaces the targets of a table group by its audited batches, and deletes the real rows."""

import datetime

from synthouse.jobs.passes.lookup_keys import loses_keys
from synthouse.jobs.stage import Attempt, run_as_script
from synthouse.pipeline.runs.completion import needs_completion
from synthouse.pipeline.runs.founder import keep_founder
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.statements import passed_statements
from synthouse.pipeline.runs.ties import waiting_for
from synthouse.pipeline.targets import target_schema
from synthouse.pipeline.targets.group_commit import VersionChange, group_commit
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.errors import HeldBack, SynthouseError


def publish(attempt: Attempt) -> None:
    """The first table of a group to get here publishes all that are ready. The others only clean up."""
    run = attempt.run
    group = {each.spec.table: each for each in attempt.group or [run]}
    with group_commit(run.folder.workdir) as changes:
        run.target.recover()
        ready = [run] if run.is_published else _ready(run, group)
        changes += [_version_change(member) for member in ready if not member.is_published]
    for member in ready:
        keep_founder(member)
        # A table that is not ready may be tried again, and then reads the source of the copies that it refers to.
        if not member.settings.is_copied or all(each.is_published for each in group.values()):
            member.release_source()
    run.clean_up()


def _ready(run: Run, group: dict[str, Run]) -> list[Run]:
    """Return the runs that can be published now, or that already are. Raise `HeldBack` unless `run` is among them."""
    for member in group.values():
        member.target.recover()
    pending = [each for each in group.values() if not each.is_published]
    requests = {each.spec.statements for each in pending if each.spec.statements}
    refused = {request for request in requests if not passed_statements(request, group)}
    failed = [x.spec.table for x in pending if x.spec.statements in refused or not x.stages.is_finished("audit")]
    waiting = waiting_for(failed, group, loses_keys)
    if cause := waiting.get(run.spec.table):
        why = (
            "it has not passed all of its checks" if cause == run.spec.table else f"it is tied to {cause}, which failed"
        )
        raise HeldBack(f"{run.spec.table} was not published, because {why}.")
    return [member for name, member in group.items() if name not in waiting]


def _version_change(run: Run) -> VersionChange:
    spec, published = run.spec, run.target.manifest()
    run.target.check_not_replaced(spec.replaces)
    verdict, batch, current_batches = run.verdict(), run.batch(), run.builds_on()
    for name in spec.tied_parents:
        if batch.builds_on[name] != current_batches[name]:
            raise SynthouseError(f"{name} has a new batch since {spec.table} was generated. Run again.")
    if needs_completion(run):
        raise SynthouseError(f"A table that {spec.table} is completed from has a new batch. Run again.")
    kept = published.files if published and spec.published_rows else []
    manifest = Manifest(
        table=spec.table,
        date=spec.date,
        run=spec.id,
        batch=run.stages.staged_batch().name,
        published_at=datetime.datetime.now(datetime.UTC),
        rows=spec.published_rows + run.rows,
        **run.producer.lineage()._asdict(),
        kept_format=published.oldest_format if published and kept else None,
        verdict=verdict.replace(checks=[]),
        partition_by=run.settings.partitions,
        columns=list(target_schema(run.producer.schema(), run.settings)),
        source_fields=spec.source_fields,
        files=kept + batch.files,
        builds_on=batch.builds_on | batch.completed_from,
        left_out=spec.skipped_rows + batch.left_out,
        append_only=spec.append_only,
        kept_files=len(kept),
    )
    return VersionChange(
        table=run.settings,
        date_folder=spec.date_folder,
        manifest=manifest,
        replaces=spec.replaces,
        overwrite=spec.overwrite,
        versions=spec.retention.versions,
    )


if __name__ == "__main__":
    run_as_script(publish)

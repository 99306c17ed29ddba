"""Deletes what has expired: real rows of runs that never published, old runs, and old versions of dates."""

import datetime
from contextlib import suppress

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.sources.extracted import forget_snapshots_before
from synthouse.pipeline.targets import target_of
from synthouse.pipeline.targets.group_commit import finish_group_commit
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.paths import StoragePath, remove_tree

FIRST_EXPIRING_FORMAT = 3  # earlier runs were stored by a release that deleted none


def tidy(config: Config, name: str) -> list[StoragePath]:
    """Returns the runs that are gone. One stays as long as a kept version or a kept run needs its model."""
    now, keep = datetime.datetime.now(datetime.UTC), config.retention
    old, idle = now - datetime.timedelta(days=keep.days), now - datetime.timedelta(hours=keep.sample_hours)
    finish_group_commit(config.workdir)  # its batches are still staged
    forget_snapshots_before(config.tables[name], idle)
    runs = Run.all_of(config.workdir, name)
    for run in runs:
        if run.private.exists() and run.last_active < idle and not run.is_busy:
            run.clean_up()
    expired = [run for run in runs if run.last_active < old and run.order.original_format >= FIRST_EXPIRING_FORMAT]
    if not expired:
        return []

    needed: set[StoragePath] = set()
    for run in set(runs) - set(expired):
        with suppress(SynthouseError):  # it has not chosen yet, or is a copy
            needed |= set(run.model.parents)
    tables = [*(run.settings for run in runs), config.tables[name]]
    for whole in {table.target: target_of(table) for table in tables}.values():
        for target in whole, *whole.dates().values():
            manifest = target.manifest()
            if manifest and target is not whole and manifest.published_at < old:
                target.forget_earlier()
            needed |= {folder for version in target.versions() if version.model for folder in version.model.parents}
            if manifest and target is whole:
                needed.add(config.workdir / name / manifest.run)  # its report is the table's
    gone = [run for run in expired if run.folder not in needed and not run.is_busy]
    for run in gone:
        run.clean_up()
        # Its order goes last, so that a deletion that was cut off is found again.
        for folder in *(entry for entry in run.folder.iterdir() if entry.is_dir()), run.folder:
            remove_tree(folder)
    return [run.folder for run in gone]

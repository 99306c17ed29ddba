"""Deletes what has expired: the real rows of runs that never published, old runs, and old versions of dates."""

import datetime
from contextlib import suppress

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.filtering import filtered_folder
from synthouse.pipeline.runs.folder import RunFolder
from synthouse.pipeline.runs.run import list_runs
from synthouse.pipeline.runs.statements import sql_folder
from synthouse.pipeline.sources import source_of
from synthouse.pipeline.sources.extracted import remove_folders_older
from synthouse.pipeline.targets import target_of
from synthouse.pipeline.targets.group_commit import finish_group_commit
from synthouse.synth.errors import SynthouseError
from synthouse.synth.storage.paths import StoragePath, remove_tree

FIRST_EXPIRING_FORMAT = 3  # releases before it deleted no runs, so users may rely on theirs staying


def delete_expired(config: Config, name: str) -> list[StoragePath]:
    """Apply `retention` to one table, and return the folders of the runs that were deleted.

    A run is kept for as long as a kept version, or a kept run, needs its model.
    """
    now, retention = datetime.datetime.now(datetime.UTC), config.retention
    keep_since = now - datetime.timedelta(days=retention.days)
    keep_rows_since = now - datetime.timedelta(hours=retention.sample_hours)
    finish_group_commit(config.workdir)  # first, because it needs staged batches that might be deleted below
    source_of(config.tables[name]).release_older(keep_rows_since)
    remove_folders_older(filtered_folder(config.workdir, name), keep_rows_since)
    remove_folders_older(sql_folder(config.workdir, [name]), keep_since)
    runs = list_runs(config.workdir, name)
    for run in runs:
        if run.folder.private.exists() and run.folder.last_active < keep_rows_since and not run.lock.is_held:
            run.clean_up()
    expired = [
        run for run in runs if run.folder.last_active < keep_since and run.spec.original_format >= FIRST_EXPIRING_FORMAT
    ]
    if not expired:
        return []

    needed: set[StoragePath] = set()
    for run in set(runs) - set(expired):
        with suppress(SynthouseError):  # the run has no model yet, or is a copy
            needed |= set(run.model.path.parents)
    tables = [*(run.settings for run in runs), config.tables[name]]  # earlier configs may have had other targets
    for whole in {table.target: target_of(table) for table in tables}.values():
        for target in whole, *whole.dates().values():
            manifest = target.manifest()
            if manifest and target is not whole and manifest.published_at < keep_since:
                target.delete_earlier_versions()
            needed |= {folder for version in target.versions() if version.model for folder in version.model.parents}
            if manifest and target is whole:
                needed.add(RunFolder.of(config.workdir, name, manifest.run).path)  # it holds the table's report
    deleted = [run for run in expired if run.folder.path not in needed and not run.lock.is_held]
    for run in deleted:
        run.clean_up()
        # run.json goes last, so that an interrupted deletion is found again.
        for folder in *(entry for entry in run.folder.path.iterdir() if entry.is_dir()), run.folder.path:
            remove_tree(folder)
    return [run.folder.path for run in deleted]

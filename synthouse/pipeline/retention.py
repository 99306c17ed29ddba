"""Deletes what has expired: real rows of runs that never published, old runs, and old versions of dates."""

import datetime
import shutil
from contextlib import suppress
from pathlib import Path

from synthouse.pipeline.config import Config
from synthouse.pipeline.runs import Run
from synthouse.pipeline.target import Target
from synthouse.synth.errors import SynthouseError

FIRST_EXPIRING_FORMAT = 3  # earlier runs were stored by a release that deleted none


def tidy(config: Config, name: str) -> list[Path]:
    """Returns the runs that are gone. One stays as long as a kept version or a kept run needs its model."""
    now, keep = datetime.datetime.now(datetime.UTC), config.retention
    old, idle = now - datetime.timedelta(days=keep.days), now - datetime.timedelta(hours=keep.sample_hours)
    runs = Run.all_of(config.workdir, name)
    for run in runs:
        if run.private.exists() and run.last_active < idle and not run.is_busy:
            run.clean_up()
    expired = [run for run in runs if run.last_active < old and run.order.format >= FIRST_EXPIRING_FORMAT]
    if not expired:
        return []

    needed: set[Path] = set()
    for run in set(runs) - set(expired):
        with suppress(SynthouseError):  # it has not chosen yet
            needed |= set(run.model.parents)
    for root in {config.tables[name].target, *(run.settings.target for run in runs)}:
        whole = Target(root)
        for target in whole, *whole.dates().values():
            manifest = target.manifest()
            if manifest and target is not whole and manifest.published_at < old:
                target.forget_earlier()
            needed |= {folder for version in target.versions() for folder in version.model.parents}
            if manifest and target is whole:
                needed.add(config.workdir / name / manifest.run)  # its report is the table's
    gone = [run for run in expired if run.folder not in needed and not run.is_busy]
    for run in gone:
        run.clean_up()
        # Its order goes last, so that a deletion that was cut off is found again.
        for folder in filter(Path.is_dir, list(run.folder.iterdir())):
            shutil.rmtree(folder, ignore_errors=True)
        shutil.rmtree(run.folder, ignore_errors=True)
    return [run.folder for run in gone]

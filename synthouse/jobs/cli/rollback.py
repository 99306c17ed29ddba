"""`synthouse rollback`: restores the previous version of a table or of a date, and the versions that join with it."""

import datetime

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.starting import later_dates_warning
from synthouse.pipeline.runs.upgrade_warnings import older_rows_warning
from synthouse.pipeline.tables.plans import TablePlan, plan_table
from synthouse.pipeline.targets import Target
from synthouse.pipeline.targets.group_commit import VersionChange, group_commit
from synthouse.pipeline.targets.lake import LakeTarget
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.errors import InputError


def roll_back(config: Config, name: str, date: datetime.date | None) -> None:
    if name in config.referenced_by_dates:
        raise InputError(f"Published dates refer to the rows of {name}, so it cannot be rolled back. Those dates can.")
    group = [other for other in config.graph.group_of[name] if other not in config.referenced_by_dates]
    with group_commit(config.workdir) as changes:
        targets = {name: _target_to_roll_back(plan_table(config, name), date)}
        for other in group:
            if target := plan_table(config, other).target_on(date):
                targets.setdefault(other, target)
        for target in targets.values():
            target.recover()
        versions = {table: target.versions() for table, target in targets.items()}
        wanted = _versions_that_join(name, targets[name].previous_version(), versions)
        changes += [
            VersionChange(
                table=config.tables[table],
                date_folder=targets[table].date_folder,
                manifest=wanted[table],
                replaces=targets[table].batch(),
                is_rollback=True,
            )
            for table in group
            if table in wanted and wanted[table].batch != targets[table].batch()
        ]
    for change in changes:
        target, manifest = change.target, change.manifest
        fate = f"is in {target.withdrawn} until it is next replaced"
        fate = "stays among the table's old files" if isinstance(target, LakeTarget) else fate
        restored = f"{target} holds the {manifest.rows:,} rows of run {manifest.run} again"
        print(f"{manifest.table}: {restored}. What it held {fate}.")
        for note in later_dates_warning(change.table, target, manifest.date):
            print(f"{manifest.table}: warning: {note}")
        if warning := older_rows_warning([manifest], is_windowed=False):
            print(f"{manifest.table}: warning: {warning}")


def _versions_that_join(name: str, version: Manifest, versions: dict[str, list[Manifest]]) -> dict[str, Manifest]:
    """Choose for each related table the latest kept version that joins with this one and with the other choices."""

    published = {kept[0].batch for kept in versions.values() if kept}

    def joins(one: Manifest, other: Manifest) -> bool:
        """A table that failed may be a version behind its lookup. A rollback that moves neither leaves it so."""
        return {one.batch, other.batch} <= published or (_builds_on(one, other) and _builds_on(other, one))

    # A depth-first search. Each entry has the choices so far, and the versions of the other tables that still join.
    others = {other: kept for other, kept in versions.items() if other != name and kept}
    pending, found = [({name: version}, others)], None
    while pending and not found:
        chosen, left = pending.pop()
        last = next(reversed(chosen.values()))
        left = {table: [each for each in kept if joins(last, each)] for table, kept in left.items()}
        if not left:
            found = chosen
        elif all(left.values()):
            table = next(iter(left))
            pending += [(chosen | {table: each}, left) for each in reversed(left.pop(table))]
    if found is None:
        names = ", ".join(sorted(versions.keys() - {name}))
        raise InputError(
            f"The previous version of {name} would not join with any kept versions of {names}. "
            "Nothing was changed. retention.versions says how many are kept."
        )
    return found


def _builds_on(child: Manifest, parent: Manifest) -> bool:
    """Whether `child` was generated from this batch of `parent`, or does not refer to that table at all."""
    return child.builds_on.get(parent.table, parent.batch) == parent.batch


def _target_to_roll_back(plan: TablePlan, date: datetime.date | None) -> Target:
    target = plan.target_on(date)
    if target is None:
        dates = [str(versions[0].date) for each in plan.published_targets() if len(versions := each.versions()) > 1]
        raise InputError(f"Give the --date to take back. With an earlier version: {', '.join(dates[-20:]) or 'none'}.")
    manifest = target.manifest()
    if date and manifest and manifest.date != date:
        raise InputError(f"{target} has no window, and holds the batch of {manifest.date}, not of {date}.")
    return target

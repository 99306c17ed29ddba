"""`synthouse rollback`: puts a table's previous version back, or one date's, with whatever must go along to join."""

import datetime
from collections.abc import Iterator

from synthouse.pipeline.config.keys import outlasts_dates
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.upgrade_warnings import older_rows_warning
from synthouse.pipeline.targets import Target, target_of
from synthouse.pipeline.targets.group_commit import VersionChange, group_commit
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.errors import InputError


def roll_back(config: Config, name: str, date: datetime.date | None) -> None:
    if outlasts_dates(config.tables, name):
        raise InputError(f"Published dates refer to the rows of {name}, so it cannot be rolled back. Those dates can.")
    [family] = config.families([name])
    with group_commit(config.workdir) as steps:
        targets = {name: _published_unit(config.tables[name], date)}
        for other in family:
            whole = target_of(config.tables[other])
            target = whole.dates().get(date or datetime.date.min) if config.tables[other].window else whole
            if target and not outlasts_dates(config.tables, other):
                targets.setdefault(other, target)
        for target in targets.values():
            target.recover()
        wanted = _joining(
            name, targets[name].previous_version(), {each: target.versions() for each, target in targets.items()}
        )
        for other in filter(wanted.__contains__, family):
            table, target, manifest = config.tables[other], targets[other], wanted[other]
            if manifest.batch != target.batch():
                steps.append(
                    VersionChange(
                        table=table, unit=target.unit, manifest=manifest, replaces=target.batch(), is_rollback=True
                    )
                )
    for step in steps:
        target, manifest = step.target, step.manifest
        print(
            f"{manifest.table}: {target.root} holds the {manifest.rows:,} rows of run {manifest.run} again. "
            f"What it held is in {target.withdrawn} until it is next replaced."
        )
        if warning := older_rows_warning([manifest], is_windowed=False):
            print(f"{manifest.table}: warning: {warning}")


def _joining(name: str, version: Manifest, versions: dict[str, list[Manifest]]) -> dict[str, Manifest]:
    """For each related table, the latest version that joins with this one and with the others."""

    def choices(chosen: dict[str, Manifest], left: list[str]) -> Iterator[dict[str, Manifest]]:
        if not left:
            yield chosen
        for each in versions[left[0]] if left else ():
            if all(_builds_on(each, other) and _builds_on(other, each) for other in chosen.values()):
                yield from choices(chosen | {left[0]: each}, left[1:])

    found = next(choices({name: version}, [other for other, kept in versions.items() if other != name and kept]), None)
    if found is None:
        others = ", ".join(sorted(versions.keys() - {name}))
        raise InputError(
            f"The previous version of {name} would not join with any kept versions of {others}. "
            "Nothing was changed. retention.versions says how many are kept."
        )
    return found


def _builds_on(child: Manifest, parent: Manifest) -> bool:
    """Or does not refer to that table."""
    return child.builds_on.get(parent.table, parent.batch) == parent.batch


def _published_unit(table: TableConfig, date: datetime.date | None) -> Target:
    whole = target_of(table)
    if table.window is None:
        if date and (manifest := whole.manifest()) and manifest.date != date:
            raise InputError(f"{table.target} has no window, and holds the batch of {manifest.date}, not of {date}.")
        return whole
    dates = whole.dates()
    if date not in dates:
        kept = [str(date) for date, target in dates.items() if target.versions()[1:]]
        raise InputError(f"Give the --date to take back. With an earlier version: {', '.join(kept[-20:]) or 'none'}.")
    return dates[date]

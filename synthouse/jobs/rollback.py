"""`synthouse rollback`: puts a table's previous version back, or one date's."""

import datetime

from synthouse.pipeline.config import Config, TableConfig
from synthouse.pipeline.target import Target
from synthouse.synth.errors import InputError


def roll_back(config: Config, name: str, date: datetime.date | None) -> None:
    target = _published_unit(config.tables[name], date)
    restored = target.roll_back()
    print(
        f"{name}: {target.root} holds the {restored.rows:,} rows of run {restored.run} again. "
        f"What it held is in {target.withdrawn} until it is next replaced."
    )


def _published_unit(table: TableConfig, date: datetime.date | None) -> Target:
    whole = Target(table.target)
    if table.window is None:
        if date and (manifest := whole.manifest()) and manifest.date != date:
            raise InputError(f"{table.target} has no window, and holds the batch of {manifest.date}, not of {date}.")
        return whole
    dates = whole.dates()
    if date not in dates:
        kept = [str(date) for date, target in dates.items() if target.versions()[1:]]
        raise InputError(f"Give the --date to take back. With an earlier version: {', '.join(kept[-20:]) or 'none'}.")
    return dates[date]

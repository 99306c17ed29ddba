"""Works out which tables `synthouse run` refreshes, and for which dates."""

import datetime

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.tables.plans import plan_table
from synthouse.synth.errors import InputError

GroupDates = dict[str, datetime.date]  # the tables of one group, parents first, with the date of each one's batch
Round = list[GroupDates]  # all groups of a round are checked before the first is profiled


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def one_round(config: Config, tables: list[str] | None, date: datetime.date | None) -> list[Round]:
    """Refresh these tables and those related to them once, for a date or for each table's default date."""
    groups = config.groups(tables)
    return [[{name: date or plan_table(config, name).default_date(today()) for name in group} for group in groups]]


def backfill(config: Config, tables: list[str] | None, first: datetime.date, last: datetime.date) -> list[Round]:
    """Return a round for each date. A table without a window has no history, so it is refreshed once, for the last."""
    if first > last:
        raise InputError("--from lies after --to.")
    groups = config.groups(tables)
    windowed = {name for group in groups for name in group if plan_table(config, name).is_windowed}
    if not windowed:
        raise InputError("A backfill needs a table with a window. Without one, each date would replace the last.")
    dates = [first + datetime.timedelta(day) for day in range((last - first).days + 1)]
    return [
        [
            {name: date if name in windowed else last for name in group}
            for group in groups
            if date == first or windowed.intersection(group)
        ]
        for date in dates
    ]

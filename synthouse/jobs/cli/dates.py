"""What `synthouse run` goes through: one round of tables for each date."""

import datetime
from contextlib import ExitStack, closing
from functools import cache
from typing import TYPE_CHECKING

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.starting import Family
from synthouse.pipeline.spark.java import require_java
from synthouse.synth.errors import InputError

if TYPE_CHECKING:
    from synthouse.jobs.cli.runner import Runner

Round = list[dict[str, datetime.date]]  # families that run together: each one's tables, with their dates


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def one_round(config: Config, tables: list[str] | None, date: datetime.date | None) -> list[Round]:
    return [[{name: date or config.tables[name].due(today()) for name in family} for family in config.families(tables)]]


def backfill(config: Config, tables: list[str] | None, first: datetime.date, last: datetime.date) -> list[Round]:
    """A table without a window has no past, so it is refreshed once, for the last date."""
    if first > last:
        raise InputError("--from lies after --to.")
    families = config.families(tables)
    windowed = [family for family in families if any(config.tables[name].window for name in family)]
    if not windowed:
        raise InputError("A backfill needs a table with a window. Without one, each date would replace the last.")
    dates = [first + datetime.timedelta(day) for day in range((last - first).days + 1)]
    return [
        [
            {name: date if config.tables[name].window else last for name in family}
            for family in (families if date == first else windowed)
        ]
        for date in dates
    ]


def run_rounds(config: Config, rounds: list[Round], rows: int | None = None, overwrite: bool = False) -> None:
    with ExitStack() as stack:
        runner = cache(lambda: stack.enter_context(runner_for(config)))
        for families in rounds:
            begun = []  # every table is checked before any is profiled, so a typo in the last one costs no training
            for dates in families:
                for name, date in dates.items():
                    if config.tables[name].table:
                        runner().extract(name, config.tables[name], date)
                family = Family(config, rows, overwrite).begin(dates)
                for name, reason in family.skipped.items():
                    print(f"{name}: skipped. {reason}")
                begun.append(list(family.runs.values()))
            if any(begun):
                runner().finish(begun)


def runner_for(config: Config) -> "closing[Runner]":
    if not config.spark.remote:
        require_java(config.local_folder)
    from synthouse.jobs.cli.runner import Runner

    return closing(Runner(config))

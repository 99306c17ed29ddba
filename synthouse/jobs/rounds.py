"""What `synthouse run` goes through: one round of tables for each date."""

import datetime
from functools import cache
from typing import TYPE_CHECKING

from synthouse.pipeline.config import Config
from synthouse.pipeline.java import require_java
from synthouse.pipeline.orders import begin_run
from synthouse.synth.errors import InputError, Skipped

if TYPE_CHECKING:
    from synthouse.jobs.runner import Runner

Round = dict[str, datetime.date]  # tables that run together, each with its date


def today() -> datetime.date:
    return datetime.datetime.now(datetime.UTC).date()


def one_round(config: Config, tables: list[str], date: datetime.date | None) -> list[Round]:
    return [{name: date or config.tables[name].due(today()) for name in tables}]


def backfill(config: Config, tables: list[str], first: datetime.date, last: datetime.date) -> list[Round]:
    """A table without a window has no past, so it is refreshed once."""
    if first > last:
        raise InputError("--from lies after --to.")
    windowed = [name for name in tables if config.tables[name].window]
    if not windowed:
        raise InputError("A backfill needs a table with a window. Without one, each date would replace the last.")
    dates = [first + datetime.timedelta(day) for day in range((last - first).days + 1)]
    once = {name: dates[-1] for name in tables if name not in windowed}
    return [once | dict.fromkeys(windowed, dates[0]), *(dict.fromkeys(windowed, date) for date in dates[1:])]


def run_rounds(config: Config, rounds: list[Round], rows: int | None = None, overwrite: bool = False) -> None:
    runner = cache(lambda: runner_for(config))
    for dates in rounds:
        runs = []  # every table is checked before Spark starts, so that a typo in the last one costs no training
        for name, date in dates.items():
            try:
                runs.append(begin_run(config, name, date, rows, overwrite))
            except Skipped as reason:
                print(f"{name}: skipped. {reason}")
        if runs:
            runner().finish(runs)


def runner_for(config: Config) -> "Runner":
    if not config.spark.remote:
        require_java(config.workdir)
    from synthouse.jobs.runner import Runner

    return Runner(config)

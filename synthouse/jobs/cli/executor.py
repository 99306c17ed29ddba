"""Executes task graphs in this process, one task after another."""

import datetime
from collections.abc import Iterable
from contextlib import ExitStack, closing
from functools import cached_property
from typing import TYPE_CHECKING

from synthouse.jobs.cli.dates import GroupDates, Round
from synthouse.jobs.cli.summary import print_summary
from synthouse.jobs.display import Display
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs.completion import needs_completion
from synthouse.pipeline.runs.filtering import request_filter
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.starting import RunOptions, begin_from_model, begin_group
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.stages import STAGES
from synthouse.pipeline.task_graph import TaskGraph

if TYPE_CHECKING:
    from synthouse.jobs.cli.runner import StageRunner


def run_rounds(config: Config, rounds: list[Round], options: RunOptions) -> None:
    with closing(Executor(config)) as executor:
        for groups in rounds:
            graphs = [TaskGraph(config, list(dates)) for dates in groups]
            # Every table is checked before any is profiled, so a typo in the last one costs no training.
            begun = [executor.begin(graph, dates, options) for graph, dates in zip(graphs, groups, strict=True)]
            for runs in begun:
                executor.check_devices(runs.values())
            for graph, runs in zip(graphs, begun, strict=True):
                executor.finish(graph, runs)


def run_from_model(config: Config, date: datetime.date, overwrite: bool) -> None:
    run = begin_from_model(config, date, overwrite)
    with closing(Executor(config)) as executor:
        executor.finish(TaskGraph(config, list(config.tables)), {run.spec.table: run})


class Executor:
    """Executes the task graphs of one config.

    Barriers need no work here, because the tasks run in order. The command line does not `wait` for a ready marker
    either: if it is missing, `begin_family` fails or skips the table.
    """

    def __init__(self, config: Config) -> None:
        self._config, self._display = config, Display()
        self._cleanup = ExitStack()

    def begin(self, graph: TaskGraph, dates: GroupDates, options: RunOptions) -> dict[str, Run]:
        """Execute a graph up to `begin_family`, and return the runs of the tables that are not skipped."""
        for table, step in graph.upstream:
            if step == "extract":
                self._runner.extract(graph.plans[table], dates[table])
            elif step == "filter" and (request := request_filter(self._config, dates)):
                self._runner.filter(table, request)
        group = begin_group(self._config, dates, options)
        for name, reason in group.skipped.items():
            print(f"{name}: skipped. {reason}")
        return group.runs

    def check_devices(self, runs: Iterable[Run]) -> None:
        """Raise now, and not after the profile, if a table asks for a GPU that is not there."""
        for run in runs:
            self._runner.check_device(run)

    def finish(self, graph: TaskGraph, runs: dict[str, Run]) -> None:
        """Execute the rest of a graph, for the runs that are not yet published."""
        pending = {name: run for name, run in runs.items() if not run.is_published}
        for table, step in graph.upstream:
            if step == "begin" and table in runs:
                self._announce(runs[table], is_pending=table in pending)
            elif step == "complete":
                for run in filter(needs_completion, reversed(pending.values())):
                    self._runner.run(step, run, [])
            elif step in STAGES and table in pending:
                self._runner.run(step, pending[table], list(runs.values()))
        for run in pending.values():
            print_summary(run, with_heading=len(runs) > 1)

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def _runner(self) -> "StageRunner":
        """It is made on first use, so that a mistake in the config is reported before torch and Spark are imported."""
        if not self._config.spark.remote:
            require_java(self._config.local_folder)
        from synthouse.jobs.cli.runner import StageRunner

        return self._cleanup.enter_context(closing(StageRunner(self._config, self._display)))

    def _announce(self, run: Run, is_pending: bool) -> None:
        spec = run.spec
        if is_pending:
            about, more = "about " if spec.follows_parent else "", " more" if spec.published_rows else ""
            origin = f"{'the model' if spec.model else f'{spec.source_rows:,} rows'} in {run.settings.origin}"
            self._display.say(f"{spec.table}: {about}{run.rows:,}{more} rows for {spec.date}, from {origin}")
        else:
            print(f"{spec.table}: {run.target.root} is up to date for {spec.date}.")
        for warning in spec.warnings:
            self._display.say(f"{spec.table}: warning: {warning}")

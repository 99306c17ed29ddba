"""Executes task graphs in this process, one task after another."""

import datetime
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from synthouse.jobs.cli.dates import GroupDates, Round
from synthouse.jobs.cli.summary import print_details, print_ending, table_line
from synthouse.jobs.display import Display
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.report.descriptions import model_warning
from synthouse.pipeline.report.table_summary import summarise_table
from synthouse.pipeline.report.warehouse import write_report
from synthouse.pipeline.runs.completion import needs_completion
from synthouse.pipeline.runs.filtering import request_filter
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.starting import GroupRuns, RunOptions, begin_from_model, begin_group
from synthouse.pipeline.runs.statements import request_path
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.stages import STAGES
from synthouse.pipeline.task_graph import TaskGraph
from synthouse.synth.errors import SynthouseError

if TYPE_CHECKING:
    from synthouse.jobs.cli.runner import StageRunner


def run_rounds(config: Config, rounds: list[Round], options: RunOptions, verbose: bool = False) -> None:
    """Run each round, and end with the warehouse's report, even after a refusal or a failure."""
    with closing(Executor(config, verbose)) as executor:
        try:
            for groups in rounds:
                _run_round(config, executor, groups, options)
        except Exception:
            if executor.endings:  # after a mistake in the config, there is nothing new to report
                with suppress(SynthouseError, OSError):  # the first error is the one to show
                    print_ending(write_report(config), executor.endings, config.report)
            raise
        print_ending(write_report(config), executor.endings, config.report)


def _run_round(config: Config, executor: "Executor", groups: Round, options: RunOptions) -> None:
    graphs = [TaskGraph(config, list(dates)) for dates in groups]
    # Every table is checked before any is profiled, so a typo in the last one costs no training.
    begun = [executor.begin(graph, dates, options) for graph, dates in zip(graphs, groups, strict=True)]
    for group in begun:
        executor.check_devices(group.runs.values())
    for group in begun:
        executor.note(group)
    for graph, group in zip(graphs, begun, strict=True):
        executor.finish(graph, group.runs)


def run_from_model(config: Config, date: datetime.date, overwrite: bool, verbose: bool = False) -> None:
    """It writes no warehouse's report, because it has no config of the user's, and may share a workdir with one."""
    run = begin_from_model(config, date, overwrite)
    with closing(Executor(config, verbose)) as executor:
        executor.note(GroupRuns({run.spec.table: run}, skipped={}))
        executor.finish(TaskGraph(config, list(config.tables)), {run.spec.table: run})
    print(table_line(summarise_table(config, run.spec.table), executor.endings[run.spec.table]))
    print(f"The report is {run.folder.report}")


class Executor:
    """Executes the task graphs of one config.

    Barriers need no work here, because the tasks run in order. The command line does not `wait` for a ready marker
    either: if it is missing, `begin_family` fails or skips the table.
    """

    def __init__(self, config: Config, verbose: bool) -> None:
        # The tables of this command. One that had nothing to do has the sentence that says why, and any other "".
        self.endings: dict[str, str] = {}
        self._config, self._display = config, Display(verbose)
        self._cleanup = ExitStack()

    def begin(self, graph: TaskGraph, dates: GroupDates, options: RunOptions) -> GroupRuns:
        """Execute a graph up to `begin_family`."""
        for table, step in graph.upstream:
            if step == "extract":
                self._runner.extract(graph.plans[table], dates[table])
            elif step == "filter" and (request := request_filter(self._config, dates)):
                self._runner.filter(table, request)
        return begin_group(self._config, dates, options)

    def note(self, group: GroupRuns) -> None:
        """Say which tables of a group have nothing to do, and keep that for the closing lines."""
        idle = {name: f"skipped. {reason}" for name, reason in group.skipped.items()}
        for name, run in group.runs.items():
            if run.is_published:
                idle[name] = f"{run.target} is up to date for {run.spec.date}."
        for name in *group.runs, *group.skipped:
            self.endings[name] = idle.get(name, "")
            if name in idle:
                self._display.log(f"{name}: {idle[name]}")

    def check_devices(self, runs: Iterable[Run]) -> None:
        """Raise now, and not after the profile, if a table asks for a GPU that is not there."""
        for run in runs:
            self._runner.check_device(run)

    def finish(self, graph: TaskGraph, runs: dict[str, Run]) -> None:
        """Execute the rest of a graph, for the runs that are not yet published."""
        pending = {name: run for name, run in runs.items() if not self.endings[name]}
        for table, step in graph.upstream:
            if step == "begin" and table in runs:
                self._announce(runs[table], is_pending=table in pending)
            elif step == "complete":
                for run in filter(needs_completion, reversed(pending.values())):
                    self._runner.run(step, run, [])
            elif step == "sql" and runs:
                self._runner.sql(request_path(graph.plans, runs))
            elif step in STAGES and table in pending:
                self._runner.run(step, pending[table], list(runs.values()))
        for run in pending.values():
            if self._display.verbose:
                print_details(run, with_heading=len(self._config.tables) > 1)
            elif not run.settings.is_copied and (warning := model_warning(run, run.model.card())):
                self._display.say(f"{run.spec.table}: warning: {warning}")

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
            self._display.log(f"{spec.table}: {about}{run.rows:,}{more} rows for {spec.date}, from {origin}")
        for warning in spec.warnings:
            self._display.say(f"{spec.table}: warning: {warning}")

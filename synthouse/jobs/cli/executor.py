"""Executes task graphs on this machine, with the tables side by side."""

import datetime
import re
from collections.abc import Collection
from contextlib import ExitStack, closing, suppress
from functools import cached_property
from typing import TYPE_CHECKING

from joblib import cpu_count

from synthouse.jobs.cli.dates import GroupDates, Round
from synthouse.jobs.cli.processes import StageProcesses
from synthouse.jobs.cli.scheduler import Scheduler
from synthouse.jobs.cli.summary import print_details, print_ending, table_line
from synthouse.jobs.display import Display
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.report.descriptions import model_warning
from synthouse.pipeline.report.table_summary import summarise_table
from synthouse.pipeline.report.warehouse import write_report
from synthouse.pipeline.runs.completion import completable, needs_completion
from synthouse.pipeline.runs.failures import Failure
from synthouse.pipeline.runs.filtering import request_filter
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.starting import GroupRuns, RunOptions, begin_from_model, begin_group
from synthouse.pipeline.runs.statements import request_path
from synthouse.pipeline.stages import STAGES
from synthouse.pipeline.task_graph import Task, TaskGraph
from synthouse.synth.errors import HeldBack, RefusedError, SynthouseError

if TYPE_CHECKING:
    from synthouse.jobs.cli.runner import StageRunner


def run_rounds(
    config: Config, rounds: list[Round], options: RunOptions, verbose: bool = False, processes: int | None = None
) -> None:
    """Run each round, and end with the warehouse's report, even after a refusal or a failure."""
    with closing(Executor(config, verbose, processes or default_processes(config))) as executor:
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
    executor.finish(graphs, begun)


def default_processes(config: Config) -> int:
    """Return the cores that this process may use, but no more than a master such as `local[4]` asks for."""
    asked = re.match(r"local\[(\d+)", config.spark.master)
    return min(cpu_count(), int(asked[1])) if asked else cpu_count()


def run_from_model(config: Config, date: datetime.date, overwrite: bool, verbose: bool = False) -> None:
    """It writes no warehouse's report, because it has no config of the user's, and may share a workdir with one."""
    run = begin_from_model(config, date, overwrite)
    with closing(Executor(config, verbose, processes=1)) as executor:
        executor.finish([TaskGraph(config, list(config.tables))], [GroupRuns({run.spec.table: run}, skipped={})])
    print(table_line(summarise_table(config, run.spec.table), executor.endings[run.spec.table]))
    print(f"The report is {run.folder.report}")


class Executor:
    """Executes the task graphs of one config.

    The command line does not `wait` for a ready marker: if it is missing, `begin_family` fails or skips the table.
    """

    def __init__(self, config: Config, verbose: bool, processes: int) -> None:
        # The tables of this command. One that had nothing to do has the sentence that says why, and any other "".
        self.endings: dict[str, str] = {}
        self._config, self._display, self._process_count = config, Display(verbose), processes
        self._cleanup = ExitStack()

    def begin(self, graph: TaskGraph, dates: GroupDates, options: RunOptions) -> GroupRuns:
        """Execute a graph up to `begin_family`."""
        for table, step in graph.upstream:
            if step == "extract":
                self._runner.extract(graph.plans[table], dates[table])
            elif step == "filter" and (request := request_filter(self._config, dates)):
                self._runner.filter(table, request)
        return begin_group(self._config, dates, options)

    def finish(self, graphs: list[TaskGraph], groups: list[GroupRuns]) -> None:
        """Execute the rest of the graphs, for the runs that are not yet published.

        A failure stops only the tables that are tied to the failed one, and is raised once the others have ended.
        """
        pending = {name: run for group in groups for name, run in group.runs.items() if not run.is_published}
        threads = min(self._process_count, sum(not run.settings.is_copied for run in pending.values()))
        processes = self._processes if threads > 1 else None  # first, so that its imports overlap with the runner's
        for run in pending.values():
            self._runner.check(run)
        for group in groups:
            self._note(group, pending)
        group_of = {name: (graph, group) for graph, group in zip(graphs, groups, strict=True) for name in graph.plans}
        aside = {task for graph in graphs for task in graph.upstream if processes and self._goes_aside(task, pending)}

        def execute(task: Task) -> None:
            graph, group = group_of[task.table]
            self._execute(task, graph, group.runs, pending, processes if task in aside else None)

        errors = Scheduler(graphs, aside, execute).run(threads if processes else 0, cancel=self.close)
        for run in (each for each in pending.values() if each.stages.is_finished("publish")):
            self._conclude(run)
        self._raise_first(errors)

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def _runner(self) -> "StageRunner":
        """It is made on first use, so that torch and Spark are not imported for a bad config or an idle night."""
        from synthouse.jobs.cli.runner import StageRunner

        return self._cleanup.enter_context(closing(StageRunner(self._config, self._display)))

    @cached_property
    def _processes(self) -> StageProcesses:
        return self._cleanup.enter_context(closing(StageProcesses()))

    def _goes_aside(self, task: Task, pending: dict[str, Run]) -> bool:
        """Whether a task can run while this process is busy with another, as one that has no work always can."""
        if task.step in ("complete", "sql"):
            return False
        has_work = task.step in STAGES and task.table in pending
        return not has_work or self._runner.can_move(task.step, pending[task.table])

    def _execute(
        self,
        task: Task,
        graph: TaskGraph,
        runs: dict[str, Run],
        pending: Collection[str],
        processes: StageProcesses | None,
    ) -> None:
        """`runs` are those of the task's group, and `pending` names the tables that are not published."""
        table, step = task
        if step == "begin" and table in runs:
            self._announce(runs[table], is_pending=table in pending)
        elif step == "complete":
            for run in filter(needs_completion, reversed(completable(runs))):
                self._runner.run(step, run)
        elif step == "sql" and runs:
            self._runner.sql(request_path(self._config.workdir, graph.plans, (run.spec for run in runs.values())))
        elif step in STAGES and table in pending:
            self._runner.run(step, runs[table], list(runs.values()), processes)

    def _note(self, group: GroupRuns, pending: Collection[str]) -> None:
        """Say which tables of a group have nothing to do, and keep that for the closing lines."""
        idle = {name: f"skipped. {reason}" for name, reason in group.skipped.items()}
        for name, run in group.runs.items():
            if name not in pending:
                idle[name] = f"{run.target} is up to date for {run.spec.date}."
        for name in *group.runs, *group.skipped:
            self.endings[name] = idle.get(name, "")
            if name in idle:
                self._display.log(f"{name}: {idle[name]}")

    def _conclude(self, run: Run) -> None:
        if self._display.verbose:
            print_details(run, with_heading=len(self._config.tables) > 1)
        elif not run.settings.is_copied and (warning := model_warning(run, run.model.card())):
            self._display.say(f"{run.spec.table}: warning: {warning}")

    def _raise_first(self, errors: dict[Task, Exception]) -> None:
        """Raise the error that decides the exit code, and show the others. A refusal comes after any fault."""
        causes = {task: error for task, error in errors.items() if not isinstance(error, HeldBack)} or errors
        ranked = sorted(causes, key=lambda task: isinstance(causes[task], RefusedError))
        for task in ranked[1:]:
            self._display.say(f"{task.table}: {task.step} failed: {Failure.of(task.step, causes[task]).message}")
        if ranked:
            raise causes[ranked[0]]

    def _announce(self, run: Run, is_pending: bool) -> None:
        spec = run.spec
        if is_pending:
            about, more = "about " if spec.follows_parent else "", " more" if spec.published_rows else ""
            origin = f"{'the model' if spec.model else f'{spec.source_rows:,} rows'} in {run.settings.origin}"
            self._display.log(f"{spec.table}: {about}{run.rows:,}{more} rows for {spec.date}, from {origin}")
        for warning in spec.warnings:
            self._display.say(f"{spec.table}: warning: {warning}")

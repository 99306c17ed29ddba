"""What a DAG's tasks do when they run. Tasks are closures, because Airflow would render arguments as templates."""

import datetime
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files
from pathlib import Path

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Asset, Context, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from synthouse.pipeline.config import CONNECT_SETTINGS, SPARK_STAGES, Config
from synthouse.pipeline.orders import begin_run
from synthouse.pipeline.runs import Run
from synthouse.pipeline.windows import missing_marker
from synthouse.synth.errors import Skipped, SynthouseError

log = logging.getLogger(__name__)


class SparkStageOperator(SparkSubmitOperator):
    custom_operator_name = "SparkSubmitOperator"

    def execute(self, context: Context) -> None:
        assert self.application_args is not None
        with _naming_the_cause(self.application_args[0]):
            super().execute(context)


def script_of(stage: str) -> str:
    return str(files("synthouse") / "jobs" / f"{stage}_stage.py")


def waiter(config: Config, name: str) -> Callable[[], bool]:
    def wait() -> bool:
        """Until the date's ready marker is there."""
        table = config.tables[name]
        assert table.window is not None
        marker = missing_marker(table.source, table.window, _date_asked(config, name))
        if marker:
            log.info("Waiting for %s", marker)
        return marker is None

    return wait


def beginner(config: Config, name: str) -> Callable[[], str]:
    def begin() -> str:
        """Pins the source and returns the run's folder, which is all that the stages need."""
        params = get_current_context()["params"]
        with _not_retrying_final_errors():
            run = begin_run(config, name, _date_asked(config, name), params["rows"], rebalance=params["rebalance"])
        if run.is_published:
            raise AirflowSkipException("The target already holds this batch.")
        for warning in run.order.warnings:
            log.warning("%s", warning)
        return str(run.folder)

    return begin


def needs_training(run: str) -> None:
    """Skips, and the training task with it, so that a reused model waits for no GPU."""
    choice = Run(Path(run)).choice()
    if choice.model:
        raise AirflowSkipException(f"Reusing {choice.model}: {choice.reason}.")
    log.info("Training: %s.", choice.reason)


def stage_runner(config: Config, stage: str, asset: Asset) -> Callable[[str], None]:
    def run_stage(run: str) -> None:
        """In a process of its own, which gives the GPU back whole when it ends."""
        spark = {CONNECT_SETTINGS: config.spark.of_stage(stage).model_dump_json()} if stage in SPARK_STAGES else {}
        with _naming_the_cause(run):
            _run_script(stage, run, os.environ | spark)
        if stage == "publish":
            _announce(Run(Path(run)), asset)

    return run_stage


def log_failure(context: Context) -> None:
    log.error("%s failed for good: %s", context["task"].task_id, context.get("exception"))


def _date_asked(config: Config, name: str) -> datetime.date:
    context = get_current_context()
    params, dag_run = context["params"], context["dag_run"]
    if name not in params["tables"]:
        raise AirflowSkipException("This run was not asked for this table.")
    if params["date"]:
        return datetime.date.fromisoformat(params["date"])
    # A manual or asset-triggered run has no logical date.
    return config.tables[name].due((dag_run.logical_date or dag_run.run_after).astimezone(datetime.UTC).date())


def _announce(run: Run, asset: Asset) -> None:
    verdict = run.verdict()
    get_current_context()["outlet_events"][asset].extra = {
        "date": str(run.order.date),
        "rows": run.rows,
        "verdict": verdict.outcome,
        "trained": run.trains,
        "report": str(run.report),
    }
    log.info("Published %s rows to %s. The report is %s", f"{run.rows:,}", run.target.root, run.report)


def _run_script(stage: str, run: str, environment: dict[str, str]) -> None:
    command = [sys.executable, script_of(stage), run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as job:
        assert job.stdout is not None
        try:
            for line in job.stdout:
                print(line, end="")
        except BaseException:  # Airflow is ending the task
            job.kill()
            raise
    if job.returncode:
        raise RuntimeError(f"{stage} exited with {job.returncode}.")


@contextmanager
def _not_retrying_final_errors() -> Iterator[None]:
    try:
        yield
    except Skipped as reason:
        raise AirflowSkipException(str(reason)) from None
    except SynthouseError as error:
        raise AirflowFailException(str(error)) from None


@contextmanager
def _naming_the_cause(folder: str) -> Iterator[None]:
    """A stage's process leaves its cause in the run's folder. One that was killed leaves none, and is retried."""
    with _not_retrying_final_errors():
        run = Run(Path(folder))
        run.forget_failure()
        try:
            yield
        except Exception as error:
            if (failure := run.failure()) is None:
                raise
            raise (SynthouseError if failure.is_final else RuntimeError)(failure.message) from error

"""What a DAG's tasks do when they run. Tasks are closures, because Airflow would render arguments as templates."""

import datetime
import logging
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.resources import files

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Asset, Connection, Context, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from synthouse.pipeline.config.warehouse import CONNECT_SETTINGS, Config
from synthouse.pipeline.runs.run import FAILURE, Failure, Run
from synthouse.pipeline.runs.starting import Family
from synthouse.pipeline.sources.extracted import extract_arguments, home_of
from synthouse.pipeline.sources.window import missing_marker
from synthouse.synth.errors import Skipped, SynthouseError
from synthouse.synth.storage.paths import parse_path

log = logging.getLogger(__name__)
Begun = dict[str, dict[str, str]]  # by table: the folders of the `runs`, and why others are `skipped`
AWS_EXTRAS = {"endpoint_url": "AWS_ENDPOINT_URL", "region_name": "AWS_REGION", "aws_session_token": "AWS_SESSION_TOKEN"}


class SparkStageOperator(SparkSubmitOperator):
    custom_operator_name = "SparkSubmitOperator"

    def execute(self, context: Context) -> None:
        assert self.application_args is not None
        with _naming_the_cause(self.task_id.rpartition(".")[2], self.application_args):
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


def dater(config: Config, name: str) -> Callable[[], str]:
    def date() -> str:
        return _date_asked(config, name).isoformat()

    return date


def beginner(config: Config, name: str) -> Callable[[], str]:
    def begin() -> str:
        """Pins the source and returns the run's folder, which is all that the stages need."""
        return picker(name)(family_beginner(config, [name])())

    return begin


def family_beginner(config: Config, names: list[str]) -> Callable[[], Begun]:
    def begin_family() -> Begun:
        params = get_current_context()["params"]
        dates = {name: _date_asked(config, name) for name in names}
        with _not_retrying_final_errors():
            family = Family(config, params["rows"], rebalance=params["rebalance"]).begin(dates)
        return {"runs": {name: str(run.folder) for name, run in family.runs.items()}, "skipped": family.skipped}

    return begin_family


def picker(name: str) -> Callable[[Begun], str]:
    def begin(family: Begun) -> str:
        if name in family["skipped"]:
            raise AirflowSkipException(family["skipped"][name])
        run = Run(parse_path(family["runs"][name]))
        for warning in run.order.warnings:
            log.warning("%s", warning)
        if run.is_published:
            raise AirflowSkipException("The target already holds this batch.")
        return str(run.folder)

    return begin


def open_gate() -> None:
    """Its trigger rule does the work: it waits for tasks, of which some may be skipped."""


def open_gate_for(run: str | None) -> None:
    if run is None:
        raise AirflowSkipException("This table has nothing to do.")


def credentials_setter(config: Config) -> Callable[[Context], None]:
    def set_credentials(context: Context) -> None:
        """From Airflow's connections to the task's environment, which the stage's process inherits."""
        table, _, stage = context["task"].task_id.rpartition(".")
        variables, jdbc = dict[str, str | None](), config.tables[table].jdbc
        if config.airflow.aws_connection:
            aws = Connection.get(config.airflow.aws_connection)
            variables = {"AWS_ACCESS_KEY_ID": aws.login, "AWS_SECRET_ACCESS_KEY": aws.password}
            variables |= {name: aws.extra_dejson.get(key) for key, name in AWS_EXTRAS.items()}
        if stage == "extract" and jdbc and jdbc.connection:
            database = Connection.get(jdbc.connection)
            variables |= {jdbc.variables["user"]: database.login, jdbc.variables["password"]: database.password}
        os.environ.update({name: value for name, value in variables.items() if value})

    return set_credentials


def needs_training(run: str) -> None:
    """Skips, and the training task with it, so that a reused model waits for no GPU."""
    choice = Run(parse_path(run)).choice()
    if choice.model:
        raise AirflowSkipException(f"Reusing {choice.model}: {choice.reason}.")
    log.info("Training: %s.", choice.reason)


def train(run: str) -> None:
    """In a process of its own, which gives the GPU back whole when it ends."""
    _run_script("train", [run])


def connector(config: Config, stage: str) -> Callable[[list[str]], None]:
    def run_through_connect(arguments: list[str]) -> None:
        _run_script(stage, arguments, **{CONNECT_SETTINGS: config.spark.of_stage(stage).model_dump_json()})

    return run_through_connect


def publisher(asset: Asset) -> Callable[[str, Begun | None], None]:
    def publish(run: str, family: Begun | None) -> None:
        _run_script("publish", [run, *(family["runs"].values() if family else ())])
        _announce(Run(parse_path(run)), asset)

    return publish


def log_failure(context: Context) -> None:
    log.error("%s failed for good: %s", context["task"].task_id, context.get("exception"))


def _date_asked(config: Config, name: str) -> datetime.date:
    context = get_current_context()
    params, dag_run = context["params"], context["dag_run"]
    if not any(name in family for family in config.families(params["tables"]) if params["tables"]):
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


def _run_script(stage: str, arguments: list[str], **variables: str) -> None:
    with _naming_the_cause(stage, arguments):
        _run([sys.executable, script_of(stage), *arguments], os.environ | variables)


def _run(command: list[str], environment: dict[str, str]) -> None:
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment) as job:
        assert job.stdout is not None
        try:
            for line in job.stdout:
                print(line, end="")
        except BaseException:  # Airflow is ending the task
            job.kill()
            raise
    if job.returncode:
        raise RuntimeError(f"The stage exited with {job.returncode}.")


@contextmanager
def _not_retrying_final_errors() -> Iterator[None]:
    try:
        yield
    except Skipped as reason:
        raise AirflowSkipException(str(reason)) from None
    except SynthouseError as error:
        raise AirflowFailException(str(error)) from None


@contextmanager
def _naming_the_cause(stage: str, arguments: list[str]) -> Iterator[None]:
    """A stage's process leaves its cause in the run's folder. One that was killed leaves none, and is retried."""
    with _not_retrying_final_errors():
        record = (home_of(*extract_arguments(arguments)) if stage == "extract" else parse_path(arguments[0])) / FAILURE
        record.unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            if not record.exists():
                raise
            failure = Failure.read(record)
            raise (SynthouseError if failure.is_final else RuntimeError)(failure.message) from error

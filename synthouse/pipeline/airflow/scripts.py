"""Runs the stage scripts from Airflow tasks, and turns their failures into Airflow's errors."""

import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.resources import files
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import Context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from synthouse.pipeline.config.sections import WITHOUT_SPARK, SparkConfig
from synthouse.pipeline.runs.failures import FAILURE_FILE, Failure
from synthouse.pipeline.runs.filtering import FilterRequest
from synthouse.pipeline.runs.folder import RunFolder
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.sizing import needs_spark
from synthouse.pipeline.sources.extracted import parse_extract_arguments
from synthouse.synth.errors import InputError, Skipped, SynthouseError
from synthouse.synth.storage.paths import StoragePath, parse_path


class SparkStageOperator(SparkSubmitOperator):
    """Submits a stage's script, unless its tables are small. It fails with the stage's own message."""

    custom_operator_name = "SparkSubmitOperator"

    def __init__(self, *, min_values: int, **options: Any) -> None:
        super().__init__(**options)
        self.min_values = min_values

    def execute(self, context: Context) -> None:
        stage, arguments = self.task_id.rpartition(".")[2], self.application_args
        assert arguments is not None
        if not run_if_small(stage, arguments, self.min_values):
            with _reporting_failure(stage, arguments):
                self._fit_to_connection()
                super().execute(context)

    def _fit_to_connection(self) -> None:
        """Complete the settings that depend on the master and the deploy mode, which only the connection knows."""
        try:
            connection = self._get_hook()._connection
        except NameError:  # how the provider fails if it lacks Kubernetes' client
            raise InputError("A connection to Kubernetes needs apache-airflow-providers-cncf-kubernetes.") from None
        master, conf = connection["master"], SparkConfig(conf=self.conf or {}).conf_under(connection["master"])
        if (connection["deploy_mode"] or conf.get("spark.submit.deployMode")) != "cluster":
            conf.setdefault("spark.pyspark.driver.python", sys.executable)  # even if the executors' lies elsewhere
        elif master.startswith("k8s") and "spark.kubernetes.file.upload.path" not in conf:
            self.application = f"local://{self.application}"  # the image has the script at the same path
        self.conf = conf


def script_of(stage: str) -> str:
    """Return the path of a stage's script. It is not imported, so that parsing a DAG needs neither Spark nor torch."""
    return str(files("synthouse") / "jobs" / f"{stage}_stage.py")


def run_if_small(stage: str, arguments: list[str], min_values: int) -> bool:
    """Run a Spark stage's script without Spark if its tables are small enough, and return whether they were."""
    if not min_values or stage in ("extract", "sql"):  # these use Spark's own readers and its SQL
        return False
    with as_airflow_errors():
        if stage == "filter":
            is_large = FilterRequest.read(parse_path(arguments[0])).needs_spark(min_values)
        else:
            is_large = any(needs_spark(Run(parse_path(folder)), stage, min_values) for folder in arguments)
    if not is_large:
        run_script(stage, arguments, **{WITHOUT_SPARK: "1"})
    return not is_large


def run_script(stage: str, arguments: list[str], **variables: str) -> None:
    """Run a stage's script in a Python process with these environment variables, and copy its output to the log."""
    command, environment = [sys.executable, script_of(stage), *arguments], os.environ | variables
    with _reporting_failure(stage, arguments):
        with subprocess.Popen(
            command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, env=environment
        ) as process:
            assert process.stdout is not None
            try:
                for line in process.stdout:
                    print(line, end="")
            except BaseException:  # Airflow is ending the task
                process.kill()
                raise
        if process.returncode:
            raise RuntimeError(f"The stage exited with {process.returncode}.")


@contextmanager
def as_airflow_errors() -> Iterator[None]:
    """Skip the task for `Skipped`, and fail it without a retry for an error that would only happen again."""
    try:
        yield
    except Skipped as reason:
        raise AirflowSkipException(str(reason)) from None
    except SynthouseError as error:
        raise AirflowFailException(str(error)) from None


@contextmanager
def _reporting_failure(stage: str, arguments: list[str]) -> Iterator[None]:
    """Raise the failure that the stage's process recorded. A process that was killed records none, and is retried."""
    with as_airflow_errors():
        records = _failure_files(stage, arguments)
        for record in records:
            record.unlink(missing_ok=True)
        try:
            yield
        except Exception as error:
            failure = next((Failure.read(record) for record in records if record.exists()), None)
            if failure is None:
                raise
            raise (SynthouseError if failure.is_final else RuntimeError)(failure.message) from error


def _failure_files(stage: str, arguments: list[str]) -> list[StoragePath]:
    if stage == "extract":
        source, date = parse_extract_arguments(arguments)
        return [source.date_folder(date) / FAILURE_FILE]
    if stage in ("filter", "sql"):
        return [parse_path(arguments[0]).with_name(FAILURE_FILE)]
    return [RunFolder(parse_path(folder)).failure for folder in (arguments if stage == "complete" else arguments[:1])]

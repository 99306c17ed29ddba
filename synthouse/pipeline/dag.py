"""Builds Airflow DAGs from configs. Parsing reads no data, and imports neither torch nor pyspark."""

import datetime
import re
import subprocess
import sys
from importlib.resources import files
from pathlib import Path
from typing import Any

from airflow.providers.apache.spark.operators.spark_submit import SparkSubmitOperator
from airflow.sdk import DAG, Context, Param, TaskGroup, chain, get_current_context, literal, task
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from synthouse.pipeline.config import Config, load_config
from synthouse.pipeline.runs import STAGES, Run
from synthouse.synth.errors import InputError, RefusedError

__all__ = ["build_dags", "check_configs"]

SPARK_STAGES = ("profile", "sample", "generate", "audit")
FINAL_EXIT_CODES = (InputError.exit_code, RefusedError.exit_code)


class SparkStageOperator(SparkSubmitOperator):
    """Bad input and a refused batch fail for good, whatever retries the deployment gives its tasks."""

    custom_operator_name = "SparkSubmitOperator"

    def execute(self, context: Context) -> None:
        try:
            super().execute(context)
        except Exception as error:
            # The provider has the exit code in its message alone.
            found = re.search(r"Error code is: (\d+)", str(error))
            if found and int(found[1]) in FINAL_EXIT_CODES:
                raise AirflowFailException(str(error)) from None
            raise


def build_dags(folder: str | Path) -> dict[str, DAG]:
    """A DAG for each sound config in the folder, by id."""
    return _build_all(Path(folder))[0]


def check_configs(folder: str | Path) -> None:
    """Raise, naming each config that `build_dags` leaves out.

    Call it from a DAG file of its own: Airflow stops scheduling every DAG of a file that has an import error.
    """
    if faults := _build_all(Path(folder))[1]:
        raise InputError("\n".join(faults))


def _build_all(folder: Path) -> tuple[dict[str, DAG], list[str]]:
    dags: dict[str, DAG] = {}
    faults = [] if folder.is_dir() else [f"The config folder {folder} does not exist."]
    for path in sorted([*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.yml")]):
        try:
            config = load_config(path)
            if config.name in dags:
                raise InputError(f"another config is already named {config.name!r}")
            dags[config.name] = _build(config)
        except Exception as error:  # Airflow has many types for a DAG that it will not take
            faults.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    return dags, faults


def _build(config: Config) -> DAG:
    tables = list(config.tables)
    params = {
        "tables": Param(tables, "The tables to refresh.", type="array", items={"type": "string", "enum": tables}),
        "rows": Param(None, "Rows per table, instead of the config's.", type=["null", "integer"], minimum=1),
        "date": Param(None, "The batch's date, instead of the run's.", type=["null", "string"], format="date"),
        "rebalance": Param(None, 'Instead of the config\'s: {"column": ..., "shares": ...}.', type=["null", "object"]),
    }
    with DAG(
        config.name,
        schedule=config.schedule,
        params=params,
        catchup=False,
        max_active_runs=1,
        tags={"synthouse"},
        auto_register=False,
    ) as dag:
        for table in tables:
            with TaskGroup(table):
                run = task(task_id="begin")(_beginner(config, table))()
                chain(run, *(_stage_task(stage, run, config) for stage in STAGES))
    dag.validate()
    return dag


def _beginner(config: Config, table: str) -> Any:
    # A closure, because Airflow would render a task's arguments as templates.
    def begin() -> str:
        """Pins the source and returns the run's folder, which is all that the stages need."""
        context = get_current_context()
        params, dag_run = context["params"], context["dag_run"]
        if table not in params["tables"]:
            raise AirflowSkipException("This run was not asked for this table.")
        # A manual or asset-triggered run has no logical date.
        when = (dag_run.logical_date or dag_run.run_after).astimezone(datetime.UTC)
        date = datetime.date.fromisoformat(params["date"]) if params["date"] else when.date()
        try:
            run = Run.begin(config, table, date, params["rows"], rebalance=params["rebalance"])
        except InputError as error:
            raise AirflowFailException(str(error)) from None
        if run.is_published:
            raise AirflowSkipException("The target already holds this batch.")
        return str(run.folder)

    return begin


def _stage_task(stage: str, run: Any, config: Config) -> Any:
    if stage in SPARK_STAGES:
        conf = {"spark.pyspark.python": sys.executable, **config.spark.conf}
        return SparkStageOperator(
            task_id=stage,
            name=f"{config.name}-{stage}",
            conn_id=config.airflow.spark_connection,
            application=_script(stage),
            application_args=[run],
            conf={key: literal(value) for key, value in conf.items()},  # text, not templates
        )
    asked = {"queue": config.airflow.train_queue, "pool": config.airflow.train_pool}
    placement: dict[str, Any] = {key: value for key, value in asked.items() if value and stage == "train"}
    return task(task_id=stage, **placement)(_run_script)(stage, run)


def _script(stage: str) -> str:
    return str(files("synthouse") / "jobs" / f"{stage}_stage.py")


def _run_script(stage: str, run: str) -> None:
    """In a process of its own, which gives the GPU back whole when it ends."""
    command = [sys.executable, _script(stage), run]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        assert process.stdout is not None
        try:
            line = ""
            for line in process.stdout:
                print(line, end="")
        except BaseException:  # Airflow is ending the task
            process.kill()
            raise
    if process.returncode:
        error = AirflowFailException if process.returncode in FINAL_EXIT_CODES else RuntimeError
        raise error(f"{stage} exited with {process.returncode}: {line.strip()}")

"""Builds Airflow DAGs from configs. Parsing reads no data, and imports neither torch nor pyspark."""

import datetime
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, Context, Param, TaskGroup, chain, literal, task

from synthouse.pipeline import dag_tasks
from synthouse.pipeline.config import SPARK_STAGES, STAGES, Config, Stage, load_config
from synthouse.synth.errors import InputError

__all__ = ["build_dags", "check_configs"]

Callback = Callable[[Context], None]
LOOK_EVERY_SECONDS = 60


def build_dags(folder: str | Path, on_failure: Callback | None = None) -> dict[str, DAG]:
    """A DAG for each sound config in the folder, by id. `on_failure` is called for a task that has failed for good."""
    return _build_all(Path(folder), on_failure)[0]


def check_configs(folder: str | Path) -> None:
    """Raise, naming each config that `build_dags` leaves out.

    Call it from a DAG file of its own: Airflow stops scheduling every DAG of a file that has an import error.
    """
    if faults := _build_all(Path(folder), None)[1]:
        raise InputError("\n".join(faults))


def _build_all(folder: Path, on_failure: Callback | None) -> tuple[dict[str, DAG], list[str]]:
    dags: dict[str, DAG] = {}
    faults = [] if folder.is_dir() else [f"The config folder {folder} does not exist."]
    for path in sorted([*folder.glob("[!.]*.yaml"), *folder.glob("[!.]*.yml")]):
        try:
            config = load_config(path)
            if config.name in dags:
                raise InputError(f"another config is already named {config.name!r}")
            dags[config.name] = _build(config, on_failure)
        except Exception as error:  # Airflow has many types for a DAG that it will not take
            faults.append(str(error) if str(path) in str(error) else f"{path}: {error}")
    return dags, faults


def _build(config: Config, on_failure: Callback | None) -> DAG:
    tables, airflow = list(config.tables), config.airflow
    params = {
        "tables": Param(tables, "The tables to refresh.", type="array", items={"type": "string", "enum": tables}),
        "rows": Param(None, "Rows per table, instead of the config's.", type=["null", "integer"], minimum=1),
        "date": Param(None, "The batch's date, instead of the run's.", type=["null", "string"], format="date"),
        "rebalance": Param(None, 'Instead of the config\'s: {"column": ..., "shares": ...}.', type=["null", "object"]),
    }
    start = airflow.catch_up_from
    with DAG(
        config.name,
        schedule=_schedule(config.schedule),
        params=params,
        start_date=datetime.datetime.combine(start, datetime.time(), datetime.UTC) if start else None,
        catchup=start is not None,
        max_active_runs=1,
        default_args={
            "retries": airflow.retries,
            "retry_delay": datetime.timedelta(minutes=airflow.retry_minutes),
            "execution_timeout": datetime.timedelta(minutes=airflow.timeout_minutes),
            "on_failure_callback": [dag_tasks.log_failure, *filter(None, [on_failure])],
        },
        tags={"synthouse"},
        auto_register=False,
    ) as dag:
        for table in tables:
            with TaskGroup(table):
                _add_table(config, table)
    dag.validate()
    return dag


def _schedule(schedule: str | list[str] | None) -> Any:
    if not isinstance(schedule, list):
        return schedule
    return [Asset.ref(uri=asset) if "://" in asset else Asset.ref(name=asset) for asset in schedule]


def _add_table(config: Config, name: str) -> None:
    table = config.tables[name]
    run: Any = task(task_id="begin")(dag_tasks.beginner(config, name))()
    if table.window and table.window.ready_marker:
        sensor = task.sensor(
            task_id="wait",
            mode="reschedule",
            poke_interval=LOOK_EVERY_SECONDS,
            timeout=60 * config.airflow.wait_minutes,
            soft_fail=table.window.on_empty == "skip",
        )
        chain(sensor(dag_tasks.waiter(config, name))(), run)
    stages = {stage: _stage_task(stage, run, config, Asset(table.target.as_uri())) for stage in STAGES}
    chain(run, *stages.values())
    chain(stages["sample"], task(dag_tasks.needs_training)(run), stages["train"])
    chain(stages["sample"], stages["generate"])


def _stage_task(stage: Stage, run: Any, config: Config, target: Asset) -> Any:
    airflow = config.airflow
    minutes = airflow.stage_timeout_minutes.get(stage, airflow.timeout_minutes)
    own: dict[Stage, dict[str, Any]] = {
        "train": {"queue": airflow.train_queue, "pool": airflow.train_pool},
        "generate": {"trigger_rule": "none_failed_min_one_success"},  # training may have been skipped
        "publish": {"outlets": [target]},
    }
    options = {"task_id": stage, "execution_timeout": datetime.timedelta(minutes=minutes), **own.get(stage, {})}
    options = {key: value for key, value in options.items() if value}
    if stage not in SPARK_STAGES or config.spark.remote:
        return task(**options)(dag_tasks.stage_runner(config, stage, target))(run)
    conf = {"spark.pyspark.python": sys.executable, **config.spark.of_stage(stage).conf}
    return dag_tasks.SparkStageOperator(
        name=f"{config.name}-{stage}",
        conn_id=airflow.spark_connection,
        application=dag_tasks.script_of(stage),
        application_args=[run],
        conf={key: literal(value) for key, value in conf.items()},  # text, not templates
        **options,
    )

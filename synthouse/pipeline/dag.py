"""Builds Airflow DAGs from configs. Parsing reads no data, and imports neither torch nor pyspark."""

import datetime
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from airflow.sdk import DAG, Asset, Context, Param, TaskGroup, chain, literal, task

from synthouse.pipeline.airflow import tasks as dag_tasks
from synthouse.pipeline.config.warehouse import STAGES, Config, SparkStage, Stage, load_config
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
        "tables": Param(
            tables,
            "The tables to refresh, with those related to them.",
            type="array",
            items={"type": "string", "enum": tables},
        ),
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
            "pre_execute": dag_tasks.credentials_setter(config),
            "on_failure_callback": [dag_tasks.log_failure, *filter(None, [on_failure])],
        },
        tags={"synthouse"},
        auto_register=False,
    ) as dag:
        for family in config.families():
            _add_family(config, family)
    dag.validate()
    return dag


def _schedule(schedule: str | list[str] | None) -> Any:
    if not isinstance(schedule, list):
        return schedule
    return [Asset.ref(uri=asset) if "://" in asset else Asset.ref(name=asset) for asset in schedule]


def _add_family(config: Config, names: list[str]) -> None:
    """Related tables begin together, learn side by side, are generated parents first, and are published together."""
    groups, stages = {name: TaskGroup(name) for name in names}, dict[str, dict[Stage, Any]]()
    family: Any = None
    if len(names) > 1:
        with groups[names[0]]:
            family = task(task_id="begin_family", trigger_rule="none_failed")(
                dag_tasks.family_beginner(config, names)
            )()
            audited = task(task_id="family_audited", trigger_rule="none_failed")(dag_tasks.open_gate)()
    for name in names:
        with groups[name]:
            begin = task(task_id="begin")
            run: Any = begin(dag_tasks.picker(name))(family) if family else begin(dag_tasks.beginner(config, name))()
            chain(*_before_begin(config, name), family or run)
            stages[name] = _add_stages(config, name, run, family)
            if parents := [stages[parent]["audit"] for parent in config.tables[name].parents]:
                gate = task(task_id="parents_audited", trigger_rule="none_failed")(dag_tasks.open_gate_for)(run)
                chain(parents, gate, stages[name]["generate"])
            if family:
                chain(stages[name]["audit"], audited, stages[name]["publish"])


def _before_begin(config: Config, name: str) -> list[Any]:
    table = config.tables[name]
    if table.table:
        date = task(task_id="date")(dag_tasks.dater(config, name))()
        return [_spark_task("extract", config, [literal(table.for_extract()), date])]
    if table.window and table.window.ready_marker:
        sensor = task.sensor(
            task_id="wait",
            mode="reschedule",
            poke_interval=LOOK_EVERY_SECONDS,
            timeout=60 * config.airflow.wait_minutes,
            soft_fail=table.window.on_empty == "skip",
        )
        return [sensor(dag_tasks.waiter(config, name))()]
    return []


def _add_stages(config: Config, name: str, run: Any, family: Any) -> dict[Stage, Any]:
    table, stages = config.tables[name], dict[Stage, Any]()
    for stage in STAGES[STAGES.index("generate") :] if table.is_copied else STAGES:
        if stage == "publish":
            asset = Asset(table.target.as_uri())
            stages[stage] = task(outlets=[asset], **_options(stage, config))(dag_tasks.publisher(asset))(run, family)
        elif stage == "train":
            stages[stage] = task(**_options(stage, config))(dag_tasks.train)(run)
        else:
            stages[stage] = _spark_task(stage, config, [run])
    chain(run, *stages.values())
    if not table.is_copied:
        chain(stages["sample"], task(dag_tasks.needs_training)(run), stages["train"])
        chain(stages["sample"], stages["generate"])
    return stages


def _options(stage: Stage | SparkStage, config: Config) -> dict[str, Any]:
    airflow = config.airflow
    minutes = airflow.stage_timeout_minutes.get(stage, airflow.timeout_minutes)
    own: dict[str, dict[str, Any]] = {
        "train": {"queue": airflow.train_queue, "pool": airflow.train_pool},
        "generate": {"trigger_rule": "none_failed_min_one_success"},  # training may have been skipped
    }
    options = {"task_id": stage, "execution_timeout": datetime.timedelta(minutes=minutes), **own.get(stage, {})}
    return {key: value for key, value in options.items() if value}


def _spark_task(stage: SparkStage, config: Config, arguments: list[Any]) -> Any:
    if config.spark.remote:
        return task(**_options(stage, config))(dag_tasks.connector(config, stage))(arguments)
    conf = {"spark.pyspark.python": sys.executable, **config.spark.of_stage(stage).conf}
    return dag_tasks.SparkStageOperator(
        name=f"{config.name}-{stage}",
        conn_id=config.airflow.spark_connection,
        application=dag_tasks.script_of(stage),
        application_args=arguments,
        conf={key: literal(value) for key, value in conf.items()},  # text, not templates
        **_options(stage, config),
    )

"""Builds the DAG of one config, with an operator for each task of its task graphs."""

import datetime
import sys
from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from airflow.sdk import DAG, Asset, Context, Param, TaskGroup, literal, task

from synthouse.pipeline.airflow import tasks
from synthouse.pipeline.airflow.scripts import SparkStageOperator, script_of
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.stages import SparkStage, Stage
from synthouse.pipeline.task_graph import Task, TaskGraph

Callback = Callable[[Context], None]
POKE_SECONDS = 60
REPORT_TASK = "warehouse.report"  # no table has a step of this name, so the id is free even beside one named warehouse


class _Dag(DAG):
    def __hash__(self) -> int:
        """Airflow hashes a DAG for each new edge. Its own hash lists all tasks, which makes building quadratic."""
        return hash(self.dag_id)


def build_dag(config: Config, on_failure: Callback | None) -> DAG:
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
    with _Dag(
        config.name,
        schedule=_schedule(config.schedule),
        start_date=datetime.datetime.combine(start, datetime.time(), datetime.UTC) if start else None,
        catchup=start is not None,
        max_active_runs=1,
        default_args={
            "retries": airflow.retries,
            "retry_delay": datetime.timedelta(minutes=airflow.retry_minutes),
            "execution_timeout": datetime.timedelta(minutes=airflow.timeout_minutes),
            "pre_execute": tasks.credentials_setter(config),
            "on_failure_callback": [tasks.log_failure, *filter(None, [on_failure])],
        },
        tags={"synthouse"},
        auto_register=False,
    ) as dag:
        for group in config.groups():
            _GraphRenderer(config, TaskGraph(config, group)).render()
        # As a teardown it runs after failures too, and its success does not make a failed run look successful.
        last_tasks = dag.leaves
        last_tasks >> task(task_id=REPORT_TASK)(tasks.reporter(config))().as_teardown()
    dag.params.update(params)  # only now, or each task would get and store a copy of the list of tables
    dag.validate()
    return dag


def _schedule(schedule: str | list[str] | None) -> Any:
    if not isinstance(schedule, list):
        return schedule
    # Airflow tidies an asset's URI, such as by taking off a slash at its end, but not that of a reference to one.
    return [Asset.ref(uri=Asset(asset).uri) if "://" in asset else Asset.ref(name=asset) for asset in schedule]


def _asset_of(table: TableConfig) -> Asset:
    if table.iceberg.target:
        return Asset(f"iceberg://{quote(table.iceberg.catalog or 'default')}/{quote(table.iceberg.target)}")
    return Asset(table.target.as_uri())


class _GraphRenderer:
    """Adds one task graph to the current DAG. Each table gets a task group, so task ids read `TABLE.STEP`.

    A table's `begin` task returns the folder of its run, and every later task gets that folder through XCom.
    """

    def __init__(self, config: Config, graph: TaskGraph) -> None:
        self.config, self.graph = config, graph
        # The sql stage needs its group's runs even if they are published, when `begin` is skipped.
        self.is_single_table = len(graph.plans) == 1 and not any(config.statements_of(graph.plans))
        self.operators: dict[Task, Any] = {}
        self.guards: dict[Task, Any] = {}  # for some tasks, a quick operator that comes first and may skip them

    def render(self) -> None:
        groups = {name: TaskGroup(name) for name in self.graph.plans}
        for node, upstream in self.graph.upstream.items():
            with groups[node.table]:
                operator = self.operators[node] = self._operator(node)
            for before in map(self.operators.__getitem__, upstream):
                if before is not operator:
                    before >> self.guards.get(node, operator)

    def _operator(self, node: Task) -> Any:
        config, (name, step) = self.config, node
        group_runs: Any = self.operators.get(self.graph.begin_group)
        run: Any = self.operators.get(Task(name, "begin"))
        rule = "all_done" if node in self.graph.tolerant else "none_failed"
        match step:
            case "extract":
                date = task(task_id="date")(tasks.date_resolver(config, name))()
                return self._spark_operator(step, [literal(config.tables[name].for_extract()), date])
            case "wait":
                return self._sensor(name)
            case "filter":
                requester = tasks.filter_requester(config, list(self.graph.plans))
                request = self.guards[node] = task(task_id="needs_filter", trigger_rule="none_failed")(requester)()
                return self._spark_operator(step, [request])
            case "complete":
                runs = self.guards[node] = task(trigger_rule=rule)(tasks.needs_completion)(group_runs)
                return self._spark_operator(step, runs)
            case "sql":
                needs_sql = task(trigger_rule="none_failed")(tasks.sql_requester(config, list(self.graph.plans)))
                request = self.guards[node] = needs_sql(group_runs)
                sql = self._spark_operator(step, [request])
                # Airflow judges a run by its last tasks, and `publish` is skipped if its table is up to date.
                sql >> task(task_id="sql_passed")(tasks.group_barrier)()
                return sql
            case "begin_family" if self.is_single_table:  # one operator does both this step and `begin`
                return task(task_id="begin")(tasks.table_starter(config, name))()
            case "begin_family":
                starter = tasks.group_starter(config, list(self.graph.plans))
                return task(task_id=step, trigger_rule=rule)(starter)()
            case "begin":
                return group_runs if self.is_single_table else task(task_id=step)(tasks.run_picker(name))(group_runs)
            case "train":
                needs_training = task(tasks.needs_training)(run)
                train = task(**self._options(step))(tasks.train)(run)
                self.operators[Task(name, "sample")] >> needs_training >> train
                return train
            case "generate":
                # It also runs if training was skipped, but not if the whole table was.
                generate = self._spark_operator(step, [run], trigger_rule="none_failed_min_one_success")
                if sample := self.operators.get(Task(name, "sample")):
                    sample >> generate
                return generate
            case "parents_generated" | "family_completed" | "parents_audited":
                return task(task_id=step, trigger_rule="none_failed")(tasks.table_barrier)(run)
            case "family_audited":
                return task(task_id=step, trigger_rule=rule)(tasks.group_barrier)()
            case "publish":
                asset = _asset_of(config.tables[name])
                publish = task(outlets=[asset], **self._options(step))(tasks.publisher(asset))
                return publish(run, None if self.is_single_table else group_runs)
            case "profile" | "sample" | "audit":
                return self._spark_operator(step, [run])

    def _sensor(self, name: str) -> Any:
        window = self.config.tables[name].window
        assert window is not None
        sensor = task.sensor(
            task_id="wait",
            mode="reschedule",
            poke_interval=POKE_SECONDS,
            timeout=60 * self.config.airflow.wait_minutes,
            soft_fail=window.on_empty == "skip",
        )
        return sensor(tasks.marker_sensor(self.config, name))()

    def _spark_operator(self, stage: SparkStage, arguments: Any, **options: Any) -> Any:
        config, options = self.config, self._options(stage) | options
        if config.spark.remote:
            return task(**options)(tasks.connect_runner(config, stage))(arguments)
        conf = {"spark.pyspark.python": sys.executable, **config.spark.for_stage(stage).conf}
        return SparkStageOperator(
            min_values=config.spark.min_values,
            name=f"{config.name}-{stage}",
            conn_id=config.airflow.spark_connection,
            application=script_of(stage),
            application_args=arguments,
            durable=False,  # a retry starts the stage again; by default, YARN's cluster mode needs its REST interface
            conf={key: literal(value) for key, value in conf.items()},  # so that they are not rendered as templates
            **options,
        )

    def _options(self, stage: Stage | SparkStage) -> dict[str, Any]:
        airflow = self.config.airflow
        minutes = airflow.stage_timeout_minutes.get(stage, airflow.timeout_minutes)
        options: dict[str, Any] = {"task_id": stage, "execution_timeout": datetime.timedelta(minutes=minutes)}
        if stage == "train":
            options |= {"queue": airflow.train_queue, "pool": airflow.train_pool}
        return {key: value for key, value in options.items() if value}

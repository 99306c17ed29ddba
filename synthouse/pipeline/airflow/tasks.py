"""The Python callables of a DAG's tasks.

Most are closures over the config, because Airflow would render a config that is passed as an argument as a template.
"""

import datetime
import logging
import os
from collections.abc import Callable

from airflow.sdk import Asset, Connection, Context, get_current_context
from airflow.sdk.exceptions import AirflowFailException, AirflowSkipException

from synthouse.pipeline.airflow.scripts import as_airflow_errors, run_if_small, run_script
from synthouse.pipeline.config.sections import CONNECT_SETTINGS
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.runs import completion
from synthouse.pipeline.runs.filtering import request_filter
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.starting import RunOptions, begin_parts
from synthouse.pipeline.runs.statements import request_path
from synthouse.pipeline.sources.window import missing_marker
from synthouse.pipeline.tables.plans import plan_table
from synthouse.synth.storage.paths import parse_path

log = logging.getLogger(__name__)

GroupXCom = dict[str, dict[str, str]]  # `GroupRuns` as JSON, with the folder of each run
AWS_EXTRAS = {"endpoint_url": "AWS_ENDPOINT_URL", "region_name": "AWS_REGION", "aws_session_token": "AWS_SESSION_TOKEN"}


def marker_sensor(config: Config, name: str) -> Callable[[], bool]:
    def wait() -> bool:
        """Succeed once the date's ready marker exists."""
        table = config.tables[name]
        assert table.window is not None
        marker = missing_marker(table.source, table.window, _date_of_run(config, name))
        if marker:
            log.info("Waiting for %s", marker)
        return marker is None

    return wait


def date_resolver(config: Config, name: str) -> Callable[[], str]:
    def date() -> str:
        """Return the date for the extract stage, which runs before there is a run to ask."""
        return _date_of_run(config, name).isoformat()

    return date


def filter_requester(config: Config, names: list[str]) -> Callable[[], str]:
    def needs_filter() -> str:
        """Return the path of the filter stage's request, or skip that stage if no table has rows for its date."""
        with as_airflow_errors():
            request = request_filter(config, {name: _date_of_run(config, name) for name in names})
        if request is None:
            raise AirflowSkipException("No table has rows to filter.")
        return str(request)

    return needs_filter


def table_starter(config: Config, name: str) -> Callable[[], str]:
    def begin() -> str:
        """Begin the run of a table that is related to no other, and return its folder."""
        return run_picker(name)(group_starter(config, [name])())

    return begin


def group_starter(config: Config, names: list[str]) -> Callable[[], GroupXCom]:
    def begin_family() -> GroupXCom:
        """Begin the runs of all tables of a group."""
        params = get_current_context()["params"]
        dates = {name: _date_of_run(config, name) for name in names}
        with as_airflow_errors():
            group = begin_parts(config, dates, RunOptions(rows=params["rows"], rebalance=params["rebalance"]))
        folders = {name: str(run.folder) for name, run in group.runs.items()}
        return {"runs": folders, "skipped": group.skipped, "failed": group.failed}

    return begin_family


def run_picker(name: str) -> Callable[[GroupXCom], str]:
    def begin(group: GroupXCom) -> str:
        """Return the folder of this table's run, or skip the table if it has nothing to do."""
        if name in group.get("failed", ()):
            raise AirflowFailException(group["failed"][name])
        if name in group["skipped"]:
            raise AirflowSkipException(group["skipped"][name])
        run = Run(parse_path(group["runs"][name]))
        for warning in run.spec.warnings:
            log.warning("%s", warning)
        if run.is_published:
            raise AirflowSkipException("The target already holds this batch.")
        return str(run.folder)

    return begin


def group_barrier() -> None:
    """Do nothing. The task's trigger rule makes it wait for other tasks, some of which may be skipped."""


def table_barrier(run: str | None) -> None:
    """Wait as `group_barrier` does, and pass on the skip if the table's own `begin` task was skipped."""
    if run is None:
        raise AirflowSkipException("This table has nothing to do.")


def needs_training(run: str) -> None:
    """Skip the train task if a model is reused, so that the run does not queue for a GPU."""
    choice = Run(parse_path(run)).model.choice()
    if choice.model:
        raise AirflowSkipException(f"Reusing {choice.model}: {choice.reason}.")
    log.info("Training: %s.", choice.reason)


def needs_completion(group: GroupXCom | None) -> list[str]:
    """Return the folders of a group's runs, or skip the complete stage if it has nothing to fill in."""
    with as_airflow_errors():
        runs = completion.completable(_runs_of(group))
        if not any(map(completion.needs_completion, runs)):
            raise AirflowSkipException("No table has an aggregate or a deferred foreign key to fill in.")
    return [str(run.folder) for run in runs]


def sql_requester(config: Config, names: list[str]) -> Callable[[GroupXCom | None], str]:
    def needs_sql(group: GroupXCom | None) -> str:
        """Return the path of the sql stage's request, or skip that stage if all tables of the group are skipped."""
        if not (runs := _runs_of(group)):
            raise AirflowSkipException("No table has a run.")
        return str(request_path(config.workdir, names, (run.spec for run in runs.values())))

    return needs_sql


def reporter(config: Config) -> Callable[[], None]:
    def report() -> None:
        """Write the warehouse's report, however the other tasks have ended."""
        from synthouse.pipeline.report.warehouse import write_report  # parsing a DAG does not need it

        written = write_report(config)
        log.info("%s. The report is %s", written.headline, config.report)

    return report


def train(run: str) -> None:
    """Train in a process of its own, so that all GPU memory is freed when it ends."""
    run_script("train", [run])


def connect_runner(config: Config, stage: str) -> Callable[[list[str]], None]:
    def run_through_connect(arguments: list[str]) -> None:
        """Run a Spark stage as a Spark Connect client, in place of spark-submit."""
        if not run_if_small(stage, arguments, config.spark.min_values):
            run_script(stage, arguments, **{CONNECT_SETTINGS: config.spark.for_stage(stage).model_dump_json()})

    return run_through_connect


def publisher(asset: Asset) -> Callable[[str, GroupXCom | None], None]:
    def publish(run: str, group: GroupXCom | None) -> None:
        """Publish the table's group, unless another of its tasks has, and describe the batch in the asset's event."""
        run_script("publish", [run, *(group["runs"].values() if group else ())])
        _announce(Run(parse_path(run)), asset)

    return publish


def credentials_setter(config: Config) -> Callable[[Context], None]:
    def set_credentials(context: Context) -> None:
        """Copy credentials from Airflow's connections to the task's environment, which the stage's process inherits."""
        table, _, stage = context["task"].task_id.rpartition(".")
        variables, jdbc = dict[str, str | None](), config.tables[table].jdbc if stage == "extract" else None
        if config.airflow.aws_connection:
            aws = Connection.get(config.airflow.aws_connection)
            variables = {"AWS_ACCESS_KEY_ID": aws.login, "AWS_SECRET_ACCESS_KEY": aws.password}
            variables |= {name: aws.extra_dejson.get(key) for key, name in AWS_EXTRAS.items()}
        if jdbc and jdbc.connection:
            database = Connection.get(jdbc.connection)
            variables |= {jdbc.variables["user"]: database.login, jdbc.variables["password"]: database.password}
        os.environ.update({name: value for name, value in variables.items() if value})

    return set_credentials


def log_failure(context: Context) -> None:
    log.error("%s failed for good: %s", context["task"].task_id, context.get("exception"))


def _runs_of(group: GroupXCom | None) -> dict[str, Run]:
    return {name: Run(parse_path(folder)) for name, folder in group["runs"].items()} if group else {}


def _date_of_run(config: Config, name: str) -> datetime.date:
    """Return the date of a table's batch in the current DAG run, or skip the task if the run is for other tables."""
    context = get_current_context()
    params, dag_run = context["params"], context["dag_run"]
    if set(params["tables"]).isdisjoint(config.graph.group_of[name]):
        raise AirflowSkipException("This run was not asked for this table.")
    if params["date"]:
        return datetime.date.fromisoformat(params["date"])
    moment = dag_run.logical_date or dag_run.run_after  # a manual or asset-triggered run has no logical date
    return plan_table(config, name).default_date(moment.astimezone(datetime.UTC).date())


def _announce(run: Run, asset: Asset) -> None:
    get_current_context()["outlet_events"][asset].extra = {
        "date": str(run.spec.date),
        "rows": run.rows,
        "verdict": run.verdict().outcome,
        "trained": run.producer.lineage().trained,
        "report": str(run.folder.report),
    }
    log.info("Published %s rows to %s. The report is %s", f"{run.rows:,}", run.target, run.folder.report)

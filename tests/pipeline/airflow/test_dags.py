"""The DAG folder in a real Airflow, with real spark-submit. Airflow runs in processes of its own."""

import json
import re
from itertools import pairwise

import pyarrow.parquet as pq
import pytest

from tests.pipeline.airflow.home import PRELUDE, Airflow
from tests.tables import QUICK, customers

STAGES = ["begin", "profile", "sample", "train", "generate", "audit", "publish"]


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, java):
    home = tmp_path_factory.mktemp("airflow")
    pq.write_table(customers(), home / "customers.parquet")
    content = (home / "customers.parquet").read_bytes()
    (home / "damaged.parquet").write_bytes(content[:4] + bytes(5000) + content[5004:])
    table = {"source": "../../customers.parquet", "target": "../../out {{ ds }}", "model": QUICK}
    shop = {
        "workdir": "../../work {{ ds }}",
        "schedule": "@daily",
        "spark": {
            "min_values": 0,
            "conf": {"spark.ui.enabled": "false", "spark.note": "{{ not a template"},
            "stages": {"generate": {"spark.executor.memory": "2g"}},
        },
        "airflow": {
            "train_queue": "gpu",
            "train_pool": "gpus",
            "retry_minutes": 0,
            "stage_timeout_minutes": {"train": 30},
        },
        "tables": {
            "customers": table | {"partition_by": ["region"], "label": "churned"},
            "damaged": table | {"source": "../../damaged.parquet", "target": "../../damaged"},
            "lost": {"source": "nowhere", "target": "../../lost"},
        },
    }
    configs = {"shop": shop, "typo": {"tabels": {}}, "cron": shop | {"schedule": "every day"}}
    return Airflow.with_configs(home, configs)


def test_a_broken_config_is_an_import_error_and_the_other_dags_stay_active(airflow):
    [(file, error)] = airflow.query("select filename, stacktrace from import_error")
    assert file == "synthouse_config_errors.py"
    assert "typo.yaml: unknown key 'tabels'. Did you mean 'tables'?" in error
    assert "cron.yaml" in error
    dags = airflow.query("select dag_id, is_stale, has_import_errors from dag order by dag_id")
    assert dags == [("shop", 0, 0), ("synthouse_flights", 0, 0), ("synthouse_flights_ctabgan", 0, 0)]


def test_parsing_is_light_and_gives_a_task_per_stage(airflow):
    tasks, heavy = airflow.evaluate(
        "[[[task.task_id, task.operator_name, task.queue, task.pool, list(task.upstream_task_ids)]"
        " for task in dags['shop'].task_group.children['customers'].children.values()],"
        " [name for name in ('torch', 'pyspark') if name in sys.modules]]"
    )
    assert heavy == []
    assert tasks.pop(3)[:4] == ["customers.needs_training", "@task", "default", "default_pool"]
    assert [task[0] for task in tasks] == [f"customers.{stage}" for stage in STAGES]
    assert [task[0] for task in tasks if task[1] == "SparkSubmitOperator"] == [
        f"customers.{stage}" for stage in ("profile", "sample", "generate", "audit")
    ]
    assert [task[0] for task in tasks if task[2:4] == ["gpu", "gpus"]] == ["customers.train"]
    assert all(before[0] in after[4] for before, after in pairwise(tasks))


def test_tasks_have_timeouts_retries_and_their_stages_spark_settings(airflow):
    catches_up, tasks = airflow.evaluate(
        "[dags['shop'].catchup, {task.task_id.split('.')[1]:"
        " [task.execution_timeout.total_seconds() / 60, task.retries,"
        " 'spark.executor.memory' in getattr(task, 'conf', {})]"
        " for task in dags['shop'].tasks}]"
    )
    assert not catches_up
    assert [tasks[name] for name in ("profile", "train", "generate")] == [
        [720, 2, False],
        [30, 2, False],
        [720, 2, True],
    ]


def test_params_are_typed(airflow):
    prelude = f"""{PRELUDE}
def takes(name, value):
    try:
        dags['shop'].params.get_param(name).resolve(value)
    except Exception:
        return False
    return True
"""
    tries = [("rows", 5), ("rows", 0), ("rows", "many"), ("date", "2026-02-28"), ("date", "2026-02-30")]
    tries += [("tables", ["lost"]), ("tables", ["unknown"])]
    assert airflow.evaluate(f"[takes(*each) for each in {tries}]", prelude) == [1, 0, 0, 1, 0, 1, 0]


def test_a_schedule_on_an_asset_ignores_a_slash_at_its_end(airflow):
    prelude = "import json, sys; from synthouse.pipeline.airflow.builder import _schedule"
    assert airflow.evaluate("_schedule(['file:///lake/orders/'])[0].uri", prelude) == "file:///lake/orders"


SUBMITTED = f"""{PRELUDE}
import copy, os
from airflow.providers.apache.spark.hooks import spark_submit

def submitted(host, mode):
    os.environ["AIRFLOW_CONN_SPARK_DEFAULT"] = json.dumps(
        {{"conn_type": "spark", "host": host, "extra": {{"deploy-mode": mode}}}}
    )
    task = copy.copy(dags["shop"].get_task("customers.generate"))
    task.application_args = ["run"]
    task.render_template_fields({{}})
    try:
        task.execute({{}})
    except Exception as error:
        return str(error)
    return open("arguments").read()

# The provider needs Kubernetes' client only to follow or to stop a driver's pod.
def with_client(*connection):
    spark_submit.kube_client = object()
    return submitted(*connection)
"""


def test_the_command_lines_for_yarn_and_kubernetes(airflow, tmp_path, monkeypatch):
    """No such cluster runs here, so a script in place of spark-submit records its arguments."""
    (tmp_path / "spark-submit").write_text('#!/bin/sh\necho "$@" > arguments; echo "exit code: 0"\n')
    (tmp_path / "spark-submit").chmod(0o755)
    monkeypatch.setitem(airflow.environment, "PATH", f"{tmp_path}:{airflow.environment['PATH']}")
    k8s = "k8s://https://127.0.0.1:1"
    calls = f"submitted('yarn', 'cluster'), submitted({k8s!r}, 'cluster'), "
    calls += f"with_client({k8s!r}, 'cluster'), with_client({k8s!r}, 'client')"
    yarn, without_client, pod, client = airflow.evaluate(f"[{calls}]", SUBMITTED)
    assert re.fullmatch(r"--master yarn .* --deploy-mode cluster /\S+/generate_stage.py run\n", yarn)
    assert "needs apache-airflow-providers-cncf-kubernetes" in without_client
    assert re.fullmatch(rf"--master {k8s} .* --deploy-mode cluster local:///\S+/generate_stage.py run\n", pod)
    assert re.fullmatch(rf"--master {k8s} .* --deploy-mode client /\S+/generate_stage.py run\n", client)
    assert ["spark.pyspark.driver.python" in each for each in (yarn, pod, client)] == [False, False, True]


def test_the_whole_dag_publishes_and_dates_its_run_with_or_without_a_logical_date(airflow):
    asked = {"tables": ["customers"], "rows": 900, "rebalance": {"column": "churned", "shares": "balanced"}}
    march = "datetime.datetime(2026, 3, 1, tzinfo=datetime.UTC)"
    state, tasks = airflow.evaluate(f"outcome(dags['shop'].test(logical_date={march}, run_conf={asked}))")
    assert state == "success", airflow.log[-8000:]
    assert [tasks[f"customers.{stage}"] for stage in STAGES] == ["success"] * 7
    assert [tasks[f"lost.{stage}"] for stage in STAGES] == ["skipped"] * 7
    target = airflow.home / "out {{ ds }}"
    assert pq.read_table(target).to_pandas()["churned"].value_counts().tolist() == [450, 450]
    assert json.loads((target / "_manifest.json").read_text())["date"] == "2026-03-01"

    # The same batch, dated by the param and then by the trigger's time: there is nothing left to do.
    by_param = f"run_conf={asked | {'date': '2026-03-01'}}"
    by_time = f"run_conf={asked}, run_after={march} + datetime.timedelta(hours=9)"
    runs = [
        f"outcome(dags['shop'].test(logical_date=None, {arguments}), dated=False)" for arguments in (by_param, by_time)
    ]
    for state, tasks in airflow.evaluate(f"[{', '.join(runs)}]"):
        assert (state, tasks.pop("warehouse.report"), set(tasks.values())) == ("success", "success", {"skipped"})


def test_a_missing_source_fails_its_first_task_by_name(airflow):
    state, tasks = airflow.evaluate("outcome(dags['shop'].test(run_conf={'tables': ['lost']}))")
    assert (state, tasks["lost.begin"]) == ("failed", "failed")
    assert "nowhere does not exist" in airflow.log


def test_bad_input_in_a_spark_job_is_named_and_not_retried(airflow):
    state, tasks = airflow.evaluate("outcome(dags['shop'].test(run_conf={'tables': ['damaged']}))")
    assert (state, tasks["damaged.profile"], tasks["damaged.generate"]) == ("failed", "failed", "upstream_failed")
    assert airflow.query("select max(try_number) from task_instance where task_id = 'damaged.profile'") == [(1,)]
    assert re.search("damaged.profile failed for good: .*damaged.parquet has damaged pages", airflow.log)
    report = json.loads((airflow.home / "work {{ ds }}/report.json").read_text())
    assert (tasks["warehouse.report"], report["outcome"]) == ("success", "inconclusive")
    assert any("has damaged pages" in reason["text"] for reason in report["reasons"])


def test_a_passing_fault_is_retried(airflow):
    airflow.environment["AIRFLOW_CONN_SPARK_DEFAULT"] = json.dumps({"conn_type": "spark", "host": "no such master"})
    state, _ = airflow.evaluate("outcome(dags['shop'].test(run_conf={'tables': ['damaged']}))")
    assert state == "failed"
    assert airflow.query("select max(try_number) from task_instance where task_id = 'damaged.profile'") == [(3,)]

"""What `make airflow` starts: a real scheduler, driven over REST. The demo's DAG runs on a part of its table."""

import json
import shutil
import signal
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import httpx
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from synthouse.jobs.cli.demo import read_flights
from tests.jobs.published import manifest
from tests.services.processes import addresses, alive, family, free_port, running, wait_for
from tests.tables import ON_SPARK, QUICK, days, write_orders

CHECKOUT = Path(__file__).parents[2]
DEMO = "synthouse_flights"
CALLBACK = """
from pathlib import Path
from synthouse.pipeline.dag import build_dags

here = Path(__file__).parent
def tell(context):
    with (here.parent / "failures").open("a") as file:
        print(context["task"].task_id, context["exception"], file=file)
globals().update(build_dags(here / "more", on_failure=tell))
"""
OWN_DAGS = """# An Airflow DAG file
from pathlib import Path
from synthouse.pipeline.dag import build_dags

globals().update(build_dags(Path(__file__).parent))
"""


@contextmanager
def started_airflow(home, *options):
    """Yields a client that is logged in to the REST API, and the process."""
    port = free_port()
    command = [sys.executable, CHECKOUT / "tools/local_airflow.py", "--port", port, *options]
    with running(command, home / "output") as process:
        wait_for(lambda: "Airflow is at" in (home / "output").read_text() or process.poll() is not None)
        assert process.poll() is None, (home / "output").read_text()
        password = json.loads((home / ".synthouse/airflow/passwords.json").read_text())["admin"]
        with httpx.Client(base_url=f"http://127.0.0.1:{port}/api/v2", trust_env=False, timeout=120) as api:
            login = api.post(f"http://127.0.0.1:{port}/auth/token", json={"username": "admin", "password": password})
            api.headers["Authorization"] = f"Bearer {login.json()['access_token']}"
            yield api, process


@pytest.fixture(scope="module")
def airflow(tmp_path_factory, connect_server):
    home = tmp_path_factory.mktemp("checkout")
    shutil.copytree(CHECKOUT / "dags", home / "dags")
    (home / "synthouse-demo").mkdir()
    flights = read_flights().take(list(range(0, 336_776, 80)))
    pq.write_table(flights, home / "synthouse-demo/flights.parquet")
    write_orders(home / "lake", days("2026-03-01", 2), rows=100)

    target = home / "synthouse-demo/synthetic/flights"
    follower = {"source": str(target), "target": "../../never", "window": {"column": "time_hour", "on_empty": "skip"}}
    window = {"column": "ds", "ready_marker": "_SUCCESS"}
    nightly = {"source": "../../lake", "target": "../../orders", "window": window, "model": QUICK}
    configs = {
        "follower": {"schedule": [target.as_uri()], "tables": {"flights": follower}},
        "nightly": {
            "spark": {**ON_SPARK, "remote": connect_server},
            "airflow": {"retry_minutes": 0},
            "tables": {"orders": nightly | {"audit": {"strict": True}}},
        },
    }
    (home / "dags/more").mkdir()
    (home / "dags/airflow_more.py").write_text(CALLBACK + "# An Airflow DAG file\n")
    for name, config in configs.items():
        (home / f"dags/more/{name}.yaml").write_text(yaml.safe_dump(config | {"workdir": "../../work"}))

    with started_airflow(home) as (api, process):
        wait_for(lambda: all(api.get(f"dags/{dag}").is_success for dag in (DEMO, *configs)), every=2)
        yield SimpleNamespace(api=api, home=home, process=process, flights=flights, target=target)


def runs_of(airflow, dag):
    return airflow.api.get(f"dags/{dag}/dagRuns").raise_for_status().json()["dag_runs"]


def change(airflow, method, path, body):
    """On SQLite, Airflow's API can lock itself out while a task reports to it. It then changes nothing."""
    answers = (airflow.api.request(method, path, json=body) for _ in range(5))
    return next(answer for answer in answers if answer.status_code != 500).raise_for_status().json()


def unpause(airflow, dag):
    change(airflow, "PATCH", f"dags/{dag}", {"is_paused": False})


def trigger(airflow, dag, logical_date=None, **conf):
    asked = change(airflow, "POST", f"dags/{dag}/dagRuns", {"logical_date": logical_date, "conf": conf})
    unpause(airflow, dag)
    return f"dags/{dag}/dagRuns/{asked['dag_run_id']}"


def tasks_of(airflow, run):
    return {
        each["task_id"].split(".")[1]: each for each in airflow.api.get(f"{run}/taskInstances").json()["task_instances"]
    }


def finish(airflow, run):
    """The run's state, and each task's."""
    wait_for(lambda: airflow.api.get(run).json()["end_date"], seconds=900, every=2)
    return airflow.api.get(run).json()["state"], {name: task["state"] for name, task in tasks_of(airflow, run).items()}


def log_of(airflow, run, task):
    return airflow.api.get(f"{run}/taskInstances/{task}/logs/1").raise_for_status().text


def test_the_demo_trains_then_reuses_its_model_then_retrains_on_drift(airflow, connect_server):
    unpause(airflow, "follower")
    first = trigger(airflow, DEMO)
    state, tasks = finish(airflow, first)
    assert (state, set(tasks.values())) == ("success", {"success"})
    trained = manifest(airflow.target)
    assert trained["verdict"]["report"] in log_of(airflow, first, "flights.audit")

    # The other runs go through Spark Connect, which spares eight starts of a JVM.
    with (airflow.home / "dags/configs/flights.yaml").open("a") as config:
        print(f"spark: {{remote: '{connect_server}'}}", file=config)
    state, tasks = finish(airflow, trigger(airflow, DEMO, date="2026-03-02"))
    assert (state, tasks["train"], tasks["publish"]) == ("success", "skipped", "success")
    assert (manifest(airflow.target)["date"], manifest(airflow.target)["model"]) == ("2026-03-02", trained["model"])

    drifted = pa.table(airflow.flights.to_pandas().query("origin != 'LGA'")).select(airflow.flights.column_names)
    pq.write_table(drifted.cast(airflow.flights.schema), airflow.home / "synthouse-demo/flights.parquet")
    state, tasks = finish(airflow, trigger(airflow, DEMO, date="2026-03-03"))
    assert (state, tasks["train"]) == ("success", "success")
    assert manifest(airflow.target)["why"] == "drift"

    events = airflow.api.get("assets/events", params={"order_by": "timestamp"}).json()["asset_events"]
    assert {event["uri"] for event in events} == {airflow.target.as_uri()}
    assert [(each["extra"]["rows"], each["extra"]["trained"]) for each in events] == [
        (len(airflow.flights), True),
        (len(airflow.flights), False),
        (len(drifted), True),
    ]
    assert events[0]["extra"]["verdict"] == trained["verdict"]["outcome"]
    followed = runs_of(airflow, "follower")[0]
    assert (followed["run_type"], followed["state"]) == ("asset_triggered", "success")


def test_a_run_waits_for_the_day_before_and_its_refusal_is_told_once_and_not_retried(airflow):
    run = trigger(airflow, "nightly", logical_date="2026-03-03T00:00:00Z")
    wait_for(lambda: tasks_of(airflow, run)["wait"]["state"] == "up_for_reschedule", every=2)
    (airflow.home / "lake/ds=2026-03-02/_SUCCESS").touch()
    state, tasks = finish(airflow, run)
    assert (state, tasks["audit"], tasks["publish"]) == ("failed", "failed", "upstream_failed")
    assert tasks_of(airflow, run)["audit"]["try_number"] == 1
    [told] = wait_for(lambda: list(airflow.home.glob("failures")))[0].read_text().splitlines()
    assert told.startswith("orders.audit The audit refused the batch")
    assert told.endswith(str(next(airflow.home.glob("work/orders/2026-03-02-*/report.html"))))


def test_it_listens_on_loopback_alone_and_stops_whole(airflow):
    assert addresses(airflow.process) == {"127.0.0.1"}
    started = family(airflow.process)
    airflow.process.send_signal(signal.SIGINT)
    assert airflow.process.wait(120) == 0
    assert len(started) > 4
    assert alive(started) == []


def test_it_runs_a_folder_of_the_users_own_dags_instead_of_the_demo(java, tmp_path):
    (tmp_path / "own").mkdir()
    (tmp_path / "own/own_dag.py").write_text(OWN_DAGS)
    (tmp_path / "own/shop.yaml").write_text("tables: {orders: {source: lake, target: twin}}")
    with started_airflow(tmp_path, "--dags", "own") as (api, _):
        wait_for(lambda: api.get("dags/shop").is_success, every=2)
        assert [dag["dag_id"] for dag in api.get("dags").json()["dags"]] == ["shop"]
    assert not (tmp_path / "synthouse-demo").exists()

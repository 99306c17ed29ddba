"""A run of many tables that is killed or interrupted, and the tables of one lookup in a real Airflow."""

import os
import signal
import subprocess

import psutil
import yaml

from tests.jobs.published import manifest, published
from tests.pipeline.airflow.home import Airflow
from tests.services.processes import alive, family, finished, kill, wait_for
from tests.tables import QUICK
from tests.warehouse import REFUSED, people, write_branches, write_warehouse

NAMES = "abcdefgh"


def write_tables(folder, rows):
    folder.mkdir(exist_ok=True)
    keys = {name: {"rows": rows, "rows_per_file": rows // 4, "model": QUICK | {"epochs": 20}} for name in NAMES}
    return write_warehouse(folder, {name: people(600, seed) for seed, name in enumerate(NAMES)}, keys)


def read_until(process, text):
    next(line for line in process.stdout if text in line)


def test_a_kill_at_any_moment_leaves_whole_versions_and_no_process(synthouse, synthouse_process, tmp_path):
    options = "--date", "2026-03-01", "--processes", 2
    synthouse("run", write_tables(tmp_path / "undisturbed", 8000), *options)
    synthouse("run", write_tables(tmp_path, 400), *options)
    config = write_tables(tmp_path, 8000)
    for moment in "a: train: started", "b: generate: started", "d: audit: started", "e: publish: started":
        process = synthouse_process("run", config, *options)
        read_until(process, moment.replace(": started", ": "))
        started = family(process)
        process.kill()
        wait_for(lambda: not alive(started))  # noqa: B023
        for root in (tmp_path / "out" / name for name in NAMES):
            assert len(published(root)) == manifest(root)["rows"] in (400, 8000)
    assert manifest(tmp_path / "out/h")["rows"] == 400
    finished(synthouse_process("run", config, *options))
    assert all(published(tmp_path / "out" / x) == published(tmp_path / "undisturbed/out" / x) for x in NAMES)
    assert not list(tmp_path.glob("out/.*/staging/*"))


def test_a_process_that_is_killed_fails_only_its_own_table(synthouse_process, tmp_path):
    process = synthouse_process("run", write_tables(tmp_path, 400), "--processes", 2)
    read_until(process, "c: train: started")
    [server] = [child for child in psutil.Process(process.pid).children() if child.children()]
    kill(server.children()[:1])
    assert "was killed. If memory ran out, give fewer --processes." in finished(process, code=1)
    assert sum((tmp_path / "out" / name).exists() for name in NAMES) == len(NAMES) - 1


def test_ctrl_c_ends_all_processes_without_a_traceback(tmp_path):
    command = ["synthouse", "run", write_tables(tmp_path, 400), "--processes", "2"]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, start_new_session=True, **pipes) as process:
        read_until(process, "b: train: started")
        started = family(process)
        os.killpg(process.pid, signal.SIGINT)
        output = process.stdout.read()
    assert (process.returncode, "Traceback" in output, "Interrupted" in output) == (130, False, True)
    wait_for(lambda: not alive(started))
    assert not (tmp_path / "out/h").exists()


def test_in_airflow_small_tables_submit_nothing_and_one_lookup_does_not_make_them_fail_together(tmp_path):
    config = yaml.safe_load(write_branches(tmp_path, keys={"b": REFUSED}).read_text()) | {"workdir": "../../work"}
    for table in config["tables"].values():
        table |= {key: f"../../{table[key]}" for key in ("source", "target")}
    (tmp_path / "lake/c").unlink()
    airflow = Airflow.with_configs(tmp_path, {"shop": config})
    airflow.environment["AIRFLOW_CONN_SPARK_DEFAULT"] = '{"conn_type": "spark", "host": "no such master"}'

    state, tasks = airflow.evaluate("outcome(dags['shop'].test())")
    assert (state, tasks["a.publish"], tasks["b.audit"], tasks["c.begin"]) == ("failed", "success", "failed", "failed")
    assert "c.begin failed for good" in airflow.log
    assert sorted(path.name for path in tmp_path.glob("out/[!.]*")) == ["a", "countries"]
    steps = "begin_family begin generate needs_completion complete family_completed audit family_audited publish"
    assert {name for name in tasks if name.startswith("countries.")} == {f"countries.{x}" for x in steps.split()}

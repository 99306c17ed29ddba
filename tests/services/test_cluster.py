"""The stages on a standalone master with two workers, and through Spark Connect."""

import datetime
import os
import subprocess
import sys
from contextlib import ExitStack
from importlib.resources import files

import pytest

from tests.jobs.published import begin_run, manifest, published
from tests.services.processes import addresses, family, finished, free_port, kill, running, wait_for
from tests.tables import ON_SPARK

DATE = datetime.date(2026, 3, 1)
TABLE = {"rows": 400_000, "rows_per_file": 10_000, "partition_by": ["region"], "label": "churned"}
DEPLOY = "org.apache.spark.deploy"
NO_REST = "-Dspark.master.rest.enabled=false"


@pytest.fixture
def cluster(tmp_path):
    port = free_port()
    own = "--host", "127.0.0.1", "--webui-port", "0"
    master = ["spark-class", f"{DEPLOY}.master.Master", *own, "--port", port]
    with ExitStack() as stack:
        started = [stack.enter_context(running(master, tmp_path / "master.log", SPARK_MASTER_OPTS=NO_REST))]
        for name in "ab":
            size = "--cores", "1", "--memory", "1g", "--work-dir", tmp_path / name
            worker = ["spark-class", f"{DEPLOY}.worker.Worker", *own, *size, f"spark://127.0.0.1:{port}"]
            started.append(stack.enter_context(running(worker, tmp_path / f"{name}.log")))
        wait_for(lambda: (tmp_path / "master.log").read_text().count("Registering worker") == 2)
        assert set().union(*map(addresses, started)) == {"127.0.0.1"}
        yield f"spark://127.0.0.1:{port}", started[1:]


def script(stage):
    return files("synthouse") / "jobs" / f"{stage}_stage.py"


def test_a_cluster_that_loses_an_executor_makes_the_rows_that_spark_connect_makes(
    cluster, connect_server, shop, synthouse_process, tmp_path
):
    master, workers = cluster
    run = begin_run(shop(**TABLE), "customers", DATE)

    def submitted(stage, *conf):
        conf = "spark.ui.enabled=false", "spark.driver.host=127.0.0.1", "spark.log.level=INFO", *conf
        conf = f"spark.executor.extraJavaOptions={os.environ['SPARK_SUBMIT_OPTS']}", *conf
        command = [
            "spark-submit",
            f"--master={master}",
            *(f"--conf={each}" for each in conf),
            script(stage),
            run.folder.path,
        ]
        return running(command, tmp_path / f"{stage}.log")

    def succeeds(job, stage):
        assert job.wait(600) == 0, (tmp_path / f"{stage}.log").read_text()[-5000:]

    for stage in "profile", "sample":
        with submitted(stage) as job:
            succeeds(job, stage)
    subprocess.run([sys.executable, script("train"), run.folder.path], check=True)

    eager = "spark.speculation=true", "spark.speculation.multiplier=1", "spark.speculation.quantile=0.1"
    with submitted("generate", *eager, "spark.speculation.efficiency.enabled=false") as job:
        wait_for(lambda: len(list(run.target.staging.rglob("*.parquet"))) >= 8, every=0.02)
        kill(family(workers[0])[1:])  # its executor, and that executor's Python
        succeeds(job, "generate")
    log = (tmp_path / "generate.log").read_text()
    assert "Lost executor" in log
    assert "speculatable" in log
    # Whether a killed or a speculative task leaves a file behind is a matter of timing, so one more is put there.
    staged = next(run.stages.staged_batch().rglob("*.parquet"))
    staged.with_name("part-00000-000000000000.parquet").write_bytes(staged.read_bytes())
    written = len(list(run.stages.staged_batch().rglob("*.parquet")))

    with submitted("audit") as job:
        succeeds(job, "audit")
    subprocess.run([sys.executable, script("publish"), run.folder.path], check=True)
    root = tmp_path / "out/customers"
    assert written > len(list(root.rglob("*.parquet"))) == len(manifest(root)["files"])

    config = shop(top={"spark": {**ON_SPARK, "remote": connect_server}}, target="by-connect", **TABLE)
    process = synthouse_process("run", config, "--date", DATE, JAVA_HOME="/nowhere")
    output = process.communicate()[0]
    assert process.returncode == 0, output
    assert len(published(root)) == 400_000
    assert published(root) == published(tmp_path / "by-connect")


def test_the_executors_python_may_lie_elsewhere(cluster, shop, synthouse_process, tmp_path):
    (python := tmp_path / "python").write_text(
        f'#!/bin/sh\necho $PPID >> {tmp_path}/used; exec {sys.executable} "$@"\n'
    )
    python.chmod(0o755)
    conf = {"spark.pyspark.python": str(python), "spark.ui.enabled": "false", "spark.driver.host": "127.0.0.1"}
    conf["spark.executor.extraJavaOptions"] = os.environ["SPARK_SUBMIT_OPTS"]
    config = shop(top={"spark": {**ON_SPARK, "master": cluster[0], "conf": conf}}, copy=True, model=None)
    finished(synthouse_process("run", config))
    assert (tmp_path / "used").exists()
    assert len(published(tmp_path / "out/customers")) == 4000


def test_a_connect_server_that_is_down_is_named_at_once(synthouse, shop):
    remote = f"sc://127.0.0.1:{free_port()}"
    assert (
        "No Spark Connect server answers"
        in synthouse("run", shop(top={"spark": {**ON_SPARK, "remote": remote}}), code=1).stderr
    )

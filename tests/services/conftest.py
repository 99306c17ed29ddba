import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.jobs.conftest import synthouse  # noqa: F401
from tests.services.processes import free_port, listens, running, wait_for


@pytest.fixture(scope="session", autouse=True)
def environment(java):
    """As in an activated environment, for the programs that tests start."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["PYSPARK_PYTHON"] = sys.executable


@pytest.fixture(scope="module")
def connect_server(tmp_path_factory):
    port, folder = free_port(), tmp_path_factory.mktemp("connect")
    conf = {"connect.grpc.binding.address": "127.0.0.1", "connect.grpc.binding.port": port, "ui.enabled": "false"}
    options = [f"--conf=spark.{key}={value}" for key, value in conf.items()]
    server = "--class=org.apache.spark.sql.connect.service.SparkConnectServer"
    with running(["spark-submit", "--master=local[2]", server, *options], folder / "server.log"):
        wait_for(lambda: listens(port))
        yield f"sc://127.0.0.1:{port}"


@pytest.fixture
def synthouse_process(tmp_path):
    """Starts the command line in a process of its own."""
    started = []

    def start(*arguments, **variables):
        command = ["synthouse", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(subprocess.Popen(command, cwd=tmp_path, env=os.environ | variables, **pipes))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()

import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.services.processes import spark_connect
from tests.services.stores import seaweed


@pytest.fixture(scope="session", autouse=True)
def environment(java):
    """As in an activated environment, for the programs that tests start."""
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    os.environ["PYSPARK_PYTHON"] = sys.executable


@pytest.fixture(scope="module")
def connect_server(tmp_path_factory):
    with spark_connect(tmp_path_factory.mktemp("connect"), {}) as address:
        yield address


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    with seaweed(tmp_path_factory.mktemp("s3")) as store:
        yield store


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

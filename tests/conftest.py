import os
import shutil

import pyarrow.parquet as pq
import pytest
import yaml
from hypothesis import HealthCheck, settings
from playwright.sync_api import sync_playwright
from typer.testing import CliRunner

from synthouse.jobs.cli import app
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.spark.session import start_spark
from tests.tables import QUICK, customers

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")

os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"
# These JVMs live too briefly to earn back what optimising costs.
os.environ["SPARK_SUBMIT_OPTS"] = os.environ["SPARK_DAEMON_JAVA_OPTS"] = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"


def pytest_itemcollected(item):
    """Marks the tests that need Java, which `make check` leaves out."""
    if "java" in item.fixturenames:
        item.add_marker("jvm")


@pytest.fixture(scope="session")
def java(tmp_path_factory):
    require_java(tmp_path_factory.mktemp("java"))


@pytest.fixture(scope="session")
def spark(java, tmp_path_factory):
    """The session that the command line finds running, when it is called in this process."""
    session = start_spark(SparkConfig(master="local[2]"), tmp_path_factory.mktemp("spark") / "spark.log")
    yield session
    session.stop()


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        pytest.skip("chromium is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def synthouse(tmp_path, monkeypatch, java):
    """Calls the command line in this process, and checks its exit code."""
    monkeypatch.chdir(tmp_path)

    def call(*arguments, code=0):
        result = CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False)
        assert result.exit_code == code, result.output
        return result

    return call


@pytest.fixture
def shop(tmp_path):
    """Writes a config for one table, `customers`, with these keys, and returns its path."""

    def write(data=None, top=None, **keys):
        if data is not None or not (tmp_path / "customers.parquet").exists():
            pq.write_table(customers() if data is None else data, tmp_path / "customers.parquet")
        table = {"source": "customers.parquet", "target": "out/customers", "model": QUICK, **keys}
        path = tmp_path / "shop.yaml"
        path.write_text(yaml.safe_dump({"workdir": "work", "tables": {"customers": table}, **(top or {})}))
        return path

    return write

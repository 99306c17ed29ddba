"""Each mistake gives one message and exit code 2, before Spark starts, with the target untouched."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark.sql import SparkSession

from tests.tables import ON_SPARK, customers


@pytest.fixture
def refused(synthouse, tmp_path, monkeypatch):
    monkeypatch.setattr(SparkSession.Builder, "getOrCreate", lambda *_: pytest.fail("Spark was started"))

    def check(*arguments):
        before = sorted(tmp_path.glob("out/**/*")), (tmp_path / "out").exists()
        error = synthouse(*arguments, code=2).stderr
        assert error.startswith("Error: ")
        assert error.count("\n") == 1
        assert (sorted(tmp_path.glob("out/**/*")), (tmp_path / "out").exists()) == before
        return error

    return check


@pytest.mark.parametrize("command", ["run", "validate"])
@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"source": "nowhere"}, "nowhere does not exist"),
        ({"source": "shop.yaml"}, "shop.yaml is not a Parquet file"),
        ({"data": customers(0)}, "has no rows"),
        ({"lable": "plan"}, "Did you mean 'label'?"),
        ({"label": "churn"}, "label: the source has no column 'churn'. Did you mean 'churned'?"),
        ({"partition_by": ["zone"]}, "partition_by: the source has no column 'zone'"),
        ({"sample": {"stratify_by": ["zone"]}}, "sample.stratify_by: the source has no column 'zone'"),
        ({"columns": {"Plan": {}}}, "Did you mean 'plan'?"),
        ({"columns": {"churned": {"kind": "continuous"}}}, "cannot be continuous"),
        ({"columns": {"churned": {"format": "%Y%m%d"}}}, "only text and whole numbers take a format"),
        ({"columns": {"hours": {"special_values": ["many"]}}}, "special_values"),
        ({"columns": {"hours": {"kind": "key"}}, "rows": 40_000}, "cannot hold 40,000"),
        ({"columns": {"plan": {"kind": "drop"}}, "label": "plan"}, "has kind: drop"),
        ({"data": pa.table({"tags": [[b"a"]], "x": [1]})}, '{"tags": {kind: drop}}'),
        ({"data": pa.table({"x": [1]}), "partition_by": ["x"]}, "No column is left"),
        ({"constraints": ["incom > 0"]}, "no column 'incom'. Did you mean 'income'?"),
        ({"columns": {"plan": {"derive": "(select 1 from 'shop.yaml')"}}}, "must be one expression"),
        ({"target": "shop.yaml"}, "is a file"),
        ({"target": "shop.yaml/below"}, "is not a writable folder"),
    ],
)
def test_a_config_that_does_not_fit_its_source(refused, shop, command, keys, message):
    assert message in refused(command, shop(**keys))


@pytest.mark.parametrize(("length", "message"), [(0, "is empty"), (5000, "is cut short")])
def test_a_truncated_file(refused, shop, tmp_path, length, message):
    shop()
    source = tmp_path / "customers.parquet"
    source.write_bytes(source.read_bytes()[:length])
    assert f"{source} {message}" in refused("run", "--source", source, "--target", "out")


def test_a_target_with_someone_elses_files(refused, shop, tmp_path):
    (tmp_path / "out/customers").mkdir(parents=True)
    (tmp_path / "out/customers/real.parquet").touch()
    assert "--overwrite" in refused("run", shop())


def test_no_usable_java(refused, shop, monkeypatch, tmp_path):
    monkeypatch.setenv("JAVA_HOME", str(tmp_path / "no-jdk"))
    assert "No usable Java" in refused("run", shop(rows=10**7))


def test_wrong_arguments(refused, shop):
    assert "Cannot read the config" in refused("run", "missing.yaml")
    assert "Did you mean 'customers'?" in refused("run", shop(), "--table", "customer")
    assert "--source and --target" in refused("run", "--source", "customers.parquet")
    assert "does not exist" in refused("init", "nowhere")


def test_validate_warns_of_the_clock_and_of_a_huge_size(synthouse, shop):
    assert "Warning" not in synthouse("validate", shop(constraints=["income < 1000"], rows=10**12)).output
    output = synthouse("validate", shop(constraints=["income < year(now())"], rows=10**12 + 1)).output
    assert all(each in output for each in ("'income < year(now())' depends on the moment", "more than a trillion"))


@pytest.mark.parametrize("moment", ["importing", "profile: started"])
def test_ctrl_c_prints_no_traceback(java, shop, tmp_path, moment):
    command = [
        sys.executable,
        "-X",
        "importtime",
        Path(sys.executable).parent / "synthouse",
        "run",
        shop(top={"spark": ON_SPARK}),
    ]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True) as process:
        next(line for line in process.stderr if ("pyarrow" if moment == "importing" else moment) in line)
        time.sleep(0 if moment == "importing" else 1)
        os.killpg(process.pid, signal.SIGINT)
        errors = process.stderr.read()
    assert (process.returncode, "Traceback" in errors, "Interrupted" in errors) == (130, False, True)
    assert not (tmp_path / "out/customers").exists()

import json
import subprocess
import sys

import pyarrow as pa
import pytest

from synthouse import InputError
from synthouse.pipeline.config.sections import STAGE_DEFAULTS, SparkConfig
from synthouse.pipeline.spark.session import start_spark
from synthouse.pipeline.spark.tasks import assigned_gpus, gather, map_reduce


def test_parts_reach_their_reducer_in_the_items_order(spark):
    wholes = map_reduce(spark, "abcde", lambda letter: [letter, letter.upper()], lambda key, parts: (key, *parts))
    assert wholes == [(0, *"abcde"), (1, *"ABCDE")]


def test_a_stage_hands_python_small_batches_unless_the_config_says_otherwise(spark):
    (setting,) = STAGE_DEFAULTS
    parts = spark.range(6, numPartitions=1).selectExpr("repeat('x', 5000000) as part")  # each is beyond the limit

    def sizes(batches):
        yield pa.record_batch({"size": [sum(len(part.as_py()) for part in batch["part"]) for batch in batches]})

    def batches_under(config):
        spark.conf.set(setting, config.for_stage("profile").conf[setting])
        return parts.mapInArrow(sizes, "size long").toArrow()["size"].to_pylist()

    assert batches_under(SparkConfig(conf={setting: "100m"})) == [30_000_000]
    assert batches_under(SparkConfig()) == [5_000_000] * 6


def test_an_input_error_in_a_task_reaches_the_driver_as_itself(spark):
    def mapper(item):
        if item == 1:
            raise InputError("the second file is bad")
        return [item]

    with pytest.raises(InputError, match=r"^the second file is bad$"):
        map_reduce(spark, range(3), mapper, lambda _, parts: sum(parts))


def test_a_task_has_no_gpu_unless_spark_assigns_one(spark):
    assert gather(spark, range(2), lambda _: assigned_gpus()) == []


def test_a_task_learns_which_gpu_spark_assigned(java, tmp_path):
    """Spark hands out the addresses that a worker's file lists, whether or not there is a device behind them."""
    listed = [{"id": {"componentName": "spark.worker", "resourceName": "gpu"}, "addresses": ["3"]}]
    (tmp_path / "gpus.json").write_text(json.dumps(listed))
    conf = {f"spark.{who}.resource.gpu.amount": "1" for who in ("worker", "executor", "task")}
    conf["spark.worker.resourcesFile"] = str(tmp_path / "gpus.json")
    program = f"""
from pathlib import Path
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.spark.session import start_spark
from synthouse.pipeline.spark.tasks import assigned_gpus, gather
spark = start_spark(SparkConfig(master="local-cluster[1,1,1024]", conf={conf}), Path("spark.log"))
print(gather(spark, range(2), lambda _: assigned_gpus()))
spark.stop()
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True, timeout=300) == "['3', '3']\n"
    )


def test_each_stage_has_its_own_settings_python_and_gpu_on_a_local_master(java, tmp_path):
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nELSEWHERE=yes exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    own = {f"spark.{who}.resource.gpu.amount": "1" for who in ("executor", "task")}
    own |= {"spark.pyspark.python": str(python), "spark.sql.shuffle.partitions": "7"}
    program = f"""
import os
from pathlib import Path
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.spark.session import SparkSessions
from synthouse.pipeline.spark.tasks import assigned_gpus, gather
sessions = SparkSessions(SparkConfig(master="local[1]", stages={{"generate": {own}}}), Path("spark.log"))
for spark in map(sessions.for_stage, ["generate", "audit"]):
    seen = gather(spark, [0], lambda _: [os.environ.get("ELSEWHERE"), assigned_gpus()])
    print(*seen, spark.conf.get("spark.sql.shuffle.partitions"))
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True, timeout=300)
    assert said == "yes ['0'] 7\nNone [] 200\n"


def test_spark_3_is_refused_before_it_starts(tmp_path, monkeypatch):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars/spark-core_2.12-3.5.3.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"SPARK_HOME has Spark 3\.5\.3, and synthouse needs Spark 4"):
        start_spark(SparkConfig(), tmp_path / "spark.log")

import json
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest
from pyspark import TaskContext

from synthouse import InputError
from synthouse.jobs.passes.gpus import assigned_gpus
from synthouse.pipeline.config.sections import STAGE_DEFAULTS, SparkConfig
from synthouse.pipeline.spark.session import start_spark
from synthouse.pipeline.spark.tasks import SparkWorkers
from synthouse.pipeline.workers import ThisProcess


@pytest.fixture(params=["spark", "this process"])
def workers(request):
    return SparkWorkers(request.getfixturevalue("spark")) if request.param == "spark" else ThisProcess()


def test_parts_reach_their_reducer_in_the_items_order(workers, java):
    wholes = workers.map_reduce("abcde", lambda letter: [letter, letter.upper()], lambda key, parts: (key, *parts))
    assert wholes == [(0, *"abcde"), (1, *"ABCDE")]
    assert workers.gather(range(12), lambda item: [item] * (item % 3)) == [1, 2, 2, 4, 5, 5, 7, 8, 8, 10, 11, 11]
    assert workers.gather([], list) == workers.map_reduce([], list, max) == []
    assert workers.are_local


@pytest.fixture
def in_threes(monkeypatch):
    for module in "workers", "spark.tasks":
        monkeypatch.setattr(f"synthouse.pipeline.{module}.FAN_IN", 3)


def test_many_parts_are_combined_in_rounds_so_that_no_task_merges_them_all(workers, java, in_threes):
    def combiner(parts):
        return f"({''.join(parts)})"

    def reduced(letters):
        return workers.map_reduce(letters, lambda x: [x, x.upper()], lambda _, parts: " ".join(parts), combiner)

    assert reduced("abc") == ["a b c", "A B C"]
    assert reduced("abcdefghijk") == ["((abc)(def)(ghi)) ((jk))", "((ABC)(DEF)(GHI)) ((JK))"]


def test_each_item_has_a_task_of_its_own_which_receives_no_other(spark, tmp_path):
    class Item:
        def __reduce__(self):
            return Path.touch, (tmp_path / str(id(self)), 0o600, False)  # it fails if it is unpickled twice

    items = [Item() for _ in range(9)]
    assert SparkWorkers(spark).gather(items, lambda _: [TaskContext.get().partitionId()]) == list(range(9))
    assert len(list(tmp_path.iterdir())) == 9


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


@pytest.mark.parametrize("faulty", ["mapper", "combiner", "reducer"])
def test_an_input_error_in_a_task_reaches_the_driver_as_itself(workers, java, in_threes, faulty):
    def step(name, result):
        if name == faulty and result:
            raise InputError(f"the {name} found a bad file")
        return result

    with pytest.raises(InputError, match=rf"^the {faulty} found a bad file$"):
        workers.map_reduce(
            range(4),
            lambda item: [step("mapper", item)],
            lambda _, parts: step("reducer", sum(parts)),
            lambda parts: step("combiner", sum(parts)),
        )


def test_a_task_has_no_gpu_unless_spark_assigns_one(spark):
    assert SparkWorkers(spark).gather(range(2), lambda _: assigned_gpus()) == []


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
from synthouse.jobs.passes.gpus import assigned_gpus
from synthouse.pipeline.spark.tasks import SparkWorkers
spark = start_spark(SparkConfig(master="local-cluster[1,1,1024]", conf={conf}), Path("spark.log"))
print(SparkWorkers(spark).gather(range(2), lambda _: assigned_gpus()))
spark.stop()
"""
    assert (
        subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True, timeout=300) == "['3', '3']\n"
    )


def test_each_stage_has_its_own_settings_and_python_and_waits_for_no_gpu_on_a_local_master(java, tmp_path):
    (python := tmp_path / "python").write_text(f'#!/bin/sh\nELSEWHERE=yes exec {sys.executable} "$@"\n')
    python.chmod(0o755)
    own = {f"spark.{who}.resource.gpu.amount": "1" for who in ("executor", "task")}
    own |= {"spark.pyspark.python": str(python), "spark.sql.shuffle.partitions": "7"}
    program = f"""
import os
from pathlib import Path
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.spark.session import SparkSessions
from synthouse.jobs.passes.gpus import assigned_gpus
from synthouse.pipeline.spark.tasks import SparkWorkers
sessions = SparkSessions(SparkConfig(master="local[1]", stages={{"generate": {own}}}), Path("spark.log"))
for spark in map(sessions.for_stage, ["generate", "audit"]):
    seen = SparkWorkers(spark).gather([0], lambda _: [os.environ.get("ELSEWHERE"), assigned_gpus()])
    print(*seen, spark.conf.get("spark.sql.shuffle.partitions"))
"""
    said = subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True, timeout=300)
    assert said == "yes [] 7\nNone [] 200\n"


def test_spark_3_is_refused_before_it_starts(tmp_path, monkeypatch):
    (tmp_path / "jars").mkdir()
    (tmp_path / "jars/spark-core_2.12-3.5.3.jar").touch()
    monkeypatch.setenv("SPARK_HOME", str(tmp_path))
    with pytest.raises(InputError, match=r"SPARK_HOME has Spark 3\.5\.3, and synthouse needs Spark 4"):
        start_spark(SparkConfig(), tmp_path / "spark.log")

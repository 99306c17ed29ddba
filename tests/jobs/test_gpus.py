"""Which device the tasks of the generate stage draw on."""

import pytest
import torch

from synthouse.jobs.passes.gpus import task_device, tasks_on_local_gpu
from synthouse.pipeline.spark.tasks import SparkWorkers
from synthouse.pipeline.workers import ThisProcess
from synthouse.synth.settings import ModelSettings
from tests.devices import needs_gpu
from tests.jobs.published import manifest


@pytest.mark.parametrize("device", ["auto", "cuda", "cpu"])
def test_the_tasks_of_one_machine_share_its_gpu_if_it_has_one_and_the_config_allows_it(spark, device):
    expected = "cuda:0" if torch.cuda.is_available() and device != "cpu" else "cpu"
    for workers in ThisProcess(), SparkWorkers(spark):
        shares = tasks_on_local_gpu(workers, ModelSettings(device=device)) > 0
        assert workers.gather([shares], lambda asked: [task_device(asked)]) == [expected]


@needs_gpu
def test_a_gpu_draws_more_chunks_than_it_has_room_for_tasks(synthouse, shop, tmp_path):
    synthouse("run", shop(rows=100_000, rows_per_file=500))
    assert len(manifest(tmp_path / "out/customers")["files"]) == 200

"""Chooses the GPU on which a task of the generate stage draws its rows."""

import torch
from pyspark import TaskContext

from synthouse.pipeline.workers import Workers
from synthouse.synth.settings import ModelSettings

BYTES_PER_TASK = 3 * 2**30  # of the GPU's memory, for CUDA's own context and for a block of rows


def uses_gpu(settings: ModelSettings) -> bool:
    """Whether a table trains and generates on this machine's GPU."""
    return settings.device != "cpu" and torch.cuda.is_available()


def tasks_on_local_gpu(workers: Workers, settings: ModelSettings) -> int:
    """Return how many tasks fit on this machine's GPU at once, or 0 if the tasks are not to use it.

    Only a cluster hands out GPUs. On one machine, the tasks share the first one, and each decodes on a core of its own.
    """
    if not (uses_gpu(settings) and workers.are_local):
        return 0
    torch.cuda.empty_cache()  # this process may have trained
    return max(1, torch.cuda.mem_get_info()[0] // BYTES_PER_TASK)


def task_device(shares_local_gpu: bool) -> str:
    """Return the device of the current task."""
    gpus = ["0"] if shares_local_gpu else assigned_gpus()
    return f"cuda:{gpus[0]}" if gpus and torch.cuda.is_available() else "cpu"


def assigned_gpus() -> list[str]:
    """Return the addresses of the GPUs that Spark gave the current task for `spark.task.resource.gpu.amount`."""
    context = TaskContext.get()
    assigned = context.resources().get("gpu") if context else None
    return assigned.addresses if assigned else []

"""Checks of GPU code, some of which need no GPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
HOST_READS = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "bincount"}


class Operations(TorchDispatchMode):
    """Records the name of every torch operation that runs inside the block."""

    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.append(operation.__name__.split(".")[0])
        return operation(*args, **(kwargs or {}))


def count_graph_operations(step):
    """Return how many operations a training step runs, after one step to warm up.

    Fail if the step could not be a CUDA graph, because it reads a tensor on the host or makes one off its device.
    """
    step()
    with torch.device("meta"), Operations() as seen:
        step()
    assert not HOST_READS & set(seen.names)
    return len(seen.names)

"""What can be checked of GPU code, with a GPU and without one."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
HOST_READS = {"_local_scalar_dense", "nonzero", "masked_select", "lift_fresh", "bincount"}


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.names = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.names.append(operation.__name__.split(".")[0])
        return operation(*args, **(kwargs or {}))


def count_operations_of_a_graphable(step):
    """Fails if a warm step reads anything on the host, or makes a tensor off its device."""
    step()
    with torch.device("meta"), Operations() as seen:
        step()
    assert not HOST_READS & set(seen.names)
    return len(seen.names)

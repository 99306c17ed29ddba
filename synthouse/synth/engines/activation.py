"""The activation of the hidden layers in the autoregressive and the sequential engine."""

import torch
from torch import Tensor
from torch.nn.functional import hardswish


def gated(sums: Tensor) -> Tensor:
    """Apply the activation, in which half of the units multiply the other half.

    Products help because one column often sets the slope or the spread of another.
    """
    values, gates = sums.chunk(2, dim=1)
    if not sums.requires_grad:  # the same, without a copy
        hardswish(values, inplace=True).mul_(gates)
        hardswish(gates, inplace=True)
        return sums
    return torch.cat([hardswish(values) * gates, hardswish(gates)], dim=1)

"""The network of one column, or of several side by side.

Shapes: N columns, B rows, I features of earlier columns, H hidden units, T tokens.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from synthouse.synth.engines.activation import gated


class Layers(NamedTuple):
    """The weights of N networks, each with two gated hidden layers."""

    first: Tensor  # [N, H, I]; a constant feature stands in for its bias
    second: Tensor  # [N, H, H]
    second_bias: Tensor  # [N, H, 1]
    last: Tensor  # [N, T, H]
    last_bias: Tensor  # [N, T, 1]

    def logits(self, features: Tensor, bounded: bool = True) -> Tensor:
        """Run the networks: features [I, B] -> logits [N, T, B].

        Rows come last, so that a softmax over a few tokens still runs on long vectors. `bounded` is false only
        for a stored model that was trained without the bound.
        """
        return self.after_first((self.first.flatten(0, 1) @ features).unflatten(0, self.first.shape[:2]), bounded)

    def after_first(self, sums: Tensor, bounded: bool) -> Tensor:
        """Run the rest of the networks on the first layer's sums [N, H, B], which may be overwritten."""
        hidden = gated(sums)
        if bounded:  # the products would otherwise give a row in the tails huge logits
            hidden = hidden * (1 + (hidden * hidden).mean(1, keepdim=True)).rsqrt()
        hidden = hidden + gated(torch.baddbmm(self.second_bias, self.second, hidden))
        return torch.baddbmm(self.last_bias, self.last, hidden)

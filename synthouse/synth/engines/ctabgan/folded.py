"""The trained MLP generator, rearranged to generate faster. Shapes are named as in `layout`; U is hidden units."""

import torch
from torch import Tensor, nn

from synthouse.synth.engines.ctabgan.networks import NOISE, Widen


class FoldedMlp:
    """Computes the same as the trained MLP generator, with less work.

    Every layer reads the outputs of all layers before it, so each output is added at once to the sums of all later
    layers. Nothing is concatenated, the batch norms are folded into the weights, and the one-hot condition is a lookup.
    """

    def __init__(self, generator: nn.Sequential, slot_count: int) -> None:
        one, two, last = generator
        assert isinstance(one, Widen) and isinstance(two, Widen) and isinstance(last, nn.Linear)
        layers = [one.as_linear(), two.as_linear(), last]
        inputs, self.units = layers[0].in_features, layers[0].out_features
        from_inputs = torch.cat([layer.weight[:, :inputs] for layer in layers]).T  # [inputs, 2U + S + A]
        from_noise, from_condition, from_features = from_inputs.tensor_split([NOISE, NOISE + slot_count])
        self.from_numbers = torch.cat([from_noise, from_features])
        self.from_condition = (from_condition + torch.cat([layer.bias for layer in layers])).contiguous()
        self.from_one = torch.cat([layer.weight[:, inputs : inputs + self.units] for layer in layers[1:]]).T
        self.from_two = last.weight[:, inputs + self.units :].T

    def __call__(self, noise: Tensor, conditions: Tensor, features: Tensor) -> Tensor:
        """Run the generator: noise [B, NOISE], conditions [B], conditioning features [B, G] -> [B, S + A]."""
        sums = self.from_condition.index_select(0, conditions)
        sums.addmm_(torch.cat([noise, features], dim=1), self.from_numbers)
        for weights in self.from_one, self.from_two:
            hidden, sums = sums.tensor_split([self.units], dim=1)
            sums.addmm_(hidden.relu(), weights)
        return sums

"""The stored form of one column's trained network, its *head*. Shapes are named as in `network`."""

import torch
from torch import Tensor, nn

from synthouse.synth.engines.autoregressive.network import Layers
from synthouse.synth.engines.autoregressive.recipe import HeadShape
from synthouse.synth.engines.autoregressive.tokens import Tokens


class Head(nn.Module):
    """One column's network, with its tokens and their features.

    Nothing is derived again on loading, so a later release may cut tokens differently and still open this model.
    """

    inputs: Tensor  # [I]: the positions of the features that it reads, ascending
    last_bias: Tensor
    features: Tensor  # [any, T]: the features that later columns read for each token
    slots: Tensor  # [T]: a token is the ranks from `starts` to `starts + widths` of this slot
    starts: Tensor
    widths: Tensor

    def __init__(self, shape: HeadShape) -> None:
        super().__init__()
        self.shape = shape
        tokens, hidden = shape.tokens, shape.hidden
        sizes = (hidden, shape.inputs), (hidden, hidden), (hidden, 1), (tokens, hidden), (tokens, 1)
        for name, size in zip(Layers._fields, sizes, strict=True):
            self.register_buffer(name, torch.zeros(1, *size))
        self.register_buffer("inputs", torch.zeros(shape.inputs, dtype=torch.int64))
        self.register_buffer("features", torch.zeros(shape.features, tokens))
        self.register_buffer("slots", torch.zeros(tokens, dtype=torch.int32))
        self.register_buffer("starts", torch.zeros(tokens, dtype=torch.float64))
        self.register_buffer("widths", torch.zeros(tokens, dtype=torch.float64))

    @staticmethod
    def of(tokens: Tokens, inputs: Tensor, layers: Layers, steps: int) -> "Head":
        """Build the head of a trained column from one result of `Block.networks`."""
        features = tokens.features
        shape = HeadShape(
            column=tokens.column.name,
            tokens=len(tokens),
            inputs=len(inputs),
            reads_all=int(inputs[-1]) == len(inputs) - 1,
            hidden=layers.first.shape[1],
            features=features.shape[1],
            steps=steps,
            bounded=True,
        )
        arrays = {"features": features.T, "slots": tokens.slots, "starts": tokens.starts, "widths": tokens.widths}
        head = Head(shape)
        head.load_state_dict(
            {name: torch.from_numpy(array) for name, array in arrays.items()} | layers._asdict() | {"inputs": inputs}
        )
        return head

    def logits(self, features: Tensor) -> Tensor:
        """Return the tokens' logits [T, B] from the features of all columns [any, B]."""
        read = features[: self.shape.inputs] if self.shape.reads_all else features.index_select(0, self.inputs)
        return self.layers.logits(read, self.shape.bounded)[0]

    @property
    def layers(self) -> Layers:
        return Layers(*(getattr(self, name) for name in Layers._fields))

"""What is stored of one column: its network, its tokens, and their features. Shapes as in `network`."""

import torch
from torch import Tensor, nn

from synthouse.synth.engines.autoregressive.network import Layers
from synthouse.synth.engines.autoregressive.recipe import HeadShape
from synthouse.synth.engines.autoregressive.tokens import Tokens


class Head(nn.Module):
    """Nothing is derived again on loading, so a later release may cut tokens otherwise and still open this one."""

    inputs: Tensor  # [I]: the features that it reads, ascending
    last_bias: Tensor
    features: Tensor  # [any, T]: what later columns read of each token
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
        features = tokens.features
        shape = HeadShape(
            column=tokens.column.name,
            tokens=len(tokens),
            inputs=len(inputs),
            reads_all=int(inputs[-1]) == len(inputs) - 1,
            hidden=layers.first.shape[1],
            features=features.shape[1],
            steps=steps,
        )
        arrays = {"features": features.T, "slots": tokens.slots, "starts": tokens.starts, "widths": tokens.widths}
        head = Head(shape)
        head.load_state_dict(
            {name: torch.from_numpy(array) for name, array in arrays.items()} | layers._asdict() | {"inputs": inputs}
        )
        return head

    def logits(self, features: Tensor) -> Tensor:
        """[features of all columns, B] -> [T, B]"""
        read = features[: self.shape.inputs] if self.shape.reads_all else features.index_select(0, self.inputs)
        return Layers(*(getattr(self, name) for name in Layers._fields)).logits(read)[0]

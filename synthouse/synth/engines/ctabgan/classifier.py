"""The auxiliary classifier, which predicts the label from the other columns. Shapes are named as in `layout`."""

from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from synthouse.synth.columns import Numeric
from synthouse.synth.engines.ctabgan.conditions import one_hot
from synthouse.synth.engines.ctabgan.layout import Layout
from synthouse.synth.engines.ctabgan.networks import LEAK

HIDDEN = 256


class Classifier(nn.Module):
    """An MLP that computes the classification loss. For a generated numeric label it is a regressor.

    The label may be a conditioning column, a generated column, or both.
    """

    visible: Tensor  # [S + A + G]: 0 for the inputs that hold the label itself, and 1 for the others
    scales: Tensor  # [label's slots, 2]: a numeric label's centres and spreads, standardised

    def __init__(self, layout: Layout, label: str) -> None:
        super().__init__()
        task = layout.task
        generated = [column.name for column in task.columns]
        visible_row, visible_features = torch.ones(layout.row_width), torch.ones(sum(layout.conditioning_widths))
        self.slots: slice | None = None  # the label's positions in a row, if it is generated
        self.alpha: int | None = None  # the position of its alpha, if it is also numeric
        if label in task.conditioning:
            self.conditioning_index = list(task.conditioning).index(label)
            self.outputs = task.conditioning[label]
            visible_features[layout.conditioning_of(self.conditioning_index)] = 0
        if label in generated:
            index = generated.index(label)
            column = task.columns[index]
            self.slots, self.outputs = layout.slots_of(index), column.width
            visible_row[self.slots] = 0
            if index in layout.with_alpha:
                visible_row[layout.alpha_of(index)] = 0
            if isinstance(column, Numeric):
                self.alpha, self.outputs = layout.alpha_of(index), 1
                self.register_buffer("scales", _standard_scales(column))
        self.register_buffer("visible", torch.cat([visible_row, visible_features]))

        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([len(self.visible), *[HIDDEN] * 4]):
            layers += [nn.Linear(inputs, outputs), nn.LeakyReLU(LEAK), _DropHalf()]
        self.network = nn.Sequential(*layers, nn.Linear(HIDDEN, self.outputs))

    def forward(self, rows: Tensor, conditioning: Tensor, features: Tensor, is_real: bool) -> Tensor:
        """Return the loss: how far the rows' labels are from what their other columns predict."""
        predicted = self.network(torch.cat([rows, features], dim=1) * self.visible).float()
        if self.slots is None:
            return functional.cross_entropy(
                predicted, one_hot(conditioning[:, self.conditioning_index, None], self.outputs)
            )
        labels = rows[:, self.slots]
        if self.alpha is not None:
            centres, spreads = (labels @ self.scales).float().unbind(1)
            return functional.smooth_l1_loss(predicted.flatten(), centres + spreads * rows[:, self.alpha])
        if is_real:
            return functional.cross_entropy(predicted, labels)
        # A generated class is random at first. Cross-entropy has no bound for a row that is clearly of another class,
        # so the generator would stop making such rows. This distance is at most 1. No gradient reaches the class,
        # which would otherwise drift to the likeliest one.
        return (predicted.softmax(1) - labels.detach()).abs().sum(1).mean() / 2


class _DropHalf(nn.Module):
    """The same as `nn.Dropout(0.5)`, which takes several times as long to draw its mask on an AMD processor."""

    def forward(self, units: Tensor) -> Tensor:
        return units * torch.rand_like(units).ge_(0.5).mul_(2) if self.training else units


def _standard_scales(column: Numeric) -> Tensor:
    """Return each slot's centre and spread [slots, 2], shifted and scaled by the column's mean and spread."""
    centres, spreads = column.scales
    offsets = centres - np.average(centres, weights=column.slot_shares)
    unit = np.average(np.abs(offsets) + spreads / 4, weights=column.slot_shares) or 1.0
    return torch.tensor(np.stack([offsets, spreads], axis=1) / unit, dtype=torch.float32)

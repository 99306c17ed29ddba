"""The auxiliary classifier: predicts the label from the other columns. For a numeric label it is a regressor."""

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
    visible: Tensor  # [S + A + G]: 0 wherever the label would give itself away
    scales: Tensor  # [label's slots, 2]: a numeric label's centres and spreads, standardised

    def __init__(self, layout: Layout, label: str) -> None:
        super().__init__()
        task = layout.task
        generated = [column.name for column in task.columns]
        row, given = torch.ones(layout.row_width), torch.ones(sum(layout.given_widths))
        self.slots: slice | None = None
        self.alpha: int | None = None
        if label in task.conditioning:
            self.given_index = list(task.conditioning).index(label)
            self.outputs = task.conditioning[label]
            given[layout.given_of(self.given_index)] = 0
        if label in generated:
            index = generated.index(label)
            column = task.columns[index]
            self.slots, self.outputs = layout.slots_of(index), column.width
            row[self.slots] = 0
            if index in layout.with_alpha:
                row[layout.alpha_of(index)] = 0
            if isinstance(column, Numeric):
                self.alpha, self.outputs = layout.alpha_of(index), 1
                self.register_buffer("scales", _standard_scales(column))
        self.register_buffer("visible", torch.cat([row, given]))

        layers: list[nn.Module] = []
        for inputs, outputs in pairwise([len(self.visible), *[HIDDEN] * 4]):
            layers += [nn.Linear(inputs, outputs), nn.LeakyReLU(LEAK), nn.Dropout(0.5)]
        self.network = nn.Sequential(*layers, nn.Linear(HIDDEN, self.outputs))

    def forward(self, rows: Tensor, given: Tensor, features: Tensor) -> Tensor:
        """How far the rows' labels disagree with the predictions."""
        predicted = self.network(torch.cat([rows, features], dim=1) * self.visible).float()
        labels = one_hot(given[:, self.given_index, None], self.outputs) if self.slots is None else rows[:, self.slots]
        if self.alpha is None:
            # The columns must follow the class. A class that may follow the columns collapses to the likeliest.
            return functional.cross_entropy(predicted, labels.detach())
        centres, spreads = (labels @ self.scales).float().unbind(1)
        return functional.smooth_l1_loss(predicted.flatten(), centres + spreads * rows[:, self.alpha])


def _standard_scales(column: Numeric) -> Tensor:
    centres, spreads = column.scales
    offsets = centres - np.average(centres, weights=column.slot_shares)
    unit = np.average(np.abs(offsets) + spreads / 4, weights=column.slot_shares) or 1.0
    return torch.tensor(np.stack([offsets, spreads], axis=1) / unit, dtype=torch.float32)

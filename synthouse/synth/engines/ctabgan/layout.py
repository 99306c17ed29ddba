"""Where each column is in the vectors that the networks read and write.

A row is the one-hot slots of all generated columns, followed by their alphas. An *alpha* is the paper's number between
-1 and 1 that says where a value lies within its slot. Only columns in which the rank matters have one (see
`columns.base`). The *context* is the one-hot condition (see `conditions`), followed by the features of the conditioning
columns.

Shapes: B rows, C generated columns, S slots, A alphas, G features of the conditioning columns.
"""

import numpy as np
import torch
from torch import Tensor, nn

from synthouse.synth.columns.base import Codes
from synthouse.synth.engines.base import EngineTask
from synthouse.synth.engines.ctabgan.slots import Slots

MAX_BAND_FEATURES = 64  # the most features that one conditioning column gets


class Layout:
    """The widths and positions of a task's columns in a row and in the context."""

    def __init__(self, task: EngineTask) -> None:
        self.task = task
        self.widths = [column.width for column in task.columns]
        self.with_alpha = [index for index, column in enumerate(task.columns) if column.ranked.any()]
        self.slot_count = sum(self.widths)
        self.row_width = self.slot_count + len(self.with_alpha)
        self.conditioning_widths = [min(bands, MAX_BAND_FEATURES) for bands in task.conditioning.values()]
        self.context_width = self.slot_count + sum(self.conditioning_widths)

    def slots(self) -> Slots:
        return Slots(self.widths)

    def slots_of(self, index: int) -> slice:
        """Return the positions of a generated column's slots in a row."""
        return slice(sum(self.widths[:index]), sum(self.widths[: index + 1]))

    def alpha_of(self, index: int) -> int:
        """Return the position of a generated column's alpha in a row."""
        return self.slot_count + self.with_alpha.index(index)

    def conditioning_of(self, index: int) -> slice:
        """Return the positions of one conditioning column's features among all G."""
        return slice(sum(self.conditioning_widths[:index]), sum(self.conditioning_widths[: index + 1]))

    def column_order(self) -> Tensor:
        """Return a row's positions in the order of the paper's image: column by column, the alpha before the slots."""
        sort_keys = np.r_[np.repeat(np.arange(len(self.widths)), self.widths), np.array(self.with_alpha) - 0.5]
        return torch.from_numpy(np.argsort(sort_keys, kind="stable"))

    def tensors(self, codes: Codes) -> tuple[Tensor, Tensor]:
        """Turn codes into slots [rows, C], numbered through all columns, and alphas [rows, A]."""
        alphas = np.empty((codes.slots.shape[1], len(self.with_alpha)), np.float32)
        for position, index in enumerate(self.with_alpha):
            alphas[:, position] = self.task.columns[index].to_alpha(codes.column(index))
        slots = torch.from_numpy(np.ascontiguousarray(codes.slots.T, np.int64))
        return slots + self.slots().first, torch.from_numpy(alphas)


class ConditioningFeatures(nn.Module):
    """Turns the bands of the conditioning columns into fixed features.

    A column with few bands is one-hot. A column with many gets cosines, which make neighbouring bands such as dates
    look alike, and random signs, which tell them apart.
    """

    table: Tensor  # [bands of all columns, MAX_BAND_FEATURES]
    first: Tensor  # each column's first row in `table`
    used: Tensor  # [G]: the positions of the features that are not padding

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        bands = torch.tensor(list(layout.task.conditioning.values()), dtype=torch.int64)
        used = torch.arange(MAX_BAND_FEATURES) < bands[:, None]
        self.register_buffer("table", torch.cat([torch.empty(0, MAX_BAND_FEATURES), *map(_features, bands.tolist())]))
        self.register_buffer("first", bands.cumsum(0) - bands, persistent=False)
        self.register_buffer("used", used.flatten().nonzero().flatten(), persistent=False)

    def forward(self, conditioning: Tensor) -> Tensor:
        """Look up the features: bands [B, conditioning columns] -> [B, G]."""
        return self.table[conditioning + self.first].flatten(1).index_select(1, self.used)


def _features(bands: int) -> Tensor:
    if bands <= MAX_BAND_FEATURES:
        return torch.eye(bands, MAX_BAND_FEATURES)
    half = MAX_BAND_FEATURES // 2
    cosines = torch.cos(torch.pi * torch.outer((torch.arange(bands) + 0.5) / bands, torch.arange(1.0, half + 1)))
    return torch.cat([cosines, torch.randn(bands, half).sign()], dim=1) / half**0.5

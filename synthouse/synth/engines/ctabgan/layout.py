"""Where each column stands in the vectors that the networks see.

A row is all columns' one-hot slots, then an alpha for each column that has one.
Shapes: B rows, C columns, S slots, A alphas, G features of the given columns.
"""

import numpy as np
import torch
from torch import Tensor, nn

from synthouse.synth.columns.base import Codes
from synthouse.synth.engines.base import EngineTask
from synthouse.synth.engines.ctabgan.slots import Slots

WIDEST_GIVEN = 64


class Layout:
    def __init__(self, task: EngineTask) -> None:
        self.task = task
        self.widths = [column.width for column in task.columns]
        self.with_alpha = [index for index, column in enumerate(task.columns) if column.ranked.any()]
        self.slot_count = sum(self.widths)
        self.row_width = self.slot_count + len(self.with_alpha)
        self.given_widths = [min(bands, WIDEST_GIVEN) for bands in task.conditioning.values()]
        self.context_width = self.slot_count + sum(self.given_widths)

    def slots(self) -> Slots:
        return Slots(self.widths)

    def slots_of(self, index: int) -> slice:
        return slice(sum(self.widths[:index]), sum(self.widths[: index + 1]))

    def alpha_of(self, index: int) -> int:
        return self.slot_count + self.with_alpha.index(index)

    def given_of(self, index: int) -> slice:
        return slice(sum(self.given_widths[:index]), sum(self.given_widths[: index + 1]))

    def column_order(self) -> Tensor:
        """The row's positions with each column's alpha before its slots, as the paper draws them in an image."""
        owners = np.r_[np.repeat(np.arange(len(self.widths)), self.widths), np.array(self.with_alpha) - 0.5]
        return torch.from_numpy(np.argsort(owners, kind="stable"))

    def tensors(self, codes: Codes) -> tuple[Tensor, Tensor]:
        """Slots numbered through all columns [rows, C], and alphas [rows, A]."""
        alphas = np.empty((codes.slots.shape[1], len(self.with_alpha)), np.float32)
        for place, index in enumerate(self.with_alpha):
            alphas[:, place] = self.task.columns[index].to_alpha(codes.column(index))
        slots = torch.from_numpy(np.ascontiguousarray(codes.slots.T, np.int64))
        return slots + self.slots().first, torch.from_numpy(alphas)


class GivenFeatures(nn.Module):
    """Fixed features of the given bands: one-hot for a narrow column.

    A wide column gets cosines, which tie neighbouring bands such as dates together, and random signs, which tell
    them apart.
    """

    table: Tensor  # [bands of all columns, WIDEST_GIVEN]
    first: Tensor
    used: Tensor

    def __init__(self, layout: Layout) -> None:
        super().__init__()
        bands = torch.tensor(list(layout.task.conditioning.values()), dtype=torch.int64)
        used = torch.arange(WIDEST_GIVEN) < bands[:, None]
        self.register_buffer("table", torch.cat([torch.empty(0, WIDEST_GIVEN), *map(_features, bands.tolist())]))
        self.register_buffer("first", bands.cumsum(0) - bands, persistent=False)
        self.register_buffer("used", used.flatten().nonzero().flatten(), persistent=False)

    def forward(self, given: Tensor) -> Tensor:
        """[B, given columns] -> [B, G]"""
        return self.table[given + self.first].flatten(1).index_select(1, self.used)


def _features(bands: int) -> Tensor:
    if bands <= WIDEST_GIVEN:
        return torch.eye(bands, WIDEST_GIVEN)
    half = WIDEST_GIVEN // 2
    cosines = torch.cos(torch.pi * torch.outer((torch.arange(bands) + 0.5) / bands, torch.arange(1.0, half + 1)))
    return torch.cat([cosines, torch.randn(bands, half).sign()], dim=1) / half**0.5

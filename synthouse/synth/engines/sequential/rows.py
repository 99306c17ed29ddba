"""Histories as tensors, for training and for generating. Shapes: N rows, C outputs, K rows in the window."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from synthouse.synth.engines.sequential.calendar import Calendar
from synthouse.synth.engines.sequential.task import Frame, When

WINDOW = 24  # a row can repeat a value of this many rows before it
NO_VALUE = -1  # in a cell that was not drawn, and in the window before a history's start


class Window(NamedTuple):
    """The K rows before each of B rows, the latest first."""

    values: Tensor  # [B, K, C]
    tokens: Tensor  # [B, K, C]
    ticks: Tensor  # [B, K]
    is_valid: Tensor  # [B, K]
    is_sibling: Tensor  # [B, K]: the other valid rows are cousins
    habits: Tensor  # [B, K, C + 2]: how likely each row is to come back, in each column and after a month or a week

    def by_output(self) -> "Window":
        """Return the same window with each output's cells together in memory, where they are faster to read."""
        values, tokens, habits = (
            each.permute(2, 0, 1).contiguous().permute(1, 2, 0) for each in (self.values, self.tokens, self.habits)
        )
        return self._replace(values=values, tokens=tokens.long(), habits=habits)


@dataclass
class Rows:
    """Each history's rows lie together and in order. The fields from `ticks` on are filled in as rows are drawn."""

    bands: Tensor  # [N, context columns]
    positions: Tensor
    earlier: Tensor  # how many siblings and cousins come before the row
    left: Tensor  # how many rows follow
    is_cut: Tensor
    last_ticks: Tensor
    limits: Tensor  # the latest tick that the row itself may have
    origins: Tensor  # the tick of the row before, or else the earliest that the history may have
    ticks: Tensor
    pieces: Tensor  # [N, C]
    tokens: Tensor  # [N, C]
    values: Tensor  # [N, C]: equal for equal values
    repeats: Tensor  # [N, C]: whether the value is in the window

    @staticmethod
    def blank(frame: Frame, outputs: int, calendar: Calendar) -> "Rows":
        histories, device = frame.histories, calendar.weights.device
        arrays: dict[str, np.ndarray] = {"bands": frame.bands, "positions": histories.positions, "left": histories.left}
        arrays["earlier"] = frame.cousins.positions
        by_history = {"is_cut": frame.is_cut, "last_ticks": frame.last_ticks, "origins": frame.first_ticks}
        arrays |= {name: array[histories.owners] for name, array in by_history.items()}
        known = {name: torch.from_numpy(array).to(device) for name, array in arrays.items()}
        types = {"pieces": torch.int32, "tokens": torch.int32, "values": torch.int32, "repeats": torch.bool}
        cells = {
            name: torch.zeros(len(frame.bands), outputs, dtype=type, device=device) for name, type in types.items()
        }
        limits = calendar.limits(known["last_ticks"], known["left"])
        return Rows(**known, limits=limits, ticks=known["origins"].clone(), **cells)

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: Tensor) -> "Rows":
        return Rows(*(getattr(self, field.name).index_select(0, rows) for field in fields(self)))

    def before(self, rows: Tensor, size: int) -> Tensor:
        """Return the numbers [B, size] of the rows before these."""
        return (rows[:, None] - torch.arange(1, size + 1, device=rows.device)).clamp_(min=0)

    def window(self, rows: Tensor, before: Tensor, habits: Tensor) -> Window:
        back = torch.arange(1, before.shape[1] + 1, device=rows.device)
        is_valid, is_sibling = back <= self.earlier[rows, None], back <= self.positions[rows, None]
        values, tokens, ticks = (lookup(each, before) for each in (self.values, self.tokens, self.ticks))
        values = values.masked_fill_(~is_valid[..., None], NO_VALUE)
        return Window(values, tokens, ticks, is_valid, is_sibling, habits)

    def drawn_cells(self, when: Tensor) -> Tensor:
        """Return which cells [N, C] are drawn, given each output's `When`."""
        is_first = self.positions == 0
        is_same = ~is_first & (self.ticks == self.origins)
        cases = {
            When.ALWAYS: torch.ones_like(is_first),
            When.NEW_TICK: ~is_same,
            When.SAME_TICK: is_same,
            When.FIRST_ROW: is_first,
            When.RESUMED: is_first & self.is_cut,
        }
        return torch.stack([cases[each] for each in When], 1).index_select(1, when)


def lookup(table: Tensor, indices: Tensor) -> Tensor:
    """Return `table[indices]`, by the operation that is fastest on a CPU, forwards and backwards."""
    return table.index_select(0, indices.flatten()).view(*indices.shape, *table.shape[1:])

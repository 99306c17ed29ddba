"""Picks the paper's conditional vector, or *condition*: one slot of one generated column that a row should have.

This is separate from the conditioning columns, which are inputs and are not generated. Shapes are named as in `layout`.
"""

import torch
from torch import Tensor, nn

from synthouse.synth.engines.ctabgan.slots import Slots

SHRINKAGE = 20.0  # the ridge penalty: a band with fewer sample rows than this stays near the overall shares
BLOCK_ROWS = 8192


def one_hot(slots: Tensor, size: int) -> Tensor:
    """Turn slots [B, any] into [B, size], with a 1 at each of a row's slots."""
    return torch.zeros(len(slots), size, device=slots.device).scatter_(1, slots, 1.0)


class TrainingBySampling:
    """Picks conditions for training: a column uniformly, a slot of it by log frequency, then a real row with it."""

    def __init__(self, row_slots: Tensor, slots: Slots) -> None:
        flat = row_slots.flatten()
        self.counts = torch.bincount(flat, minlength=slots.size)
        self.starts = self.counts.cumsum(0) - self.counts
        self.rows_by_slot = (flat.argsort(stable=True) // slots.columns).int()
        # Slots that the sample lacks are left out, so that no rounding can land on one.
        self.present = self.counts.nonzero().flatten()
        odds = self.counts.double().log1p()[:, None]
        cumulative = (odds / slots.column_sums(odds)).flatten()[self.present].cumsum(0)
        self.borders = cumulative[:-1] / cumulative[-1]

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        """Draw conditions [B], and for each the position of a sample row [B] that has that slot."""
        for_slot, for_row = torch.rand(2, count, dtype=torch.float64, device=self.borders.device)
        slots = self.present[torch.searchsorted(self.borders, for_slot)]
        return slots, self.rows_by_slot[self.starts[slots] + (for_row * self.counts[slots]).long()]


class TrueFrequencies(nn.Module):
    """Picks conditions for generating, at the frequencies that slots have among rows with the same bands.

    The frequencies are a linear function of the conditioning features. Without conditioning columns they are the
    overall frequencies.
    """

    overall: Tensor  # [S]
    mean_features: Tensor  # [G]
    effects: Tensor  # [G, S]

    def __init__(self, slot_count: int, feature_count: int) -> None:
        super().__init__()
        self.register_buffer("overall", torch.zeros(slot_count))
        self.register_buffer("mean_features", torch.zeros(feature_count))
        self.register_buffer("effects", torch.zeros(feature_count, slot_count))

    def fit(self, row_slots: Tensor, features: Tensor, weights: Tensor) -> None:
        """Fit the frequencies by ridge regression. `weights` undoes the stratification of the sample."""
        weights = weights / weights.min()
        self.mean_features.copy_(weights @ features / weights.sum())
        centred = features - self.mean_features
        weighted = centred * weights[:, None]
        products = torch.zeros_like(self.effects)
        for start in range(0, len(weights), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            rows = one_hot(row_slots[block], len(self.overall))
            self.overall += weights[block] @ rows / weights.sum()
            products += weighted[block].T @ rows
        gram = weighted.double().T @ centred.double() + SHRINKAGE * torch.eye(features.shape[1])
        self.effects.copy_(torch.linalg.solve(gram, products.double()))

    def draw(self, features: Tensor, rng: torch.Generator) -> Tensor:
        """Draw a condition for each row: conditioning features [B, G] -> slots [B, 1]."""
        cumulative = torch.addmm(self.overall, features - self.mean_features, self.effects).clamp_(min=0).cumsum_(1)
        uniforms = torch.rand(len(cumulative), 1, generator=rng, device=cumulative.device) * cumulative[:, -1:]
        return torch.searchsorted(cumulative, uniforms, right=True).clamp(max=len(self.overall) - 1)

"""Makes a generator's output match the whole table's profile, column by column.

One offset per logit moves each slot to its true share. Within a slot, the generator's number is replaced by its rank
among the generator's own numbers, which the column then decodes through the real quantiles. Both are stored, so
chunks stay independent of each other.
"""

import numpy as np
import torch
from torch import Tensor

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.engines.slots import Slots

ROUNDS = 60
TOLERANCE = 0.05  # in standard errors of the rows at hand
LONGEST_MOVE = 2.0
# Quantile levels, closer together in the tails.
LEVELS = (1 - np.cos(np.linspace(0, np.pi, 257))) / 2


def fit_offsets(logits: list[Tensor], shares: Tensor, slots: Slots) -> Tensor:
    """Iterative scaling: the offsets [S] under which blocks of logits [S, B] give these shares [S] on average."""
    rows = sum(block.shape[1] for block in logits)
    offsets = torch.zeros_like(shares)
    for _ in range(ROUNDS):
        drawn, response = torch.zeros_like(shares), torch.zeros_like(shares)
        for block in logits:
            chances = slots.softmax(block + offsets[:, None])
            drawn += chances.sum(1) / rows
            response += (chances - chances.square()).sum(1) / rows
        if ((drawn - shares).abs() <= TOLERANCE * (shares / rows).sqrt()).all():
            break
        # Newton's step on the log share. A slot's rivals move against it at the same time, hence the half.
        moves = 0.5 * (shares / drawn).log() * drawn / response.clamp(min=1e-30)
        offsets += moves.clamp(-LONGEST_MOVE, LONGEST_MOVE)
    return offsets


def fit_quantiles(slots: Ints, numbers: Floats, width: int) -> Floats:
    """[width, LEVELS]: the quantiles of one column's generated numbers, from -1 to 1, in each of its slots."""
    quantiles = np.tile(2 * LEVELS - 1, (width, 1))
    for slot in np.flatnonzero(np.bincount(slots) > 1):
        quantiles[slot] = np.quantile(numbers[slots == slot], LEVELS)
    return quantiles


def to_ranks(slots: Ints, numbers: Floats, quantiles: Floats) -> Floats:
    # The slots' quantiles lie three apart on one line, so one interpolation serves them all.
    line = quantiles + 3.0 * np.arange(len(quantiles))[:, None]
    within = numbers.clip(quantiles[slots, 0], quantiles[slots, -1])
    return np.interp(within + 3.0 * slots, line.ravel(), np.tile(LEVELS, len(quantiles)))

"""Makes a generator's output match the whole table's profile, column by column.

One offset per logit moves each slot to its true share. Within a slot, the generator's number is replaced by its rank
among the generator's own numbers, which the column then decodes through the real quantiles. Both are stored, so
chunks stay independent of each other.
"""

import math

import numpy as np
import torch
from torch import Tensor

from synthouse.synth.arrays import Floats, Ints

ROUNDS = 60
TOLERANCE = 0.05  # in standard errors of the rows at hand
LONGEST_MOVE = 2.0
LONGEST_DRIFT = 8.0  # of the offsets, before the odds are computed afresh
LOG2_E = math.log2(math.e)
LOWEST_POWER = -58.0  # below it, squared odds are denormal floats, which are slow on a CPU
# Quantile levels, closer together in the tails.
LEVELS = (1 - np.cos(np.linspace(0, np.pi, 257))) / 2


def odds_of(logits: Tensor) -> Tensor:
    """[choices, rows], with each row's likeliest choice at 1."""
    powers = torch.add(logits.amax(0) * -LOG2_E, logits, alpha=LOG2_E)  # exp2 takes half the time of exp
    return powers.clamp_(min=LOWEST_POWER).exp2_()


def fit_offsets(logits: Tensor, shares: Tensor, stiffness: float = 0) -> Tensor:
    """Iterative scaling: the offsets under which one column's logits [choices, rows] give these shares on average.

    With `stiffness`, an offset of 1 is only worth making to close a gap of that part of the share.
    """
    rows, offsets, folded = logits.shape[1], torch.zeros_like(shares), torch.full_like(shares, torch.inf)
    for _ in range(ROUNDS):
        if (offsets - folded).abs().max() > LONGEST_DRIFT:
            odds, folded = odds_of(logits + offsets[:, None]), offsets
            squares = odds.square()
        # An offset multiplies a choice's odds in every row, so a round is three products with a vector.
        factors = (offsets - folded).exp()
        scales = (factors @ odds).reciprocal()
        drawn = factors * (odds @ scales) / rows
        response = 1 - factors.square() * (squares @ scales.square()) / rows / drawn
        gaps = (shares / drawn).log() - stiffness * offsets
        if (gaps.abs() <= TOLERANCE / (shares * rows).sqrt()).all():
            break
        # Newton's step on the log share. A choice's rivals move against it at the same time, hence the half.
        moves = 0.5 * gaps / (response.clamp(min=1e-6) + stiffness)
        offsets = offsets + moves.clamp(-LONGEST_MOVE, LONGEST_MOVE)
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

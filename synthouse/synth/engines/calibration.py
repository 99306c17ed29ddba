"""Calibration makes a trained engine's output match the whole table's profile, column by column.

One offset is added to each logit, so that each slot (see `columns.base`) is drawn at its true share. Within a slot, the
number that CTAB-GAN generates is replaced by its rank among that generator's own numbers, and the column's encoder
decodes the rank through the real quantiles. The offsets and the generator's quantiles are stored with the model, so the
chunks of a batch stay independent of each other.
"""

import math

import numpy as np
import torch
from torch import Tensor

from synthouse.synth.arrays import Floats, Ints

MAX_ROUNDS = 60
TOLERANCE = 0.05  # how closely a share must be met, in standard errors of the calibration rows
MAX_MOVE = 2.0  # of an offset in one round
MAX_DRIFT = 8.0  # how far the offsets may move before the odds are computed afresh
LOG2_E = math.log2(math.e)
MIN_POWER = -58.0  # of 2; below it, squared odds are denormal floats, which are slow on a CPU
# The quantile levels that are stored. They lie closer together in the tails.
LEVELS = (1 - np.cos(np.linspace(0, np.pi, 257))) / 2


def odds_of(logits: Tensor) -> Tensor:
    """Turn logits [choices, rows] into unnormalised probabilities, with each row's likeliest choice at 1."""
    powers = torch.add(logits.amax(0) * -LOG2_E, logits, alpha=LOG2_E)  # exp2 takes half the time of exp
    return powers.clamp_(min=MIN_POWER).exp2_()


def fit_offsets(logits: Tensor, shares: Tensor, stiffness: float = 0) -> Tensor:
    """Return the offsets under which one column's logits [choices, rows] give these shares on average.

    The method is iterative scaling. `stiffness` penalises large offsets: an offset of 1 is made only to close a gap of
    that fraction of the share.
    """
    rows = logits.shape[1]
    offsets = torch.zeros_like(shares)
    folded = torch.full_like(shares, torch.inf)  # the offsets that `odds` already includes
    for _ in range(MAX_ROUNDS):
        if (offsets - folded).abs().max() > MAX_DRIFT:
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
        # Newton's step on the log share. It is halved because the other choices' offsets move at the same time.
        moves = 0.5 * gaps / (response.clamp(min=1e-6) + stiffness)
        offsets = offsets + moves.clamp(-MAX_MOVE, MAX_MOVE)
    return offsets


def fit_quantiles(slots: Ints, numbers: Floats, width: int) -> Floats:
    """Return the quantiles of one column's generated numbers within each of its slots, as [width, LEVELS].

    The numbers lie between -1 and 1. A slot that was drawn less than twice gets the quantiles of a uniform number.
    """
    quantiles = np.tile(2 * LEVELS - 1, (width, 1))
    for slot in np.flatnonzero(np.bincount(slots) > 1):
        quantiles[slot] = np.quantile(numbers[slots == slot], LEVELS)
    return quantiles


def to_ranks(slots: Ints, numbers: Floats, quantiles: Floats) -> Floats:
    """Return each number's rank in its slot, from 0 to 1, according to the quantiles from `fit_quantiles`."""
    # The slots' quantiles lie three apart on one line, so one interpolation serves them all.
    line = quantiles + 3.0 * np.arange(len(quantiles))[:, None]
    within = numbers.clip(quantiles[slots, 0], quantiles[slots, -1])
    return np.interp(within + 3.0 * slots, line.ravel(), np.tile(LEVELS, len(quantiles)))

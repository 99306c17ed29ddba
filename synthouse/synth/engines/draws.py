"""Draws choices from logits, on any device. Shapes: B rows, T choices."""

import torch
from torch import Tensor

from synthouse.synth.engines.calibration import odds_of

# Few enough rows for their activations to stay in the CPU's cache. It is not a power of two, because a sum over the
# choices would then keep hitting the same cache set.
CPU_BLOCK_ROWS = 2080
BLOCK_VALUES = 64_000_000


def block_rows(device: torch.device, widest: int) -> int:
    """Return how many rows to draw at once, if a row takes `widest` floats in the widest layer."""
    limit = max(1, BLOCK_VALUES // widest)
    return limit if device.type == "cuda" else min(limit, CPU_BLOCK_ROWS)


def latin_hypercube(columns: int, rows: int, rng: torch.Generator) -> Tensor:
    """Return uniform numbers [columns, rows] from [0, 1), with one in each of a column's `rows` equal intervals.

    Each row is as random as with independent numbers, but the shares in a batch stray less from the model's.
    """
    uniforms = torch.rand(columns, rows, generator=rng, device=rng.device)
    for column in uniforms:
        column += torch.randperm(rows, generator=rng, device=rng.device)
    return uniforms / rows


def choose(logits: Tensor, uniforms: Tensor) -> Tensor:
    """Draw one choice for each row by inverse transform sampling: logits [T, B], uniforms [B] -> [B]."""
    cumulative = odds_of(logits).cumsum_(0)
    return cumulative[:-1].lt_(uniforms * cumulative[-1]).sum(0).long()


def choose_by_row(logits: Tensor, uniforms: Tensor) -> Tensor:
    """Draw as `choose` does from logits [B, T]. Each row's choices lie together, so a binary search is faster."""
    cumulative = odds_of(logits.T).T.cumsum_(1)
    return torch.searchsorted(cumulative, uniforms[:, None] * cumulative[:, -1:])[:, 0]


def choose_among(cumulative: Tensor, distributions: Tensor, uniforms: Tensor) -> Tensor:
    """Draw as `choose` does for rows that share their distributions, by a binary search.

    `cumulative` [D, T] has the running sums of each distribution's odds, and `distributions` [B] numbers each row's.
    """
    left, sums = cumulative.shape[1], cumulative.flatten()
    first = distributions * left
    targets, found = uniforms * sums.index_select(0, first + (left - 1)), first.clone()
    while left > 1:
        half = left // 2
        found.add_(sums[half - 1 :].index_select(0, found) < targets, alpha=half)
        left -= half
    return found - first

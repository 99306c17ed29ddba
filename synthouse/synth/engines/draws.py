"""Turns logits into choices, on any device. Shapes: B rows, T choices."""

import torch
from torch import Tensor

from synthouse.synth.engines.calibration import odds_of

# A block's activations stay in the cache. At a power of two, a sum down the choices would hit one set of it.
CPU_BLOCK_ROWS = 1040
BLOCK_VALUES = 64_000_000


def block_rows(device: torch.device, widest: int) -> int:
    """How many rows to draw at once, if a row takes `widest` floats."""
    most = max(1, BLOCK_VALUES // widest)
    return most if device.type == "cuda" else min(most, CPU_BLOCK_ROWS)


def even_marks(columns: int, rows: int, rng: torch.Generator) -> Tensor:
    """[columns, rows] from [0, 1), as a Latin hypercube: a column has one mark in each of `rows` equal intervals.

    Each row is as random as ever, but a batch's shares stray less from the model's.
    """
    marks = torch.rand(columns, rows, generator=rng, device=rng.device)
    for column in marks:
        column += torch.randperm(rows, generator=rng, device=rng.device)
    return marks / rows


def choose(logits: Tensor, marks: Tensor) -> Tensor:
    """[T, B], [B] -> [B]: the choice in whose share of [0, 1) each mark lies."""
    passed = odds_of(logits).cumsum_(0)
    return passed[:-1].lt_(marks * passed[-1]).sum(0).long()

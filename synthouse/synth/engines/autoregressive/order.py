"""The order in which columns are drawn."""

import math

import torch

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.engines.autoregressive.recipe import Schedule
from synthouse.synth.engines.autoregressive.tokens import Tokens

ROWS = 8192


def drawing_order(
    columns: list[tuple[Tokens, Ints]], schedule: Schedule, late: frozenset[str]
) -> list[tuple[Tokens, Ints]]:
    """Sorts columns, each with the tokens of the sample's rows.

    Fine columns come first, because a coarse one is often a function of them. Among equals, `late` ones come last,
    and the one that is most tied to all others leads: those are easier to draw from it than it is from them.
    """
    bases = [_basis(rows, tokens.features) for tokens, rows in columns]
    everything = torch.cat(bases, dim=1) if bases else torch.empty(0)
    # The sum of squared canonical correlations with the other columns.
    ties = [float((basis.T @ everything).square().sum()) - basis.shape[1] for basis in bases]
    ranks = [
        (-schedule.hidden_units(len(tokens)), tokens.column.name in late, -round(tie, 2))
        for (tokens, _), tie in zip(columns, ties, strict=True)
    ]
    return [columns[index] for index in sorted(range(len(columns)), key=ranks.__getitem__)]


def _basis(tokens: Ints, features: Floats) -> torch.Tensor:
    """[some rows, any]: orthonormal, and spanning the column's centred features."""
    values = torch.from_numpy(features[tokens[:: math.ceil(len(tokens) / ROWS)]])
    values = values - values.mean(0)
    squares, axes = torch.linalg.eigh(values.T @ values)
    kept = squares > 1e-6
    return (values @ axes[:, kept] / squares[kept].sqrt()).float()

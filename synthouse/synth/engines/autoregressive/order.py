"""The order in which columns are drawn."""

import math

import torch

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.engines.autoregressive.recipe import Schedule
from synthouse.synth.engines.autoregressive.tokens import Tokens

CORRELATION_ROWS = 8192


def drawing_order(
    columns: list[tuple[Tokens, Ints]], schedule: Schedule, late: frozenset[str]
) -> list[tuple[Tokens, Ints]]:
    """Sort columns into the order of drawing. Each is a pair of its `Tokens` and the token of each sample row.

    Columns with many tokens come first, because a coarser column is often a function of them. Among columns with
    networks of one size, the `late` ones come last, and the one that correlates most with all others comes first: it is
    easier to draw the others from it than to draw it from them.
    """
    bases = [_basis(rows, tokens.features) for tokens, rows in columns]
    everything = torch.cat(bases, dim=1) if bases else torch.empty(0)
    # For each column, the sum of its squared canonical correlations with the other columns.
    correlations = [float((basis.T @ everything).square().sum()) - basis.shape[1] for basis in bases]
    sort_keys = [
        (-schedule.hidden_units(len(tokens)), tokens.column.name in late, -round(correlation, 2))
        for (tokens, _), correlation in zip(columns, correlations, strict=True)
    ]
    return [columns[index] for index in sorted(range(len(columns)), key=sort_keys.__getitem__)]


def _basis(tokens: Ints, features: Floats) -> torch.Tensor:
    """Return an orthonormal basis [some rows, any] that spans the column's centred features."""
    values = torch.from_numpy(features[tokens[:: math.ceil(len(tokens) / CORRELATION_ROWS)]])
    values = values - values.mean(0)
    squares, axes = torch.linalg.eigh(values.T @ values)
    kept = squares > 1e-6
    return (values @ axes[:, kept] / squares[kept].sqrt()).float()

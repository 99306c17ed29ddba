"""How far each column, and each pair of columns, is from the real rows'."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import MOST_CODES, MOST_LEVELS, AuditTables, EncodedTable
from synthouse.synth.audit.metrics.results import Figure

ROWS_AT_ONCE = 4096


def column_figures(trio: AuditTables) -> list[Figure]:
    counts = (_counts(sheet.codes) for sheet in trio)
    return _variations("columns", trio.real.names, *counts, design_effects=trio.synthetic.design_effects)


def pair_figures(trio: AuditTables) -> list[Figure]:
    names = [f"{one} and {other}" for one, other in combinations(trio.real.names, 2)]
    one, other = np.triu_indices(len(trio.real.axes), 1)
    effects = np.maximum(trio.synthetic.design_effects[one], trio.synthetic.design_effects[other])
    return _variations("pairs", names, *map(_pair_counts, trio), design_effects=effects) if names else []


def share_figure(column: str, wanted: Floats, counts: Ints) -> Figure:
    """Of a rebalanced column, against the shares that were asked for."""
    without_noise = wanted[None] * 1e15
    return _variations("columns", [f"the shares of {column}"], without_noise, 0 * counts[None], counts[None])[0]


def jensen_shannon(real: EncodedTable, other: EncodedTable) -> float | None:
    """The paper's: the mean distance of the categorical columns, in base 2."""
    if not real.are_categories.any():
        return None
    distances = jensenshannon(*(_counts(sheet.codes[real.are_categories]) for sheet in (real, other)), 2, axis=1)
    return float(np.nan_to_num(distances).mean())  # rounding can put equal shares just below zero


def wasserstein(real: EncodedTable, other: EncodedTable) -> float | None:
    """The paper's: the mean distance of the other columns, each scaled by its real range."""
    distances = []
    for pair in zip(real.numbers[~real.are_categories], other.numbers[~real.are_categories], strict=True):
        one, two = (numbers[~np.isnan(numbers)] / 2 for numbers in pair)  # halved, so that a range cannot overflow
        if len(one) and len(two) and (span := np.ptp(one)):
            distances.append(wasserstein_distance(one / span, two / span))
    return float(np.mean(distances)) if distances else None


def _counts(codes: Ints) -> Ints:
    return np.array([np.bincount(column, minlength=MOST_CODES + 1) for column in codes])


def _pair_counts(sheet: EncodedTable) -> Floats:
    """[pairs, cells]: every two-column table, from one product of the levels' indicators."""
    levels = np.array([axis.levels(codes) for axis, codes in zip(sheet.axes, sheet.codes, strict=True)]).T
    columns, width = len(sheet.axes), MOST_LEVELS + 1
    together = np.zeros((columns * width, columns * width), np.float32)
    for start in range(0, len(sheet), ROWS_AT_ONCE):
        indicators = np.eye(width, dtype=np.float32)[levels[start : start + ROWS_AT_ONCE]].reshape(-1, columns * width)
        together += indicators.T @ indicators
    one, other = np.triu_indices(columns, 1)
    return together.reshape(columns, width, columns, width)[one, :, other].reshape(len(one), -1).astype(float)


def _variations(
    name: str, abouts: list[str], *counts: Floats | Ints, design_effects: Floats | float = 1
) -> list[Figure]:
    """The total variation distance of each row of counts. Its excess is over that of two fair draws of these sizes.

    The design effects are the synthetic rows'. If those are independent, they should match the real rows closely.
    """
    real, holdout, synthetic = (each / max(each[0].sum(), 1) for each in counts)
    rows, held, made = (each[0].sum() for each in counts)
    pooled = (counts[0] + counts[2]) / (rows + made)
    variances = pooled * (1 - pooled) * (1 / rows + 1 / made) * np.reshape(design_effects, (-1, 1))
    by_chance, errors = np.sqrt(2 / np.pi * variances).sum(1) / 2, np.sqrt(variances.sum(1)) / 2
    distances, baselines = (np.abs(each - real).sum(1) / 2 for each in (synthetic, holdout))
    return [
        Figure(name=name, about=about, value=value, real=baseline if held else None, excess=value - chance, error=error)
        for about, value, baseline, chance, error in zip(abouts, distances, baselines, by_chance, errors, strict=True)
    ]

"""Measures how far the distribution of each synthetic column, and of each pair of columns, is from the real one."""

from itertools import combinations

import numpy as np
from scipy.spatial.distance import jensenshannon
from scipy.stats import wasserstein_distance

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.audit.metrics.encoded_table import MAX_CODES, MAX_LEVELS, AuditTables, EncodedTable
from synthouse.synth.audit.metrics.results import Figure

ROWS_AT_ONCE = 4096


def column_figures(tables: AuditTables) -> list[Figure]:
    """Return the total variation distance of each column."""
    counts = (_counts(table.codes) for table in tables)
    return _variations("columns", tables.real.names, *counts, design_effects=tables.synthetic.design_effects)


def pair_figures(tables: AuditTables) -> list[Figure]:
    """Return the total variation distance of each pair of columns, in the order of `itertools.combinations`."""
    names = [f"{one} and {other}" for one, other in combinations(tables.real.names, 2)]
    one, other = np.triu_indices(len(tables.real.axes), 1)
    effects = np.maximum(tables.synthetic.design_effects[one], tables.synthetic.design_effects[other])
    return _variations("pairs", names, *map(_pair_counts, tables), design_effects=effects) if names else []


def share_figure(column: str, wanted: Floats, counts: Ints) -> Figure:
    """Return the distance between a rebalanced column's class counts and the shares that were asked for."""
    without_noise = wanted[None] * 1e15  # as counts so large that they have no sampling noise
    return _variations("columns", [f"the shares of {column}"], without_noise, 0 * counts[None], counts[None])[0]


def jensen_shannon(real: EncodedTable, other: EncodedTable) -> float | None:
    """Return the paper's mean Jensen-Shannon distance of the categorical columns in base 2, or None if none."""
    if not real.are_categories.any():
        return None
    distances = jensenshannon(*(_counts(table.codes[real.are_categories]) for table in (real, other)), 2, axis=1)
    return float(np.nan_to_num(distances).mean())  # rounding can put equal shares just below zero


def wasserstein(real: EncodedTable, other: EncodedTable) -> float | None:
    """Return the paper's mean Wasserstein distance of the numeric columns, each scaled by its real range.

    Return None if no column has a range.
    """
    distances = []
    for pair in zip(real.numbers[~real.are_categories], other.numbers[~real.are_categories], strict=True):
        one, two = (numbers[~np.isnan(numbers)] / 2 for numbers in pair)  # halved, so that a range cannot overflow
        if len(one) and len(two) and (span := np.ptp(one)):
            distances.append(wasserstein_distance(one / span, two / span))
    return float(np.mean(distances)) if distances else None


def _counts(codes: Ints) -> Ints:
    """Count the rows with each code: [columns, rows] -> [columns, codes]."""
    return np.array([np.bincount(column, minlength=MAX_CODES + 1) for column in codes])


def _pair_counts(table: EncodedTable) -> Floats:
    """Return every pair's contingency table [pairs, levels * levels], from one product of one-hot levels."""
    levels = np.array([axis.levels(codes) for axis, codes in zip(table.axes, table.codes, strict=True)]).T
    columns, width = len(table.axes), MAX_LEVELS + 1
    together = np.zeros((columns * width, columns * width), np.float32)
    for start in range(0, len(table), ROWS_AT_ONCE):
        indicators = np.eye(width, dtype=np.float32)[levels[start : start + ROWS_AT_ONCE]].reshape(-1, columns * width)
        together += indicators.T @ indicators
    one, other = np.triu_indices(columns, 1)
    return together.reshape(columns, width, columns, width)[one, :, other].reshape(len(one), -1).astype(float)


def _variations(
    name: str, abouts: list[str], *counts: Floats | Ints, design_effects: Floats | float = 1
) -> list[Figure]:
    """Return a figure for each entry of `abouts`, with the total variation distance of synthetic from real counts.

    `counts` is three arrays [abouts, any]: of the real rows, the holdout and the synthetic rows. The excess is the
    distance less that which two random samples of these sizes would have.

    The design effects are those of the synthetic rows. If those rows are independent, they should match the real rows
    closely.
    """
    real, holdout, synthetic = (each / max(each[0].sum(), 1) for each in counts)
    real_rows, holdout_rows, synthetic_rows = (each[0].sum() for each in counts)
    pooled = (counts[0] + counts[2]) / (real_rows + synthetic_rows)
    variances = pooled * (1 - pooled) * (1 / real_rows + 1 / synthetic_rows) * np.reshape(design_effects, (-1, 1))
    by_chance, errors = np.sqrt(2 / np.pi * variances).sum(1) / 2, np.sqrt(variances.sum(1)) / 2
    distances, baselines = (np.abs(each - real).sum(1) / 2 for each in (synthetic, holdout))
    return [
        Figure(
            name=name,
            about=about,
            value=value,
            real=baseline if holdout_rows else None,
            excess=value - chance,
            error=error,
        )
        for about, value, baseline, chance, error in zip(abouts, distances, baselines, by_chance, errors, strict=True)
    ]

"""Two statistics that several metrics share, each with its standard error."""

import numpy as np

from synthouse.synth.arrays import Floats
from synthouse.synth.metrics.results import Figure

FEWEST_ROWS = 20  # with fewer, a standard error means little


def unmeasured(*names: str, why: str = "too few rows") -> list[Figure]:
    return [Figure(name=name, about=why) for name in names]


def rate_against(name: str, about: str, hits: int, rows: int, real_hits: int, real_rows: int) -> Figure:
    """One more hit and miss on each side (Agresti and Caffo) keep the error honest at a rate of 0 or 1."""
    rates, sizes = np.array([hits + 1, real_hits + 1]) / (rows + 2, real_rows + 2), np.array([rows, real_rows]) + 2
    value, real = hits / rows, real_hits / real_rows
    error = np.sqrt(np.sum(rates * (1 - rates) / sizes))
    return Figure(name=name, about=about, value=value, real=real, excess=value - real, error=error)


def auc(positives: Floats, negatives: Floats) -> tuple[float, float]:
    """With its error if the scores tell nothing."""
    from sklearn.metrics import roc_auc_score  # slow to import, and every command and task imports this module

    m, n = len(positives), len(negatives)
    return roc_auc_score(np.arange(m + n) < m, np.r_[positives, negatives]), np.sqrt((m + n + 1) / (12 * m * n))


def worst(figures: list[Figure]) -> Figure:
    return max(figures, key=lambda figure: figure.gravity).changed(tests=len(figures))

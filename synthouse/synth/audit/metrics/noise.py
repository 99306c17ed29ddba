"""Statistics that several metrics share, each with its standard error."""

import numpy as np
import pandas as pd

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.audit.metrics.results import Figure

MIN_ROWS = 20  # with fewer, a standard error means little


def unmeasured(*names: str, why: str = "too few rows") -> list[Figure]:
    """Return figures without a value for these checks, which the gate then calls inconclusive."""
    return [Figure(name=name, about=why) for name in names]


def rows_per_subject(subjects: Ints) -> float:
    """Return how many rows the subject of an average row has, given each row's subject."""
    sizes = np.unique(subjects, return_counts=True)[1]
    return float(sizes @ sizes / len(subjects)) if len(subjects) else 1


def rate_against(
    name: str, about: str, hits: int, rows: int, real_hits: int, real_rows: int, design_effect: float = 1
) -> Figure:
    """Return the figure that compares a rate, `hits` / `rows`, with the rate among real rows.

    The error is computed with one more hit and one more miss on each side (Agresti and Caffo), so that it is not zero
    at a rate of 0 or 1. `design_effect` is how many rows carry as much information as one independent row.
    """
    sizes = np.array([rows, real_rows]) / design_effect + 2
    rates = (np.array([hits, real_hits]) / design_effect + 1) / sizes
    value, real = hits / rows, real_hits / real_rows
    error = np.sqrt(np.sum(rates * (1 - rates) / sizes))
    return Figure(name=name, about=about, value=value, real=real, excess=value - real, error=error)


def auc(positives: Floats, negatives: Floats) -> tuple[float, float]:
    """Return the AUC of these scores, and the standard error that it has if the scores carry no information."""
    from sklearn.metrics import roc_auc_score  # slow to import, and every command and task imports this module

    m, n = len(positives), len(negatives)
    return roc_auc_score(np.arange(m + n) < m, np.r_[positives, negatives]), np.sqrt((m + n + 1) / (12 * m * n))


def auc_by_subject(scores: Floats, is_positive: Flags, subjects: Ints) -> tuple[float, float]:
    """Return the AUC and its standard error, which is larger than in `auc` if one subject's rows score alike."""
    value, error = auc(scores[is_positive], scores[~is_positive])
    ranks = pd.Series(scores).rank().to_numpy() / (len(scores) + 1) - 0.5
    parts = ranks / np.where(is_positive, is_positive.sum(), -(~is_positive).sum())  # they add up to the AUC less 0.5
    of_subjects = np.bincount(pd.factorize(subjects)[0], parts)
    return value, error * max(1, float(of_subjects @ of_subjects / (parts @ parts or 1))) ** 0.5


def worst(figures: list[Figure]) -> Figure:
    """Return the most severe figure, marked with the number of comparisons so that the gate can allow for them."""
    return max(figures, key=lambda figure: figure.severity).replace(tests=len(figures))

"""Finds the few features of which a target is a linear function in most rows, among very many features."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from synthouse.synth.arrays import Floats, Ints

MAX_FEATURES = 24  # in one fit
MIN_GAIN = 20  # a feature must explain as much of what is left as this many rows hold; chance explains about one
MIN_SQUARED_T = 50  # a feature with a lower squared t-statistic is dropped again
MIN_ROWS = 20
# Each round fits a share of the rows, those that fitted best before, so that exceptions cannot hide a relation. The
# search gives up if a round leaves more than its limit of the target's variance unexplained.
ROUNDS = (1, 0.95), (0.9, 0.5), (0.7, 0.15), (0.55, 0.04), (0.55, 0.01), (0.55, 0.01)
MAX_UNEXPLAINED = 0.01  # the share of the variance that rounding may leave


class Fit(NamedTuple):
    features: Ints
    coefficients: Floats
    rows: Ints  # those that were fitted
    misfit: float  # the median size of their residuals


def close_fits(features: Floats, target: Floats, most: int) -> Iterator[Fit]:
    """Yield fits of `target` by at `most` some `features` [features, rows] that leave little more than rounding does.

    NaN marks a missing number. A later fit rests on fewer rows than an earlier one.
    """
    present = np.flatnonzero(~np.isnan(target))
    is_missing = np.isnan(features)
    means = np.nansum(features, axis=1) / np.maximum((~is_missing).sum(1), 1)
    filled, misfit = np.where(is_missing, means[:, None], features), np.zeros(len(present))
    for share, limit in ROUNDS:
        usable = np.count_nonzero(np.isfinite(misfit))
        rows = present[np.argsort(misfit, kind="stable")[: int(share * usable)]]
        if len(rows) < MIN_ROWS or not len(chosen := _select(filled[:, rows], target[rows], most)):
            return
        rows = rows[~is_missing[chosen][:, rows].any(0)]
        if len(rows) < MIN_ROWS + len(chosen) or not np.ptp(target[rows]):
            return
        kept, coefficients, unexplained = _fit(filled[chosen][:, rows], target[rows])
        if not len(kept) or unexplained > limit:
            return
        residuals = target - coefficients @ features[chosen[kept]]
        residuals = np.abs(residuals - np.median(residuals[rows]))
        if unexplained < MAX_UNEXPLAINED:
            yield Fit(chosen[kept], coefficients, rows, float(np.median(residuals[rows])))
        misfit = residuals[present]


def _select(features: Floats, target: Floats, most: int) -> Ints:
    """Choose features one by one, each for how much it explains of what the earlier ones have left."""
    features, left = features - features.mean(1, keepdims=True), target - target.mean()
    sizes = np.einsum("ij,ij->i", features, features)
    floors, noise, basis, chosen = 1e-13 * sizes, 1e-24 * (left @ left), np.zeros((0, len(target))), list[int]()
    while len(chosen) < most and left @ left > noise:
        gains = np.divide(np.square(features @ left), sizes, out=np.zeros(len(sizes)), where=sizes > floors)
        best = int(np.argmax(gains >= (1 - 1e-9) * gains.max()))  # of equals, the earlier feature is the simpler
        if gains[best] < min(MIN_GAIN / len(target), 0.3) * (left @ left):
            break
        direction = features[best] - (basis @ features[best]) @ basis
        direction /= np.linalg.norm(direction)
        left, sizes = left - (left @ direction) * direction, sizes - np.square(features @ direction)
        basis, sizes[best] = np.vstack([basis, direction]), 0
        chosen.append(best)
    return np.array(chosen, np.int64)


def _fit(features: Floats, target: Floats) -> tuple[Ints, Floats, float]:
    """Fit by least squares without needless features. Return the others, their coefficients and the share left."""
    features, target = features - features.mean(1, keepdims=True), target - target.mean()
    scales = np.linalg.norm(features, axis=1)
    kept = np.flatnonzero(scales)
    while len(kept):
        scaled = features[kept] / scales[kept, None]
        inverse = np.linalg.pinv(scaled.T)
        coefficients = inverse @ target
        left = np.square(target - coefficients @ scaled).sum() / (target @ target)
        variances = max(left, 1e-20) * (target @ target) / len(target) * np.square(inverse).sum(1)
        weakest = np.argmin(np.square(coefficients) / variances)
        if coefficients[weakest] ** 2 >= MIN_SQUARED_T * variances[weakest]:
            return kept, coefficients / scales[kept], float(left)
        kept = np.delete(kept, weakest)
    return kept, np.zeros(0), 1

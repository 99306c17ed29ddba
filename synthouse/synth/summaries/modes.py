"""Fits a variational Gaussian mixture with a Dirichlet-process prior to bins instead of rows.

A *mode* is one component of the mixture. The updates need only each bin's count, mean and variance, so a fit costs the
same for any number of rows. The priors are scikit-learn's defaults for BayesianGaussianMixture, written for data of
mean 0 and variance 1.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import digamma, softmax

from synthouse.synth.arrays import Floats
from synthouse.synth.summaries.bins import Bins

MAX_MODES = 10
CONCENTRATION = 1e-3  # the Dirichlet process's concentration; a low one favours few modes
ITERATIONS = 200
K_MEANS_ITERATIONS = 30


@dataclass(frozen=True)
class Modes:
    """The weights, means and standard deviations of a Gaussian mixture's components, in order of their means."""

    weights: Floats
    means: Floats
    deviations: Floats

    def log_densities(self, numbers: Floats) -> Floats:
        """Return each mode's weighted log density at each number: [numbers, modes]."""
        distances = (numbers[:, None] - self.means) / self.deviations
        return np.log(self.weights) - np.log(self.deviations) - 0.5 * (distances**2 + np.log(2 * np.pi))

    def heavier_than(self, weight: float) -> "Modes":
        """Return the modes whose weight exceeds `weight`. The weights are not scaled to add up to 1 again."""
        kept = self.weights > weight
        return Modes(self.weights[kept], self.means[kept], self.deviations[kept])


def fit_modes(bins: Bins) -> Modes:
    """Fit a mixture of at most `MAX_MODES` Gaussians to the bins."""
    unit, mean, deviation = bins.standardised()
    centres, spreads, counts = unit.centres[:, None], unit.variances[:, None], unit.counts[:, None]
    responsibilities = _k_means(unit)  # [bins, modes]: how much of each bin each mode explains
    for _ in range(ITERATIONS):
        weighted = responsibilities * counts
        rows = weighted.sum(axis=0)
        strength = 1 + rows  # the prior counts as one row, at the mean and of variance 1
        means = (weighted * centres).sum(axis=0) / strength
        squares = (centres - means) ** 2 + spreads
        variances = (1 + (weighted * squares).sum(axis=0) + means**2) / strength
        # Stick breaking: each mode takes a fraction of the weight that the earlier modes have not taken.
        remaining = CONCENTRATION + np.r_[rows[:0:-1].cumsum()[::-1], 0]
        whole = digamma(strength + remaining)
        log_weights = digamma(strength) - whole + np.r_[0, (digamma(remaining) - whole).cumsum()[:-1]]
        log_precisions = digamma(strength / 2) - np.log(strength * variances / 2)
        responsibilities = softmax(log_weights + 0.5 * (log_precisions - 1 / strength - squares / variances), axis=1)
    weights = strength / (strength + remaining) * np.r_[1, (remaining / (strength + remaining)).cumprod()[:-1]]
    order = np.argsort(means)
    return Modes(weights[order] / weights.sum(), means[order] * deviation + mean, variances[order] ** 0.5 * deviation)


def _k_means(bins: Bins) -> Floats:
    """Return a first, one-hot assignment of bins to modes: [bins, modes].

    The largest mode comes first, as the stick-breaking prior prefers.
    """
    # For k-means in one dimension, the density of the best centres follows the cube root of the data's density.
    spacing = np.gradient(bins.centres) if len(bins.counts) > 1 else np.ones(1)
    mass = (bins.counts * spacing**2) ** (1 / 3)
    marks = (np.arange(MAX_MODES) + 0.5) / MAX_MODES * mass.sum()
    means = np.unique(bins.centres[np.searchsorted(mass.cumsum(), marks)])
    for _ in range(K_MEANS_ITERATIONS):
        nearest = np.unique(np.searchsorted((means[1:] + means[:-1]) / 2, bins.centres), return_inverse=True)[1]
        rows = np.bincount(nearest, bins.counts)
        means = np.bincount(nearest, bins.counts * bins.centres) / rows
    return np.eye(len(means))[nearest][:, np.argsort(-rows, kind="stable")]

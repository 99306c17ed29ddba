"""A numeric column's distribution, as intervals with row counts."""

from dataclasses import dataclass

import numpy as np

from synthouse.synth.arrays import Floats, Ints


@dataclass(frozen=True)
class Bins:
    """Ascending intervals, each of which is taken to be uniformly filled. An exact value is an interval of width 0."""

    lows: Floats
    highs: Floats
    counts: Ints

    @property
    def centres(self) -> Floats:
        return self.lows / 2 + self.highs / 2

    @property
    def variances(self) -> Floats:
        """The variance within each bin."""
        return (self.highs - self.lows) ** 2 / 12

    def standardised(self) -> tuple["Bins", float, float]:
        """Return these bins scaled to mean 0 and standard deviation 1, with their original mean and deviation."""
        unit = max(abs(self.lows[0]), abs(self.highs[-1])) or 1.0  # dividing by this keeps squares from overflowing
        small = Bins(self.lows / unit, self.highs / unit, self.counts)
        mean = np.average(small.centres, weights=self.counts)
        deviation = np.average((small.centres - mean) ** 2 + small.variances, weights=self.counts) ** 0.5 or 1.0
        scaled = Bins((small.lows - mean) / deviation, (small.highs - mean) / deviation, self.counts)
        return scaled, float(mean * unit), float(deviation * unit)


def nearest_bin(lows: Floats, highs: Floats, numbers: Floats) -> Ints:
    """Return the index of the bin that contains each number, or else of the nearest bin."""
    return np.searchsorted(highs[:-1] / 2 + lows[1:] / 2, numbers)

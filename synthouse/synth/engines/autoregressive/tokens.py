"""A column's tokens: its slots, refined into runs of pieces. Shapes: T tokens."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.columns.base import Codes, Column

BINS = 64
MOST_SINGLE_PIECES = 128  # up to this many pieces, none are joined
LANDMARK_SHARE = 0.05
INPUT_COSINES = 8
OUTPUT_COSINES = 22
MOST_INDICATORS = 24
MOST_MEMBERS = 48
INDICATOR_SIZE = 1.5
ENOUGH_ROWS = 20_000
LARGEST_GAIN = 6.0


@dataclass(frozen=True)
class Scale:
    """What a network is told about T values."""

    shares: Floats
    numbers: Floats  # NaN where a value has no place in an order
    distinct: Flags  # the values that need not behave as their neighbours do

    def inputs(self) -> Floats:
        """[T, any]: the features by which later columns see a value, centred."""
        features = np.hstack([self._curves(INPUT_COSINES, damping=0.5), self._indicators()])
        return features - self.shares @ features

    def outputs(self) -> Floats:
        """[T, OUTPUT_COSINES + 2]: the curves that the logits are built from, which ties neighbours together."""
        curves = self._curves(OUTPUT_COSINES, damping=1.0)
        return curves - self.shares @ curves if curves.size else np.zeros((len(curves), OUTPUT_COSINES + 2))

    def _curves(self, cosines: int, damping: float) -> Floats:
        """The number itself, its rank as a Gaussian, and cosines of that rank. Zero for a value without a number."""
        placed = np.flatnonzero(np.isfinite(self.numbers))
        if len(placed) < 3:
            return np.zeros((len(self.shares), 0))
        placed = placed[np.argsort(self.numbers[placed], kind="stable")]
        shares = self.shares[placed] / self.shares[placed].sum()
        # Rare values get more room than their share, so that a tail is more than a point.
        room = (shares + np.sqrt(shares) / np.sqrt(shares).sum()) / 2
        ranks = room.cumsum() - room / 2
        numbers = self.numbers[placed] / (np.abs(self.numbers[placed]).max() or 1)  # keeps squares from overflowing
        numbers -= shares @ numbers
        numbers /= np.sqrt(shares @ numbers**2) or 1
        waves = np.arange(1, min(cosines, len(placed) - 1) + 1)
        curves = np.zeros((len(self.shares), cosines + 2))
        curves[placed, 0], curves[placed, 1] = 2 * np.arcsinh(numbers / 2), ndtri(ranks)
        curves[placed, 2 : 2 + len(waves)] = np.sqrt(2) * np.cos(np.pi * np.outer(ranks, waves)) / waves**damping
        return curves

    def _indicators(self) -> Floats:
        """One-hot for the commonest distinct values. The others get random signs in the same features."""
        values = np.flatnonzero(self.distinct)
        values = values[np.argsort(-self.shares[values], kind="stable")]
        if len(values) == len(self.shares) <= 2:
            values = values[1:]
        width = min(len(values), MOST_INDICATORS)
        indicators = np.zeros((len(self.shares), width))
        indicators[values[:width]] = np.eye(width)
        signs = np.random.default_rng(0).choice([-1, 1], (len(values) - width, width))
        indicators[values[width:]] = signs / np.sqrt(MOST_INDICATORS)
        return INDICATOR_SIZE * indicators


def band_features(rows: Ints, bands: int) -> Floats:
    """[bands, any]: the inputs for a given column. Many bands are likely to be dates, whose order helps."""
    counts = np.bincount(rows, minlength=bands) + 1
    shares = counts / counts.sum()
    numbers = np.arange(bands, dtype=float) if bands > MOST_INDICATORS else np.full(bands, np.nan)
    features = Scale(shares, numbers, np.ones(bands, bool)).inputs()
    # Larger features are learned from in fewer steps. A small table has few before it overfits, and a rare class is
    # in few of them.
    gains = max(1, ENOUGH_ROWS / len(rows)) ** 0.5 * (shares * bands).clip(max=1) ** -0.25
    return features * gains.clip(max=LARGEST_GAIN)[:, None]


class Tokens:
    """A token is an interval of ranks in one slot, so it decodes through the real quantiles of the whole table."""

    def __init__(self, column: Column) -> None:
        self.column = column
        slots, shares = np.array(column.slots), np.array(column.shares)
        cells = _cells(column)
        _, first, self.of_piece = np.unique(slots * len(slots) + cells, return_index=True, return_inverse=True)
        totals = np.bincount(self.of_piece, shares).astype(float)
        self.slots, self.starts = column.place(first, np.zeros(len(first)))
        self.widths = totals / column.slot_shares[self.slots]
        numbers = np.bincount(self.of_piece, shares / totals[self.of_piece] * column.numbers).astype(float)
        numbers[self.slots == column.pool] = np.nan
        distinct = ~column.ranked[self.slots] | ~np.isfinite(numbers) | (totals > LANDMARK_SHARE)
        self.scale = Scale(totals, numbers, distinct)
        members = [self._member_features(*member) for member in column.members[:MOST_MEMBERS]]
        self.features = np.hstack([self.scale.inputs(), *members])

    def __len__(self) -> int:
        return len(self.slots)

    def find(self, codes: Codes) -> Ints:
        return self.of_piece[self.column.locate(codes)[0]]

    def _member_features(self, values: Ints, numbers: Floats) -> Floats:
        """[T, any]: what later columns would see of a member on its own, averaged over each token."""
        shares = np.array(self.column.shares)
        held = np.bincount(values, shares).astype(float)
        is_narrow = len(held) <= MOST_INDICATORS
        features = Scale(held, numbers, np.full(len(held), is_narrow) | (held > LANDMARK_SHARE)).inputs()
        weights = shares / self.scale.shares[self.of_piece]
        averaged = csr_array((weights, (self.of_piece, values))) @ features
        return averaged * (self.slots != self.column.pool)[:, None]


def _cells(column: Column) -> Ints:
    """For each piece a number that never falls. Pieces with the same one, and the same slot, make a token."""
    slots, shares = np.array(column.slots), np.array(column.shares)
    is_noise = slots == column.pool
    joinable = np.flatnonzero(column.ranked[slots] & ~is_noise)
    cells = np.arange(len(slots))
    if len(joinable) > MOST_SINGLE_PIECES:
        shares = shares[joinable] / shares[joinable].sum()
        middles = (shares.cumsum() - shares / 2).clip(0, 1)
        # Halfway between even quantiles and the arcsine's, which are finer in the tails.
        bins = np.floor(BINS * (middles + np.arccos(1 - 2 * middles) / np.pi) / 2)
        alone = shares > 1 / BINS
        cells[joinable] = np.r_[0, ((np.diff(bins) > 0) | alone[1:] | alone[:-1]).cumsum()]
    return np.where(is_noise, 0, cells)

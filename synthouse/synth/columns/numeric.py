"""The encoder for numbers, dates and times, which are CTAB-GAN's continuous and mixed columns.

A *special* value is one that is modelled as a category among the numbers, such as a spike at 0, or NaN. A *placeholder*
is a lowest or highest value that lies far from all others, such as 9999-12-31. Any other value that is not null is
*ordinary*.
"""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns.base import ALPHA_LIMIT, Codes, Column, RowSpan, shares_with_nulls
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.seeds import uniform
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.bins import Bins, nearest_bin
from synthouse.synth.summaries.grain import Grain, numbers_to_plain, with_last_digits
from synthouse.synth.summaries.grids import Grids
from synthouse.synth.summaries.modes import fit_modes

MIN_MODE_WEIGHT = 0.005  # lighter modes of the Gaussian mixture are dropped
QUANTILE_BANDS = 10
MIN_DISCRETE_SHARE = (
    0.9  # a column is discrete if this share of its ordinary rows lies in bins that hold a single value
)
# The first or last bin is a placeholder if it lies beyond the other bins by more than this share of their range.
PLACEHOLDER_DISTANCE = 0.5


class Logarithm(Record):
    """The transform that is applied to a long-tailed column: log(x - origin + epsilon)."""

    origin: float
    epsilon: float

    @staticmethod
    def fit(bins: Bins) -> "Logarithm":
        """Choose the transform for these bins. It is the plain logarithm if all numbers are positive."""
        low = float(bins.lows[0])
        if low > 0:
            return Logarithm(origin=0, epsilon=0)
        # An epsilon of 1 would leave a column of tiny numbers as it is.
        median = bins.centres[np.searchsorted(bins.counts.cumsum(), bins.counts.sum() / 2)]
        return Logarithm(origin=low, epsilon=min(1.0, float(median - low) / 10) or 1.0)

    def apply(self, numbers: Floats) -> Floats:
        return np.log(numbers - self.origin + self.epsilon)

    def undo(self, logarithms: Floats) -> Floats:
        return np.exp(logarithms) - self.epsilon + self.origin

    def of_bins(self, bins: Bins) -> Bins:
        """Return the bins with their edges transformed."""
        return Bins(self.apply(bins.lows), self.apply(bins.highs), bins.counts)


class Numeric(Column):
    """The encoder of a numeric column. Its pieces are the quantile bins, then the special values, then null.

    A bin's slot is the mode of a Gaussian mixture that is most probable at the bin's centre. Each special value, and
    null, has a slot of its own after the modes.
    """

    kind: Literal["continuous", "mixed"]  # a mixed column has special values or nulls
    lows: list[float]  # each bin's lower edge, ascending
    highs: list[float]  # each bin's upper edge; it equals the lower edge if the bin is one frequent value
    specials: list[str | None]  # the special values as JSON text, and then None if there are nulls
    long_values: dict[int, str | None]  # by bin: a frequent value that has more digits than a float holds, as text
    grain: Grain | None  # the grid that all values lie on, such as cents
    logarithm: Logarithm | None  # set for a long tail; `centres` and `spreads` are then on the logarithmic scale
    single_peak: bool  # all bins form one min-max scaled slot, and no mixture is fitted
    centres: list[float]  # each mode's centre and spread, for alpha = (x - centre) / spread
    spreads: list[float]
    origin: int = 0  # subtracted from every value before all of the above, so that floats can tell huge integers apart
    grids: Grids | None = None  # the coarser grids that a part of the values lie on
    # With grids: for each bin, the share of its rows that are put on them. A bin of one value has some such rows if it
    # stands for rare values beside it, too.
    on_grids: list[float] = []  # noqa: RUF012

    @staticmethod
    def fit(
        column: ColumnRelease, bins: Bins, specials: tuple[pa.Array, Ints], *, long_tail: bool, single_peak: bool
    ) -> "Numeric":
        """Fit the encoder. `specials` holds the special values and their counts, and `bins` the other numbers."""
        logarithm = Logarithm.fit(bins) if long_tail else None
        scaled = logarithm.of_bins(bins) if logarithm else bins
        slots, centres, spreads = _min_max(scaled) if single_peak else _by_mode(scaled)
        special_values, special_counts = specials
        grids = column.grids(bins)
        special_texts = values.to_json(special_values)
        if column.nulls:
            special_texts.append(None)
        # Rows with protected values count as ordinary numbers, so that special values keep their rates.
        ordinary = bins.counts / bins.counts.sum() * (column.present - special_counts.sum())
        return Numeric(
            kind="mixed" if special_texts else "continuous",
            field=column.field,
            shares=shares_with_nulls(np.r_[ordinary, special_counts], column.nulls, column.rows),
            slots=[*slots.tolist(), *range(len(centres), len(centres) + len(special_texts))],
            lows=bins.lows.tolist(),
            highs=bins.highs.tolist(),
            specials=special_texts,
            long_values=_long_values(column, bins),
            grain=column.grain,
            logarithm=logarithm,
            single_peak=single_peak,
            centres=centres.tolist(),
            spreads=spreads.tolist(),
            grids=grids,
            on_grids=_inexact_shares(column, bins) if grids else [],
        )

    @cached_property
    def _edges(self) -> tuple[Floats, Floats]:
        return np.array(self.lows), np.array(self.highs)

    @cached_property
    def _specials(self) -> pa.Array:
        return values.from_json(self.specials, self.field.type)

    @cached_property
    def _stored_values(self) -> tuple[Flags, pa.Array]:
        """Which pieces decode to a stored value instead of a computed float, and each piece's stored value or null."""
        stored = self.long_values | dict(enumerate(self.specials, len(self.lows)))
        pieces = range(len(self.slots))
        return np.isin(pieces, list(stored)), values.from_json([stored.get(piece) for piece in pieces], self.field.type)

    @cached_property
    def scales(self) -> tuple[Floats, Floats]:
        """Each slot's centre and spread. A special value has spread 0, and its number clipped to the bins as centre."""
        middle = self.lows[len(self.lows) // 2]
        specials = np.nan_to_num(values.to_numbers(self._specials), nan=middle).clip(self.lows[0], self.highs[-1])
        return np.r_[self.centres, self._scaled(specials)], np.r_[self.spreads, np.zeros(len(specials))]

    @cached_property
    def ordinary_range(self) -> tuple[float, float]:
        """The lowest and the highest number, without a placeholder at either end."""
        lows, highs = self.lows, self.highs
        if len(lows) < 4:
            return lows[0], highs[-1]
        far = PLACEHOLDER_DISTANCE * (highs[-2] - lows[1])
        low = lows[1] if lows[1] - lows[0] > far else lows[0]
        high = highs[-2] if highs[-1] - highs[-2] > far else highs[-1]
        return low, high

    @cached_property
    def is_discrete(self) -> bool:
        """Whether nearly all ordinary rows hold a frequent value, which is stored exactly as a bin without width."""
        lows, highs = self._edges
        return bool(np.average(lows == highs, weights=self.shares[: len(lows)]) >= MIN_DISCRETE_SHARE)

    @property
    def has_nulls(self) -> bool:
        return None in self.specials[-1:]

    def _fields_without_null(self) -> dict[str, Any]:
        return {"specials": self.specials[:-1]}

    @property
    def ranked(self) -> Flags:
        return np.arange(self.width) < len(self.centres)

    @property
    def bands(self) -> Ints:
        return self.quantile_bands(QUANTILE_BANDS)

    def quantile_bands(self, count: int) -> Ints:
        """Return each piece's band: one of up to `count` quantile ranges, or its own for a special value or null."""
        shares = np.array(self.shares[: len(self.lows)])
        quantiles = ((shares.cumsum() - shares / 2) / shares.sum() * count).astype(int)
        return np.unique(np.r_[quantiles, count + np.arange(len(self.specials))], return_inverse=True)[1]

    @property
    def numbers(self) -> Floats:
        lows, highs = self._edges
        return np.r_[lows / 2 + highs / 2, values.to_numbers(self._specials)]

    def find(self, array: pa.Array) -> Ints:
        return self._pieces_and_numbers(array)[0]

    def encode(self, array: pa.Array, rng: np.random.Generator) -> Codes:
        pieces, numbers = self._pieces_and_numbers(array)
        return self.to_codes(pieces, self._fractions(pieces, numbers, rng.random(len(array))))

    def decode(self, codes: Codes, span: RowSpan) -> pa.Array:
        pieces, fractions = self.to_pieces(codes)
        numbers = self._on_grids(self._numbers(pieces, fractions), pieces, fractions)
        plain = numbers_to_plain(numbers, self.grain, self._specials.type)
        if self.grain and pa.types.is_integer(plain.type):
            lows, highs = self._edges
            is_inside = (lows < highs).take(pieces, mode="clip") & (numbers > lows[0]) & (numbers < highs[-1])
            plain = with_last_digits(plain, numbers, is_inside, self.grain, fractions)
        return self._typed(pieces, plain)

    def nearest(self, numbers: Floats) -> pa.Array:
        """Return the valid values that are closest to these plain numbers, in the column's type.

        A valid value lies within the ordinary range and on the grain. In a discrete column, it also lies in a bin.
        """
        lows, highs = self._edges
        numbers = (numbers - self.origin).clip(*self.ordinary_range)
        pieces = nearest_bin(lows, highs, numbers) if self.is_discrete else None
        if pieces is not None:
            numbers = numbers.clip(lows[pieces], highs[pieces])
        return self._typed(pieces, numbers_to_plain(numbers, self.grain, self._specials.type))

    def to_numbers(self, array: pa.Array) -> Floats:
        """Return the values as floats on the scale of the bins: plain numbers minus `origin`, and NaN for null."""
        return values.to_numbers(self._plain(array))

    def from_numbers(self, numbers: Floats) -> pa.Array:
        """Convert floats on the scale of the bins to values, rounded to the grain. It undoes `to_numbers`."""
        return self._typed(None, numbers_to_plain(numbers, self.grain, self._specials.type))

    def admits(self, array: pa.Array) -> Flags:
        """Return which values are null, special or within the range of the bins."""
        bounds = np.array([self.lows[0], self.highs[-1]])
        bounds = np.r_[
            bounds, self.to_numbers(self.from_numbers(bounds))
        ]  # a narrow type may round the bounds outwards
        numbers = self.to_numbers(array)
        is_special = pc.is_in(self._plain(array), self._specials)
        is_exempt = pc.or_(is_special, array.is_null()).to_numpy(zero_copy_only=False)
        return is_exempt | ((numbers >= bounds.min()) & (numbers <= bounds.max()))

    def ordinary(self, array: pa.Array) -> Flags:
        plain = self._plain(array)
        numbers = values.to_numbers(plain)
        low, high = self.ordinary_range
        is_special = pc.is_in(plain, self._specials).to_numpy(zero_copy_only=False)
        return (numbers >= low) & (numbers <= high) & ~is_special

    def to_alpha(self, codes: Codes) -> Floats:
        centres, spreads = (scale[codes.slots] for scale in self.scales)
        offsets = self._scaled(self._numbers(*self.to_pieces(codes))) - centres
        alphas = np.divide(offsets, spreads, out=np.zeros(len(offsets)), where=spreads > 0)
        return alphas.clip(-ALPHA_LIMIT, ALPHA_LIMIT)

    def from_alpha(self, slots: Ints, alphas: Floats) -> Codes:
        centres, spreads = self.scales
        scaled = centres[slots] + alphas * spreads[slots]
        numbers = self.logarithm.undo(scaled) if self.logarithm else scaled
        special = slots - len(self.centres)
        pieces = np.where(special >= 0, len(self.lows) + special, nearest_bin(*self._edges, numbers))
        return self.to_codes(pieces, self._fractions(pieces, numbers, np.full(len(pieces), 0.5)))

    def describe(self) -> str:
        notes = [self.kind, "single peak" if self.single_peak else _counted(len(self.centres), "mode")]
        if self.logarithm:
            notes.append("long tail")
        if self.grids:
            notes.append("partly rounded")
        if specials := sum(special is not None for special in self.specials):
            notes.append(_counted(specials, "special value"))
        if None in self.specials:
            notes.append("nulls")
        return ", ".join(notes)

    def _plain(self, array: pa.Array) -> pa.Array:
        """Return the plain values minus `origin`. If there is an origin, values below it become 0."""
        plain = values.to_plain(array)
        if not self.origin:
            return plain
        origin = pa.scalar(self.origin, plain.type)
        return pc.subtract(pc.max_element_wise(plain, origin, skip_nulls=False), origin)

    def _typed(self, pieces: Ints | None, plain: pa.Array) -> pa.Array:
        """Undo `_plain`. If `pieces` is given, the rows whose piece has a stored value get that value."""
        if pieces is not None and (self.specials or self.long_values):
            is_stored, stored = self._stored_values
            plain = pc.if_else(is_stored[pieces], stored.take(pieces), plain)
        if self.origin:
            plain = pc.add(plain, pa.scalar(self.origin, plain.type))
        return values.from_plain(plain, self.field.type)

    def _pieces_and_numbers(self, array: pa.Array) -> tuple[Ints, Floats]:
        plain = self._plain(array)
        special = pc.index_in(plain, self._specials).fill_null(-1).to_numpy()
        numbers = self._finite(plain)
        return np.where(special >= 0, len(self.lows) + special, nearest_bin(*self._edges, numbers)), numbers

    def _on_grids(self, numbers: Floats, pieces: Ints, fractions: Floats) -> Floats:
        """Move numbers that are not stored exactly to the column's grids. A hash of its fraction chooses each one's."""
        if not (self.grids and self.grain):
            return numbers
        (lows, highs), size = self._edges, self.grain.size
        is_free = fractions.clip(max=0.99) < np.array(self.on_grids).take(pieces, mode="clip")
        noise = uniform(fractions.astype(np.float64).view(np.uint64), 1)
        snapped = self.grids.snap(self.grain.count(numbers), noise, *self.grain.count(np.r_[lows[0], highs[-1]]))
        return np.where(is_free, snapped * size, numbers)

    def _scaled(self, numbers: Floats) -> Floats:
        return self.logarithm.apply(numbers) if self.logarithm else numbers

    def _finite(self, plain: pa.Array) -> Floats:
        """Return floats within the bins' range. Null and NaN become a middle value, and an infinity the nearest bound.

        So a NaN or an infinity that is too rare to be special counts as an ordinary number.
        """
        numbers = np.nan_to_num(values.to_numbers(plain), nan=self.lows[len(self.lows) // 2])
        return numbers.clip(self.lows[0], self.highs[-1])

    def _fractions(self, pieces: Ints, numbers: Floats, defaults: Floats) -> Floats:
        """Return how far each number lies through its bin, from 0 to 1. Pieces without width keep their `defaults`."""
        lows, highs = (edge.take(pieces, mode="clip") for edge in self._edges)
        has_width = (highs > lows) & (pieces < len(self.lows))
        return np.divide(numbers - lows, highs - lows, out=defaults, where=has_width).clip(0, 1)

    def _numbers(self, pieces: Ints, fractions: Floats) -> Floats:
        """Return the number at each fraction of each bin.

        A special value's piece gives a number in the highest bin, which the caller must replace.
        """
        lows, highs = (edge.take(pieces, mode="clip") for edge in self._edges)
        return np.minimum(lows + fractions * (highs - lows), highs)


def _counted(count: int, noun: str) -> str:
    return f"{count} {noun}s" if count > 1 else f"{count} {noun}"


def _inexact_shares(column: ColumnRelease, bins: Bins) -> list[float]:
    """Return roughly which share of each bin's rows do not hold a common value that is the whole bin."""
    common, counts = column.common
    numbers = values.to_numbers(common)
    nearest = nearest_bin(bins.lows, bins.highs, numbers)
    is_whole_bin = (bins.lows[nearest] == numbers) & (bins.highs[nearest] == numbers)
    exact = np.bincount(nearest, counts * is_whole_bin, len(bins.counts))
    return (1 - exact / np.maximum(bins.counts, 1)).round(1).tolist()


def _long_values(column: ColumnRelease, bins: Bins) -> dict[int, str | None]:
    """Return, by bin, the frequent values that would not survive the conversion to a float and back."""
    common = column.common[0]
    numbers = values.to_numbers(common)
    nearest = nearest_bin(bins.lows, bins.highs, numbers)
    has_own_bin = (bins.lows == bins.highs)[nearest] & (bins.lows[nearest] == numbers)
    decoded = numbers_to_plain(bins.lows[nearest], column.grain, common.type)
    lost = has_own_bin & pc.not_equal(decoded, common).to_numpy(zero_copy_only=False)
    return dict(zip(nearest[lost].tolist(), values.to_json(common.filter(lost)), strict=True))


def _min_max(bins: Bins) -> tuple[Ints, Floats, Floats]:
    """Return each bin's slot, and each slot's centre and spread, for one slot that spans the whole range."""
    low, high = bins.lows[:1] / 2, bins.highs[-1:] / 2
    return np.zeros(len(bins.counts), int), low + high, (high - low) / ALPHA_LIMIT


def _by_mode(bins: Bins) -> tuple[Ints, Floats, Floats]:
    """Return each bin's slot, and each slot's centre and spread, with a slot for each mode of a Gaussian mixture.

    As in CTAB-GAN, the spread is four standard deviations.
    """
    modes = fit_modes(bins).heavier_than(MIN_MODE_WEIGHT)
    used, slots = np.unique(modes.log_densities(bins.centres).argmax(axis=1), return_inverse=True)
    return slots, modes.means[used], 4 * modes.deviations[used].clip(max=np.finfo(float).max / 4)

"""Numbers, dates and times: CTAB-GAN's continuous and mixed columns."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns.base import ALPHA_LIMIT, Codes, Column, RowSpan, shares_beside_nulls
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.bins import Bins, nearest_bin
from synthouse.synth.summaries.grain import Grain, numbers_to_plain, with_last_digits
from synthouse.synth.summaries.modes import fit_modes

LIGHTEST_MODE = 0.005
QUANTILE_BANDS = 10
LISTED = 0.9
PLACEHOLDER_DISTANCE = 0.5  # of the range between the two bounds' neighbours


class Logarithm(Record):
    """The long-tail step: log(x - origin + epsilon)."""

    origin: float
    epsilon: float

    @staticmethod
    def fit(bins: Bins) -> "Logarithm":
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
        return Bins(self.apply(bins.lows), self.apply(bins.highs), bins.counts)


class Numeric(Column):
    """The pieces are the quantile bins, then the special values, then null.

    Each bin belongs to the mode that is most probable at its centre; each special value is a slot of its own.
    """

    kind: Literal["continuous", "mixed"]
    lows: list[float]
    highs: list[float]
    specials: list[str | None]
    long_values: dict[int, str | None]  # by bin: common values with more digits than a float holds
    grain: Grain | None
    logarithm: Logarithm | None
    single_peak: bool
    centres: list[float]  # of each mode: alpha = (x - centre) / spread
    spreads: list[float]
    origin: int = 0  # all of the above count from here, so that a float can tell huge integers apart

    @staticmethod
    def fit(
        column: ColumnRelease, bins: Bins, specials: tuple[pa.Array, Ints], *, long_tail: bool, single_peak: bool
    ) -> "Numeric":
        logarithm = Logarithm.fit(bins) if long_tail else None
        scaled = logarithm.of_bins(bins) if logarithm else bins
        slots, centres, spreads = _min_max(scaled) if single_peak else _by_mode(scaled)
        special_values, special_counts = specials
        spelled = values.to_json(special_values) + [None] * bool(column.nulls)
        # Protected rows count as ordinary numbers, so that special values keep their rates.
        ordinary = bins.counts / bins.counts.sum() * (column.present - special_counts.sum())
        return Numeric(
            kind="mixed" if spelled else "continuous",
            field=column.field,
            shares=shares_beside_nulls(np.r_[ordinary, special_counts], column.nulls, column.rows),
            slots=[*slots.tolist(), *range(len(centres), len(centres) + len(spelled))],
            lows=bins.lows.tolist(),
            highs=bins.highs.tolist(),
            specials=spelled,
            long_values=_long_values(column, bins),
            grain=column.grain,
            logarithm=logarithm,
            single_peak=single_peak,
            centres=centres.tolist(),
            spreads=spreads.tolist(),
        )

    @cached_property
    def _edges(self) -> tuple[Floats, Floats]:
        return np.array(self.lows), np.array(self.highs)

    @cached_property
    def _specials(self) -> pa.Array:
        return values.from_json(self.specials, self.field.type)

    @cached_property
    def _spelled_out(self) -> tuple[Flags, pa.Array]:
        """Which pieces decode to a stored value instead of a float, and each piece's value."""
        stored = self.long_values | dict(enumerate(self.specials, len(self.lows)))
        pieces = range(len(self.slots))
        return np.isin(pieces, list(stored)), values.from_json([stored.get(piece) for piece in pieces], self.field.type)

    @cached_property
    def scales(self) -> tuple[Floats, Floats]:
        """Each slot's centre and spread. A special value has no spread, and the nearest centre within the range."""
        middle = self.lows[len(self.lows) // 2]
        specials = np.nan_to_num(values.to_numbers(self._specials), nan=middle).clip(self.lows[0], self.highs[-1])
        return np.r_[self.centres, self._scaled(specials)], np.r_[self.spreads, np.zeros(len(specials))]

    @cached_property
    def ordinary_range(self) -> tuple[float, float]:
        """Without a bound that lies far from all else, such as 9999-12-31."""
        lows, highs = self.lows, self.highs
        if len(lows) < 4:
            return lows[0], highs[-1]
        far = PLACEHOLDER_DISTANCE * (highs[-2] - lows[1])
        return lows[1 if lows[1] - lows[0] > far else 0], highs[-2 if highs[-1] - highs[-2] > far else -1]

    @cached_property
    def is_listed(self) -> bool:
        """Whether nearly all ordinary rows have a value that is stored as it is."""
        lows, highs = self._edges
        return bool(np.average(lows == highs, weights=self.shares[: len(lows)]) >= LISTED)

    @property
    def has_nulls(self) -> bool:
        return None in self.specials[-1:]

    def _without_null_value(self) -> dict[str, Any]:
        return {"specials": self.specials[:-1]}

    @property
    def ranked(self) -> Flags:
        return np.arange(self.width) < len(self.centres)

    @property
    def bands(self) -> Ints:
        return self.quantile_bands(QUANTILE_BANDS)

    def quantile_bands(self, count: int) -> Ints:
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
        return self.place(pieces, self._fractions(pieces, numbers, rng.random(len(array))))

    def decode(self, codes: Codes, span: RowSpan) -> pa.Array:
        pieces, fractions = self.locate(codes)
        numbers = self._numbers(pieces, fractions)
        plain = numbers_to_plain(numbers, self.grain, self._specials.type)
        if self.grain and pa.types.is_integer(plain.type):
            lows, highs = self._edges
            is_inside = (lows < highs).take(pieces, mode="clip") & (numbers > lows[0]) & (numbers < highs[-1])
            plain = with_last_digits(plain, numbers, is_inside, self.grain, fractions)
        return self._typed(pieces, plain)

    def nearest(self, numbers: Floats) -> pa.Array:
        """The closest values in range and on the grain, and among the listed ones if the column has hardly others."""
        lows, highs = self._edges
        numbers = (numbers - self.origin).clip(*self.ordinary_range)
        pieces = nearest_bin(lows, highs, numbers) if self.is_listed else None
        if pieces is not None:
            numbers = numbers.clip(lows[pieces], highs[pieces])
        return self._typed(pieces, numbers_to_plain(numbers, self.grain, self._specials.type))

    def measure(self, array: pa.Array) -> Floats:
        """On the scale of the bins."""
        return values.to_numbers(self._plain(array))

    def spell(self, numbers: Floats) -> pa.Array:
        """The inverse of `measure`, to the nearest grain."""
        return self._typed(None, numbers_to_plain(numbers, self.grain, self._specials.type))

    def admits(self, array: pa.Array) -> Flags:
        """Which values are null, special or within the bounds."""
        bounds = np.array([self.lows[0], self.highs[-1]])
        bounds = np.r_[bounds, self.measure(self.spell(bounds))]  # a narrow type rounds them
        numbers, is_special = self.measure(array), pc.is_in(self._plain(array), self._specials)
        is_apart = pc.or_(is_special, array.is_null()).to_numpy(zero_copy_only=False)
        return is_apart | ((numbers >= bounds.min()) & (numbers <= bounds.max()))

    def ordinary(self, array: pa.Array) -> Flags:
        plain = self._plain(array)
        numbers, (low, high) = values.to_numbers(plain), self.ordinary_range
        is_special = pc.is_in(plain, self._specials).to_numpy(zero_copy_only=False)
        return (numbers >= low) & (numbers <= high) & ~is_special

    def to_alpha(self, codes: Codes) -> Floats:
        centres, spreads = (scale[codes.slots] for scale in self.scales)
        offsets = self._scaled(self._numbers(*self.locate(codes))) - centres
        alphas = np.divide(offsets, spreads, out=np.zeros(len(offsets)), where=spreads > 0)
        return alphas.clip(-ALPHA_LIMIT, ALPHA_LIMIT)

    def from_alpha(self, slots: Ints, alphas: Floats) -> Codes:
        centres, spreads = self.scales
        scaled = centres[slots] + alphas * spreads[slots]
        numbers = self.logarithm.undo(scaled) if self.logarithm else scaled
        special = slots - len(self.centres)
        pieces = np.where(special >= 0, len(self.lows) + special, nearest_bin(*self._edges, numbers))
        return self.place(pieces, self._fractions(pieces, numbers, np.full(len(pieces), 0.5)))

    def describe(self) -> str:
        specials = sum(special is not None for special in self.specials)
        notes = {
            "single peak" if self.single_peak else f"{len(self.centres)} mode{'s' * (len(self.centres) > 1)}": True,
            "long tail": self.logarithm,
            f"{specials} special value{'s' * (specials > 1)}": specials,
            "nulls": None in self.specials,
        }
        return ", ".join([self.kind, *(note for note, holds in notes.items() if holds)])

    def _plain(self, array: pa.Array) -> pa.Array:
        plain = values.to_plain(array)
        if not self.origin:
            return plain
        origin = pa.scalar(self.origin, plain.type)
        return pc.subtract(pc.max_element_wise(plain, origin, skip_nulls=False), origin)

    def _typed(self, pieces: Ints | None, plain: pa.Array) -> pa.Array:
        if pieces is not None and (self.specials or self.long_values):
            is_stored, stored = self._spelled_out
            plain = pc.if_else(is_stored[pieces], stored.take(pieces), plain)
        return values.from_plain(
            pc.add(plain, pa.scalar(self.origin, plain.type)) if self.origin else plain, self.field.type
        )

    def _pieces_and_numbers(self, array: pa.Array) -> tuple[Ints, Floats]:
        plain = self._plain(array)
        special, numbers = pc.index_in(plain, self._specials).fill_null(-1).to_numpy(), self._finite(plain)
        return np.where(special >= 0, len(self.lows) + special, nearest_bin(*self._edges, numbers)), numbers

    def _scaled(self, numbers: Floats) -> Floats:
        return self.logarithm.apply(numbers) if self.logarithm else numbers

    def _finite(self, plain: pa.Array) -> Floats:
        """A NaN or an infinity that is too rare to be special counts as an ordinary number."""
        numbers = np.nan_to_num(values.to_numbers(plain), nan=self.lows[len(self.lows) // 2])
        return numbers.clip(self.lows[0], self.highs[-1])

    def _fractions(self, pieces: Ints, numbers: Floats, where_exact: Floats) -> Floats:
        lows, highs = (edge.take(pieces, mode="clip") for edge in self._edges)
        has_width = (highs > lows) & (pieces < len(self.lows))
        return np.divide(numbers - lows, highs - lows, out=where_exact, where=has_width).clip(0, 1)

    def _numbers(self, pieces: Ints, fractions: Floats) -> Floats:
        """A special value's piece gives the highest bin's number, for the caller to replace."""
        lows, highs = (edge.take(pieces, mode="clip") for edge in self._edges)
        return np.minimum(lows + fractions * (highs - lows), highs)


def _long_values(column: ColumnRelease, bins: Bins) -> dict[int, str | None]:
    common = column.common[0]
    numbers = values.to_numbers(common)
    nearest = nearest_bin(bins.lows, bins.highs, numbers)
    has_own_bin = (bins.lows == bins.highs)[nearest] & (bins.lows[nearest] == numbers)
    decoded = numbers_to_plain(bins.lows[nearest], column.grain, common.type)
    lost = has_own_bin & pc.not_equal(decoded, common).to_numpy(zero_copy_only=False)
    return dict(zip(nearest[lost].tolist(), values.to_json(common.filter(lost)), strict=True))


def _min_max(bins: Bins) -> tuple[Ints, Floats, Floats]:
    low, high = bins.lows[:1] / 2, bins.highs[-1:] / 2
    return np.zeros(len(bins.counts), int), low + high, (high - low) / ALPHA_LIMIT


def _by_mode(bins: Bins) -> tuple[Ints, Floats, Floats]:
    modes = fit_modes(bins).heavier_than(LIGHTEST_MODE)
    used, slots = np.unique(modes.log_densities(bins.centres).argmax(axis=1), return_inverse=True)
    return slots, modes.means[used], 4 * modes.deviations[used].clip(max=np.finfo(float).max / 4)

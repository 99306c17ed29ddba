"""Chooses and fits a column's encoder, from the statistics that the privacy policy releases.

The config can override each decision. docs/reference/method.md lists them.
"""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.special import ndtr

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.columns import AnyColumn, Categorical, Fake, Key, Numeric
from synthouse.synth.columns.numeric import Logarithm
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.settings import Encoding, TableSettings
from synthouse.synth.summaries.bins import Bins
from synthouse.synth.summaries.column_summary import MAX_CATEGORIES

# Up to this many distinct numbers are categories, provided that this share of the rows holds one that may be stored.
MAX_NUMERIC_CATEGORIES = 32
MIN_CATEGORY_COVER = 0.98
MAX_REQUESTED_ONE_HOT = 10_000  # the most categories that a column may have when one-hot encoding is requested
MIN_PEAK_VALUES = 8  # with fewer distinct numbers, categories are never modelled as a single peak
LONG_TAIL_SKEW = 2.0  # a column with more skewness than this may have a long tail
MAX_PEAK_DISTANCE = 0.025  # how far a single peak's distribution function may lie from a Gaussian's


def decide(column: ColumnRelease, settings: TableSettings) -> AnyColumn:
    """Return the fitted encoder for a column of the source. Raise `InputError` if no encoder can serve it."""
    field = column.field
    config = settings.column(field.name)
    if field.name in settings.parent_keys:  # its values come from the parent, so not even their format is needed
        return Key(kind="surrogate", **Key.common_fields(column))
    if config.kind == "constant":
        return Categorical.fit(column).only_commonest()
    detected = None if field.name in settings.keeps_real_values else column.detect_kind(config)
    if detected and not config.public:
        return Fake.fit(column, detected, settings.locale) if detected.provider else Key.fit(column, detected)
    # Identifiers that are declared public are categories even if they are numbers, since no code lies between two.
    must_be_categorical = config.asks_for_categories or field.name in settings.forced_categorical or detected
    if values.is_number(field.type) and not must_be_categorical and (numeric := _fit_numeric(column, settings)):
        return numeric
    if column.has_lost_values:
        raise InputError(f"Column {field.name!r} has over {MAX_CATEGORIES:,} categories, too many to keep them all.")
    if not (column.cover or column.nulls or must_be_categorical or field.name in settings.keeps_real_values):
        return Categorical.stand_in(field)
    if field.name in settings.strata_columns:
        return Categorical.fit(column)
    pool_below = column.policy.min_rows_to_learn(column.rows, settings)
    categorical = Categorical.fit(column, _encoding(field.name, settings), pool_below)
    if categorical.width > MAX_REQUESTED_ONE_HOT:
        raise InputError(
            f"Column {field.name!r} has {categorical.width:,} categories, and one-hot encoding takes up to "
            f"{MAX_REQUESTED_ONE_HOT:,}. Give it encoding: uniform."
        )
    return categorical


def decide_helper(column: ColumnRelease, settings: TableSettings) -> AnyColumn | None:
    """Return the fitted encoder for a rule's numeric helper column, or None if none of its values may be stored."""
    if numeric := _fit_numeric(column, settings):
        return numeric
    return Categorical.fit(column) if column.cover else None


def _encoding(name: str, settings: TableSettings) -> Encoding:
    """Return the encoding of a categorical column: its own setting, or else the table's."""
    # CTAB-GAN's classifier predicts the label's slot, so a table-wide uniform encoding does not apply to the label.
    encoding = settings.column(name).encoding or ("auto" if name == settings.label else settings.encoding)
    return "onehot" if encoding == "auto" and settings.model.paper else encoding


def _fit_numeric(column: ColumnRelease, settings: TableSettings) -> Numeric | None:
    """Return a numeric encoder, or None if the column is better modelled as categories."""
    field, model = column.field, settings.model
    config = settings.column(field.name)
    is_shiftable = pa.types.is_integer(field.type) and config.special_values is None
    column, origin = column.from_origin() if is_shiftable else (column, 0)
    if not column.has_bins:
        return None

    has_few_values = column.distinct <= (1 if values.is_time(field.type) else MAX_NUMERIC_CATEGORIES)
    if has_few_values and column.cover >= MIN_CATEGORY_COVER and not (config.asks_for_numbers or _has_tail(column)):
        # These numbers are categories, unless they form one peak, as ratings do, and may be min-max scaled.
        bins = column.bins() if column.distinct >= MIN_PEAK_VALUES else None
        is_peak = bins is not None and _is_single_peak(bins)
        stays_category = field.name in (settings.label, *settings.strata_columns) or settings.encoding != "auto"
        if stays_category or not (is_peak and model.uses(model.speedups.min_max_categories)):
            return None
        min_max = True
    else:
        min_max = model.uses(model.speedups.min_max_peaks)

    specials = _special_values(column, settings)
    if (bins := column.bins(without=specials[0])) is None:
        return None
    long_tail = _is_long_tailed(bins) if config.long_tail is None else config.long_tail
    single_peak = config.single_peak
    if single_peak is None:
        single_peak = min_max and _is_single_peak(Logarithm.fit(bins).of_bins(bins) if long_tail else bins)
    return Numeric.fit(column, bins, specials, long_tail=long_tail, single_peak=single_peak).replace(origin=origin)


def _has_tail(column: ColumnRelease) -> bool:
    """Return whether a few common numbers stand beside many more rare ones, as zero does beside occasional refunds."""
    common = column.common[0]
    return column.distinct > 3 * len(common) and column.bins(without=common) is not None


def _special_values(column: ColumnRelease, settings: TableSettings) -> tuple[pa.Array, Ints]:
    """Return the values that get a slot of their own, such as a spike at 0, NaN and infinity, and their counts."""
    field = column.field
    config = settings.column(field.name)
    found, counts = column.common
    numbers = values.to_numbers(found)
    if config.special_values is not None:
        chosen = np.zeros(len(found), bool)
        for text in config.special_values:
            with suppress(pa.ArrowInvalid):  # a placeholder of a column that is stored as text, which keeps its rate
                named = values.to_plain(pa.array([text]).cast(field.type))
                chosen |= pc.is_in(found, named).to_numpy(zero_copy_only=False)
    elif config.kind == "continuous":
        chosen = np.zeros(len(found), bool)
    else:
        chosen = np.isin(numbers, column.spikes())
    chosen |= ~np.isfinite(numbers)
    if config.kind == "mixed" and not (chosen.any() or column.nulls or config.special_values):
        raise InputError(f"Column {field.name!r} has kind: mixed, but no value stands out. List its special_values.")
    return found.filter(chosen), counts[chosen]


def _skew(bins: Bins) -> float:
    return float(np.average(bins.standardised()[0].centres ** 3, weights=bins.counts))


def _is_long_tailed(bins: Bins) -> bool:
    """Return whether the numbers are strongly skewed to the right, and their logarithms less so."""
    return _skew(bins) > LONG_TAIL_SKEW and abs(_skew(Logarithm.fit(bins).of_bins(bins))) < _skew(bins)


def _is_single_peak(bins: Bins) -> bool:
    """Return whether the distribution function stays close to that of a Gaussian with the same mean and variance."""
    below = (bins.counts.cumsum() - bins.counts / 2) / bins.counts.sum()
    return bool(np.abs(below - ndtr(bins.standardised()[0].centres)).max() < MAX_PEAK_DISTANCE)

"""Which kind of column the released figures call for. Settings override each decision."""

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

FEW_NUMBERS = 32  # up to this many distinct numbers are categories...
CATEGORY_COVER = 0.98  # ...if this share of rows holds one that may be stored
WIDEST_ASKED_ONE_HOT = 10_000
FEWEST_LEVELS_OF_A_PEAK = 8
LONG_TAIL_SKEW = 2.0
PEAK_DISTANCE = 0.025  # the widest gap to a Gaussian's distribution function


def decide(column: ColumnRelease, settings: TableSettings) -> AnyColumn:
    field, asked = column.field, settings.column(column.field.name)
    if asked.kind == "constant":
        return Categorical.fit(column).only_commonest()
    reading = None if field.name in settings.keeps_real_values else column.detect_kind(asked)
    if reading and not asked.public:
        return Fake.fit(column, reading, settings.locale) if reading.provider else Key.fit(column, reading)
    # Public codes are categories even if they are numbers: no code lies between two others.
    is_listed = asked.asks_for_categories or field.name in settings.forced_categorical or reading
    if values.is_number(field.type) and not is_listed and (numeric := _as_numbers(column, settings)):
        return numeric
    if column.has_lost_values:
        raise InputError(f"Column {field.name!r} has over {MAX_CATEGORIES:,} categories, too many to keep them all.")
    if field.name in settings.strata_columns:
        return Categorical.fit(column)
    plan = Categorical.fit(
        column, _encoding(field.name, settings), column.policy.fewest_to_learn(column.rows, settings)
    )
    if plan.width > WIDEST_ASKED_ONE_HOT:
        raise InputError(
            f"Column {field.name!r} has {plan.width:,} categories, and one-hot encoding takes up to "
            f"{WIDEST_ASKED_ONE_HOT:,}. Give it encoding: uniform."
        )
    return plan


def decide_measure(column: ColumnRelease, settings: TableSettings) -> AnyColumn | None:
    """For a rule's helper. None if too few hold any value of it."""
    return _as_numbers(column, settings) or (Categorical.fit(column) if column.cover else None)


def _encoding(name: str, settings: TableSettings) -> Encoding:
    # The classifier predicts slots, so a table-wide uniform encoding spares the label.
    encoding = settings.column(name).encoding or ("auto" if name == settings.label else settings.encoding)
    return "onehot" if encoding == "auto" and settings.model.paper else encoding


def _as_numbers(column: ColumnRelease, settings: TableSettings) -> Numeric | None:
    """None if the column is better taken as categories."""
    field, asked, model = column.field, settings.column(column.field.name), settings.model
    is_shiftable = pa.types.is_integer(field.type) and asked.special_values is None
    column, origin = column.from_origin() if is_shiftable else (column, 0)
    if not column.has_bins:
        return None

    few = column.distinct <= (1 if values.is_time(field.type) else FEW_NUMBERS)
    if few and column.cover >= CATEGORY_COVER and not asked.asks_for_numbers:
        bins = column.bins() if column.distinct >= FEWEST_LEVELS_OF_A_PEAK else None
        is_scale = bins is not None and _is_single_peak(bins)
        stays_category = field.name in (settings.label, *settings.strata_columns) or settings.encoding != "auto"
        if stays_category or not (is_scale and model.uses(model.speedups.min_max_categories)):
            return None
        min_max = True
    else:
        min_max = model.uses(model.speedups.min_max_peaks)

    specials = _specials(column, settings)
    if (bins := column.bins(without=specials[0])) is None:
        return None
    long_tail = _is_long_tailed(bins) if asked.long_tail is None else asked.long_tail
    single_peak = asked.single_peak
    if single_peak is None:
        single_peak = min_max and _is_single_peak(Logarithm.fit(bins).of_bins(bins) if long_tail else bins)
    return Numeric.fit(column, bins, specials, long_tail=long_tail, single_peak=single_peak).replace(origin=origin)


def _specials(column: ColumnRelease, settings: TableSettings) -> tuple[pa.Array, Ints]:
    field, asked, (found, counts) = column.field, settings.column(column.field.name), column.common
    numbers = values.to_numbers(found)
    if asked.special_values is not None:
        named = values.to_plain(pa.array(asked.special_values, pa.string()).cast(field.type))
        chosen = pc.is_in(found, named).to_numpy(zero_copy_only=False)
    elif asked.kind == "continuous":
        chosen = np.zeros(len(found), bool)
    else:
        chosen = np.isin(numbers, column.spikes())
    chosen |= ~np.isfinite(numbers)
    if asked.kind == "mixed" and not (chosen.any() or column.nulls or asked.special_values):
        raise InputError(f"Column {field.name!r} has kind: mixed, but no value stands out. List its special_values.")
    return found.filter(chosen), counts[chosen]


def _skew(bins: Bins) -> float:
    return float(np.average(bins.standardised()[0].centres ** 3, weights=bins.counts))


def _is_long_tailed(bins: Bins) -> bool:
    return _skew(bins) > LONG_TAIL_SKEW and abs(_skew(Logarithm.fit(bins).of_bins(bins))) < _skew(bins)


def _is_single_peak(bins: Bins) -> bool:
    below = (bins.counts.cumsum() - bins.counts / 2) / bins.counts.sum()
    return bool(np.abs(below - ndtr(bins.standardised()[0].centres)).max() < PEAK_DISTANCE)

"""Which kind of column a summary calls for. Settings override each decision."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import ndtr

from synthouse.synth import values
from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.bins import Bins, Points
from synthouse.synth.columns import AnyColumn, Categorical, Fake, Key, Numeric
from synthouse.synth.columns.numeric import Logarithm
from synthouse.synth.columns.recognise import Reading, recognise
from synthouse.synth.errors import InputError
from synthouse.synth.settings import Encoding, TableSettings
from synthouse.synth.summaries import MAX_CATEGORIES, ColumnSummary

FEW_NUMBERS = 32  # up to this many distinct numbers are categories...
CATEGORY_COVER = 0.98  # ...if this share of rows holds one that may be stored
WIDEST_ASKED_ONE_HOT = 10_000
FEWEST_LEVELS_OF_A_PEAK = 8
SPECIAL_SHARE = 0.02
SPECIAL_PROMINENCE = 4  # times the count of a typical neighbour
MAX_SPECIALS = 10
LONG_TAIL_SKEW = 2.0
PEAK_DISTANCE = 0.025  # the widest gap to a Gaussian's distribution function


def decide(field: pa.Field, summary: ColumnSummary, settings: TableSettings) -> AnyColumn:
    asked, min_count = settings.column(field.name), settings.min_count_of(field.name)
    if asked.kind == "constant":
        return Categorical.fit(field, summary, min_count).only_commonest()
    reading = None if field.name in settings.fixed else read(field, summary, settings)
    if reading and not asked.public:
        if reading.provider:
            return Fake.fit(field, summary, reading)
        return Key.fit(field, summary, reading, min_count)
    # Public codes are categories even if they are numbers: no code lies between two others.
    is_listed = asked.asks_for_categories or field.name in settings.listed or reading
    if values.is_number(field.type) and not is_listed and (numeric := _as_numbers(field, summary, settings)):
        return numeric
    if min_count == 1 and not summary.frequent.exact:
        raise InputError(f"Column {field.name!r} has over {MAX_CATEGORIES:,} categories, too many to keep them all.")
    if field.name in settings.given:
        plan = Categorical.fit(field, summary, min_count)
    else:
        plan = Categorical.fit(
            field, summary, min_count, _encoding(field.name, settings), scarce(summary.rows, settings)
        )
    if plan.width > WIDEST_ASKED_ONE_HOT and field.name not in settings.given:
        raise InputError(
            f"Column {field.name!r} has {plan.width:,} categories, and one-hot encoding takes up to "
            f"{WIDEST_ASKED_ONE_HOT:,}. Give it encoding: uniform."
        )
    return plan


def decide_measure(name: str, summary: ColumnSummary, settings: TableSettings) -> AnyColumn | None:
    """For a rule's helper. None if too few hold any value of it."""
    field = pa.field(name, summary.frequent.values.type)
    numeric = _as_numbers(field, summary, settings)
    return numeric or (
        Categorical.fit(field, summary, settings.min_count) if summary.cover(settings.min_count) else None
    )


def read(field: pa.Field, summary: ColumnSummary, settings: TableSettings) -> Reading | None:
    """What the column holds, if it is nothing whose values may be reproduced."""
    asked = settings.column(field.name)
    if asked.asks_for_categories or asked.asks_for_numbers:
        return None
    if asked.provider or asked.kind in ("key", "surrogate"):
        return Reading("declared", asked.provider, repeats=asked.kind != "key")
    found = recognise(field, summary, settings.min_count)
    if asked.kind == "fake":
        return Reading("declared", (found and found.provider) or "text")
    if field.name == settings.privacy.subject:
        return Reading("declared", found and found.provider)
    return found


def scarce(rows: int, settings: TableSettings) -> float:
    """Below how many of the table's rows the sample holds a value too seldom to learn from."""
    return 0 if settings.model.paper else settings.min_count * rows / settings.sample.rows


def _encoding(name: str, settings: TableSettings) -> Encoding:
    # The classifier predicts slots, so a table-wide uniform encoding spares the label.
    encoding = settings.column(name).encoding or ("auto" if name == settings.label else settings.encoding)
    return "onehot" if encoding == "auto" and settings.model.paper else encoding


def _as_numbers(field: pa.Field, summary: ColumnSummary, settings: TableSettings) -> Numeric | None:
    """None if the column is better taken as categories."""
    asked, model, min_count = settings.column(field.name), settings.model, settings.min_count_of(field.name)
    is_shiftable = pa.types.is_integer(field.type) and asked.special_values is None
    summary, origin = summary.from_origin() if is_shiftable else (summary, 0)
    points = Points.of(summary, min_count)
    if points.holders < min_count:
        return None

    few = summary.distinct <= (1 if values.is_time(field.type) else FEW_NUMBERS)
    if few and summary.cover(min_count) >= CATEGORY_COVER and not asked.asks_for_numbers:
        bins = Bins.of(points, summary.grain, min_count)
        is_scale = summary.distinct >= FEWEST_LEVELS_OF_A_PEAK and _is_single_peak(bins)
        stays_category = field.name in (settings.label, *settings.given) or settings.encoding != "auto"
        if stays_category or not (is_scale and model.uses(model.speedups.min_max_categories)):
            return None
        min_max = True
    else:
        min_max = model.uses(model.speedups.min_max_peaks)

    specials = _specials(field, summary, points, settings)
    ordinary = points.without(values.to_numbers(specials[0]))
    if ordinary.holders < min_count:
        return None
    bins = Bins.of(ordinary, summary.grain, min_count)
    long_tail = _is_long_tailed(bins) if asked.long_tail is None else asked.long_tail
    single_peak = asked.single_peak
    if single_peak is None:
        single_peak = min_max and _is_single_peak(Logarithm.fit(bins).of_bins(bins) if long_tail else bins)
    return Numeric.fit(
        field, summary, bins, specials, min_count=min_count, long_tail=long_tail, single_peak=single_peak
    ).changed(origin=origin)


def _specials(
    field: pa.Field, summary: ColumnSummary, points: Points, settings: TableSettings
) -> tuple[pa.Array, Ints]:
    asked = settings.column(field.name)
    found, counts = summary.held_by(settings.min_count_of(field.name))
    numbers = values.to_numbers(found)
    if asked.special_values is not None:
        named = values.to_plain(pa.array(asked.special_values, pa.string()).cast(field.type))
        chosen = pc.is_in(found, named).to_numpy(zero_copy_only=False)
    elif asked.kind == "continuous":
        chosen = np.zeros(len(found), bool)
    else:
        chosen = np.isin(numbers, _spikes(points))
    chosen |= ~np.isfinite(numbers)
    if asked.kind == "mixed" and not (chosen.any() or summary.nulls or asked.special_values):
        raise InputError(f"Column {field.name!r} has kind: mixed, but no value stands out. List its special_values.")
    return found.filter(chosen), counts[chosen]


def _spikes(points: Points) -> Floats:
    """The commonest values that tower over their neighbours."""
    windows = sliding_window_view(np.pad(points.counts, 3, mode="reflect"), 7)
    typical = np.median(np.delete(windows, 3, axis=1), axis=1)
    least = np.maximum(SPECIAL_SHARE * points.counts.sum(), SPECIAL_PROMINENCE * typical + 3 * np.sqrt(typical))
    spikes = np.flatnonzero(points.exact & (points.counts >= least))
    return points.numbers[spikes[np.argsort(-points.counts[spikes], kind="stable")[:MAX_SPECIALS]]]


def _skew(bins: Bins) -> float:
    return float(np.average(bins.standardised()[0].centres ** 3, weights=bins.counts))


def _is_long_tailed(bins: Bins) -> bool:
    return _skew(bins) > LONG_TAIL_SKEW and abs(_skew(Logarithm.fit(bins).of_bins(bins))) < _skew(bins)


def _is_single_peak(bins: Bins) -> bool:
    below = (bins.counts.cumsum() - bins.counts / 2) / bins.counts.sum()
    return bool(np.abs(below - ndtr(bins.standardised()[0].centres)).max() < PEAK_DISTANCE)

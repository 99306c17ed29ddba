"""A column's shares, for drawing. Labels and real shares come from the profile, so no bar stands for one person."""

import math

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.audit.metrics.encoded_table import MOST_CODES, Axis
from synthouse.synth.audit.metrics.results import Chart
from synthouse.synth.columns import Categorical, Numeric
from synthouse.synth.columns.base import RowSpan

MOST_BARS = 7
BINS = 30
TAIL = 0.005  # of the rows on each side, which join the last bin
POINTS = 20_000


def column_charts(axis: Axis, numbers: Floats, codes: Ints) -> tuple[Chart | None, Chart]:
    """A histogram if it has a range, and bars for its single values."""
    plan = axis.plan
    if isinstance(plan, Categorical):
        shown = axis.by_frequency[:MOST_BARS]
        made = np.bincount(codes, minlength=MOST_CODES)[: len(shown)] / len(codes)
        return None, _bars(_labels(plan.typed.take(shown)), np.array(plan.shares)[shown], made, "all others")

    real = axis.read(_typical(plan))[0]
    specials = np.array([number for number in plan.numbers[len(plan.lows) :] if np.isfinite(number)])
    labels = [*_labels(plan.spell(specials)), "null"]
    shares = ([*(np.mean(of == each) for each in specials), np.isnan(of).mean()] for of in (real, numbers))
    bars = [bar for bar in zip(labels, *shares, strict=True) if bar[1] or bar[2]]
    chart = Chart(labels=[bar[0] for bar in bars], real=[bar[1] for bar in bars], synthetic=[bar[2] for bar in bars])
    real, ordinary = (of[~np.isnan(of) & ~np.isin(of, specials)] for of in (real, numbers))
    return _histogram(plan, real, ordinary, len(numbers)) if len(real) else None, chart


def _bars(labels: list[str], real: Floats, made: Floats, rest: str) -> Chart:
    if min(real.sum(), made.sum()) < 1 - 1e-9:
        labels, real, made = [*labels, rest], np.r_[real, max(0, 1 - real.sum())], np.r_[made, max(0, 1 - made.sum())]
    return Chart(labels=labels, real=real.tolist(), synthetic=made.tolist())


def _typical(plan: Numeric) -> pa.Array:
    """Values at even steps through the profile's distribution."""
    ends, points = np.cumsum(plan.shares), (np.arange(POINTS) + 0.5) / POINTS
    pieces = np.searchsorted(ends, points).clip(max=len(ends) - 1)
    fractions = 1 - (ends[pieces] - points) / np.array(plan.shares)[pieces]
    return plan.decode(plan.place(pieces, fractions), RowSpan(np.arange(POINTS), POINTS, 0))


def _histogram(plan: Numeric, real: Floats, made: Floats, rows: int) -> Chart:
    low, high = np.quantile(real, [TAIL, 1 - TAIL], method="nearest")
    width = high / BINS - low / BINS
    if plan.grain:  # a bin holds a whole number of grains, or the bars would be a comb
        width = math.ceil(width / plan.grain.size + 1e-9) * plan.grain.size
    bins = min(BINS, int(high / width - low / width + 1e-9) + 1) if width else 1

    def shares(numbers: Floats, total: int) -> list[float]:
        places = (numbers.clip(low, high) / (width or 1) - low / (width or 1) + 1e-9).astype(int).clip(0, bins - 1)
        return (np.bincount(places, minlength=bins) / total).tolist()

    labels = _labels(plan.spell(np.array([low, high])))
    return Chart(labels=labels, real=shares(real, POINTS), synthetic=shares(made, rows))


def _labels(array: pa.Array) -> list[str]:
    type = values.value_type(array.type)
    if pa.types.is_floating(type):
        return ["null" if number is None else f"{number:,.6g}" for number in values.to_plain(array).to_pylist()]
    texts = array.cast(type).cast(pa.string()).to_pylist()
    return ["null" if text is None else text[:16] if pa.types.is_timestamp(type) else text for text in texts]

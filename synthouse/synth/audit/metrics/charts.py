"""Computes each column's charts for the report.

The labels and the real shares come from the profile and not from real rows, so no bar stands for one person.
"""

import math

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.audit.metrics.encoded_table import MAX_CODES, Axis
from synthouse.synth.audit.metrics.results import Chart
from synthouse.synth.columns import Categorical, Numeric
from synthouse.synth.columns.base import RowSpan

MAX_BARS = 7
BINS = 30
TAIL = 0.005  # the share of rows at each end that is counted in the outermost bin
POINTS = 20_000  # how many values stand for the profile's distribution


def column_charts(axis: Axis, numbers: Floats, codes: Ints) -> tuple[Chart | None, Chart]:
    """Return a column's histogram, or None if it has no range of numbers, and the bars for its single values.

    `numbers` and `codes` are the synthetic rows, as `Axis.read` returns them. The single values of a numeric column are
    its special values and null.
    """
    encoder = axis.encoder
    if isinstance(encoder, Categorical):
        shown = axis.by_frequency[:MAX_BARS]
        synthetic = np.bincount(codes, minlength=MAX_CODES)[: len(shown)] / len(codes)
        return None, _bars(
            labels_of(encoder.typed.take(shown)), np.array(encoder.shares)[shown], synthetic, "all others"
        )

    real = axis.read(_typical(encoder))[0]
    specials = np.array([number for number in encoder.numbers[len(encoder.lows) :] if np.isfinite(number)])
    labels = [*labels_of(encoder.from_numbers(specials)), "null"]
    shares = ([*(np.mean(side == each) for each in specials), np.isnan(side).mean()] for side in (real, numbers))
    bars = [bar for bar in zip(labels, *shares, strict=True) if bar[1] or bar[2]]
    chart = Chart(labels=[bar[0] for bar in bars], real=[bar[1] for bar in bars], synthetic=[bar[2] for bar in bars])
    real, ordinary = (side[~np.isnan(side) & ~np.isin(side, specials)] for side in (real, numbers))
    return _histogram(encoder, real, ordinary, len(numbers)) if len(real) else None, chart


def _bars(labels: list[str], real: Floats, synthetic: Floats, rest: str) -> Chart:
    """Return a bar chart, with one more bar named `rest` if the shares add up to less than 1."""
    if min(real.sum(), synthetic.sum()) < 1 - 1e-9:
        labels = [*labels, rest]
        real = np.r_[real, max(0, 1 - real.sum())]
        synthetic = np.r_[synthetic, max(0, 1 - synthetic.sum())]
    return Chart(labels=labels, real=real.tolist(), synthetic=synthetic.tolist())


def _typical(encoder: Numeric) -> pa.Array:
    """Return values at evenly spaced quantiles of the profile's distribution."""
    ends, points = np.cumsum(encoder.shares), (np.arange(POINTS) + 0.5) / POINTS
    pieces = np.searchsorted(ends, points).clip(max=len(ends) - 1)
    fractions = 1 - (ends[pieces] - points) / np.array(encoder.shares)[pieces]
    return encoder.decode(encoder.to_codes(pieces, fractions), RowSpan(np.arange(POINTS), POINTS, 0))


def _histogram(encoder: Numeric, real: Floats, synthetic: Floats, rows: int) -> Chart:
    """Return the histogram of the ordinary numbers. `rows` counts all synthetic rows, ordinary or not."""
    low, high = np.quantile(real, [TAIL, 1 - TAIL], method="nearest")
    width = high / BINS - low / BINS
    if encoder.grain:  # each bin must hold equally many possible values, or the bars would be uneven
        width = math.ceil(width / encoder.grain.size + 1e-9) * encoder.grain.size
    bins = min(BINS, int(high / width - low / width + 1e-9) + 1) if width else 1

    def shares(numbers: Floats, total: int) -> list[float]:
        positions = (numbers.clip(low, high) / (width or 1) - low / (width or 1) + 1e-9).astype(int).clip(0, bins - 1)
        return (np.bincount(positions, minlength=bins) / total).tolist()

    labels = labels_of(encoder.from_numbers(np.array([low, high])))
    return Chart(labels=labels, real=shares(real, POINTS), synthetic=shares(synthetic, rows))


def labels_of(array: pa.Array) -> list[str]:
    type = values.value_type(array.type)
    if pa.types.is_floating(type):
        return ["null" if number is None else f"{number:,.6g}" for number in values.to_plain(array).to_pylist()]
    texts = array.cast(type).cast(pa.string()).to_pylist()
    length = 16 if pa.types.is_timestamp(type) else None  # a timestamp is shown to the minute
    return ["null" if text is None else text[:length] for text in texts]

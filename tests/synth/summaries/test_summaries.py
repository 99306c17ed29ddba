from functools import reduce

import numpy as np
import pyarrow as pa
import pytest

from synthouse.synth.privacy.policy import NO_PROTECTION
from synthouse.synth.summaries.column_summary import MAX_CELLS, MAX_FREQUENT_NUMBERS, ColumnSummary
from synthouse.synth.summaries.grain import Grain
from tests.tables import released


def in_parts(numbers, parts):
    return reduce(ColumnSummary.merge, (ColumnSummary.of(pa.array(part)) for part in np.array_split(numbers, parts)))


def test_small_columns_are_counted_exactly():
    summary = ColumnSummary.of(pa.array(["b", None, "a"])).merge(ColumnSummary.of(pa.array(["b", "c", None, "b"])))
    found, counts = released(summary, pa.string(), NO_PROTECTION).common
    assert (summary.rows, summary.nulls, summary.distinct) == (7, 2, 3)
    assert dict(zip(found.to_pylist(), counts, strict=True)) == {"a": 1, "b": 3, "c": 1}


def test_a_histogram_does_not_depend_on_how_rows_are_split():
    numbers = np.random.default_rng(0).standard_cauchy(200_000)
    whole, merged = in_parts(numbers, 1).histogram, in_parts(np.sort(numbers), 7).histogram
    assert np.array_equal(whole.cells, merged.cells)
    assert np.array_equal(whole.counts, merged.counts)


@pytest.mark.parametrize("offset", [0, 1.7e9])
def test_summaries_stay_bounded_and_accurate(offset):
    rng = np.random.default_rng(1)
    numbers = np.where(rng.random(400_000) < 0.1, -999, offset + rng.normal(size=400_000))
    summary = in_parts(numbers, 8)
    histogram = summary.histogram
    assert len(histogram.cells) <= MAX_CELLS
    assert len(summary.frequent.counts) <= MAX_FREQUENT_NUMBERS
    assert summary.distinct == pytest.approx(len(np.unique(numbers)), rel=0.05)
    found, counts = released(summary, pa.float64()).common_with_rows(1000)
    assert found.to_pylist() == [-999]
    assert 0 <= (numbers == -999).sum() - counts[0] <= len(numbers) / MAX_FREQUENT_NUMBERS
    for level in 0.2, 0.5, 0.99:
        quantile = histogram.centres()[np.searchsorted(histogram.counts.cumsum(), level * len(numbers))]
        assert quantile == pytest.approx(np.quantile(numbers, level), abs=0.01)


def test_zeros_and_nans_are_one_value_each():
    assert ColumnSummary.of(pa.array([0.0, -0.0, np.nan, -np.nan])).distinct == 2


@pytest.mark.parametrize(
    ("parts", "grain"),
    [
        ([[3600, 7200], [-1800]], Grain(step=1800)),
        ([[1.0, 2.0], [0.25, np.nan]], Grain(step=25, decimals=2)),
        ([np.float32([19.99, 0.07])], Grain(step=1, decimals=2)),
        ([[1.0], [np.pi]], None),
    ],
)
def test_grain(parts, grain):
    assert reduce(ColumnSummary.merge, (ColumnSummary.of(pa.array(part)) for part in parts)).grain == grain

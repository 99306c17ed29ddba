"""What counts as drift. tests/services/test_drift_rates.py counts how often it is right."""

import numpy as np
import pyarrow as pa
import pytest

from synthouse.synth.audit.drift import DriftSettings, find_drift
from synthouse.synth.settings import TableSettings
from tests.tables import profile_of

ROWS = 20_000


def drift(before, after, ignore=(), **settings):
    if isinstance(before, list) and isinstance(before[0], str):  # so many unknown words would be made up
        settings = {"columns": {"x": {"kind": "categorical"}}} | settings
    profiles = (profile_of(pa.table({"x": column}), **settings) for column in (before, after))
    return find_drift(*profiles, TableSettings.parse(settings, ""), DriftSettings(ignore=list(ignore)))


def random(seed):
    return np.random.default_rng(seed)


def words(numbers):
    return ["".join(chr(97 + int(digit)) for digit in str(number)) for number in numbers]


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, moved: rng.normal(0.3 * moved, 1, ROWS),
        lambda rng, moved: rng.normal(0, 1 + 0.4 * moved, ROWS),
        lambda rng, moved: rng.poisson(3 + moved, ROWS),
        lambda rng, moved: np.where(rng.random(ROWS) < 0.3 + 0.1 * moved, 0, rng.lognormal(3, 1, ROWS)),
        lambda rng, moved: pa.array(rng.random(ROWS), mask=rng.random(ROWS) < 0.05 * moved),
        lambda rng, moved: rng.random(ROWS) < 0.002 + 0.013 * moved,
        lambda rng, moved: words(rng.integers(0, 1000, ROWS) + 300 * moved),
        lambda rng, moved: words(rng.zipf(1.3 + 0.3 * moved, ROWS) % 3000),
    ],
    ids=["mean", "spread", "counts", "zeros", "nulls", "rare class", "turnover", "long tail"],
)
def test_a_change_is_told_from_another_draw(draw):
    assert drift(draw(random(0), 0), draw(random(1), 0)) is None
    assert "in 'x'" in drift(draw(random(0), 0), draw(random(1), 1))


def test_a_slight_change_in_many_rows_is_none():
    assert drift(random(0).random(500_000) < 0.5, random(1).random(500_000) < 0.52) is None


def test_keys_and_ignored_columns_do_not_drift():
    assert drift(np.arange(5000), np.arange(9000, 14_000), columns={"x": {"kind": "key"}}) is None
    assert drift(["a"] * 100, ["b"] * 100, ignore=["x"]) is None


def test_the_reason_quotes_no_value():
    reason = drift(["SECRET"] * 500 + ["b"] * 500, ["SECRET"] * 900 + ["b"] * 100)
    assert "one category went from" in reason
    assert "SECRET" not in reason


def test_one_new_partition_is_enough():
    def profile(new):
        return profile_of(pa.table({"x": ["a"] * 9000 + [new] * 9, "y": [1] * 9009}), partition_by=["x"])

    settings = TableSettings(partition_by=["x"])
    assert find_drift(profile("a"), profile("b"), settings, DriftSettings()) == "'x' has other partitions"

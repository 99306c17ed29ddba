"""`conditions` on columns that the model was not told about when it was fitted."""

import numpy as np
import pandas as pd
import pytest

from synthouse import InputError, Synthesizer

ROWS = 3000


@pytest.fixture(scope="module")
def model():
    rng = np.random.default_rng(0)
    region = rng.choice(3, ROWS, p=[0.6, 0.35, 0.05])
    area, fee = rng.uniform(20, 200, ROWS).round(1), rng.gamma(4, 20, ROWS).round(2)
    rent = (area * rng.normal(10 + 10 * region, 1)).round(2)
    real = {
        "flat_id": 10**6 + np.arange(ROWS),
        "region": np.r_[["Little Snoring"], np.array(["plain", "coast", "capital"])[region][1:]],
        "area": area,
        "rent": rent,
        "fee": fee,
        "total": (rent + fee).round(2),
        "listed": (pd.Timestamp("2020") + pd.to_timedelta(rng.integers(0, 300, ROWS), "D")).strftime("%d.%m.%Y"),
        "floor": pd.array(np.where(rng.random(ROWS) < 0.2, None, rng.integers(0, 5, ROWS)), "Int64"),
        "is_luxury": rent > 3000,
    }
    return Synthesizer.fit(pd.DataFrame(real), label="is_luxury")


def test_the_other_columns_and_the_label_follow_a_category(model):
    rows = model.sample(2000, conditions={"region": "capital"})
    assert (len(rows), set(rows["region"]), rows["flat_id"].is_unique) == (2000, {"capital"}, True)
    assert (rows["rent"] / rows["area"]).median() == pytest.approx(30, abs=4)
    assert rows["is_luxury"].mean() == pytest.approx(0.55, abs=0.15)
    assert rows.equals(model.sample(2000, conditions={"region": "capital"}))


def test_a_number_is_met_exactly_and_formulas_still_hold(model):
    rows = model.sample(300, conditions={"rent": 500.25, "is_luxury": False})
    assert set(rows["rent"]) == {500.25}
    assert rows["total"].to_numpy() == pytest.approx(rows["fee"] + 500.25)
    assert rows["area"].median() == pytest.approx(45, abs=15)


def test_a_value_is_given_in_the_sources_spelling_or_as_null(model):
    rows = model.sample(50, conditions={"listed": "03.04.2020", "floor": None})
    assert (set(rows["listed"]), rows["floor"].isna().all()) == ({"03.04.2020"}, True)


@pytest.mark.parametrize(
    ("conditions", "message"),
    [
        ({"regoin": "coast"}, "no column 'regoin'.*region"),
        ({"region": "Little Snoring"}, "no value of 'region'"),
        ({"region": "nowhere"}, "no value of 'region'"),
        ({"area": 5000}, "no value of 'area'"),
        ({"area": "wide"}, "no value of 'area'"),
        ({"flat_id": 10**6}, "made up"),
        ({"rent": 500, "fee": 80, "total": 4000}, "only 0 of 1,000,000 drawn rows"),
    ],
)
def test_an_impossible_condition_is_refused(model, conditions, message):
    with pytest.raises(InputError, match=message):
        model.sample(10, conditions=conditions)

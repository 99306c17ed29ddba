import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.spatial import KDTree

from synthouse import Synthesizer
from tests.tables import QUICK, profile_of, valid

ROWS = 4000
RNG = np.random.default_rng(0)
TOWNS = RNG.uniform([-40, 140], [-25, 152], (40, 2))
POINTS = (TOWNS[RNG.integers(0, 40, ROWS)] + RNG.normal(0, 0.01, (ROWS, 2))).round(6)


def in_towns(points):
    return np.mean(KDTree(TOWNS).query(points)[0] < 0.06)


@pytest.mark.parametrize("names", [["pickupLat", "pickupLng"], ["y", "x"]])
def test_points_stay_in_their_towns(names):
    twin = valid(Synthesizer.fit(pd.DataFrame(POINTS, columns=names), model=QUICK)).sample(ROWS)
    assert in_towns(twin.to_numpy()) > 0.98
    assert len(set(KDTree(TOWNS).query(twin.to_numpy())[1])) == len(TOWNS)
    assert (twin.round(6) == twin).all(axis=None)


def test_decimals_nulls_and_placeholders_keep_their_rates():
    kind = RNG.choice(3, ROWS, p=[0.8, 0.1, 0.1])
    columns = (pa.array(each * (kind != 1), mask=kind == 2).cast(pa.decimal128(9, 6)) for each in POINTS.T)
    model = valid(Synthesizer.fit(pa.table(list(columns), ["latitude", "longitude"]), model=QUICK))
    twin = model.sample(ROWS).astype(float)
    assert (twin.isna().all(axis=1).mean(), (twin == 0).all(axis=1).mean()) == pytest.approx((0.1, 0.1), abs=0.03)
    assert in_towns(twin[twin["longitude"] > 0].to_numpy()) > 0.98


def test_a_lonely_home_is_not_given_away_however_many_rows_it_has():
    farm, people = np.array([-33.123456, 146.654321]), RNG.integers(0, 1000, ROWS)
    points = np.where(people[:, None] < 3, farm, POINTS[people])
    real = pd.DataFrame(points, columns=["lat", "lon"]).assign(customer_id=people + 5000, amount=RNG.random(ROWS))
    twin = Synthesizer.fit(real, model=QUICK).sample(20_000)
    assert KDTree(TOWNS).query(farm)[0] > 0.3
    assert np.hypot(*(twin[["lat", "lon"]] - farm).to_numpy().T).min() > 0.1
    assert twin.groupby("customer_id")["lat"].nunique().max() == 1


def test_points_that_many_rows_share_stay_exact():
    stations = pa.table(list(TOWNS[RNG.integers(0, 40, ROWS)].T), ["lat", "lon"])
    profile = profile_of(stations, rules={}, privacy={"subject": False})
    assert [rule.kind for rule in profile.rules] == ["combinations"]

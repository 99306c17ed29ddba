import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from synthouse import Synthesizer
from tests.tables import QUICK

ROWS = 600
RNG = np.random.default_rng(0)
COUNTS = RNG.poisson(3, ROWS)
DAYS = pd.Timestamp("2020-01-01") + pd.to_timedelta(RNG.integers(0, 1500, ROWS), "D")
WORDS = RNG.choice(["low", "mid", "high", None], ROWS)


def twin_of(real, tmp_path, rows=ROWS, **settings):
    Synthesizer.fit(real, model=QUICK, **settings).save(tmp_path)
    return Synthesizer.load(tmp_path).sample(rows)


@pytest.mark.parametrize("rows", [ROWS, 3])
def test_dtypes_come_back(tmp_path, rows):
    real = pd.DataFrame(
        {
            "nullable": pd.array(COUNTS, "Int16"),
            "float": pd.Series(RNG.random(ROWS), dtype="Float32").mask(COUNTS > 4),
            "boolean": pd.array(COUNTS > 2, "boolean"),
            "objects": pd.Series(COUNTS > 3, dtype=object).mask(COUNTS == 0),
            "string": pd.array(WORDS, "string"),
            "arrow string": pd.array(WORDS, "string[pyarrow]"),
            "arrow": pd.array(DAYS.date, pd.ArrowDtype(pa.date32())),
            "sparse": pd.arrays.SparseArray(np.maximum(COUNTS - 4, 0), fill_value=0),
            "zoned": DAYS.tz_localize("Europe/Berlin").as_unit("s"),
            "duration": pd.to_timedelta(COUNTS, "h"),
            "quarter": pd.Series(DAYS.to_period("Q")).mask(COUNTS == 1),
            "scale": pd.Categorical(WORDS, ["none", "low", "mid", "high"], ordered=True),
            "category": pd.Categorical(COUNTS % 3),
            "months": pd.Categorical(DAYS.to_period("Y")),
            "band": pd.cut(COUNTS, [0, 2, 5, 50, 99]),
            "interval": pd.IntervalIndex.from_arrays(COUNTS, COUNTS + 2),
            "lists": [["a", "b"][:count] for count in COUNTS],
        }
    )
    twin = twin_of(real, tmp_path, rows, rules={"find": False})
    assert twin.dtypes.to_dict() == real.dtypes.to_dict()
    assert all(isinstance(each, list) for each in twin["lists"])
    if rows == ROWS:
        assert twin.isna().mean().to_dict() == pytest.approx(real.isna().mean().to_dict(), abs=0.06)


@pytest.mark.parametrize(
    "labels", [[0, 1], ["a", 7], [0.5, 1.5], pd.MultiIndex.from_tuples([("a", 1), ("a", 2)]), DAYS[:2]]
)
def test_labels_come_back(tmp_path, labels):
    real = pd.DataFrame(RNG.normal(size=(ROWS, 2)), columns=labels, index=[5] * ROWS)
    assert twin_of(real, tmp_path).columns.equals(real.columns)


def test_settings_and_conditions_take_the_frames_own_labels_and_values():
    real = pd.DataFrame({0: pd.cut(COUNTS, [-1, 2, 50]), 1: DAYS.to_period("Y"), 2: COUNTS})
    conditions = {0: pd.Interval(2, 50), 1: pd.Period("2021", "Y")}
    twin = Synthesizer.fit(real, columns={2: {"kind": "drop"}}, model=QUICK).sample(20, conditions=conditions)
    assert twin.drop_duplicates().to_dict("records") == [conditions]


def test_a_categorical_dtype_gives_no_rare_value_away(tmp_path):
    towns = pd.Categorical(["Leeds", "York"] * 299 + ["Little Snoring", "Leeds"])
    real = pd.DataFrame({"town": towns, "email": pd.Categorical([f"p{each}@corp.com" for each in range(ROWS)])})
    twin = twin_of(real, tmp_path)
    assert list(twin["town"].cat.categories) == ["Leeds", "York"]
    assert twin["email"].cat.categories.str.contains("@example.").all()
    assert not any(word in (tmp_path / "model.json").read_text() for word in ("Snoring", "corp.com"))

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from imblearn.pipeline import Pipeline
from scipy.sparse import eye_array
from sklearn.model_selection import GridSearchCV
from sklearn.tree import DecisionTreeClassifier

from synthouse import InputError
from synthouse.htte import HTTE
from synthouse.synth.oversampling.grid import Axis, Points, combinations
from synthouse.synth.oversampling.regions import Parameters, Regions

# x runs from 0 to 10, so five intervals have their edges at 2, 4, 6 and 8.
#
#   combination    majority  minority   TF x IDF, of 23 rows and 7 of the minority
#   [0, 2) red        9         0
#   [2, 4) red        5         1       holds a majority row, so it is out
#   [4, 6) blue       2         0
#   [4, 6) red        0         2       2/7 ln(23/3) = 0.582
#   [6, 8) blue       0         1       1/7 ln(23/2) = 0.349
#   [8, 10] blue      0         3       3/7 ln(23/4) = 0.750
#
# The classes differ by 16 - 7 = 9 rows.
BY_HAND = pd.DataFrame(
    [(x, "red", 0) for x in (0, 0.1, 0.3, 0.5, 0.7, 1.1, 1.3, 1.5, 1.9, 2.1, 2.5, 2.9, 3.3, 3.7)]
    + [(4.5, "blue", 0), (5.5, "blue", 0), (3.1, "red", 1), (4.2, "red", 1), (5.1, "red", 1), (7.0, "blue", 1)]
    + [(8.5, "blue", 1), (9.0, "blue", 1), (10, "blue", 1)],
    columns=["x", "colour", "y"],
)


def blobs(rows=600, share=0.1, seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(rows) < share).astype(int)
    return rng.normal(2.5 * y[:, None], 1, (rows, 3)), y


@pytest.mark.parametrize(
    ("split_num", "safe"),
    [
        (1, {(8, "blue"), (4, "red"), (6, "blue")}),  # k = 9, and there are fewer
        (4, {(8, "blue"), (4, "red")}),  # k = 2.25
        (8, {(8, "blue")}),  # k = 1.125
        (9, {(8, "blue"), (4, "red"), (6, "blue")}),  # k = 1: the first five
    ],
)
def test_the_worked_example(split_num, safe):
    runs = [
        HTTE(intervals=5, split_num=split_num, random_state=seed).fit_resample(BY_HAND[["x", "colour"]], BY_HAND["y"])
        for seed in range(40)
    ]
    for X, y in runs:
        assert X.assign(y=y)[:23].equals(BY_HAND)
        assert y[23:].tolist() == [1] * 9
    added = pd.concat(X[23:] for X, _ in runs)
    found = added.groupby([added["x"] // 2 * 2, "colour"]).size()
    assert set(found.index) == safe
    assert (found / 360).tolist() == pytest.approx([1 / len(safe)] * len(safe), abs=0.08)
    assert np.quantile(added["x"] % 2, [0.25, 0.5, 0.75]) == pytest.approx([0.5, 1, 1.5], abs=0.15)


def test_among_several_minorities_a_pure_combination_ranks_before_a_larger_mixed_one():
    categories, classes = np.array([[0] * 12 + [1] * 6 + [2, 3]]), np.array([0] * 12 + [1, 1, 1, 2, 2, 2, 1, 2])
    regions = Regions.of(Points(np.empty((0, 20)), categories), classes, np.array([1, 2]), Parameters(1, 1), 0)
    assert {each: categories[0, rows].tolist() for each, rows in regions.safe.items()} == {1: [2, 1], 2: [3, 1]}


@pytest.mark.parametrize(
    ("strategy", "sizes"), [("auto", [300, 300, 300]), (0.1, [300, 40, 30]), ({"c": 55}, [300, 40, 55])]
)
def test_each_minority_gets_its_size_and_stays_in_its_own_region(strategy, sizes):
    y = np.repeat(["a", "b", "c"], [300, 40, 10])
    X = np.random.default_rng(0).random((350, 2)) + 5 * np.repeat([0, 1, 2], [300, 40, 10])[:, None]
    X, y = HTTE(intervals=11, split_num=1, sampling_strategy=strategy, random_state=0).fit_resample(X, y)
    assert np.unique(y, return_counts=True)[1].tolist() == sizes
    assert (np.array(["a", "b", "c"])[(X[:, 0] / 5).round().astype(int)] == y).all()


def test_types_and_nulls_survive():
    rng, y = np.random.default_rng(0), pd.Series(np.arange(400) < 40, name="sick", index=np.arange(400)[::-1])
    X = pd.DataFrame(
        {
            "age": rng.integers(20, 90, 400).astype(np.int8),
            "visits": pd.array(np.where(y, None, rng.integers(9, size=400)), "Int64"),
            "dose": np.where(rng.random(400) < 0.5, rng.choice([np.nan, np.inf], 400), rng.random(400)).astype("f4"),
            "seen": pd.Timestamp("2024-01-01", tz="Asia/Tokyo") + pd.to_timedelta(rng.integers(900, size=400), "h"),
            "ward": pd.Categorical(rng.choice(["x", "y", None], 400)),
            "zip": rng.choice([100, 500, 900], 400),
            "smokes": rng.random(400) < 0.5,
            "one": 1.5,
        },
        index=y.index,
    )
    X.loc[X.index[:5], "seen"] = pd.NaT
    more, labels = HTTE(intervals=4, split_num=1, categorical_features=["zip"], random_state=0).fit_resample(X, y)
    added = more[400:]
    assert more.dtypes.equals(X.dtypes)
    assert (labels.name, labels.dtype, labels.sum()) == ("sick", bool, 360)
    assert added["visits"].isna().all()
    assert set(added["zip"]) == {100, 500, 900}
    assert set(added["one"]) == {1.5}
    assert added["age"].between(20, 89).all()
    assert added["age"].nunique() > X["age"][:40].nunique()
    assert added["seen"].dropna().between(X["seen"].min(), X["seen"].max()).all()
    assert all(each.any() for each in (np.isinf(added["dose"]), *(added[n].isna() for n in ("dose", "ward", "seen"))))


@settings(max_examples=60)
@given(
    arrays(float, (30, 2), elements=st.floats(-1e300, 1e300) | st.integers(-3, 9) | st.sampled_from([np.nan, np.inf])),
    st.integers(1, 12),
)
def test_no_added_row_shares_a_combination_with_the_majority(X, intervals):
    X, y = np.c_[X, np.arange(30) == 0], (np.arange(30) < 8).astype(int)  # the last column keeps one row safe
    more, _ = HTTE(intervals=intervals, split_num=1, categorical_features=[2], random_state=0).fit_resample(X, y)
    points = Points(more.T[:2], more.T[2:].astype(int))
    found = combinations(points, [Axis.of(numbers, intervals) for numbers in X.T[:2]])
    assert set(found[30:]) <= set(found[:8]) - set(found[8:30])


def test_a_wide_table_does_not_confuse_combinations():
    categories = np.zeros((200, 3), int)
    categories[0, 1], categories[1:, 2] = 1, 1
    assert combinations(Points(np.empty((0, 3)), categories), []).tolist() == [0, 1, 2]


def test_without_a_safe_combination_it_suggests_finer_intervals_and_the_search_finds_them():
    X = np.arange(400.0)[:, None] + 0.5
    y = (X[:, 0] // 20 == 7).astype(int)
    with pytest.raises(InputError, match=r"with 5 intervals .* finer intervals, such as 20"):
        HTTE(intervals=5, split_num=1).fit_resample(X, y)
    sampler = HTTE(random_state=0)
    assert set(sampler.fit_resample(X, y)[0][400:, 0].round() // 20) <= {7, 8}
    assert sampler.intervals_ == 20
    with pytest.raises(InputError, match="finer intervals"):
        HTTE().fit_resample(np.ones((40, 1)), np.arange(40) < 5)


def test_the_search_is_seeded_and_takes_a_class_of_one_row():
    X, y = blobs()
    y[0] = 2
    one, other = (HTTE(random_state=3).fit_resample(X, y) for _ in range(2))
    assert np.array_equal(one[0], other[0])
    assert len(set(np.bincount(one[1]))) == 1


def test_it_works_in_a_pipeline_under_a_grid_search():
    pipeline = Pipeline([("htte", HTTE(split_num=1, random_state=0)), ("tree", DecisionTreeClassifier(max_depth=3))])
    search = GridSearchCV(pipeline, {"htte__intervals": [5, None]}, scoring="recall", cv=2, error_score="raise")
    search.fit(*blobs())
    assert search.best_estimator_["tree"].tree_.n_node_samples[0] == 2 * (blobs()[1] == 0).sum()
    assert search.score(*blobs(seed=1)) > 0.8


@pytest.mark.parametrize(
    ("keys", "change", "message"),
    [
        ({"intervals": 0}, None, "intervals must be a whole number"),
        ({"sampling_strategy": 1.5}, None, "a share above 0 and up to 1"),
        ({"sampling_strategy": {7: 100}}, None, "no class 7"),
        ({"sampling_strategy": {1: 2}}, None, "removes no row"),
        ({"categorical_features": ["nope"]}, None, "no column 'nope'"),
        ({}, lambda X, y: (X, y[1:]), "600 rows and y has 599"),
        ({}, lambda X, y: (X, 0 * y), "two classes or more"),
        ({}, lambda X, y: (X, np.where(y, np.nan, y)), "no null"),
        ({}, lambda X, y: (eye_array(600), y), "dense"),
    ],
)
def test_bad_input_is_named(keys, change, message):
    with pytest.raises(InputError, match=message):
        HTTE(**keys).fit_resample(*(change(*blobs()) if change else blobs()))

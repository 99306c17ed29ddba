import json
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import torch

from synthouse import InputError, Synthesizer
from tests.tables import QUICK, customers, share

REAL = customers(20_000)


@pytest.fixture(scope="module", params=["autoregressive", pytest.param("ctabgan", marks=pytest.mark.slow)])
def engine(request):
    return request.param


@pytest.fixture(scope="module")
def fitted(engine):
    model = {"engine": engine, "epochs": 50}
    return Synthesizer.fit(REAL, label="churned", sample={"rows": 5000, "floor": 2000}, model=model)


@pytest.fixture(scope="module")
def fake(fitted):
    return fitted.sample_arrow(60_000)


def test_a_mixed_column_has_exact_zeros_at_their_rate_and_no_negatives(fake):
    mortgage = fake["mortgage"].to_numpy()
    assert share(fake["mortgage"], 0) == pytest.approx(share(REAL["mortgage"], 0), abs=0.01)
    assert mortgage[mortgage != 0].min() >= 75


def test_a_long_tail_is_kept(fake):
    levels = [0.5, 0.9, 0.99]
    assert np.quantile(fake["amount"], levels) == pytest.approx(np.quantile(REAL["amount"], levels), rel=0.1)


def test_side_peaks_are_kept(fake):
    for hours in 19, 20, 21, 40, 49, 50, 60, 61:
        assert share(fake["hours"], hours) == pytest.approx(share(REAL["hours"], hours), rel=0.04, abs=0.001)


def test_schema_ranges_and_nulls(fake):
    assert fake.schema == REAL.schema
    assert share(fake["score"], None) == pytest.approx(share(REAL["score"], None), abs=0.01)
    for name in "income", "mortgage", "amount", "hours", "score":
        real, generated = REAL[name].drop_null().to_numpy(), fake[name].drop_null().to_numpy()
        assert real.min() <= generated.min() < generated.max() <= real.max()


def test_the_output_has_the_sources_shares_not_the_samples(fake):
    assert fake["churned"].to_numpy().sum() == 3 * REAL["churned"].to_numpy().sum()


def test_relations_between_columns_are_learned(fake):
    real, generated = REAL.to_pandas(), fake.to_pandas()
    for group, tolerance in ("plan", 0.15), ("churned", 0.1):
        expected = real.groupby(group)["income"].median().to_dict()
        assert generated.groupby(group)["income"].median().to_dict() == pytest.approx(expected, rel=tolerance)


def test_a_saved_model_gives_the_same_rows_and_holds_no_pickle(fitted, tmp_path):
    fitted.save(tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["model.json", "weights.safetensors"]
    assert Synthesizer.load(tmp_path).sample_arrow(1000, seed=3) == fitted.sample_arrow(1000, seed=3)
    assert fitted.sample_arrow(1000, seed=3) != fitted.sample_arrow(1000, seed=4)


def test_a_seed_fixes_the_model_and_global_random_state_is_left_alone(engine):
    before, model = torch.get_rng_state(), {"engine": engine, **QUICK}
    first, second, other = (Synthesizer.fit(customers(300), seed=seed, model=model).sample(50) for seed in (1, 1, 2))
    assert first.equals(second)
    assert not first.equals(other)
    assert torch.equal(before, torch.get_rng_state())


def test_a_dataframe_comes_back_with_its_types():
    frame = pd.DataFrame(
        {
            "count": np.arange(200, dtype="int32"),
            "maybe": pd.array([1, None] * 100, "Int64"),
            "flag": [True, False] * 100,
            "size": pd.Categorical(["S", "L"] * 100, ["S", "L"], ordered=True),
            "when": pd.date_range("2024-01-01", periods=200, tz="Europe/Oslo"),
            "word": ["a", "b"] * 100,
        }
    )
    fitted = Synthesizer.fit(frame, model=QUICK)
    assert fitted.sample(100).dtypes.to_dict() == frame.dtypes.to_dict()
    assert list(fitted.sample(0).columns) == list(frame.columns)


@pytest.mark.parametrize(
    ("columns", "keys"),
    [
        ({"y": ["a", "b"] * 20}, {"label": "y"}),
        ({"x": [1.5] * 40}, {}),
        ({"x": [1.5] * 40}, {"model": {**QUICK, "backbone": "cnn"}}),
        ({"x": [1.5, 2.5], "y": ["a", "b"]}, {"privacy": {"min_count": 1}}),
        ({"x": ["a"]}, {"privacy": {"min_count": 1}}),
        ({"x": (np.arange(3000) % 300).astype(str), "y": [0, 1] * 1500}, {"encoding": "onehot"}),
        ({"x": pa.nulls(40), "y": np.arange(40) / 3}, {"label": "y"}),
        ({"x": np.arange(700) % 70, "y": [0, 1] * 350}, {"label": "x", "columns": {"x": {"kind": "categorical"}}}),
    ],
    ids=[
        "only the label",
        "only a constant",
        "only a constant, with the CNN",
        "two rows",
        "one row",
        "wide one-hot",
        "numeric label",
        "wide label",
    ],
)
def test_odd_tables(engine, columns, keys):
    table = pa.table(columns)
    rows = Synthesizer.fit(table, **{"model": {"engine": engine, **QUICK}, **keys}).sample_arrow(30)
    assert (rows.schema, len(rows)) == (table.schema, 30)


@pytest.mark.parametrize(
    ("data", "keys", "message"),
    [
        (customers(100), {"lable": "plan"}, "Did you mean 'label'"),
        (customers(0), {}, "no rows"),
        (customers(3), {}, "fewer than privacy.min_count"),
        (pd.DataFrame({"mixed": [1, "secret"]}), {}, "column mixed"),
    ],
)
def test_bad_input(data, keys, message):
    with pytest.raises(InputError, match=message) as raised:
        Synthesizer.fit(data, **keys)
    assert "secret" not in str(raised.value)


def test_a_key_too_narrow_is_refused_before_generating():
    table = pa.table({"id": pa.array(range(100), pa.int8())})
    fitted = Synthesizer.fit(table, columns={"id": {"kind": "key"}}, model=QUICK)
    assert fitted.sample(127)["id"].is_unique
    with pytest.raises(InputError, match="cannot hold 128"):
        fitted.sample(128)


@pytest.mark.parametrize(
    ("file", "damage", "message"),
    [
        ("model.json", lambda content: json.dumps(json.loads(content) | {"format": 99}).encode(), "Upgrade"),
        ("model.json", lambda content: content[:500], "damaged"),
        ("weights.safetensors", lambda content: content[:-9], "damaged"),
    ],
)
def test_a_newer_or_damaged_model_is_named(fitted, tmp_path, file, damage, message):
    fitted.save(tmp_path)
    (tmp_path / file).write_bytes(damage((tmp_path / file).read_bytes()))
    with pytest.raises(InputError, match=message):
        Synthesizer.load(tmp_path)


def test_the_api_needs_neither_spark_nor_airflow(fitted, tmp_path):
    fitted.save(tmp_path)
    program = (
        "import sys; sys.modules.update(pyspark=None, airflow=None); import synthouse;"
        "print(len(synthouse.Synthesizer.load(sys.argv[1]).sample(5)))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True) == "5\n"

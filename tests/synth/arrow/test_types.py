"""The synthetic rows have the source's schema, whatever types it holds."""

import io
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings

from synthouse import InputError, Synthesizer
from synthouse.synth.arrow.nesting import flatten, nest
from synthouse.synth.profiling.selection import MAX_COLUMNS, ColumnSelection
from synthouse.synth.settings import TableSettings
from tests.schemas import tables
from tests.tables import QUICK, valid


def through_parquet(table):
    file = io.BytesIO()
    pq.write_table(table, file)
    return pq.read_table(file)


def synthesize(data, rows=2000, **keys):
    return valid(Synthesizer.fit(pa.table(data), **{"model": QUICK, **keys})).sample_arrow(rows)


@settings(max_examples=60)
@given(tables(rows=20))
def test_nesting_undoes_flattening(table):
    batch = table.to_batches()[0]
    flat = flatten(batch, ColumnSelection.of(table.schema, TableSettings()).flat)
    back = nest(dict(zip(flat.schema.names, flat.columns, strict=True)), table.schema, len(table))
    assert back.schema == table.schema
    texts = {repr(each.to_pylist()).replace("-0.0", "0.0") for each in (back, batch)}  # as text, NaN equals NaN
    assert len(texts) == 1


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.slow
@settings(max_examples=60)
@given(table=tables(rows=150))
def test_any_schema_comes_out_of_a_saved_model_as_it_went_in(table, tmp_path):
    Synthesizer.fit(table, model=QUICK).save(tmp_path)
    rows = valid(Synthesizer.load(tmp_path), rows=100).sample_arrow(100)  # an int8 key has no room for more
    rows.validate(full=True)
    assert (rows.schema, len(rows)) == (table.schema, 100)
    assert through_parquet(rows).schema == through_parquet(table).schema


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("type", [pa.decimal128(18, 0), pa.decimal128(38, 10), pa.int64(), pa.float64()])
@pytest.mark.parametrize("sign", [1, -1])
def test_numbers_at_the_end_of_their_type_stay_within_it(type, sign):
    largest = {pa.int64(): 2**63 - 1, pa.float64(): int(1.7e308)}.get(type) or 10 ** (type.precision - type.scale) - 1
    numbers = pa.array([str(sign * (largest - n // 3)) if n % 2 else str(n) for n in range(200)]).cast(type)
    rows = synthesize({"x": numbers, "y": numbers.take(np.arange(200)[::-1])})
    rows.validate(full=True)
    assert max(sign * float(each) for each in rows["x"].to_pylist()) == pytest.approx(largest)


def test_a_struct_keeps_its_nulls_apart_from_its_fields():
    n = np.arange(3000)
    fields = [
        pa.field("code", pa.int64(), nullable=False),
        pa.field("note", pa.string()),
        pa.field("tags", pa.list_(pa.int8())),
    ]
    children = [
        pa.array(n % 5),
        pa.array(np.full(3000, "x"), mask=n % 2 == 0),
        pa.array([[1]] * 3000, pa.list_(pa.int8())),
    ]
    place = pa.StructArray.from_arrays(children, fields=fields, mask=pa.array(n % 3 == 0))
    rows = through_parquet(synthesize({"place": place}, 9000, columns={"place.tags": {"kind": "drop"}}))[
        "place"
    ].to_pylist()
    present = pd.DataFrame([row for row in rows if row])
    assert list(present.columns) == ["code", "note"]
    assert (len(present) / 9000, present["note"].isna().mean()) == pytest.approx((2 / 3, 1 / 2), abs=0.02)
    assert set(present["code"]) == set(range(5))


def test_uuids_are_fresh_uuids():
    real = [uuid.UUID(int=int(n) ** 2) for n in np.random.default_rng(0).integers(2**62, size=200)]
    fake = synthesize({"x": pa.array([value.bytes for value in real], pa.uuid())})["x"].to_pylist()
    assert {value.version for value in fake} == {4}
    assert len({*fake, *real}) == 2200


UNMODELLED = pa.table(
    [[[1]] * 30, [[("k", 1)]] * 30, [b"\xff"] * 30, [1] * 30],
    schema=pa.schema(
        [
            ("tags", pa.list_(pa.int64()), False),
            ("map", pa.map_(pa.string(), pa.int64())),
            ("raw", pa.binary()),
            ("x", pa.int64(), False),
        ]
    ),
)


def test_every_unmodelled_column_is_named_with_the_line_that_gets_past_it():
    line = '{"raw": {kind: drop}}'
    with pytest.raises(InputError, match=f"'raw' has type binary.*{line}.*kind: blank"):
        synthesize(UNMODELLED)


def test_a_blank_column_stays_in_the_schema_as_null_or_empty():
    rows = synthesize(UNMODELLED, 2, columns={name: {"kind": "blank"} for name in ("tags", "map", "raw")})
    assert rows.schema == UNMODELLED.schema
    assert through_parquet(rows).to_pylist() == [{"tags": [], "map": None, "raw": None, "x": 1}] * 2
    with pytest.raises(InputError, match="neither null nor empty"):
        synthesize(UNMODELLED, columns={"x": {"kind": "blank"}})


@pytest.mark.parametrize("format", ["%Y-%m-%d", "%Y-%m-%d %H:%M:%S", "%Y-%m-%dT%H:%M:%S.%fZ"])
def test_times_that_are_stored_as_text_stay_times_in_order(format):
    rng = np.random.default_rng(0)
    start = pd.Timestamp("2015-01-01") + pd.to_timedelta(rng.integers(3 * 10**14, size=1000), "us")
    end = start + pd.to_timedelta(rng.integers(5, size=1000), "D")
    rows = synthesize({"start": list(start.strftime(format)), "end": list(end.strftime(format))}).to_pandas()
    fake = rows.apply(pd.to_datetime, format=format)
    assert fake["start"].between(start.min().floor("D"), start.max()).all()
    assert (fake["end"] >= fake["start"]).all()


def test_amounts_that_are_stored_as_text_stay_amounts():
    real = [f"{amount:.2f}" for amount in np.random.default_rng(0).normal(500, 50, 1000)]
    fake = synthesize({"amount": real})["amount"].to_pandas()
    assert fake.str.fullmatch(r"\d+\.\d\d").all()
    assert fake.astype(float).mean() == pytest.approx(500, abs=10)


def test_a_word_among_a_few_dates_comes_out_as_it_is():
    days = [f"2024-01-{day:02}" for day in range(1, 11)]
    assert set(synthesize({"x": [*days, "unknown"] * 30})["x"].to_pylist()) == {*days, "unknown"}


def test_thirty_rows_of_nearly_constant_and_empty_columns():
    columns = {
        "nearly": ["a"] * 29 + ["b"],
        "once": [None] * 29 + [7.5],
        "never": pa.nulls(30),
        "x": np.arange(30.0) ** 2,
    }
    rows = synthesize(columns, 100).to_pydict()
    assert (set(rows["nearly"]), set(rows["once"]), set(rows["never"])) == ({"a"}, {None}, {None})
    assert 16 <= min(rows["x"]) < max(rows["x"]) <= 625


@pytest.mark.slow
def test_five_hundred_columns():
    rng = np.random.default_rng(0)
    table = pa.table({f"c{index}": rng.integers(3, size=200) for index in range(499)})
    table = table.append_column("copy", table["c7"])
    rows = synthesize(table, 300)
    assert rows.schema == table.schema
    assert rows["copy"] == rows["c7"]


def test_too_many_columns_are_refused_at_once():
    with pytest.raises(InputError, match="5,001 columns, and the limit is 5,000"):
        synthesize({f"c{index}": [1] for index in range(MAX_COLUMNS + 1)})


@pytest.mark.slow
@pytest.mark.parametrize(("engine", "epochs"), [("autoregressive", 12), ("ctabgan", 25)])
def test_300_000_categories_leave_the_frequent_ones_their_relations(engine, epochs):
    rng = np.random.default_rng(0)
    codes = np.r_[np.arange(300_000), rng.integers(20, size=300_000) * 15_000]
    table = pa.table({"sku": np.char.add("s", codes.astype(str)), "dear": codes % 30_000 == 0})
    keys = {"columns": {"sku": {"public": True}}, "rules": {"find": False}, "sample": {"rows": 10_000}}
    model = Synthesizer.fit(table, model={"engine": engine, "epochs": epochs}, **keys)
    assert sum(tensor.numel() for tensor in model._model.engine.tensors().values()) < 100_000
    fake = model.sample(100_000)
    codes = fake["sku"].str[1:].astype(int)
    assert codes.nunique() > 40_000
    assert (fake["dear"] == (codes % 30_000 == 0))[codes % 15_000 == 0].mean() > 0.9


def test_one_hot_for_too_many_categories_is_refused():
    with pytest.raises(InputError, match="one-hot encoding takes up to 10,000"):
        synthesize({"x": np.arange(12_000)}, columns={"x": {"public": True, "encoding": "onehot"}})

"""Tables as warehouses hold them, through the command line, with no settings for their columns."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from faker import Faker
from hypothesis import given, settings

from synthouse.pipeline.config.warehouse import load_config
from synthouse.synth.api import prepare
from tests.jobs.published import contents, published
from tests.schemas import tables
from tests.tables import ON_SPARK, customers

pytestmark = pytest.mark.usefixtures("spark")


@settings(max_examples=8)
@given(table=tables(rows=150))
def test_any_schema_is_published_as_it_was_read(table, synthouse, shop, tmp_path):
    synthouse("run", shop(table, {"spark": ON_SPARK}, on_schema_change="evolve", retrain="always"))
    rows = published(tmp_path / "out/customers")
    rows.validate(full=True)
    assert (rows.schema, len(rows)) == (pq.read_schema(tmp_path / "customers.parquet"), 150)


def test_files_of_different_ages_and_the_types_that_spark_refuses(synthouse, shop, tmp_path):
    n = np.arange(400)
    both = {
        "uuid": pa.array([uuid.UUID(int=int(each) ** 9).bytes for each in n], pa.uuid()),
        "a": n % 3,
        "A": n % 7 + 10,
        "never": pa.nulls(400, pa.date32()),
        "big": pa.array([10**37 + int(each) % 2 for each in n], pa.decimal128(38, 0)),
    }
    old = {"n": pa.array(n % 5, pa.int32()), "x": n % 2, "note": pa.nulls(400)}
    new = {"n": n % 5 + 2**60, "x": n % 2 + 0.5, "note": ["new"] * 400, "added": n % 2 == 0}
    (tmp_path / "lake").mkdir()
    for name, columns in ("2023", old), ("2024", new):
        pq.write_table(pa.table(both | columns), tmp_path / "lake" / name)
    synthouse("run", shop(source="lake", top={"spark": ON_SPARK}))

    rows = published(tmp_path / "out/customers")
    assert rows.schema == pa.table(both | new).schema
    for name in "a", "A", "never", "big", "n", "x", "note":
        real = [value for file in (old, new) for value in pa.table(both | file)[name].to_pylist()]
        assert set(rows[name].to_pylist()) == set(real)
    assert rows["added"].is_null() == rows["note"].is_null()


def test_planted_secrets_are_nowhere(synthouse, shop, tmp_path):
    rng, faker = np.random.default_rng(0), Faker()
    faker.seed_instance(0)
    table = customers().to_pandas()
    table["name"] = [faker.name() for _ in table.index]
    table["diagnosis"] = rng.choice(["asthma", "gout", "flu"], len(table))
    table["salary"] = rng.integers(30_000, 90_000, len(table))
    table["account"] = rng.choice(rng.integers(10**9, 10**10, 400), len(table))
    table.loc[:2, ["name", "diagnosis", "salary", "region"]] = "Zebulon Quixwarp", "fibrodysplasia", 98_765_431, "atoll"
    table.loc[100:599, "account"] = 7_391_864_205
    config = shop(pa.table(table), label="diagnosis", partition_by=["region"], scale=5)
    printed = synthouse("run", config).output + synthouse("init", "customers.parquet").output

    rows = published(tmp_path / "out/customers").to_pandas()
    files = contents(tmp_path / "work") | contents(tmp_path / "out")
    assert {"model.json", "weights.safetensors", "_manifest.json"} <= {path.name for path in files}
    for text in printed, rows.to_csv(), *(f"{path} {content}" for path, content in files.items()):
        for secret in "Zebulon", "Quixwarp", "fibrodysplasia", "98765431", "98,765,431", "7391864205", "atoll":
            assert secret not in text
    assert rows["salary"].max() < 90_000
    assert set(rows["diagnosis"]) == {"asthma", "gout", "flu"}


def test_keys_are_unique_across_chunks_and_dates(synthouse, shop, tmp_path):
    table = customers(2000).append_column("order_id", pa.array([f"ORD-{n:08}" for n in range(2000)]))
    config, keys = shop(table, rows=3000, rows_per_file=1000), table["order_id"].to_pylist()
    for date in "2026-03-01", "2026-03-02":
        synthouse("run", config, "--date", date)
        keys += published(tmp_path / "out/customers")["order_id"].to_pylist()
    assert len(set(keys)) == 8000
    assert {(key[:4], len(key), key[4:].isdigit()) for key in keys} == {("ORD-", 12, True)}


def test_init_and_the_summary_show_each_decision_with_the_line_that_changes_it(synthouse, shop, tmp_path):
    n = np.arange(3000)
    columns = {"zip": 10_000 + 37 * (n % 200), "email": [f"a{each}@b.org" for each in n], "dept": n % 7}
    table = pa.table(columns | {"college": np.array(list("aabbccd"))[n % 7], "score": n % 10})
    summary = synthouse("run", "--verbose", shop(table, constraints=["score > 0"])).stdout
    for line in (
        "surrogate, fresh values, with the source's fan-out; recognised by its name",
        'columns: {"zip": {public: true}}',
        "fake email",
        "combinations of dept, college (found; 7 observed)",
        "score > 0 (declared; 10.00% of the source's rows break it)",
        "values held by fewer than 5",
    ):
        assert line in summary

    text = synthouse("init", "customers.parquet").stdout
    assert "{public: true} keeps the real values" in text
    (tmp_path / "init.yaml").write_text(text.replace('      # "', '      "').replace("# - ", "- "))
    profile = prepare(table, load_config(tmp_path / "init.yaml").tables["customers"], 0)[0]
    assert (profile.encoders["zip"].kind, profile.encoders["email"].kind, profile.rules) == ("surrogate", "fake", [])

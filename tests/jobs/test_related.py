"""Related tables through the command line. The shop runs on Spark."""

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.stats import ks_2samp
from typer.testing import CliRunner

from synthouse import InputError, Synthesizer
from synthouse.jobs.cli import app
from synthouse.jobs.passes.relational import generated, joining
from synthouse.pipeline.parquet import dataset
from synthouse.pipeline.targets.base import Target
from tests.jobs.published import contents, manifest, report_of, with_stage
from tests.tables import ON_SPARK
from tests.warehouse import KEYS, database, orphans, people, shop_tables, value, write_warehouse

pytestmark = pytest.mark.usefixtures("spark")
LEARNING = {"model": {"epochs": 15, "batch_size": 200}}
PAIR = {"customers": {}, "orders": KEYS["orders"]}


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    """With several buckets and splits, as a large warehouse has."""
    folder = tmp_path_factory.mktemp("shop")
    keys = KEYS | {name: KEYS[name] | LEARNING for name in ("orders", "lines")}
    keys["lines"] |= {"rows_per_file": 3000, "partition_by": ["wrapped"]}
    config = write_warehouse(folder, shop_tables(), keys, spark=ON_SPARK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(joining, "OWN_ROWS_PER_BUCKET", 3000)
        patch.setattr(dataset, "ROWS_PER_SPLIT", 4500)
        patch.setattr(generated, "MAIN_PARENT_SPLIT_ROWS", 1)
        result = CliRunner().invoke(app, ["run", str(config), "--table", "products"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return folder


def both(shop, query):
    return [value(shop / side, query) for side in ("lake", "out")]


def test_every_foreign_key_is_in_its_parent_and_no_key_repeats(shop):
    for child, keys in KEYS.items():
        for column, asked in keys.get("columns", {}).items():
            assert orphans(shop / "out", child, column, *asked["references"].split(".")) == 0
    assert both(shop, "SELECT count(*) - count(DISTINCT (order_id, line_no)) FROM lines") == [0, 0]
    assert both(shop, "SELECT list(DISTINCT line_no ORDER BY line_no) FROM lines") == [[10, 20, 30]] * 2
    assert pq.read_table(shop / "out/countries") == pq.read_table(shop / "lake/countries")
    assert pq.read_schema(shop / "out/lines/_common_metadata") == pq.read_schema(shop / "lake/lines")


def test_a_lookup_table_keeps_its_exact_shares_of_a_table_without_a_main_parent(shop):
    real, made = both(shop, "SELECT histogram(country) FROM customers")
    assert made == real


def test_nulls_keep_their_rate_and_orphans_join_them(shop):
    real, made = both(shop, "SELECT avg((id IS NULL)::INT) FROM orders LEFT JOIN customers ON customer_id = id")
    assert made == pytest.approx(real, abs=0.002)
    assert real > 0.14


@pytest.mark.parametrize("tier", ["basic", "gold"])
def test_children_follow_their_parents_attributes_in_number_and_in_kind(shop, tier):
    counts = f"""SELECT count(order_id) AS n FROM customers LEFT JOIN orders ON customer_id = id
        WHERE tier = '{tier}' GROUP BY id"""
    real, made = (database(shop / side).sql(counts).fetchnumpy()["n"] for side in ("lake", "out"))
    assert ks_2samp(real, made, method="asymp").statistic < 0.05
    assert made.max() > 0.6 * real.max()
    real, made = both(
        shop, f"SELECT median(total) FROM orders JOIN customers ON customer_id = id WHERE tier = '{tier}'"
    )
    assert made == pytest.approx(real, rel=0.05)


def test_another_parent_fits_the_child_and_constraints_reach_both(shop):
    assert (
        value(shop / "out", "SELECT avg((wrapped = (kind = 'gift'))::INT) FROM lines JOIN products USING (sku)") > 0.95
    )
    assert both(shop, "SELECT count(*) FROM lines JOIN products USING (sku) WHERE paid > price") == [0, 0]
    assert both(shop, "SELECT count(*) FROM lines JOIN orders USING (order_id) WHERE shipped <= ordered") == [0, 0]


def test_the_audit_covers_the_join_and_no_real_key_is_stored(shop):
    checks = {check["name"]: check["passed"] for check in report_of(manifest(shop / "out/orders"))["verdict"]["checks"]}
    assert [checks[name] for name in ("references", "fan_out", "associations")] == [True] * 3
    assert not list(shop.glob("work/*/*/private"))
    stored = b"".join(contents(shop / "work").values())
    assert not any(key.encode() in stored for key in people(1500)["id"].to_pylist()[1::50])


def test_a_childs_model_does_not_generate_alone(shop):
    with pytest.raises(InputError, match="refer to customers"):
        Synthesizer.load(manifest(shop / "out/orders")["model"]).sample(5)


def test_a_group_is_scaled_published_and_rolled_back_as_one(synthouse, tmp_path, monkeypatch):
    config, out = write_warehouse(tmp_path, shop_tables(600), PAIR, scale=2), tmp_path / "out"
    synthouse("run", config, "--date", "2026-03-01")
    first = {name: contents(out / name) for name in PAIR}
    for name in PAIR:
        real, made = both(tmp_path, f"SELECT count(*) FROM {name}")
        assert made == pytest.approx(2 * real, rel=0.05)

    def lose_a_parent(attempt):
        """The parent has passed its audit, and the child's must see that it no longer joins."""
        if attempt.run.spec.table == "orders":
            [file] = attempt.run.relative("customers").stages.staged_batch().glob("*.parquet")
            kept.update({file: file.read_bytes()})
            pq.write_table(pq.read_table(file)[100:], file)

    with monkeypatch.context() as patch:
        kept = {}
        with_stage(patch, "audit", lose_a_parent)
        assert "references" in synthouse("run", config, "--date", "2026-03-02", code=3).stderr
    assert {name: contents(out / name) for name in PAIR} == first
    for file, content in kept.items():
        file.write_bytes(content)

    def only_the_parent(target, batch, *arguments):
        if batch.table == "orders":
            raise OSError("cut off")
        publish(target, batch, *arguments)

    with monkeypatch.context() as patch:
        publish = Target.publish
        patch.setattr(Target, "publish", only_the_parent)
        synthouse("run", config, "--date", "2026-03-02", code=1)
    assert orphans(out, "orders", "customer_id", "customers", "id") > 0
    assert synthouse("run", config, "--date", "2026-03-02").stdout.count("is up to date") == 2
    assert orphans(out, "orders", "customer_id", "customers", "id") == 0
    assert contents(out / "orders") != first["orders"]

    synthouse("rollback", config, "--table", "orders")
    assert {name: contents(out / name) for name in PAIR} == first


def test_values_are_counted_and_held_out_by_the_root_of_a_long_chain(synthouse, tmp_path):
    """One customer's 40 parts, under 40 parcels and 40 orders, have a colour that no other has."""
    owners = [0] * 40 + list(range(1, 200)) * 2
    rows = range(len(owners))
    tables = {
        "customers": people(200),
        "orders": pa.table(
            {"order_id": rows, "customer_id": people(200)["id"].take(owners), "rush": [n % 3 == 0 for n in rows]}
        ),
        "parcels": pa.table({"order_id": rows, "heavy": [n % 2 == 0 for n in rows]}),
        "parts": pa.table({"parcel": rows, "colour": ["mauve"] * 40 + ["red", "blue"] * 199}),
    }
    keys = PAIR | {
        "parcels": {"columns": {"order_id": {"references": "orders.order_id"}}},
        "parts": {"columns": {"parcel": {"references": "parcels.order_id"}}},
    }
    synthouse("run", write_warehouse(tmp_path, tables, keys))
    assert value(tmp_path / "out", "SELECT list(DISTINCT colour ORDER BY colour) FROM parts") == ["blue", "red"]
    assert b"mauve" not in b"".join(contents(tmp_path / "work").values())
    assert orphans(tmp_path / "out", "parts", "parcel", "parcels", "order_id") == 0


@pytest.mark.parametrize(
    ("codes", "message"), [(["de", "de", "it"], "no key: 1 of its rows"), (["a", "b"], "No value of 'country'")]
)
def test_a_reference_that_the_rows_do_not_bear_out_is_named(synthouse, tmp_path, codes, message):
    tables = {"countries": pa.table({"code": codes}), "customers": people(100)}
    config = write_warehouse(tmp_path, tables, {name: KEYS[name] for name in tables})
    assert message in synthouse("run", config, code=2).stderr
    assert not (tmp_path / "out/countries").exists()


def test_a_value_that_a_child_shows_of_another_parent_is_counted_in_that_parents_subjects(synthouse, tmp_path):
    """One customer's 40 orders go to a town that no other has, and 40 different drivers repeat it."""
    owners, towns = [0] * 40 + list(range(1, 200)) * 2, ["Zennor"] * 40 + ["Leeds", "York"] * 199
    rows = range(len(owners))
    tables = {
        "customers": people(200),
        "orders": pa.table({"order_id": rows, "customer_id": people(200)["id"].take(owners), "town": towns}),
        "trips": pa.table({"order_id": rows, "driven_to": towns}),
    }
    keys = PAIR | {"trips": {"columns": {"order_id": {"references": "orders.order_id", "main": False}}}}
    assert "driven_to = orders.town" in synthouse("run", "--verbose", write_warehouse(tmp_path, tables, keys)).stdout
    assert b"Zennor" not in b"".join(contents(tmp_path / "work").values())

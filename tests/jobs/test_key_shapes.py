"""Keys of every shape, and what holds across tables, on one made-up warehouse for which only keys are declared."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from synthouse.jobs.cli import app
from synthouse.jobs.passes.relational import joining
from synthouse.pipeline.parquet import dataset
from tests.jobs.published import contents, manifest, report_of
from tests.tables import ON_SPARK
from tests.warehouse import START, database, orphans, value, write_warehouse

pytestmark = pytest.mark.usefixtures("spark")
OF_CUSTOMER = "FROM orders WHERE customer_id = c.customer_id"


def company_tables():
    rng = np.random.default_rng(0)
    levels = np.repeat(np.arange(4), [4, 20, 96, 280])
    firsts = np.searchsorted(levels, np.arange(4))
    bosses = np.r_[[-1] * 4, rng.integers(firsts[levels[4:] - 1], firsts[levels[4:]])]
    teams = np.arange(400) % 20
    owners = np.repeat(np.arange(300), rng.integers(0, 7, 300))
    joined, countries = START + rng.integers(0, 200, 300), rng.choice(["de", "fr", "it"], 300)
    ordered, sellers = joined[owners] + rng.integers(0, 90, len(owners)), rng.integers(0, 400, len(owners))
    sizes = rng.integers(1, 5, len(owners))
    of_order = np.repeat(np.arange(len(owners)), sizes)
    prices, products, quantities = (
        rng.integers(100, 900, 60),
        rng.integers(0, 60, len(of_order)),
        rng.integers(1, 4, len(of_order)),
    )
    last_order = np.full(300, START)
    np.maximum.at(last_order, owners, ordered)
    liked = np.unique(np.c_[rng.integers(0, 300, 1500), rng.zipf(1.4, 1500) % 60], axis=0)
    tables = {
        "shops": {"shop_id": [1, 2], "town": ["Aldbury", "Zennor"]},
        "teams": {"team_id": np.arange(20), "lead_id": 20 * rng.integers(0, 20, 20) + np.arange(20)},
        "staff": {"staff_id": np.arange(400), "team_id": teams, "boss_id": pa.array(bosses, mask=bosses < 0)},
        "products": {"shop_id": 1 + np.arange(60) % 2, "code": [f"P{n:03}" for n in range(60)], "cents": prices},
        "customers": {
            "customer_id": np.arange(300),
            "country": countries,
            "joined": joined,
            "order_count": np.bincount(owners, minlength=300),
            "last_order": pa.array(last_order, mask=np.bincount(owners, minlength=300) == 0),
            "spent": np.zeros(300),
        },
        "likes": {
            "customer_id": liked[:, 0],
            "shop_id": 1 + liked[:, 1] % 2,
            "code": [f"P{n:03}" for n in liked[:, 1]],
        },
        "orders": {
            "order_id": np.arange(len(owners)),
            "customer_id": owners,
            "seller_id": sellers,
            "ordered": ordered,
            "billed_in": countries[owners],
            "total": np.bincount(of_order, prices[products] * quantities).astype(int),
        },
        "lines": {
            "order_id": of_order,
            "line": 1 + np.arange(len(of_order)) - np.repeat(sizes.cumsum() - sizes, sizes),
            "shop_id": 1 + products % 2,
            "code": [f"P{n:03}" for n in products],
            "cents": prices[products],
            "quantity": quantities,
            "shipped": ordered[of_order] + rng.integers(0, 5, len(of_order)),
        },
        "payments": {
            "order_id": np.arange(0, len(owners), 2),
            "customer_id": owners[::2],
            "taken_by": np.where(rng.random(len(owners)) < 0.7, sellers, rng.permutation(sellers))[::2],
        },
        "refunds": {"order_id": pa.array([], pa.int64()), "reason": pa.array([], pa.string())},
    }
    return {name: pa.table(columns) for name, columns in tables.items()}


def table(key, *references, **settings):
    keys = [{"columns": columns, "references": parent} for columns, parent in references]
    return {"primary_key": key, "foreign_keys": keys, **settings}


KEYS = {
    "shops": table("shop_id"),
    "teams": table("team_id", ("lead_id", "staff"), unique=["lead_id"]),
    "staff": table("staff_id", ("team_id", "teams"), ("boss_id", "staff")),
    "products": table(["shop_id", "code"], ("shop_id", "shops")),
    "customers": table("customer_id", columns={"spent": {"derive": "sum(orders.total) / 100"}}),
    "likes": table(
        ["customer_id", "shop_id", "code"],
        ("customer_id", "customers"),
        (["shop_id", "code"], "products"),
        rows_per_file=400,
    ),
    "orders": table("order_id", ("customer_id", "customers"), ("seller_id", "staff"), partition_by=["billed_in"]),
    "lines": table(
        ["order_id", "line"],
        ("order_id", "orders"),
        (["shop_id", "code"], "products"),
        ("shop_id", "shops"),
        constraints=["shipped >= customers.joined"],
        order_by="line",
    ),
    "payments": table("order_id", ("order_id", "orders"), ("customer_id", "customers"), ("taken_by", "staff")),
    "refunds": table([], ("order_id", "orders")),
}


@pytest.fixture(scope="module")
def company(tmp_path_factory, spark):
    """The largest tables have several splits and buckets."""
    folder = tmp_path_factory.mktemp("company")
    config = write_warehouse(folder, company_tables(), KEYS, spark=ON_SPARK)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(joining, "OWN_ROWS_PER_BUCKET", 800)
        patch.setattr(dataset, "ROWS_PER_SPLIT", 1200)
        result = CliRunner().invoke(app, ["run", "--verbose", str(config)], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    (folder / "summary.txt").write_text(result.stdout)
    return folder


def both(company, query):
    return [value(company / side, query) for side in ("lake", "out")]


def test_every_key_is_unique_and_every_foreign_key_joins(company):
    for name, keys in KEYS.items():
        for key in filter(None, [keys["primary_key"], *keys.get("unique", [])]):
            columns = key if isinstance(key, str) else ", ".join(key)
            assert both(company, f"SELECT count(*) - count(DISTINCT ({columns})) FROM {name}") == [0, 0]
        for reference in keys["foreign_keys"]:
            own, parent = reference["columns"], reference["references"]
            if isinstance(own, str):
                assert orphans(company / "out", name, own, parent, KEYS[parent]["primary_key"]) == 0
            else:
                assert both(company, f"SELECT count(*) FROM {name} ANTI JOIN {parent} USING (shop_id, code)") == [0, 0]


def test_the_tables_keep_their_sizes(company):
    for name in KEYS:
        real, made = both(company, f"SELECT count(*) FROM {name}")
        assert made == pytest.approx(real, rel=0.1), name


def test_a_link_table_has_the_fan_out_of_both_sides(company):
    for side in "customer_id", "shop_id, code":
        real, made = both(company, f"SELECT stddev(n) FROM (SELECT count(*) AS n FROM likes GROUP BY {side})")
        assert made == pytest.approx(real, rel=0.3)


def test_a_self_reference_forms_a_forest_of_the_same_depth_and_breadth(company):
    levels = """WITH RECURSIVE tree AS (
        SELECT staff_id, 0 AS depth FROM staff WHERE boss_id IS NULL
        UNION ALL SELECT staff.staff_id, depth + 1 FROM staff JOIN tree ON boss_id = tree.staff_id)
        SELECT list(n ORDER BY depth) FROM (SELECT depth, count(*) AS n FROM tree GROUP BY depth)"""
    real, made = both(company, levels)
    assert made == pytest.approx(real, abs=1)


def test_a_cycle_is_closed_with_one_of_the_rows_own_children(company):
    assert both(
        company, "SELECT count(*) FROM teams JOIN staff ON lead_id = staff_id AND teams.team_id = staff.team_id"
    ) == [20, 20]


def test_two_paths_to_one_ancestor_agree_as_often_as_in_the_source(company):
    paid = "FROM payments JOIN orders USING (order_id)"
    assert both(company, f"SELECT bool_and(payments.customer_id = orders.customer_id) {paid}") == [True, True]
    real, made = both(company, f"SELECT avg((taken_by = seller_id)::INT) {paid}")
    assert made == pytest.approx(real, abs=0.06)
    checks = report_of(manifest(company / "out/payments"))["verdict"]["checks"]
    assert [check["passed"] for check in checks if check["name"] == "agreement"] == [True]


@pytest.mark.parametrize(
    "query",
    [
        "SELECT bool_and(billed_in = country) FROM orders JOIN customers USING (customer_id)",
        "SELECT bool_and(lines.cents = products.cents) FROM lines JOIN products USING (shop_id, code)",
        "SELECT bool_and(ordered >= joined) FROM orders JOIN customers USING (customer_id)",
        "SELECT bool_and(shipped >= ordered) FROM lines JOIN orders USING (order_id)",
        "SELECT bool_and(total = (SELECT sum(cents * quantity) FROM lines WHERE order_id = o.order_id)) FROM orders o",
        f"SELECT bool_and(order_count = (SELECT count(*) {OF_CUSTOMER})) FROM customers c",
        f"SELECT bool_and(last_order IS NOT DISTINCT FROM (SELECT max(ordered) {OF_CUSTOMER})) FROM customers c",
    ],
)
def test_repeats_orderings_and_aggregates_are_found(company, query):
    assert both(company, query) == [True, True]


def test_a_declared_aggregate_adds_up_a_column_that_is_itself_an_aggregate(company):
    totals = f"(SELECT coalesce(sum(total), 0) / 100 {OF_CUSTOMER})"
    assert value(company / "out", f"SELECT max(abs(spent - {totals})) FROM customers c") < 1e-9


def test_dates_stay_inside_the_range_of_the_source(company):
    for name, column in ("orders", "ordered"), ("lines", "shipped"):
        (first, last), (made_first, made_last) = both(company, f"SELECT [min({column}), max({column})] FROM {name}")
        assert first <= made_first <= made_last <= last


def test_a_table_of_two_rows_is_made_up_and_an_empty_one_stays_empty(company):
    assert not any(
        town in content for content in contents(company / "work").values() for town in (b"Aldbury", b"Zennor")
    )
    assert {"Aldbury", "Zennor"}.isdisjoint(database(company / "out").table("shops").df()["town"])
    assert pq.read_table(company / "out/refunds") == pq.read_table(company / "lake/refunds")
    assert [manifest(company / "out" / name)["verdict"]["outcome"] for name in ("shops", "refunds")] == ["warned"] * 2
    summary = (company / "summary.txt").read_text()
    assert "The source has 2 rows" in summary
    assert "The source has no rows" in summary


def test_the_summary_names_what_was_found(company):
    summary = (company / "summary.txt").read_text()
    assert "orders.total = round(sum(lines.cents * lines.quantity), 0) (found)" in summary
    assert "billed_in = customers.country (found)" in summary

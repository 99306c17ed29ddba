"""Related tables from one run to the next: `where`, totals after a child has changed, and windows."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.jobs.published import contents, manifest
from tests.warehouse import people, value, write_warehouse

pytestmark = pytest.mark.usefixtures("spark")
CHILD_OF = {"columns": {"customer_id": {"references": "customers.id"}}}


def test_where_leaves_rows_and_all_under_them_out_of_everything_and_a_withdrawn_consent_retrains(synthouse, tmp_path):
    customers, owners = people(400), np.repeat(np.arange(400), 3)
    is_french = customers["country"].to_numpy() == "fr"
    orders = {"customer_id": customers["id"].take(owners), "shop": np.where(is_french[owners], "Lyonnais", "Rheinland")}
    tables = {"customers": customers.append_column("consent", [np.arange(400) >= 10]), "orders": pa.table(orders)}
    where = {"where": "country <> 'fr' AND consent AND id <> 'C000399'", "columns": {"consent": {"kind": "drop"}}}
    config = write_warehouse(tmp_path, tables, {"customers": where, "orders": CHILD_OF})
    synthouse("run", config, "--date", "2026-03-01")
    kept = int((~is_french[10:399]).sum())
    assert [manifest(tmp_path / "out" / name)["rows"] for name in tables] == [kept, 3 * kept]
    stored = b"".join([*contents(tmp_path / "work").values(), *contents(tmp_path / "out").values()])
    assert b"Rheinland" in stored
    assert not any(text in stored for text in (b"Lyonnais", b'"fr"', b"C000399"))
    assert synthouse("run", config, "--date", "2026-03-01").stdout.count("is up to date") == 2
    assert not list(tmp_path.glob("work/*/filtered/*"))

    pq.write_table(customers.append_column("consent", [np.arange(400) >= 14]), tmp_path / "lake/customers")
    synthouse("run", config, "--date", "2026-03-01")
    assert [manifest(tmp_path / "out" / name)["why"] for name in tables] == [
        "where leaves out other rows than when the current model was trained"
    ] * 2


def test_a_parent_is_completed_anew_when_only_its_child_has_changed_and_is_rolled_back_with_it(synthouse, tmp_path):
    def orders(seed):
        rng = np.random.default_rng(seed)
        return pa.table(
            {"customer_id": people(200)["id"].take(rng.integers(0, 200, 600)), "cents": rng.integers(1, 999, 600)}
        )

    def wrong_totals():
        totals = "(SELECT coalesce(sum(cents), 0) FROM orders WHERE customer_id = id)"
        return value(
            tmp_path / "out", f"SELECT count(*) FROM customers WHERE spent <> {totals} OR is_big <> (spent > 1500)"
        )

    customers = people(200).append_column("spent", [np.arange(200)]).append_column("is_big", [np.arange(200) > 99])
    derived = {"columns": {"spent": {"derive": "sum(orders.cents)"}, "is_big": {"derive": "spent > 1500"}}}
    config = write_warehouse(
        tmp_path, {"customers": customers, "orders": orders(0)}, {"customers": derived, "orders": CHILD_OF}
    )
    synthouse("run", config, "--date", "2026-03-01")
    first = contents(tmp_path / "out/customers")
    assert wrong_totals() == 0
    pq.write_table(orders(1), tmp_path / "lake/orders")
    synthouse("run", config, "--date", "2026-03-01")
    assert wrong_totals() == 0
    assert contents(tmp_path / "out/customers") != first
    assert synthouse("run", config, "--date", "2026-03-01").stdout.count("is up to date") == 2
    synthouse("rollback", config, "--table", "orders")
    assert contents(tmp_path / "out/customers") == first


def test_windowed_tables_join_by_their_date_and_add_up_under_a_parent_of_two_rows(synthouse, tmp_path):
    rng, dates = np.random.default_rng(0), np.repeat(np.datetime64("2026-03-01") + np.arange(2), 150)
    of_receipt, cents = np.repeat(np.arange(300), 2), rng.integers(1, 500, 600)
    tables = {
        "tills": pa.table({"till": [1, 2]}),
        "receipts": pa.table(
            {
                "ds": dates,
                "receipt_id": np.arange(300) % 150,
                "till": rng.integers(1, 3, 300),
                "total": cents[::2] + cents[1::2],
            }
        ),
        "items": pa.table({"ds": dates[of_receipt], "receipt_id": of_receipt % 150, "cents": cents}),
    }
    window = {"window": {"column": "ds"}}
    keys = {
        "tills": {"primary_key": "till"},
        "receipts": window | {"primary_key": ["ds", "receipt_id"], "columns": {"till": {"references": "tills"}}},
        "items": window | {"foreign_keys": [{"columns": ["ds", "receipt_id"], "references": "receipts"}]},
    }
    synthouse("run", write_warehouse(tmp_path, tables, keys), "--from", "2026-03-01", "--to", "2026-03-02")
    out, both_dates = tmp_path / "out", [datetime.date(2026, 3, 1), datetime.date(2026, 3, 2)]
    assert value(out, "SELECT list(DISTINCT ds ORDER BY ds) FROM items") == both_dates
    assert value(out, "SELECT count(DISTINCT (ds, receipt_id)) FROM receipts JOIN tills USING (till)") == 300
    sums = "(SELECT ds, receipt_id, sum(cents) AS total FROM items GROUP BY ALL)"
    assert value(out, f"SELECT count(*) FROM receipts JOIN {sums} USING (ds, receipt_id, total)") == 300


def test_append_only_customers_keep_coming_to_the_same_two_shops(synthouse, tmp_path):
    keys = {
        "shops": {"primary_key": "shop"},
        "customers": {"primary_key": ["shop", "number"], "columns": {"shop": {"references": "shops"}}},
        "visits": {
            "window": {"column": "ds"},
            "foreign_keys": [{"columns": ["shop", "number"], "references": "customers"}],
        },
    }
    for date, count in ("2026-03-01", 100), ("2026-03-02", 140):
        customers = pa.table({"shop": np.arange(count) % 2, "number": np.arange(count) // 2})
        tables = {
            "shops": pa.table({"shop": [0, 1]}),
            "customers": customers,
            "visits": customers.append_column("ds", [[date] * count]),
        }
        synthouse("run", write_warehouse(tmp_path, tables, keys), "--date", date)
    assert value(tmp_path / "out", "SELECT [count(*), count(DISTINCT (shop, number))] FROM customers") == [140, 140]
    assert value(tmp_path / "out", "SELECT count(*) FROM visits JOIN customers USING (shop, number)") == 240

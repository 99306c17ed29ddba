"""Nightly payments of customers whose table is append-only."""

import pyarrow.parquet as pq
import pytest

from tests.jobs.published import contents, manifest
from tests.tables import days
from tests.warehouse import orphans, people, value, write_payments, write_warehouse

pytestmark = pytest.mark.usefixtures("spark")
PAYMENTS = {"window": {"column": "ds", "lookback_days": 5}, "columns": {"customer_id": {"references": "customers.id"}}}


def test_seven_nights_with_new_customers_a_backfill_and_a_rollback_leave_no_orphan(synthouse, tmp_path):
    everyone, lake, out, dates = people(900), tmp_path / "lake", tmp_path / "out", days("2026-03-01", 10)
    config = write_warehouse(tmp_path, {}, {"customers": {}, "payments": PAYMENTS})

    def check(customers):
        assert orphans(out, "payments", "customer_id", "customers", "id") == 0
        assert value(out, "SELECT [count(*), count(DISTINCT id)] FROM customers") == [customers] * 2
        assert value(out, "SELECT list(DISTINCT n) FROM (SELECT count(*) AS n FROM payments GROUP BY ds)") == [300]

    for date in dates[:3]:
        write_payments(lake, date, everyone[:600])
    before = {}
    for date, count in zip(dates[3:], [600, 650, 700, 700, 703, 800, 900], strict=True):
        pq.write_table(everyone[:count], lake / "customers")
        write_payments(lake, date, everyone[:count])
        synthouse("run", config, "--date", date)
        check(count)
        now = {path: content for name in ("customers", "payments") for path, content in contents(out / name).items()}
        assert before.items() <= now.items()
        before = {path: content for path, content in now.items() if path.suffix == ".parquet"}
    newest = out / "customers" / manifest(out / "customers")["files"][-1]["path"]
    assert value(out, f"SELECT count(*) FROM payments WHERE customer_id IN (SELECT id FROM '{newest}')") > 10

    mended, first = out / f"payments/ds={dates[3]}", contents(out / f"payments/ds={dates[3]}")
    write_payments(lake, dates[3], everyone[:500])
    synthouse("run", config, "--from", dates[2], "--to", dates[3])
    check(900)
    assert contents(mended) != first
    synthouse("rollback", config, "--table", "payments", "--date", dates[3])
    check(900)
    assert contents(mended) == first
    assert "cannot be rolled back" in synthouse("rollback", config, "--table", "customers", code=2).stderr

"""Whole runs from a Delta table to Iceberg, and from an Iceberg table to Delta."""

import json

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from deltalake import DeltaTable, write_deltalake
from pyiceberg.table import StaticTable

from tests import lakes
from tests.jobs.published import contents
from tests.tables import customers, days, orders

GONE = b"overwritten", b"deleted", b"masked"  # plans that only such rows had


def with_plan(plan, rows=100):
    return customers(rows, seed=1).set_column(1, "plan", pa.array([plan] * rows))


def assert_nothing_gone_is_in(*folders):
    written = b"".join(content for folder in folders for content in contents(folder).values())
    assert b"basic" in written and not any(b'"' + plan + b'"' in written for plan in GONE)


@pytest.mark.usefixtures("spark")
def test_delta_to_iceberg(synthouse, shop, tmp_path):
    lake = tmp_path / "lake"
    write_deltalake(lake, with_plan("overwritten"), configuration={"delta.enableDeletionVectors": "true"})
    write_deltalake(lake, pa.concat_tables([customers(1000), with_plan("deleted")]), mode="overwrite")
    DeltaTable(lake).delete("plan = 'deleted'")
    newer = pa.concat_tables([with_plan("masked"), customers(500)]).append_column("app", [np.arange(600) % 2 == 0])
    write_deltalake(lake, newer.combine_chunks(), mode="append", schema_mode="merge")
    lakes.add_deletion_vector(lake, range(100))

    config = shop(source="lake", target_format="iceberg", partition_by=["region"])
    synthouse("run", config)
    twin = StaticTable.from_metadata(str(tmp_path / "out/customers")).scan().to_arrow()
    assert (len(twin), set(twin["plan"].to_pylist())) == (1500, {"basic", "plus", "gold"})
    assert twin["app"].null_count == pytest.approx(1000, abs=80)
    assert_nothing_gone_is_in(tmp_path / "work", tmp_path / "out")
    assert "is up to date" in synthouse("run", config).stdout
    synthouse("audit", lake, tmp_path / "out/customers")
    assert json.loads((tmp_path / "report.json").read_text())["verdict"]["checks"][0]["name"] == "schema"


@pytest.mark.usefixtures("spark")
def test_iceberg_to_delta(synthouse, shop, tmp_path, monkeypatch):
    widened = customers(1).schema.set(5, pa.field("hours", pa.int32()))
    table = lakes.configure_catalog(tmp_path, monkeypatch).create_table("shop.customers", widened)
    table.append(with_plan("overwritten"))
    table.overwrite(pa.concat_tables([with_plan("masked"), customers(1000), with_plan("deleted")]))
    table.delete("plan = 'deleted'")
    lakes.add_delete_file(table, list(range(100)))
    table.update_schema().rename_column("income", "salary").rename_column("amount", "income").commit()

    iceberg = {"catalog": "lake", "source": "shop.customers"}
    config = shop(source=None, iceberg=iceberg, target_format="delta", where="salary > 0")
    synthouse("run", config)
    twin = DeltaTable(tmp_path / "out/customers").to_pyarrow_dataset().to_table()
    assert (len(twin), set(twin["plan"].to_pylist())) == (1000, {"basic", "plus", "gold"})
    assert pc.min(twin["salary"]).as_py() > 5 > pc.min(twin["income"]).as_py()
    assert_nothing_gone_is_in(tmp_path / "work", tmp_path / "out")
    assert "is up to date" in synthouse("run", config).stdout


@pytest.mark.usefixtures("spark")
def test_dates_of_an_iceberg_table_go_to_one_in_its_catalog(synthouse, shop, tmp_path, monkeypatch):
    catalog, dates = lakes.configure_catalog(tmp_path, monkeypatch), days("2026-03-01", 3)
    source = catalog.create_table("shop.orders", orders(dates[0]).schema)
    source.append(pa.concat_tables(map(orders, dates[:2])))
    iceberg = {"catalog": "lake", "source": "shop.orders", "target": "twin.orders"}
    keys = {"source": None, "target": None, "iceberg": iceberg, "window": {"column": "ordered_at"}}

    def state():
        twin = catalog.load_table("twin.orders")
        return len(twin.snapshots()), twin.scan().to_pandas().groupby("ordered_at_date").size().tolist()

    assert "in twin.orders" in synthouse("run", shop(**keys), "--from", dates[0], "--to", dates[1]).stdout
    source.append(orders(dates[2]))
    assert (
        "twin.orders/ordered_at_date=2026-03-02 is up to date"
        in synthouse("run", shop(**keys), "--date", dates[1]).stdout
    )
    synthouse("run", shop(rows=120, **keys), "--date", dates[1])
    assert state() == (3, [300, 120])
    synthouse("rollback", shop(**keys), "--table", "customers", "--date", dates[1])
    assert state() == (4, [300, 300])

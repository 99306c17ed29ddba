"""Spellings, collections and formulas in related tables, in a window, and in the audit command."""

import datetime
import json

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import yaml

from synthouse.pipeline.parquet.dataset import Dataset
from tests.tables import ON_SPARK, QUICK, days

US = "%-m/%-d/%Y"


def dates(texts):
    return pd.to_datetime(texts, format="%m/%d/%Y", errors="coerce")


def dollars(texts):
    return texts.str.replace("[$,]", "", regex=True).astype(float)


def sales(seed=0, rows=3000):
    rng = np.random.default_rng(seed)
    ordered = pd.Timestamp("2022-01-01") + pd.to_timedelta(rng.integers(0, 700, rows), "D")
    shipped = (ordered + pd.to_timedelta(rng.integers(0, 8, rows), "D")).strftime(US)
    price, quantity = rng.lognormal(4, 1, rows).round(2), rng.integers(1, 30, rows)
    return pd.DataFrame(
        {
            "ordered": ordered.strftime(US),
            "shipped": np.where(rng.random(rows) < 0.1, "N/A", shipped),
            "price": price,
            "quantity": quantity,
            "total": [f"${each:,.2f}" for each in price * quantity],
            "tags": [["new", "eco", "gift"][:count] for count in rng.integers(0, 4, rows)],
        }
    )


def failed_checks(report):
    checks = json.loads(report.read_text())["verdict"]["checks"]
    return {each["name"]: each["detail"] for each in checks if not (each["passed"] or each["inconclusive"])}


def test_a_child_follows_its_parents_spelled_date(spark, synthouse, tmp_path):
    rng, orders = np.random.default_rng(1), sales()
    orders["customer_id"] = rng.integers(1000, 2500, len(orders))
    first = dates(orders["ordered"]).groupby(orders["customer_id"]).min()
    customers = {
        "customer_id": first.index,
        "joined": (first - pd.to_timedelta(rng.integers(0, 90, len(first)), "D")).dt.strftime("%d.%m.%Y"),
        "limits": pa.array(
            [{"day": each} for each in rng.integers(50, 500, len(first))], pa.map_(pa.string(), pa.int32())
        ),
    }
    pq.write_table(pa.table(customers), tmp_path / "customers.parquet")
    (tmp_path / "orders").mkdir()
    for part in 0, 1:
        orders[part::2].to_parquet(tmp_path / f"orders/{part}.parquet", index=False)
    tables = {
        "customers": {"source": "customers.parquet", "target": "twin/customers"},
        "orders": {
            "source": "orders",
            "target": "twin/orders",
            "columns": {"customer_id": {"references": "customers.customer_id"}},
        },
    }
    (tmp_path / "shop.yaml").write_text(yaml.safe_dump({"defaults": {"model": QUICK}, "tables": tables}))
    output = synthouse("run", "--verbose", "shop.yaml").output
    assert all(each in output for each in ("written as '%d.%m.%Y'", "total = price * quantity"))
    twin = pd.read_parquet(tmp_path / "twin/orders").merge(pd.read_parquet(tmp_path / "twin/customers"))
    assert (dates(twin["ordered"]) >= pd.to_datetime(twin["joined"], format="%d.%m.%Y")).all()
    assert not (dates(twin["shipped"]) < dates(twin["ordered"])).any()
    assert (twin["shipped"] == "N/A").mean() == pytest.approx(0.1, abs=0.04)
    assert dollars(twin["total"]).to_numpy() == pytest.approx(twin["price"] * twin["quantity"])
    assert {key for cell in twin["limits"] for key, _ in cell} == {"day"}
    assert twin["tags"].map(len).mean() == pytest.approx(1.5, abs=0.2)


def test_spelled_dates_move_with_a_window(spark, synthouse, shop, tmp_path):
    for date in days("2026-03-10", 5):
        rows = sales(date.day, 300).drop(columns="ordered")
        rows["shipped"] = [(date + datetime.timedelta(int(each) % 6)).strftime(US) for each in rows["quantity"]]
        (tmp_path / f"lake/day={date}").mkdir(parents=True)
        rows.to_parquet(tmp_path / f"lake/day={date}/0.parquet")
    synthouse(
        "run",
        shop(top={"spark": ON_SPARK}, source="lake", window={"column": "day", "lookback_days": 5}),
        "--date",
        "2026-03-14",
    )
    twin = pd.read_parquet(tmp_path / "out/customers/day=2026-03-14")
    assert set(twin["shipped"]) == {f"3/{day}/2026" for day in range(14, 20)}
    assert dollars(twin["total"]).to_numpy() == pytest.approx(twin["price"] * twin["quantity"])


def test_the_audit_command_finds_misspelled_text_and_broken_arithmetic(spark, synthouse, tmp_path, monkeypatch):
    monkeypatch.setattr(Dataset, "values", 10**9)  # so that it takes Spark
    sales().to_parquet(tmp_path / "real.parquet")
    sales(1).to_parquet(tmp_path / "honest.parquet")
    synthouse("audit", "real.parquet", "honest.parquet")
    assert not failed_checks(tmp_path / "report.json")
    faulty = sales(1).assign(shipped=sales(2)["shipped"], price=sales(2)["price"])
    faulty.loc[::10, "total"] = "$12.3,4"
    faulty.to_parquet(tmp_path / "faulty.parquet")
    synthouse("audit", "real.parquet", "faulty.parquet", code=3)
    failed = failed_checks(tmp_path / "report.json")
    assert failed["spelling"] == "10.00% against 0.00% for real rows (total), where it should be at most 1.00%"
    assert all(rule in failed["rules"] for rule in ("total = price * quantity", "shipped >= ordered"))

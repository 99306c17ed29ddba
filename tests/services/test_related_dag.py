"""Related tables in a real Airflow, with spark-submit: a filter, a parent of two rows, a cycle, a total and SQL."""

import json

import numpy as np
import pyarrow as pa
import yaml

from tests.jobs.published import contents
from tests.pipeline.airflow.home import Airflow
from tests.tables import ON_SPARK
from tests.warehouse import orphans, value, write_warehouse

STEPS = ["begin", "profile", "sample", "needs_training", "train", "generate", "audit", "publish"]
OF_THE_GROUP = ["needs_filter", "filter", "begin_family", "needs_completion", "complete", "family_audited"]
OF_SQL = ["needs_sql", "sql", "sql_passed"]


def test_a_group_is_filtered_completed_and_published_and_the_next_run_skips_it(tmp_path, java):
    rng = np.random.default_rng(0)
    sales = {"sale_id": np.arange(400), "shop_id": 1 + np.arange(400) % 2, "cents": rng.integers(-100, 900, 400)}
    tables = {"shops": pa.table({"shop_id": [1, 2], "best_sale": [4, 7], "takings": [0, 0]}), "sales": pa.table(sales)}
    columns = {"best_sale": {"references": "sales"}, "takings": {"derive": "sum(sales.cents)"}}
    keys = {
        "shops": {"primary_key": "shop_id", "columns": columns},
        "sales": {"primary_key": "sale_id", "columns": {"shop_id": {"references": "shops"}}, "where": "cents > 0"},
    }
    config = yaml.safe_load(write_warehouse(tmp_path, tables, keys).read_text()) | {"workdir": "../../work"}
    for table in config["tables"].values():
        table |= {key: f"../../{table[key]}" for key in ("source", "target")}
    config |= {
        "spark": ON_SPARK,
        "assertions": {"paid": "FROM sales WHERE cents <= 0"},
        "queries": {"sum": "SELECT sum(cents) FROM sales"},
    }
    airflow = Airflow.with_configs(tmp_path, {"shop": config})
    run = "outcome(dags['shop'].test(run_conf={'date': '2026-03-01'}, logical_date=None), dated=False)"

    state, tasks = airflow.evaluate(run)
    assert (state, set(tasks.values())) == ("success", {"success"}), airflow.log[-8000:]
    assert tasks.keys() == {
        *(f"shops.{step}" for step in (*STEPS, *OF_THE_GROUP, *OF_SQL, "family_completed")),
        *(f"sales.{step}" for step in (*STEPS, "parents_generated", "parents_audited")),
        "warehouse.report",
    }
    out = tmp_path / "out"
    assert (
        orphans(out, "sales", "shop_id", "shops", "shop_id")
        == orphans(out, "shops", "best_sale", "sales", "sale_id")
        == 0
    )
    assert value(out, "SELECT [sum(takings) - (SELECT sum(cents) FROM sales), count(*)] FROM shops") == [0, 2]
    assert value(out, "SELECT min(cents) FROM sales") > 0

    state, tasks = airflow.evaluate(run)
    assert state == "success", airflow.log[-8000:]
    ran = {name.partition(".")[2] for name, each in tasks.items() if each == "success"}
    assert ran == {"needs_filter", "filter", "begin_family", "family_audited", "report", *OF_SQL}
    assert not list(tmp_path.glob("work/*/filtered/*"))
    report = json.loads((tmp_path / "work/report.json").read_text())
    assert (report["assertions"][0]["rows"], report["queries"][0]["rows"]) == (0, 1)

    before = contents(out)
    config["assertions"]["cheap"] = "FROM sales WHERE cents > 100"
    (tmp_path / "dags/configs/shop.yaml").write_text(yaml.safe_dump(config))
    state, tasks = airflow.evaluate(run)
    assert (state, tasks["shops.sql"], tasks["warehouse.report"]) == ("failed", "failed", "success")
    assert "shops.sql failed for good: The assertion cheap returned" in airflow.log
    assert contents(out) == before

"""Assertions, queries and the warehouse's report, through the command line on real Spark."""

import json
import math
import shutil
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
import yaml
from typer.testing import CliRunner

from synthouse.jobs.cli import app
from synthouse.pipeline.config.warehouse import Config, load_config
from synthouse.pipeline.report.warehouse import WarehouseReport
from synthouse.pipeline.tables.binding import check_tables
from tests.browser import HOSTILE, opened_page
from tests.jobs.published import contents
from tests.tables import QUICK, days, write_orders
from tests.warehouse import KEYS, database, shop_tables, value, write_warehouse

pytestmark = pytest.mark.usefixtures("spark")
DAY = "--date", "2026-03-01"
SECRET = "Quirinus"  # a text of the source that no cast takes
BY_TIER = """SELECT tier, count(*), avg(total), max(total) FROM orders JOIN customers ON id = customer_id
    JOIN countries ON country = code GROUP BY ALL ORDER BY 1"""
QUERIES = {
    "by_tier": {"sql": BY_TIER, "tolerance": 100},
    "by_wrapping": "SELECT wrapping, count(*) FROM lines GROUP BY 1 ORDER BY 1",
    "one_case": "SELECT sum(CASE WHEN wrapping = 'silk' THEN paid ELSE 0 END) FROM lines",
    "nested": """WITH sizes AS (SELECT order_id, wrapping, count(*) AS size FROM lines GROUP BY ALL)
        SELECT wrapping, avg(size) FROM (SELECT DISTINCT * FROM sizes) GROUP BY 1
        UNION ALL SELECT 'orders', count(*) FROM orders ORDER BY 1""",
    "by_customer": "SELECT customer_id, sum(total) FROM orders GROUP BY 1",
    "merged": "SELECT tier FROM customers UNION SELECT code FROM countries",
    "public": "SELECT code, count(*) FROM countries GROUP BY 1",
    "cast": "SELECT sum(CAST(memo AS DOUBLE)) FROM visits",
    HOSTILE: f"SELECT '{HOSTILE}' AS label, count(*) FROM visits GROUP BY 1",
}
ASSERTIONS = {
    "shipped_later": "FROM lines JOIN orders USING (order_id) WHERE shipped <= ordered",
    "visited_in_any_country": "FROM countries WHERE NOT EXISTS (FROM visits)",
}


@pytest.fixture(scope="module")
def shop(tmp_path_factory, spark):
    """Two customers have all lines in silk, in many orders. `visits` is related to no table, and too small to judge."""
    folder, tables = tmp_path_factory.mktemp("shop"), shop_tables(600)
    orders = tables["orders"].to_pandas()
    busiest = orders["customer_id"].value_counts().index[:2]
    is_theirs = np.isin(tables["lines"]["order_id"], orders["order_id"][orders["customer_id"].isin(busiest)])
    tables["lines"] = tables["lines"].append_column("wrapping", pa.array(np.where(is_theirs, "silk", "paper")))
    tables["visits"] = pa.table({"memo": [SECRET] + ["1", "2"] * 20, HOSTILE: [HOSTILE] * 21 + ["b"] * 20})
    tables["visits"] = tables["visits"].append_column("host", pa.array(["a@example.org"] * 21 + ["b@example.org"] * 20))
    keys = KEYS | {"visits": {"columns": {"memo": {"kind": "categorical"}, "host": {"public": True}}}}
    keys["lines"] = KEYS["lines"] | {"columns": KEYS["lines"]["columns"] | {"wrapping": {"public": True}}}
    config = write_warehouse(folder, tables, keys, assertions=ASSERTIONS, queries=QUERIES)
    result = CliRunner().invoke(app, ["run", str(config), *DAY, "--table", "visits"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    shutil.copytree(folder / "work", folder / "first")
    report = WarehouseReport.read(folder / "first/report.json")
    queries, tables = ({each.name: each for each in listed} for listed in (report.queries, report.tables))
    return SimpleNamespace(folder=folder, config=config, result=result, report=report, queries=queries, tables=tables)


def changed(config, **keys):
    path = config.with_name("changed.yaml")
    path.write_text(yaml.safe_dump(yaml.safe_load(config.read_text()) | keys, sort_keys=False))
    return path


def errors(query):
    return {row[0].answer: [cell.error for cell in row[1:]] for row in query.cells}


def test_the_terminal_ends_with_a_line_for_each_table_and_the_report(shop):
    *lines, last = shop.result.stdout.splitlines()[-7:]
    assert sorted(line.partition(":")[0] for line in lines) == sorted(shop.tables)
    assert last == f"Review this twin before you share it. The report is {shop.folder / 'work/report.html'}"
    assert "modelled as" not in shop.result.stdout


def test_a_query_shows_the_twins_answers_and_their_true_errors_but_none_for_a_maximum(shop):
    twin, source = (database(shop.folder / side).sql(BY_TIER).fetchall() for side in ("out", "lake"))
    expected = {
        own[0]: [*(min(100, max(1, math.ceil(100 * abs(own[at] / real[at] - 1)))) for at in (1, 2)), None]
        for own, real in zip(twin, source, strict=True)
    }
    assert errors(shop.queries["by_tier"]) == expected
    assert [row[1].answer for row in shop.queries["by_tier"].cells] == [str(row[1]) for row in twin]


def test_what_rests_on_few_subjects_has_no_error_however_many_rows_it_has(shop):
    assert value(shop.folder / "lake", "SELECT count(DISTINCT order_id) FROM lines WHERE wrapping = 'silk'") > 30
    shown = {
        name: {key: error is not None for key, [error] in errors(shop.queries[name]).items()}
        for name in ("by_wrapping", "nested")
    }
    assert shown["by_wrapping"] == {"paper": True, "silk": False}
    assert shown["nested"] == {"orders": True, "paper": True, "silk": False}
    assert (shop.queries["one_case"].outcome, shop.queries["merged"].outcome) == ("inconclusive", "inconclusive")
    assert errors(shop.queries["public"]) == {"de": [1], "fr": [1], "it": [1]}


def test_made_up_keys_are_compared_by_the_number_of_rows(shop):
    query, count = shop.queries["by_customer"], f"SELECT count(*) FROM ({QUERIES['by_customer']})"
    twin, source = (value(shop.folder / side, count) for side in ("out", "lake"))
    assert (query.cells, query.rows, query.worst_error) == ([], twin, max(1, math.ceil(100 * abs(twin / source - 1))))


def test_a_value_that_fails_a_cast_in_the_source_is_written_nowhere(shop, tmp_path_factory):
    assert shop.queries["cast"].worst_error is not None
    logs = tmp_path_factory.getbasetemp().glob("spark*/spark.log")
    written = b"".join([*contents(shop.folder / "first").values(), *(log.read_bytes() for log in logs)])
    assert SECRET not in shop.result.output and SECRET.encode() not in written
    assert not list(shop.folder.glob("first/*/*/private"))


def test_the_inventory_says_what_each_column_holds(shop):
    held = {f"{name}.{x.column}": x for name, table in shop.tables.items() for x in table.inventory}
    expected = {
        "copied": ["countries.code", "countries.languages"],
        "real categories": ["customers.tier", "customers.country", "lines.wrapping"],
        "modelled": ["customers.joined", "orders.total"],
        "made up": ["customers.id", "orders.customer_id", "lines.order_id", "lines.sku"],
    }
    assert {kind: [x for x in names if held[x].treatment == kind] for kind, names in expected.items()} == expected
    assert held["customers.tier"].examples == ["basic", "gold"]
    assert (held["lines.wrapping"].kept, held["lines.wrapping"].examples) == (2, [])  # one of them is rare
    assert [name for name, each in held.items() if each.looks_personal] == ["visits.host"]
    reasons = " ".join(reason.text for reason in shop.report.reasons)
    assert all(each in reasons for each in ("could not judge", "visits", "real rows of countries", "lines.wrapping"))


def test_the_lines_that_the_inventory_suggests_are_valid(shop):
    given, tried = yaml.safe_load(shop.config.read_text()) | {"name": "shop", "assertions": {}, "queries": {}}, 0
    for name in "countries", "customers", "visits":
        for line in {entry.config for entry in shop.tables[name].inventory} - {""}:
            own, change = given["tables"][name], yaml.safe_load(line)
            change["columns"] = own.get("columns", {}) | change.get("columns", {})
            config = Config.of(given | {"tables": given["tables"] | {name: own | change}}, shop.folder)
            tried += name in check_tables(config, days("2026-03-01", 1)[0])
    assert tried == 6


@pytest.mark.parametrize("width", [1280, 390])
def test_the_page_has_no_dead_link_and_keeps_names_and_sql_as_text(shop, browser, width):
    page = opened_page(browser, shop.folder / "first/report.html", width)
    assert page.locator("section").evaluate_all("all => all.map(each => each.id)") == [
        *("verdict", "schema", "inventory", "statements", "behaviour")
    ]
    assert page.locator(".diagram a[href$='report.html']").count() == 6
    assert "not judged" in page.locator(".diagram .inconclusive[href^=visits]").text_content()
    assert page.locator("#table-visits").text_content().count(HOSTILE) >= 2
    assert page.locator("#statements").text_content().count(HOSTILE) >= 2
    assert "Rows for each row of customers" in page.locator("#behaviour").text_content()
    page.check("#only-real")
    assert page.locator("#table-customers .inventory tr:visible b").all_inner_texts() == ["tier", "country"]


def test_a_new_statement_is_run_on_tables_that_are_up_to_date(shop, synthouse):
    strict = {"sql": BY_TIER, "tolerance": 0, "level": "error"}
    result = synthouse("run", changed(shop.config, queries={"exact": strict}), *DAY, code=3)
    assert "The query exact is off by" in result.stderr and result.stdout.count("is up to date") == 6
    assert not list(shop.folder.glob("work/*/*/private"))
    failing = changed(shop.config, queries={}, assertions={"cast": "FROM customers WHERE CAST(tier AS INT) > 0"})
    assert (
        "assertions.cast: it fails in Spark with CAST_INVALID_INPUT." in synthouse("run", failing, *DAY, code=2).stderr
    )


def test_a_false_assertion_keeps_every_tied_target_as_it_was_and_its_correction_costs_no_new_rows(synthouse, tmp_path):
    write_orders(tmp_path / "lake", days("2026-03-01", 2))
    tables = {"visits": pa.table({"minutes": np.arange(300) % 7})}
    given = yaml.safe_load(write_warehouse(tmp_path, tables, {"visits": {}}).read_text())
    (tmp_path / "lake/visits").rename(tmp_path / "visits")
    given["tables"]["visits"]["source"] = "visits"
    given["tables"]["orders"] = {"source": "lake", "target": "out/orders", "window": {"column": "ds"}, "model": QUICK}
    one_date = "SELECT 1 FROM orders, (SELECT min(minutes) FROM visits) HAVING count(DISTINCT ds) > 1"
    keys = {"tables": given["tables"], "queries": {"daily": "SELECT ds, count(*) FROM orders GROUP BY 1"}}
    config = changed(tmp_path / "shop.yaml", **keys, assertions={"one_date": one_date})
    synthouse("run", config, *DAY)
    before = {name: contents(tmp_path / "out" / name) for name in ("visits", "orders")}

    refused = synthouse("run", config, "--date", "2026-03-02", code=3)
    assert "The assertion one_date returned 1 row. Nothing was published." in refused.stderr
    assert {name: contents(tmp_path / "out" / name) for name in before} == before
    report = json.loads((tmp_path / "work/report.json").read_text())
    assert (report["outcome"], {table["state"] for table in report["tables"]}) == ("refused", {"not published"})
    assert report["queries"][0]["cells"] == [[{"answer": "2026-03-02", "error": None}, {"answer": "300", "error": 1}]]
    assert "failed in sql" in synthouse("status", config).stdout

    config = changed(tmp_path / "shop.yaml", **keys, assertions={"one_date": one_date.replace("> 1", "> 2")})
    assert "orders: generate: already done" in synthouse("run", config, "--date", "2026-03-02").stderr
    synthouse("rollback", config, "--table", "visits")
    report = WarehouseReport.read(load_config(config).report.with_suffix(".json"))
    assert {table.name: (table.state, table.date.day) for table in report.tables} == {
        "visits": ("published", 1),
        "orders": ("published", 2),
    }
    assert report.assertions[0].outcome == "inconclusive"  # it never saw these two versions together

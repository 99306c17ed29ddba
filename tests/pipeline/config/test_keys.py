"""What is decided and refused about related tables and stores before any row is read."""

import datetime
import re

import pytest
from typer.testing import CliRunner

from synthouse.jobs.cli import app
from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.tables.binding import check_tables
from synthouse.synth.errors import InputError
from tests.tables import QUICK
from tests.warehouse import KEYS, shop_tables, write_warehouse

TABLES = shop_tables(50)


def checked(tmp_path, top=None, **changes):
    keys = {name: own | changes.get(name, {}) for name, own in KEYS.items()}
    config = load_config(write_warehouse(tmp_path, TABLES, keys, **(top or {})))
    return config, check_tables(config, datetime.date(2026, 3, 1))


def refers(**columns):
    return {"columns": {name: {"references": sql_columns} for name, sql_columns in columns.items()}}


def derives(table="orders", **columns):
    return {"columns": KEYS[table]["columns"] | {name: {"derive": sql} for name, sql in columns.items()}}


NAMES_A_COUNTRY = {"constraints": ["countries.code <> 'it'"]}
CYCLE_OF_MAIN_PARENTS = {
    "customers": {"columns": {"tier": {"references": "orders.order_id", "main": True}}},
    "orders": {"columns": {"customer_id": {"references": "customers.id", "main": True}}},
}


def test_parents_come_first_and_each_reference_has_its_role(tmp_path):
    config, tables = checked(tmp_path, {"scale": 0.5})
    assert config.groups(["countries"]) == [("products", "countries", "customers", "orders", "lines")]
    roles = [(each.table, each.role, each.sql_columns) for table in tables.values() for each in table.references]
    assert roles == [
        ("countries", "lookup", []),
        ("customers", "main", []),
        ("orders", "main", ["ordered"]),
        ("products", "other", ["price"]),
    ]
    assert [name for name, table in config.tables.items() if table.scale] == ["products", "customers"]
    assert config.tables["customers"].key_column == "id"


def test_main_false_is_obeyed_and_makes_the_table_its_own_subject(tmp_path):
    _, tables = checked(tmp_path, orders={"columns": {"customer_id": {"references": "customers.id", "main": False}}})
    assert [each.role for each in tables["orders"].references] == ["other"]
    assert tables["lines"].subject_table == "orders"


def test_a_table_that_names_its_own_key_is_the_subject_and_a_lookup_table_never_is(tmp_path):
    _, tables = checked(tmp_path, countries={"copy": False, "columns": {"languages": {"kind": "drop"}}})
    assert tables["customers"].references[0].role == "main"
    assert [tables[name].subject_table for name in ("countries", "customers", "lines")] == [
        None,
        "customers",
        "customers",
    ]
    _, tables = checked(tmp_path, orders={"privacy": {"subject": "order_id"}})
    assert tables["lines"].subject_table == "orders"


def test_sql_names_a_grandparent_by_its_table_or_by_its_path(tmp_path):
    _, tables = checked(tmp_path, lines={"constraints": ["shipped > customers.joined", "orders.customers.tier <> ''"]})
    assert tables["lines"].references[0].sql_columns == ["customers.joined", "customers.tier"]


def test_a_table_takes_the_defaults_that_it_allows_and_its_own_keys_win(tmp_path):
    defaults = {
        "privacy": {"min_count": 10},
        "model": {"threads": 3},
        "sample": {"stratify_by": []},
        "columns": {"wrapped": {"kind": "drop"}},
        "on_schema_change": "evolve",
    }
    _, tables = checked(tmp_path, {"defaults": defaults}, products={"privacy": {"min_count": 3}})
    settings = {name: table.settings for name, table in tables.items()}
    assert [settings[name].privacy.min_count for name in ("countries", "products", "orders")] == [None, 3, 10]
    assert {each.on_schema_change for each in settings.values()} == {"evolve"}
    assert (settings["orders"].model.threads, settings["orders"].model.epochs) == (3, QUICK["epochs"])
    assert [settings[name].sample.stratify_by for name in ("products", "orders")] == [[], None]
    assert "wrapped" not in tables["lines"].output.names
    with pytest.raises(InputError, match=r"defaults: privacy: unknown key 'min_cuont'"):
        checked(tmp_path, {"defaults": {"privacy": {"min_cuont": 3}}})


def test_plan_shows_the_order_the_sizes_and_what_is_copied_or_made_up_and_writes_nothing(tmp_path):
    tables = TABLES | {"products": TABLES["products"][:3]}
    printed = CliRunner().invoke(app, ["plan", str(write_warehouse(tmp_path, tables, KEYS, scale=2))]).stdout
    parts = dict(zip(*[iter(re.split(r"^\d\. (\w+)$", printed, flags=re.MULTILINE)[1:])] * 2, strict=True))
    assert list(parts) == ["products", "countries", "customers", "orders", "lines"]
    assert "all rows, because products has 3 rows" in parts["products"]
    assert "REAL rows" in parts["countries"]
    assert f"about {2 * len(TABLES['orders'])} rows" in parts["orders"]
    assert "customers (id), by customer_id: the main parent" in parts["orders"]
    assert re.search("Subject +customers", parts["lines"])
    assert {path.name for path in tmp_path.iterdir()} == {"lake", "shop.yaml"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (CYCLE_OF_MAIN_PARENTS, "refer to each other in a cycle"),
        ({"customers": refers(id="customers.id")}, "a self-reference needs a column that is in no other key"),
        ({"customers": refers(tier="customers.id") | {"constraints": ["tier <> id"]}}, "reads 'tier', which closes a"),
        (
            {"customers": refers(tier="customers.id") | {"constraints": ["joined >= customers.joined"]}},
            "SQL cannot name",
        ),
        ({"customers": refers(tier="countries.code", country="countries.code") | NAMES_A_COUNTRY}, "such as tier.code"),
        ({"customers": refers(country="contries.code")}, "Did you mean 'countries'"),
        ({"customers": refers(country="countries.cod")}, "Did you mean 'code'"),
        ({"customers": refers(country="countries.")}, "such as customers.id"),
        ({"customers": refers(country="countries")}, "countries has no primary_key"),
        ({"customers": refers(contry="countries.code")}, "Did you mean 'country'"),
        ({"customers": refers(joined="countries.code")}, "has type date32[day], and countries.code has string"),
        ({"customers": refers(country="countries.languages")}, "no type for a key"),
        ({"customers": {"columns": {"id": {"public": True}}}}, "it is the table's key"),
        ({"customers": {"window": {"column": "joined"}}}, "orders needs a window too"),
        ({"orders": {"columns": {"customer_id": {"references": "customers.id", "kind": "fake"}}}}, "no other key"),
        ({"orders": {"rebalance": {"column": "total", "shares": "balanced"}}}, "so rebalance cannot apply"),
        ({"lines": {"primary_key": ["order_id", "sku"], "rows": 10**6}}, "its key (order_id, sku) allows only"),
        ({"lines": {"unique": [["order_id", "skew"]]}}, "tables.lines.unique: there is no column 'skew'"),
        ({"lines": {"order_by": ["shiped"]}}, "tables.lines.order_by: there is no column 'shiped'"),
        ({"orders": {"foreign_keys": [{"columns": ["total"], "references": "lines"}]}}, "the lengths differ"),
        ({"orders": derives(total="sum(lines.payed)")}, "Did you mean 'lines.paid'"),
        ({"orders": derives(total="sum(customers.joined)")}, "the columns of a table that refers to this one"),
        ({"orders": derives(total="sum(lines.wrapped || 'x')")}, "cannot be evaluated: Binder Error"),
        ({"orders": derives(total="sum(lines.paid)") | {"partition_by": ["total"]}}, "in no key, combination or"),
        (
            {"orders": derives(total="sum(lines.paid)"), "lines": derives("lines", paid="orders.total / 2")},
            "computed from that table's children at the end",
        ),
        ({"customers": {"where": "contry = 'de'"}}, "tables.customers.where: 'the condition': there is no column"),
        ({"customers": {"where": "joined"}}, "is no condition"),
        ({"lines": {"constraints": ["shipped > orders.orderd"]}}, "there is no column 'orders.orderd'"),
        ({"countries": refers(code="customers.id")}, "a copy keeps its real keys"),
        ({"countries": {"columns": {"code": {"kind": "fake"}}}}, "columns.code has no part in it"),
        ({"countries": {"scale": 2}}, "scale has no part in it"),
        ({"countries": {"table": "geo.countries"}}, "source or table, not both"),
        ({"countries": {"source": None, "table": "(select 1) x"}}, "a table's or a view's name"),
        ({"countries": {"source": None}}, "source is required"),
        ({"countries": {"target": "s3://bucket"}}, "needs a folder of its own"),
    ],
)
def test_what_cannot_work_is_refused_by_name(tmp_path, changes, message):
    with pytest.raises(InputError, match=re.escape(message)):
        checked(tmp_path, **changes)


@pytest.mark.parametrize(
    "keys",
    [
        {"target": "s3://me:hunter2@bucket/out"},
        {"target": "s3://bucket/out?secret_key=hunter2"},
        *(
            {"source": None, "table": "geo", "jdbc": {"url": url}}
            for url in (
                "jdbc:postgresql://db/shop?user=me&password=hunter2",
                "jdbc:mysql://me:hunter2@db/shop",
                "jdbc:sqlserver://db;Pwd=hunter2",
                "jdbc:oracle:thin:me/hunter2@db:1521:shop",
            )
        ),
    ],
)
def test_credentials_in_a_config_are_refused_and_not_repeated(tmp_path, keys):
    with pytest.raises(InputError, match="credentials") as refusal:
        checked(tmp_path, countries=keys)
    assert "hunter2" not in str(refusal.value)


def test_a_database_is_left_for_the_run_to_check(tmp_path):
    jdbc = {"url": "jdbc:oracle:thin:@//db:1521/shop?sslkey=client.pk8"}
    assert list(checked(tmp_path, countries={"source": None, "table": 'geo."Countries"', "jdbc": jdbc})[1]) == [
        "products"
    ]

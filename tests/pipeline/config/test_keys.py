"""What is decided and refused about related tables and stores before any row is read."""

import datetime
import re

import pytest

from synthouse.pipeline.config.warehouse import load_config
from synthouse.pipeline.tables.binding import check_tables
from synthouse.synth.errors import InputError
from tests.warehouse import KEYS, shop_tables, write_warehouse

TABLES = shop_tables(50)


def checked(tmp_path, top=None, **changes):
    keys = {name: own | changes.get(name, {}) for name, own in KEYS.items()}
    config = load_config(write_warehouse(tmp_path, TABLES, keys, **(top or {})))
    return config, check_tables(config, datetime.date(2026, 3, 1))


def refers(**columns):
    return {"columns": {name: {"references": sql_columns} for name, sql_columns in columns.items()}}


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


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"customers": refers(country="orders.order_id")}, "in a cycle: orders -> customers -> orders"),
        ({"customers": refers(country="customers.id")}, "customers.columns.country.references: a self-reference"),
        ({"customers": refers(country="contries.code")}, "Did you mean 'countries'"),
        ({"customers": refers(country="countries.cod")}, "Did you mean 'code'"),
        ({"customers": refers(country="countries")}, "such as customers.id"),
        ({"customers": refers(contry="countries.code")}, "Did you mean 'country'"),
        ({"customers": refers(joined="countries.code")}, "has type date32[day], and countries.code has string"),
        ({"customers": refers(country="countries.languages")}, "no type for a key"),
        ({"customers": {"columns": {"id": {"public": True}}}}, "it is the table's key"),
        ({"customers": {"window": {"column": "joined"}}}, "orders needs a window too"),
        ({"orders": {"columns": {"customer_id": {"references": "customers.id", "kind": "fake"}}}}, "no other key"),
        ({"orders": {"rebalance": {"column": "total", "shares": "balanced"}}}, "so rebalance cannot apply"),
        ({"lines": {"primary_key": ["order_id", "sku"]}}, "composite key (order_id, sku) is not supported"),
        ({"lines": {"primary_key": ["order_id", "shipped"]}}, "'shipped' is no line number"),
        ({"products": {"primary_key": ["kind", "price"]}}, "composite key (kind, price) is not supported"),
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

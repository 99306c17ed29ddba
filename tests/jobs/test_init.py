"""`synthouse init` on folders of tables, whose keys it finds in the rows."""

import datetime

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from synthouse.jobs.cli.init.starter import starter_config
from synthouse.jobs.passes import key_counts
from synthouse.jobs.passes.key_counts import Key, KeyCounter, Pair
from synthouse.pipeline.config.defaults import without_unfit_defaults
from synthouse.pipeline.parquet import dataset
from synthouse.pipeline.parquet.footers import pin_dataset
from synthouse.pipeline.spark.tasks import SparkWorkers
from synthouse.synth.profiling.selection import ColumnSelection
from tests.jobs.proposals import load, references, section, write_tables


def shop():
    """A cycle, a self-reference, roles, a link table, a composite foreign key, and numbers that only look like keys."""
    rng = np.random.default_rng(0)

    def ids(count):
        return np.arange(1, count + 1)

    def pick(parents, rows):
        return rng.integers(1, parents + 1, rows)

    lines = [(order, line) for order in ids(600) for line in range(1, order % 3 + 2)]
    order_ids, line_numbers = np.array(lines).T
    returned = rng.choice(len(lines), 200, replace=False)
    pairs = rng.choice(150 * 40, 900, replace=False)
    return {
        "countries": {"id": ids(6), "name": [f"Land {each}" for each in "ABCDEF"]},
        "stores": {"store_id": ids(2), "manager_employee_id": [1, 2], "city": ["Aville", "Btown"]},
        "employees": {"EmployeeId": ids(8), "ReportsTo": [None, 1, 1, 2, 2, 3, 3, 3], "StoreId": [1, 2] * 4},
        "customers": {
            "id": ids(150),
            "email": [f"private{each}@example.org" for each in ids(150)],
            "city": ["Aville", "Btown"] * 75,
            "country_id": pick(6, 150),
            "SupportRepId": rng.integers(3, 6, 150),
        },
        "products": {"sku": [f"P-{each:04}" for each in ids(40)], "price": rng.uniform(1, 9, 40)},
        "orders": {
            "order_id": ids(600),
            "customer_id": pick(150, 600),
            "store_id": pick(2, 600),
            "stars": pick(5, 600),
        },
        "order_lines": {
            "order_id": order_ids,
            "line_no": line_numbers,
            "item": [f"P-{each:04}" for each in pick(40, len(lines))],
            "quantity": pick(6, len(lines)),
        },
        "returns": {"return_id": ids(200), "order_id": order_ids[returned], "line_no": line_numbers[returned]},
        "wishes": {"id": ids(900), "customer_id": pairs // 40 + 1, "sku": [f"P-{each % 40 + 1:04}" for each in pairs]},
    }


@pytest.fixture(scope="module")
def printed(spark, tmp_path_factory):
    return starter_config(write_tables(tmp_path_factory.mktemp("shop"), shop()))


def test_the_references_that_were_meant_are_found_and_no_others(printed, tmp_path):
    assert references(load(printed, tmp_path)) == {
        "stores (manager_employee_id) employees",
        "employees (ReportsTo) employees",
        "employees (StoreId) stores",
        "customers (country_id) countries",
        "customers (SupportRepId) employees",
        "orders (customer_id) customers",
        "orders (store_id) stores",
        "order_lines (order_id) orders",
        "order_lines (item) products",
        "returns (order_id, line_no) order_lines",
        "wishes (customer_id) customers",
        "wishes (sku) products",
    }


def test_primary_keys_and_unique_keys_are_found(printed, tmp_path):
    tables = load(printed, tmp_path).tables
    assert tables["order_lines"].primary_key == ["order_id", "line_no"]
    assert tables["products"].primary_key == ["sku"]
    unique = {name: table.unique for name, table in tables.items() if table.unique}
    assert unique == {"wishes": [["customer_id", "sku"]], "returns": [["order_id", "line_no"]]}


def test_people_are_subjects_and_lookups_are_no_main_parents(printed, tmp_path):
    tables = load(printed, tmp_path).tables
    mains = {name: table.main_key.table for name, table in tables.items() if table.main_key}
    assert mains == {"orders": "customers", "order_lines": "orders", "returns": "order_lines", "wishes": "customers"}
    assert "# Main parent: order_lines. Subject: customers." in section(printed, "returns")
    assert "# Main parent: none. Subject: none." in section(printed, "countries")


def test_a_lookup_is_copied_only_when_its_line_is_uncommented(printed, tmp_path):
    assert not any(table.is_copied for table in load(printed, tmp_path).tables.values())
    tables = load(printed.replace("# copy: true", "copy: true"), tmp_path).tables
    assert [name for name, table in tables.items() if table.is_copied] == ["countries"]
    assert "cannot be copied while employees is generated" in section(printed, "stores")


def test_no_value_is_printed(printed):
    assert [value for value in ("private", "Aville", "Land", "P-00") if value in printed] == []


def test_any_folder_gives_a_config_that_fits_its_tables(spark, synthouse, tmp_path):
    odd = 'no: "1" #\n\u2028\x7f\x85é'
    tags = pa.array([[b"a"]] * 30)
    tables = {
        "users": {"id": range(30), odd: ["x", "y"] * 15, "nothing": pa.nulls(30), "tags": tags},
        "my posts.v2": {"id": range(30), "user_id": [0, 1] * 15, "null": pa.nulls(30, pa.int64()), "tags": tags},
        "likes": {"id": pa.array([], pa.int64()), "user_id": pa.array([], pa.int64())},
        "null": {"on": [True, False], "~": [1.5, None]},
        "日本": {"番号": [1], "": ["x"]},
        "blobs": {"content": [b"x"]},
    }
    lake = write_tables(tmp_path / "lake", tables)
    visits = pa.table({"user_id": [0, 1] * 10, "day": ["mon", "tue", "wed", "thu"] * 5, "seconds": range(20)})
    pq.write_to_dataset(visits, lake / "visits", partition_cols=["day", "user_id"])
    (lake / "README.md").write_text("No table.")
    (lake / "cut.parquet").write_bytes(b"PAR1")
    (lake / "scripts").mkdir()
    (lake / "scripts/load.sh").write_text("true")

    text = synthouse("init", "lake").stdout
    config = load(text.replace('      # "', '      "'), tmp_path)
    assert set(config.tables) == {"users", "my_posts_v2", "likes", "null", "日本", "visits"}
    assert references(config) == {f"{name} (user_id) users" for name in ("my_posts_v2", "likes", "visits")}
    assert odd in config.tables["users"].columns
    assert config.tables["visits"].partition_by == ["day"]
    assert text.count('"tags": {kind: drop}') == 1
    assert "# cut is left out." in text and "# blobs is left out." in text
    assert "too few rows to learn from (0)" in section(text, "likes")
    for name in "users", "null", "日本":
        schema = pin_dataset(config.tables[name].source).arrow_schema
        ColumnSelection.of(schema, without_unfit_defaults(config.tables[name], config.defaults, schema.names))


def test_a_twin_in_the_folder_is_no_source_and_no_target_overlaps_a_source(spark, synthouse, tmp_path):
    write_tables(tmp_path, {"users": {"id": [1, 2]}, "synthetic": {"size": [3]}})
    write_tables(tmp_path / "out/users", {"part-0": {"id": [7]}})
    (tmp_path / "out/users/_manifest.json").write_text("{}")
    assert set(load(synthouse("init", ".").stdout, tmp_path).tables) == {"users", "synthetic"}

    write_tables(tmp_path / "synthetic", {"part-0": {"id": [1]}, "part-1": {"id": [2]}})
    assert load(synthouse("init", "synthetic").stdout, tmp_path).tables["synthetic"].source == tmp_path / "synthetic"


def test_a_star_schema_has_abbreviations_and_no_date_as_a_main_parent(spark, synthouse, tmp_path):
    rng, first = np.random.default_rng(0), datetime.date(2026, 1, 1)
    tables = {
        "dim_date": {"date_sk": range(4), "day": [first + datetime.timedelta(each) for each in range(4)]},
        "customer_address": {"ca_address_sk": range(4), "ca_floor": [1, 1, 2, 2]},
        "fact_sales": {"sold_date_sk": rng.integers(0, 4, 50), "bill_addr_sk": rng.integers(0, 4, 50)},
    }
    config = load(synthouse("init", write_tables(tmp_path / "lake", tables)).stdout, tmp_path)
    assert references(config) == {"fact_sales (sold_date_sk) dim_date", "fact_sales (bill_addr_sk) customer_address"}
    assert config.tables["fact_sales"].main_key.table == "customer_address"


def test_in_a_cycle_the_larger_table_is_the_child(spark, synthouse, tmp_path):
    tables = {
        "projects": {"id": [1, 2], "current_task_id": [2, 3]},
        "tasks": {"id": [1, 2, 3, 4], "project_id": [1, 1, 2, 2]},
    }
    config = load(synthouse("init", write_tables(tmp_path / "lake", tables)).stdout, tmp_path)
    assert config.tables["tasks"].main_key.table == "projects"
    assert config.graph.deferred["projects"] == ["tasks"]


def test_keys_are_counted_exactly_over_many_splits_and_buckets(spark, tmp_path, monkeypatch):
    monkeypatch.setattr(dataset, "ROWS_PER_SPLIT", 300)
    monkeypatch.setattr(key_counts, "KEYS_PER_BUCKET", 400)
    child = [None] * 100 + [float(each % 600) for each in range(900)]  # as pandas stores whole numbers with nulls
    sources = {}
    for name, column in ("child", pa.array(child)), ("parent", pa.array(range(500), pa.int16())):
        pq.write_table(pa.table({"id": column}), path := tmp_path / f"{name}.parquet", row_group_size=300)
        sources[name] = pin_dataset(path)
    counter, pair = KeyCounter(SparkWorkers(spark), sources), Pair(Key("child", ("id",)), Key("parent", ("id",)))
    counter.count(pairs=[pair])
    counts = counter.of("child", "id")
    assert (counts.rows, counts.present, counts.distinct, counts.equal_pairs) == (1000, 900, 600, 300)
    assert counter.included[pair] == (800, 500)
    assert counter.of("parent", "id").identifies_rows

"""PostgreSQL, S3, Delta Lake and a Hive catalog, each the real thing."""

import datetime
import json
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable

from synthouse.jobs.extract_stage import extract
from synthouse.pipeline.config.sections import SparkConfig
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.sources.extracted import ExtractedSource
from synthouse.pipeline.spark.session import connect, disconnect
from tests.jobs.published import contents
from tests.pipeline.airflow.home import Airflow
from tests.services.databases import Postgres, postgres
from tests.services.processes import finished, spark_connect
from tests.tables import ON_SPARK, QUICK, customers, days, write_orders
from tests.warehouse import KEYS, shop_tables

COLUMNS = {
    "countries": "code text",
    "customers": "id text, tier text, country char(2), joined date",
    "orders": 'order_id integer, customer_id text, "Ordered On" date, total numeric(8, 2)',
}


@pytest.fixture(scope="module")
def spark_server(tmp_path_factory, s3):
    """One for all tests, with what an executor needs: the driver's jar, and the store's keys."""
    folder = tmp_path_factory.mktemp("connect")
    conf = {"driver.extraClassPath": Postgres.jar, "sql.catalogImplementation": "hive"}
    with spark_connect(folder, conf, **s3.variables) as address:
        yield address


def in_store(s3, name):
    return pq.read_table(f"lake/{name}", filesystem=s3.files)


def test_postgresql_to_s3_by_command_and_by_airflow(s3, spark_server, synthouse_process, tmp_path):
    with postgres(tmp_path / "postgres.log") as database:
        source = shop_tables(500)
        for name, columns in COLUMNS.items():
            database.load(name, columns, source[name].select(["code"]) if name == "countries" else source[name])
        jdbc = {"url": database.url, "partitions": 3, "connection": "shop_db"}
        tables = {
            name: {"table": name, "jdbc": jdbc, "target": f"s3://lake/twin/{name}", **KEYS[name]} for name in COLUMNS
        }
        for name in "customers", "orders":
            tables[name]["model"] = QUICK
        top = {"workdir": "s3://lake/work", "spark": {**ON_SPARK, "remote": spark_server}, "tables": tables}
        airflow = Airflow.with_configs(tmp_path, {"shop": top | {"airflow": {"aws_connection": "store", "retries": 0}}})
        config = tmp_path / "dags/configs/shop.yaml"

        variables = s3.variables | {"SYNTHOUSE_JDBC_USER": "shop", "SYNTHOUSE_JDBC_PASSWORD": database.password}
        wrong = variables | {"SYNTHOUSE_JDBC_PASSWORD": f"not-{database.password}"}
        said = finished(synthouse_process("run", config, **wrong), code=2)
        assert re.search("Cannot read countries: .*password authentication failed", said)
        said += finished(synthouse_process("run", config, "--date", "2026-03-01", **variables))
        first = s3.contents("lake/twin/orders")

        extra = {"endpoint_url": s3.endpoint, "region_name": "us-east-1"}
        connections = {"SHOP_DB": {"password": database.password}, "STORE": {"password": s3.secret, "extra": extra}}
        for name, keys in connections.items():
            airflow.environment[f"AIRFLOW_CONN_{name}"] = json.dumps({"conn_type": "generic", "login": "shop", **keys})
        state, tasks = airflow.evaluate("outcome(dags['shop'].test(run_conf={'date': '2026-03-02'}))")
        ends = [tasks[name] for name in ("countries.publish", "orders.train", "customers.publish", "orders.publish")]
        assert (state, ends) == ("success", ["skipped", "skipped", "success", "success"]), airflow.log[-8000:]
        said += airflow.log

    orders, made = in_store(s3, "twin/orders"), in_store(s3, "twin/customers")
    assert orders.schema.types == [pa.int32(), pa.string(), pa.date32(), pa.decimal128(8, 2)]
    assert (len(made), len(orders)) == (500, pytest.approx(len(source["orders"]), rel=0.1))
    assert pc.all(pc.is_in(orders["customer_id"].drop_null(), made["id"])).as_py()
    assert (tmp_path / "postgres.log").read_text().count('WHERE "order_id"') >= 3  # ranges, side by side
    stored = s3.contents("lake")
    assert not [path for path in stored if "/private/" in path or "/rows-" in path]
    everything = said.encode() + b"".join([*stored.values(), (tmp_path / "airflow.db").read_bytes()])
    assert not any(secret.encode() in everything for secret in (database.password, s3.secret))

    assert s3.contents("lake/twin/orders") != first
    finished(synthouse_process("rollback", config, "--table", "customers", **s3.variables))
    assert s3.contents("lake/twin/orders") == first


@pytest.mark.parametrize("key", ["integer", "numeric"])  # as Oracle's NUMBER, numeric is read as a decimal
def test_a_look_back_in_a_database_is_read_in_ranges_of_its_own_keys(spark_server, tmp_path, monkeypatch, key):
    dates = np.datetime64("2026-01-01") + np.arange(10_000) // 100
    with postgres(tmp_path / "postgres.log") as database:
        database.load("visits", f"id {key}, day date", pa.table({"id": range(10_000), "day": dates}))
        monkeypatch.setenv("SYNTHOUSE_JDBC_USER", "shop")
        monkeypatch.setenv("SYNTHOUSE_JDBC_PASSWORD", database.password)
        keys = {"table": "visits", "jdbc": {"url": database.url, "partitions": 3}, "source": tmp_path, "target": "out"}
        keys["columns"] = {"id": {"kind": "key"}}
        table = TableConfig.parse(keys | {"window": {"column": "day", "lookback_days": 4}}, "")
        spark = connect(SparkConfig(remote=spark_server))
        try:
            extract(spark, ExtractedSource(table), datetime.date(2026, 4, 1))
        finally:  # a session that outlives its server keeps Python from exiting
            disconnect(spark)
    sizes = [pq.read_metadata(file).num_rows for file in tmp_path.rglob("*.parquet")]
    assert sizes == pytest.approx([300] * 3, abs=5)  # the look-back and its margins are nine days


def test_parquet_to_delta_is_one_transaction_for_each_date(synthouse, spark_server, shop, tmp_path):
    write_orders(tmp_path / "lake", days("2026-03-01", 3))
    keys = {"source": "lake", "window": {"column": "ds"}, "partition_by": ["channel"], "target_format": "delta"}
    top, root = {"spark": {**ON_SPARK, "remote": spark_server}}, tmp_path / "out/customers"

    def state():
        table = DeltaTable(root)
        return table.version(), table.to_pyarrow_dataset().to_table().to_pandas().groupby("ds").size().tolist()

    synthouse("run", shop(top=top, **keys), "--from", "2026-03-02", "--to", "2026-03-03")
    assert state() == (1, [300, 300])
    first = DeltaTable(root).to_pyarrow_dataset().to_table().sort_by("order_id")
    config = shop(top=top, rows=120, **keys)
    synthouse("run", config, "--date", "2026-03-03")
    assert state() == (2, [300, 120])
    assert "is up to date" in synthouse("run", config, "--date", "2026-03-03").stdout
    synthouse("rollback", config, "--table", "customers", "--date", "2026-03-03")
    assert state() == (3, [300, 300])
    assert DeltaTable(root).to_pyarrow_dataset().to_table().sort_by("order_id") == first
    assert first.schema.field("ds").type == pa.date32()


def test_parquet_on_s3_to_delta_on_s3(s3, spark_server, synthouse_process, shop, tmp_path):
    table = customers(500).append_column("visits", pa.array([200, 3] * 250, pa.uint8()))
    pq.write_to_dataset(table, "lake/customers", ["region"], filesystem=s3.files)
    keys = {"source": "s3://lake/customers", "target": "s3://lake/delta/customers", "target_format": "delta"}
    finished(
        synthouse_process("run", shop(top={"spark": {**ON_SPARK, "remote": spark_server}}, **keys), **s3.variables)
    )
    made = DeltaTable("s3://lake/delta/customers", storage_options=s3.variables)
    assert (made.version(), made.metadata().partition_columns) == (0, ["region"])
    rows = made.to_pyarrow_dataset().to_table()
    assert (len(rows), rows["visits"].type, set(rows["visits"].to_pylist())) == (500, pa.int16(), {3, 200})


def test_a_date_of_a_hive_table(synthouse, spark_server, shop, tmp_path):
    write_orders(tmp_path / "lake", days("2026-02-20", 12))
    create = f"""SparkSession.builder.remote({spark_server!r}).create().read.parquet({str(tmp_path / "lake")!r})"""
    create += """.write.partitionBy("ds").saveAsTable("default.orders")"""
    subprocess.run([sys.executable, "-c", f"from pyspark.sql import SparkSession; {create}"], check=True)
    keys = {
        "source": None,
        "window": {"column": "ds", "lookback_days": 3},
        "top": {"spark": {**ON_SPARK, "remote": spark_server}},
    }
    config = shop(table="default.orders", **keys)
    assert "from 900 rows in default.orders" in synthouse("run", config, "--date", "2026-03-02").stderr
    rows = pq.read_table(tmp_path / "out/customers/ds=2026-03-02")
    assert (len(rows), pc.unique(rows["ordered_at"].cast(pa.date32())).to_pylist()) == (
        300,
        [datetime.date(2026, 3, 2)],
    )
    assert "is up to date" in synthouse("run", config, "--date", "2026-03-02").stdout
    assert not contents(tmp_path / "work/customers/snapshots")
    assert "TABLE_OR_VIEW_NOT_FOUND" in synthouse("run", shop(table="default.nothing", **keys), code=2).stderr

"""A whole schema of PostgreSQL and of MariaDB, in with `init` and out with `load`."""

import datetime
import uuid
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc
import pytest
import yaml

from synthouse.pipeline.config.table import JdbcConfig
from synthouse.pipeline.databases.jdbc import jdbc_options
from tests.services.databases import Postgres, mariadb, postgres
from tests.tables import QUICK
from tests.warehouse import shop_tables, write_warehouse

TABLES = {
    "countries": "code char(2) PRIMARY KEY",
    "customers": "id varchar(9) PRIMARY KEY, tier varchar(9), country char(2), joined date",
    '"order"': 'order_id integer PRIMARY KEY, customer_id varchar(9), "Ordered On" date, total numeric(8, 2)',
    "items": "order_id integer, line_no integer, sku integer, PRIMARY KEY (order_id, line_no)",
}
REFERENCES = [
    ("customers", "country", "countries (code)"),
    ('"order"', "customer_id", "customers (id)"),
    ("items", "order_id", '"order" (order_id)'),
]


@pytest.fixture(scope="module")
def spark_with_drivers(spark):
    """The commands find this session running, so their own settings cannot give it the drivers."""
    for jar in "postgresql.jar", "mariadb-java-client.jar":
        if (path := Postgres.jar.with_name(jar)).exists():
            spark.sql(f"ADD JAR {path}")


@pytest.fixture(scope="module", params=[postgres, mariadb])
def server(request, tmp_path_factory):
    with request.param(tmp_path_factory.mktemp("database") / "log") as started:
        yield started


@pytest.fixture
def database(server, monkeypatch, spark_with_drivers):
    for name, value in server.variables.items():
        monkeypatch.setenv(name, value)
    return server


def options(database, schema):
    return database.url, "--schema", schema, "--driver", database.driver


def tables_in(database, schema):
    listed = database.sql(f"SELECT table_name FROM information_schema.tables WHERE table_schema = '{schema}'")
    return sorted(name for (name,) in listed)


def constraints_in(database, schema, kind):
    where = f"table_schema = '{schema}' AND constraint_type = '{kind}'"
    return int(database.sql(f"SELECT count(*) FROM information_schema.table_constraints WHERE {where}")[0][0])


def fill_source(database):
    source = shop_tables(200)
    orders = source["orders"].filter(pc.is_in(source["orders"]["customer_id"], source["customers"]["id"]))
    items = source["lines"].filter(pc.is_in(source["lines"]["order_id"], orders["order_id"].cast(pa.int32())))
    database.sql("CREATE SCHEMA shop")
    rows = source["countries"].select([0]), source["customers"], orders, items.select([0, 1, 2])
    for (name, columns), table in zip(TABLES.items(), rows, strict=True):
        database.load(f"shop.{name}", columns, table)
    for table, column, parent in REFERENCES:
        database.sql(f"ALTER TABLE shop.{table} ADD FOREIGN KEY ({column}) REFERENCES shop.{parent}")
    database.sql("CREATE VIEW shop.golden AS SELECT * FROM shop.customers")


def test_init_run_and_load(database, synthouse, tmp_path):
    fill_source(database)
    text = synthouse("init", *options(database, "shop")).stdout
    config, given = tmp_path / "shop.yaml", yaml.safe_load(text)
    assert database.password not in text
    assert given["spark"]["conf"] == {"spark.jars": str(database.jar)}
    assert {name: table["primary_key"] for name, table in given["tables"].items()} == {
        "countries": ["code"],
        "customers": ["id"],
        "items": ["order_id", "line_no"],
        "order": ["order_id"],
    }
    given["defaults"]["model"] = QUICK
    config.write_text(yaml.safe_dump(given | {"spark": None}))
    assert "Run the config first" in synthouse("load", config, *options(database, "shop"), code=2).stderr
    synthouse("run", config)

    assert "which is the source of" in synthouse("load", config, *options(database, "shop"), code=2).stderr
    assert "no schema 'twin'" in synthouse("load", config, *options(database, "twin"), code=2).stderr
    database.sql("CREATE SCHEMA twin")
    assert "customers: 200 rows in twin.customers" in synthouse("load", config, *options(database, "twin")).stdout
    assert tables_in(database, "twin") == sorted(given["tables"])
    assert [constraints_in(database, "twin", kind) for kind in ("PRIMARY KEY", "FOREIGN KEY")] == [4, 3]
    assert database.sql("SELECT DISTINCT tier FROM twin.customers ORDER BY 1") == [["basic"], ["gold"]]
    assert database.sql('SELECT count(*) FROM twin."order" WHERE "Ordered On" < \'2025-01-01\'') == [["0"]]
    assert database.call("DELETE FROM twin.customers").returncode


def test_a_load_replaces_only_its_own_tables_and_all_of_them_or_none(database, synthouse, tmp_path):
    moment = datetime.datetime(2026, 3, 29, 2, 30, 0, 1)  # many zones skip this hour
    things = {
        "id": pa.array([1, 2], pa.int16()),
        "code": ["a", "A"],
        'a "b" {c}': ["ü'; --", None],
        "price": [Decimal("1.25"), None],
        "share": [0.5, float("nan")],
        "moment": [moment, None],
        "instant": pa.array([moment, None], pa.timestamp("ns", "Europe/Berlin")),
        "born": [datetime.date(1500, 1, 1), None],
        "clock": [moment.time(), None],
        "tags": [["x"], None],
        "token": pa.array([uuid.UUID(int=1).bytes, None], pa.uuid()),
        "bytes": [b"\0\xff", None],
        "flag": [True, None],
    }
    tables = {"things": pa.table(things), "parts": pa.table({"thing": [1, 1], "other": ["a", "gone"]})}
    references = {"thing": {"references": "things"}, "other": {"references": "things.code"}}
    keys = {"things": {"copy": True, "primary_key": "id"}, "parts": {"copy": True, "columns": references}}
    config, arguments = write_warehouse(tmp_path, tables, keys), options(database, "mine")
    synthouse("run", config)

    database.sql("CREATE SCHEMA mine; CREATE TABLE mine.parts (x integer); CREATE TABLE mine.notes (x bigint)")
    assert "holds parts, which synthouse did not load" in synthouse("load", config, *arguments, code=2).stderr
    database.sql("DROP TABLE mine.parts")
    assert "1 rows have no row in things, so other gets no constraint" in synthouse("load", config, *arguments).stderr
    [row] = database.sql("SELECT * FROM mine.things WHERE id = 1")
    assert row[:6] == ["1", "a", "ü'; --", "1.25", "0.5", str(moment)]
    assert row[7:11] == ["1500-01-01", "02:30:00.000001", '["x"]', str(uuid.UUID(int=1))]
    as_utc = f"{moment}{'+00' if isinstance(database, Postgres) else ''}"
    assert database.sql(f"SELECT id FROM mine.things WHERE instant = '{as_utc}' AND flag") == [["1"]]

    database.sql("ALTER TABLE mine.notes ADD CONSTRAINT own FOREIGN KEY (x) REFERENCES mine.things (id)")
    assert "mine.notes has a foreign key to things" in synthouse("load", config, *arguments, code=2).stderr
    database.sql("ALTER TABLE mine.notes DROP CONSTRAINT own")

    before = database.sql("SELECT * FROM mine.parts")
    tables["parts"] = pa.table({"thing": [2], "other": ["A"]})
    keys["parts"]["unique"] = [["thing"]]
    synthouse("run", write_warehouse(tmp_path, tables, keys))
    [file] = tmp_path.glob("out/parts/*.parquet")
    content = file.read_bytes()
    file.write_bytes(content[:4] + bytes(40) + content[44:])
    assert "Nothing was loaded" in synthouse("load", config, *arguments, code=1).stderr
    assert (tables_in(database, "mine"), database.sql("SELECT * FROM mine.parts")) == (
        ["notes", "parts", "things"],
        before,
    )

    file.write_bytes(content)
    synthouse("load", config, *arguments)
    assert (tables_in(database, "mine"), database.sql("SELECT * FROM mine.parts")) == (
        ["notes", "parts", "things"],
        [["2", "A"]],
    )
    assert constraints_in(database, "mine", "FOREIGN KEY") == 2


def test_a_wrong_password_or_driver_is_named(database, synthouse, monkeypatch):
    arguments = "init", database.url, "--schema", "shop", "--driver"
    assert "org.example.Driver was not found" in synthouse(*arguments, "org.example.Driver", code=2).stderr
    monkeypatch.setenv("SYNTHOUSE_JDBC_PASSWORD", "hunter2")
    said = synthouse(*arguments, database.driver, code=2).stderr
    assert ("authentication failed" in said or "Access denied" in said) and "hunter2" not in said
    assert "$SYNTHOUSE_JDBC_USER" in said


def test_mysqls_own_driver_is_told_to_fetch_in_parts():
    assert jdbc_options(JdbcConfig(url="jdbc:mysql://127.0.0.1/shop"))["useCursorFetch"] == "true"

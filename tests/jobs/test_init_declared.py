"""`synthouse init` with `--ddl` and `--dbt`."""

import datetime
import json
import random

import pyarrow as pa
import pytest
from typer.testing import CliRunner

from synthouse.jobs.cli import app
from synthouse.jobs.cli.init.dbt import read_manifest
from synthouse.jobs.cli.init.ddl import read_ddl
from tests.jobs.proposals import load, references, section, write_tables

POSTGRES = r"""
-- PostgreSQL database dump
\restrict it's
SET standard_conforming_strings = on;
CREATE FUNCTION shop.touch() RETURNS trigger AS $body$
BEGIN
    PERFORM $$;$$; CREATE TABLE scratch (id int PRIMARY KEY); -- isn't a table of the shop
END $body$ LANGUAGE plpgsql;
CREATE TABLE IF NOT EXISTS shop.client (
    client_id bigint GENERATED ALWAYS AS IDENTITY (SEQUENCE NAME s START WITH 1) PRIMARY KEY,
    "E-Mail" character varying(50) DEFAULT 'C:\' UNIQUE, /* not UNIQUE; it's a comment */
    flags bit varying(5) CHECK (flags IS NOT NULL),
    sponsor integer CONSTRAINT by_sponsor REFERENCES client NOT DEFERRABLE
);
CREATE UNLOGGED TABLE shop.order_line (order_no int, line int, buyer int, note text DEFAULT E'it\'s; PRIMARY KEY');
CREATE TABLE shop.refund (line int, order_no int) PARTITION BY RANGE (line);
CREATE TABLE shop.refund_1 (line int, order_no int);
ALTER TABLE ONLY shop.refund ATTACH PARTITION shop.refund_1 FOR VALUES FROM (0) TO (9);
COPY shop.client (client_id, "E-Mail") FROM stdin;
1	o'neil; ALTER TABLE client ADD UNIQUE (flags);
\.
ALTER TABLE shop.client OWNER TO admin;
ALTER TABLE IF EXISTS ONLY shop.order_line
    ADD CONSTRAINT line_pkey PRIMARY KEY (order_no, line) INCLUDE (note),
    ADD FOREIGN KEY (buyer) REFERENCES shop.client(client_id) ON DELETE SET NULL (buyer) NOT VALID;
ALTER TABLE shop.refund_1 ADD CONSTRAINT r FOREIGN KEY (line, order_no) REFERENCES shop.order_line (line, order_no);
CREATE UNIQUE INDEX one ON ONLY shop.refund USING btree (order_no, line DESC);
CREATE UNIQUE INDEX partial ON shop.client (sponsor) WHERE sponsor > 5;
CREATE UNIQUE INDEX computed ON shop.order_line (lower(note));
CREATE INDEX plain ON shop.order_line (buyer)
"""
MYSQL = r"""
/*!40101 SET NAMES utf8mb4 */;
# The shop's tables
CREATE TABLE `CLIENT` (
  `ClientId` int unsigned zerofill NOT NULL AUTO_INCREMENT,
  `EMail` varchar(50) BINARY COMMENT 'it\'s UNIQUE; or not',
  `Sponsor` int,
  `unique` enum('a','b'),
  PRIMARY KEY USING BTREE (`ClientId`),
  UNIQUE KEY `mail` (`EMail`(20)),
  KEY `sponsor` (`Sponsor`),
  CONSTRAINT FOREIGN KEY (`Sponsor`) REFERENCES `CLIENT` (`ClientId`) ON DELETE CASCADE
) ENGINE=InnoDB;
INSERT INTO `CLIENT` VALUES (1,'o\'neil;',NULL,"it's");
DELIMITER $$
CREATE PROCEDURE report() BEGIN
  SELECT 1; CREATE TABLE scratch (id int PRIMARY KEY); # isn't a table of the shop
END$$
DELIMITER ;
CREATE TABLE OrderLine (OrderNo int, Line int, Buyer int);
CREATE TABLE Refund (Line int, OrderNo int, CONSTRAINT once UNIQUE INDEX once (OrderNo, Line));
ALTER TABLE OrderLine ADD PRIMARY KEY (OrderNo, Line), ADD KEY buyer (Buyer),
  ADD CONSTRAINT `fk` FOREIGN KEY by_buyer (Buyer) REFERENCES `shop`.`CLIENT` (ClientId);
ALTER TABLE Refund ADD FOREIGN KEY (Line, OrderNo) REFERENCES OrderLine (Line, OrderNo);
"""
TABLES = {
    "Client": {"ClientID": [1, 2, 3], "e_mail": ["a@x", "b@x", "c@x"], "sponsor": [None, 1, 1], "flags": [1, 2, 3]},
    "shop.OrderLine": {"order_no": [1, 1, 2, 3], "line": [1, 2, 1, 1], "buyer": [1, 1, 2, 9], "note": list("abcd")},
    "refund": {"line": [2, 1], "order_no": [1, 3]},
}


def node(name, type="model", **fields):
    return {"resource_type": type, "name": name, "schema": "shop", **fields}


def dbt_test(name, model, config=None, **arguments):
    arguments["model"] = f"{{{{ get_where_subquery({model}) }}}}"
    return node(name, "test", test_metadata={"name": name, "kwargs": arguments}, config=config or {})


def manifest():
    sponsor = {"name": "sponsor", "constraints": [{"type": "foreign_key", "expression": 'shop."client" (client_id)'}]}
    refund = {"type": "foreign_key", "columns": ["line", "order_no"], "to_columns": ["line", "order_no"]}
    lines = "source('lake', 'lines')"
    nodes = [
        node("dim_clients", alias="client", columns={"sponsor": sponsor}),
        node("refund", constraints=[refund | {"to": lines}, {"type": "check", "expression": "line > 0"}]),
        dbt_test("unique", "ref('dim_clients')", column_name='"E-Mail"'),
        dbt_test("unique", "ref('shop', 'dim_clients', v=2)", column_name="client_id"),
        dbt_test("unique", "ref('dim_clients')", {"where": "flags > 1"}, column_name="flags"),
        dbt_test("not_null", "ref('dim_clients')", column_name="flags"),
        dbt_test("unique", lines, column_name="(order_no || '-' || line)"),
        dbt_test("unique_combination_of_columns", "ref('refund')", combination_of_columns=["order_no", "line"]),
        dbt_test("relationships", lines, column_name="buyer", to="ref('dim_clients')", field="client_id"),
    ]
    source = node("lines", "source", source_name="lake", identifier="order_line")
    return json.dumps({"nodes": dict(enumerate(nodes)), "sources": {"lines": source}})


@pytest.fixture
def init(spark, synthouse, tmp_path):
    def call(tables, option, content):
        (tmp_path / "declared").write_text(content)
        return synthouse("init", write_tables(tmp_path / "lake", tables), option, "declared").stdout

    return call


@pytest.mark.parametrize(
    ("option", "content"),
    [("--ddl", POSTGRES), ("--ddl", MYSQL), ("--dbt", manifest())],
    ids=["postgres", "mysql", "dbt"],
)
def test_declared_keys_are_taken_however_their_names_are_spelled(init, tmp_path, option, content):
    printed = init(TABLES, option, content)
    config = load(printed, tmp_path)
    assert references(config) == {
        "Client (sponsor) Client",
        "shop_OrderLine (buyer) Client",
        "refund (order_no, line) shop_OrderLine",
    }
    assert {name: sorted(table.unique_keys) for name, table in config.tables.items()} == {
        "Client": [["ClientID"], ["e_mail"]],
        "shop_OrderLine": [["order_no", "line"]],
        "refund": [["order_no", "line"]],
    }
    assert config.tables["Client"].primary_key == ["ClientID"]
    assert "25.00% have no such parent" in printed
    assert [word for word in ("left out,", "scratch", "neil") if word in printed] == []


def test_a_key_that_the_files_cannot_support_is_left_out_with_the_reason(init, tmp_path):
    day = datetime.date(2026, 1, 1)
    tables = {
        "a": {"id": [1, 2], "twice": [5, 5], "day": [day, day + datetime.timedelta(1)], "x": [1, 2], "y": [3, 4]},
        "b": {"id": [1, None], "text": ["1", "2"], "far": [8, 9], "n": [5, 5], "x": [1, 2], "y": [3, 4]},
    }
    printed = init(
        tables,
        "--ddl",
        """
        CREATE TABLE a (id int PRIMARY KEY REFERENCES a, twice int UNIQUE, day date UNIQUE, gone int UNIQUE);
        CREATE TABLE b (
            id int PRIMARY KEY REFERENCES c, text text REFERENCES a, far int REFERENCES a, n int REFERENCES a (twice),
            FOREIGN KEY (x, y) REFERENCES a (x, y), FOREIGN KEY (y, x) REFERENCES a, FOREIGN KEY (x) REFERENCES b
        );
        CREATE TABLE c (id int PRIMARY KEY);
        """,
    )
    assert references(load(printed, tmp_path)) == set()
    assert "# Keys are also declared for c, which the folder lacks." in printed
    reasons = {
        "a": ["a has no column gone", "a has rows with the same twice", "closes a cycle"],
        "b": [
            "has nulls, so it is only unique",
            "the folder has no table c",
            "text has type string, which does not join with int64",
            "none of its values is in a",
            "a has rows with the same twice",
            "can refer only to a primary key",
            "does not have as many columns as (id)",
            "b has no primary key",
        ],
    }
    assert [each for table in reasons for each in reasons[table] if each not in section(printed, table)] == []


@pytest.mark.parametrize("seed", range(3))
def test_any_declared_keys_give_a_config_that_loads(init, tmp_path, seed):
    draw, columns = random.Random(seed), ["a", "b", "c", "d"]
    names = [f"{word}_{noun}" for word in ("old", "new", "own") for noun in ("users", "types", "things", "staff")]
    tables = {name: dict.fromkeys(columns, pa.array(range(draw.choice([0, 3, 3, 4])), pa.int64())) for name in names}
    tables = {name: table | {name: table["a"]} for name, table in tables.items()}

    def some(count):
        return ", ".join(draw.sample(columns, count))

    script = "".join(f"ALTER TABLE {name} ADD PRIMARY KEY ({some(draw.randint(1, 2))});" for name in names[2:])
    for size in draw.choices([1, 2], k=60):
        parent = draw.choice(names) + draw.choice(["", f"({some(size)})"])
        script += f"ALTER TABLE {draw.choice(names)} ADD FOREIGN KEY ({some(size)}) REFERENCES {parent};"
    printed = init(tables, "--ddl", script)
    config = load(printed, tmp_path)
    assert len(references(config)) > 10
    for name, table in config.tables.items():
        main = table.main_key.table if table.main_key else "none"
        assert f"# Main parent: {main}." in section(printed, name)
        assert "likely a lookup" not in (section(printed, main) if table.main_key else "")
    load(printed.replace("# copy: true", "copy: true"), tmp_path)


def test_a_script_may_be_in_utf_16(tmp_path):
    (tmp_path / "script.sql").write_text("CREATE TABLE größe (id int PRIMARY KEY);\r\n", "utf-16")
    assert [each.table.name for each in read_ddl(tmp_path / "script.sql")] == ["größe"]


def test_a_constraint_may_name_its_parent_as_dbt_compiles_it(tmp_path):
    key = {"type": "foreign_key", "columns": ["buyer"], "to": '"db"."shop"."client"', "to_columns": ["id"]}
    (tmp_path / "manifest.json").write_text(json.dumps({"nodes": {"orders": node("orders", constraints=[key])}}))
    [found] = read_manifest(tmp_path / "manifest.json")
    assert (found.parent.schema, found.parent.name, found.parent_columns) == ("shop", "client", ("id",))


@pytest.mark.parametrize(
    ("options", "content", "message"),
    [
        ("--ddl missing.sql", "", "Cannot read missing.sql"),
        ("--ddl lake", "", "Cannot read lake"),
        ("--ddl file --dbt file", "", "not both"),
        ("--ddl file", "", "has no CREATE TABLE or ALTER TABLE"),
        ("--ddl file", "CREATE TABLE refund (line int);", "declares no primary, unique or foreign key"),
        ("--ddl file", "\nCREATE TABLE refund (line int PRIMARY KEY;", "line 2 has a quote or a parenthesis"),
        ("--ddl file", "\n\nINSERT INTO refund VALUES ('secret);", "line 3 has a quote that is never closed"),
        ("--ddl file", "CREATE TABLE other (id int PRIMARY KEY);", "declared for other, but the folder holds Client"),
        ("--dbt file", "secret", "is not a dbt manifest (Invalid JSON"),
        ("--dbt file", '{"results": ["secret"]}', "is not a dbt manifest (nodes: Field required)"),
        ("--dbt file", '{"nodes": {}}', "has no key constraint"),
    ],
)
def test_bad_input_is_refused_before_spark_starts(tmp_path, monkeypatch, options, content, message):
    monkeypatch.chdir(write_tables(tmp_path / "lake", TABLES).parent)
    (tmp_path / "file").write_text(content)
    result = CliRunner().invoke(app, ["init", "lake", *options.split()], catch_exceptions=False)
    assert result.exit_code == 2
    assert message in " ".join(result.stderr.split())
    assert "secret" not in result.output

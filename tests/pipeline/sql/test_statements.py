"""What is decided about assertions and queries without Spark."""

import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pytest

from synthouse import InputError
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.sql.answers import Disclosure, compare_groups, compare_sizes
from synthouse.pipeline.sql.outputs import Outputs
from synthouse.pipeline.sql.results import QueryResult
from synthouse.pipeline.sql.statement import Statement
from synthouse.pipeline.sql.translation import Translation
from synthouse.pipeline.task_graph import Task, TaskGraph
from synthouse.synth.privacy.policy import Policy

SCHEMAS = {"Sales": pa.schema({"who": pa.string(), "shop": pa.string(), "amount": pa.float64(), "day": pa.date32()})}
FIVE, FOUR = 0b11111, 0b1111  # masks of that many subjects


def translate(text):
    return Translation.of(Statement.parse("queries.q", text, SCHEMAS), SCHEMAS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("DROP TABLE sales", "single SELECT"),
        ("SELECT 1 FROM sales; DROP TABLE sales", "single SELECT"),
        ("COPY sales TO 'out.csv'", "single SELECT"),
        ("INSTALL httpfs", "single SELECT"),
        ("WITH gone AS (DELETE FROM sales RETURNING *) SELECT * FROM gone", "not among"),
        ("WITH x AS (SELECT 1) INSERT INTO sales SELECT * FROM x", "single SELECT"),
        ("SELECT * INTO other FROM sales", "not among"),
        ("-- nothing", "single SELECT"),
        ("SELECT * FROM 'sales.parquet'", "no table 'sales.parquet'"),
        ("SELECT * FROM sales WHERE who IN (FROM 'people.csv')", "no table 'people.csv'"),
        ("SELECT * FROM read_csv('people.csv')", "only the config's tables"),
        ('SELECT * FROM parquet."lake/sales"', "only the config's tables"),
        ("SELECT * FROM lake.sales", "only the config's tables"),
        ("SELECT reflect('java.lang.Math', 'abs', 1) FROM sales", "reflect.* not among"),
        ("SELECT * FROM sales ORDER BY java_method('java.lang.Math', 'abs', 1)", "java_method.* not among"),
        ("SELECT who.reflect('x') FROM sales", "reflect.* not among"),
        ("SELECT getenv('HOME'), current_user FROM sales", "getenv.* not among"),
        ("SELECT * FROM sales WHERE amount > $limit", "not among"),
        ("SELECT * FROM sales USING SAMPLE 5", "not among"),
        ("SELECT * FROM sales a ASOF JOIN sales b USING (day)", "not among"),
        ("SELECT amount::HUGEINT FROM sales", "not among"),
        ("SELECT * FROM sales QUALIFY rank() OVER (ORDER BY day) = 1 LIMIT 3", "not among"),
        ("SELECT 1", "names none"),
        ("SELECT * FROM sale", "Did you mean 'Sales'"),
        ("SELECT amont FROM sales", '"amont" not found.*"amount"'),
        ("SELECT shop, sum(amount) FROM sales", "GROUP BY"),
        ("SELECT month(amount) FROM sales", "No function matches"),
        ("SELECT *\nFROM sales WHERE", "not valid SQL in line 2"),
        ("SELECT 'open FROM sales", "tokenizing"),
        ("SELECT " + "(" * 5000 + "1" + ")" * 5000 + " FROM sales", "not valid SQL|nested too deeply"),
    ],
    ids=lambda text: text[:40],
)
def test_anything_but_one_select_over_the_tables_is_refused(text, message):
    with pytest.raises(InputError, match=f"^queries.q: .*({message})"):
        translate(text)


def test_no_name_reaches_the_catalog_and_no_comment_reaches_spark():
    written = translate("WITH own AS (SELECT /*+ BROADCAST(x) */ who FROM sales) SELECT * FROM own").spark_sql("twin")
    assert (written.count("synthouse_twin_"), "BROADCAST" in written) == (3, False)


@pytest.mark.parametrize(
    ("text", "keys", "measures"),
    [
        ("SELECT shop, month(day), sum(amount), count(*) FROM sales GROUP BY ALL", [0, 1], [2, 3]),
        ("SELECT min(amount), max(amount) - avg(amount), arg_max(amount, day), median(amount) FROM sales", [], [3]),
        ("SELECT quantile_cont(amount, 0.5), quantile_disc(amount, 0.99) FROM sales", [], [0]),
        ("SELECT percentile_disc(1.0) WITHIN GROUP (ORDER BY amount) FROM sales", [], []),
        ("WITH x AS (SELECT shop, max(amount) m, avg(amount) a FROM sales GROUP BY 1) FROM x", [0], [2]),
        ("SELECT sum(top) FROM (SELECT max(amount) AS top FROM sales)", [], []),
        ("SELECT n, count(*) FROM (SELECT who, count(who) AS n FROM sales GROUP BY 1) GROUP BY 1", [0], [1]),
        ("SELECT count(*) / sum(count(*)) OVER (), lag(count(*)) OVER (ORDER BY day) FROM sales GROUP BY day", [], [0]),
        ("SELECT avg(gap) FROM (SELECT day - lag(day) OVER (PARTITION BY who ORDER BY day) gap FROM sales)", [], [0]),
        ("SELECT count(*) + (SELECT amount FROM sales LIMIT 1) FROM sales", [], []),
        ("SELECT 'a', sum(amount) FROM sales UNION ALL SELECT 'b', max(amount) FROM sales", [0], []),
    ],
    ids=lambda text: str(text)[:50],
)  # fmt: skip
def test_only_what_all_subjects_of_a_group_add_to_gets_an_error(text, keys, measures):
    assert Outputs.of(translate(text).tree, {("sales", "who")}) == Outputs(keys, measures, has_made_up_keys=False)


def test_made_up_values_are_seen_through_inner_selects():
    tree = translate("SELECT left(x, 2), sum(y) FROM (SELECT who, amount FROM sales) AS t(x, y) GROUP BY 1").tree
    assert Outputs.of(tree, {("sales", "who")}).has_made_up_keys


def compare(twin, source, tolerance=0.1):
    asked = QueryResult(name="q", sql="", tolerance=tolerance, level="warning", headings=["shop", "sum"])
    tables = (pa.table(list(zip(*rows, strict=True)), names=list("abcd")[: len(rows[0])]) for rows in (twin, source))
    return compare_groups(asked, Outputs([0], [1], False), *tables, Disclosure(Policy(), is_public=False))


def test_errors_are_rounded_up_and_shown_only_for_enough_subjects_of_every_kind():
    source = [("b", 100, FIVE, 0), (None, 100, FIVE, FIVE), ("few", 7, FIVE, FOUR), ("zero", 0, FIVE, 0)]
    source += [("none", 1, 0, 0), ("secret", 5, FOUR, 0)]
    result = compare([(None, 100), ("b", 104.2), ("few", 70), ("new", 1), ("zero", 3), ("none", 2)], source)
    assert [row[1].error for row in result.cells] == [1, 5, None, None, 100, None]
    assert (result.compared, result.only_in_source, result.missing, result.outcome) == (3, 1, 0, "warned")
    assert "secret" not in result.model_dump_json()


def test_the_tolerance_holds_before_rounding_and_a_large_missing_group_is_beyond_it():
    assert compare([("a", 110)], [("a", 100, FIVE)]).outcome == "passed"
    assert compare([("a", 100.3)], [("a", 100, FIVE)], tolerance=0.005).outcome == "passed"
    assert compare([("a", 110.1)], [("a", 100, FIVE)]).outcome == "warned"
    assert compare([("a", 100)], [("a", 100, FIVE), ("b", 100, FIVE)]).worst_error == 100
    assert compare([("a", 900)], [("a", 100, FOUR)]).outcome == "inconclusive"
    assert compare([("a", 1), ("a", 2)], [("a", 1, FIVE)]) is None


def test_a_number_of_rows_that_few_subjects_give_has_no_error():
    asked, rule = QueryResult(name="q", sql="", tolerance=0.1, level="error"), Disclosure(Policy(), is_public=False)
    results = [compare_sizes(asked, "", 50, pa.table({"n": [40], "mask": [mask]}), rule) for mask in (FIVE, FOUR)]
    assert [(each.worst_error, each.outcome) for each in results] == [(25, "refused"), (None, "inconclusive")]


def test_a_statement_ties_the_families_of_its_tables_into_one_publish(tmp_path):
    tables = {name: {"source": name, "target": f"out/{name}"} for name in "abcde"}
    tables["b"]["columns"] = {"a_id": {"references": "a.id"}}
    statements = {"assertions": {"x": "FROM B JOIN d USING (n)"}, "queries": {"y": "SELECT count(*) FROM e"}}
    config = Config.of({"name": "shop", "tables": tables, **statements}, tmp_path)
    assert config.groups() == [("a", "b", "d"), ("c",), ("e",)]
    tied, plain, single = (TaskGraph(config, group).upstream for group in config.groups())
    assert all(Task("a", "family_audited") in tied[Task(name, "publish")] for name in "abd")
    assert Task("a", "sql") in tied[Task("a", "family_audited")]
    assert tied[Task("a", "sql")] == [Task(name, "audit") for name in "abd"]
    assert single[Task("e", "sql")] == [Task("e", "audit")]
    assert Task("c", "sql") not in plain


def test_validate_checks_columns_without_java(shop):
    config = shop(columns={"income": {"kind": "drop"}}, top={"queries": {"mean": "SELECT avg(income) FROM customers"}})
    command = [Path(sys.executable).parent / "synthouse", "validate", config]
    result = subprocess.run(command, env={"PATH": "", "JAVA_HOME": "nowhere"}, capture_output=True, text=True)
    assert (result.returncode, 'queries.mean: Referenced column "income" not found' in result.stderr) == (2, True)

"""Whatever a statement may use gives the same answer in Spark as in DuckDB."""

import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from sqlglot import exp

from synthouse.jobs.passes.statements import SETTINGS, session_settings
from synthouse.pipeline.sql.statement import Statement
from synthouse.pipeline.sql.translation import Translation, view_name
from synthouse.pipeline.sql.vocabulary import NODES
from synthouse.synth.arrow.database import cursor

ROWS = 40
SCALARS = """
    a / 3; m / 7; a / (a - 1 + 50); a // 3; b // 2; a % 7; -a + 2 * (a - 1); a ^ 2; 1 / (2 + a * a) * 3
    CAST(b AS INT); CAST(m AS BIGINT); (a / 2)::INT
    (a * 0.5)::INT; (d - e) - (e - d); (d - e) // 7; a::VARCHAR; b::DECIMAL; m::DOUBLE; f::INT; TRY_CAST(s AS INT)
    abs(a); sign(b); round(b, 1); round(m); floor(b); ceil(b)
    trunc(b); sqrt(abs(b)); exp(b / 50); ln(m); log(m); log2(m)
    log10(m); isnan(b)
    sin(b) + cos(b) + tan(b) + atan(b) + atan2(b, a) + asin(b / 999) + acos(b / 999); degrees(radians(pi()))
    a > 0 AND NOT f OR b <= 0; a >= 1; a < b; a <> 3
    a IS DISTINCT FROM 3; a IS NOT DISTINCT FROM NULL; f IS NOT TRUE; f = true
    a IN (1, 2, NULL); a NOT BETWEEN -5 AND 5; (a, f) IN ((1, true), (2, false)) OR a IS NULL OR f IS NULL
    CASE WHEN a > 0 THEN 'up' END; if(f, 1, 2); coalesce(a, 0); nullif(f, true); greatest(a, b); least(a, 0)
    s LIKE 'A%'; s ILIKE 'a_c%'; s LIKE '%\\%'; s NOT LIKE s
    s LIKE '%!%%' ESCAPE '!'; s || a; concat(s, a); concat_ws('-', s, s)
    length(s); lower(s); upper(s); trim(s); ltrim(s, 'A')
    left(s, 2); right(s, 2); substr(s, 2, 3); reverse(s); lpad(s, 6, '0')
    contains(s, 'b'); starts_with(s, 'A'); ends_with(s, 'c')
    strpos(s, 'b'); replace(s, 'b', 'x'); split_part(s, ' ', 2); md5(s)
    regexp_matches(s, '\\d'); s SIMILAR TO 'A.|a'; regexp_extract(s, '(\\d)(\\d)'); regexp_extract(s, '(\\d)(\\d)', 2)
    '${env:HOME}'; 'it''s {x} \\n'; "odd `name""s"; nested.size + 1
    d - e; d + a; d - 1
    d + INTERVAL 3 MONTH = CAST(d + INTERVAL '1 quarter' AS DATE); ts - INTERVAL '2 weeks'; ts + INTERVAL 5 HOUR
    date_add(d, INTERVAL 1 DAY)::DATE; date_add(d, 3)
    d < DATE '2021-01-01'; ts > TIMESTAMP '2021-01-01 12:00:00'; d < '2021-02-03'
    year(d); quarter(d); month(d); week(d); weekofyear(d); day(d); dayofmonth(d); dayofweek(d); isodow(d); dayofyear(d)
    hour(ts); minute(ts); second(ts); hour(utc); monthname(d)
    dayname(d); last_day(d); date(ts); ts::DATE; make_date(2020, 2, 3)
    extract(year FROM d); extract(week FROM d); extract(second FROM ts)
    extract(dow FROM d); extract(doy FROM d); epoch(ts)
    date_part('dow', d); date_part('isodow', d)
    date_part('epoch', ts); date_part('months', d); epoch(ts - d::TIMESTAMP)
    date_part('epoch', ts - d::TIMESTAMP); extract(day FROM ts - d::TIMESTAMP)
    date_trunc('month', d)::DATE; date_trunc('week', ts)::DATE; date_trunc('hour', utc); date_trunc('quarter', d) = d
    date_trunc('month', d) - date_trunc('year', d) > INTERVAL 40 DAY; d - date_trunc('year', DATE '2020-05-05')::DATE
    date_diff('day', e, d); date_diff('week', e, d)
    date_diff('month', e, d); datediff('quarter', e, d); date_diff('year', e, d)
    date_diff('hour', d, ts); date_diff('minute', ts, d); date_diff('day', ts, d)
    strftime(ts, '%Y-%m-%d %H:%M'); strptime('2020-03-04', '%Y-%m-%d'); current_date > d; now() > utc
    row_number() OVER (ORDER BY a, id); rank() OVER (ORDER BY f DESC)
    dense_rank() OVER (ORDER BY f); ntile(3) OVER (ORDER BY id)
    percent_rank() OVER (ORDER BY a); cume_dist() OVER (ORDER BY a); d - lag(d) OVER (PARTITION BY f ORDER BY id)
    lead(a, 2) OVER (ORDER BY id); first_value(a) OVER (ORDER BY id); last_value(a) OVER (ORDER BY id); count() OVER ()
    sum(a) OVER (ORDER BY id ROWS BETWEEN 2 PRECEDING AND CURRENT ROW); sum(f) OVER (PARTITION BY s)
"""
AGGREGATES = """
    count(*); count(); count(a); count(DISTINCT s)
    count(*) FILTER (f); count_if(f); approx_count_distinct(f); sum(a); sum(f)
    sum(m) FILTER (WHERE a > 0); avg(m); mean(a); avg(f::INT)
    min(d); max(s); max(d) - min(d); arg_min(id, b); arg_max(id, b)
    any_value(1); median(b); median(a)
    quantile_cont(b, 0.3); quantile_disc(a, 0.3); percentile_cont(0.4) WITHIN GROUP (ORDER BY b)
    quantile_cont(b, 0.5) FILTER (f); stddev(b); stddev_pop(b); stddev_samp(b)
    variance(b); var_pop(b); corr(a, b); covar_pop(a, b)
    covar_samp(a, b); bool_and(f); bool_or(f); sum(a) / count(*)
"""
STATEMENTS = [
    "FROM T WHERE A > 0 ORDER BY a DESC, id LIMIT 5 OFFSET 2",
    "SELECT a FROM t ORDER BY a",
    "SELECT * EXCLUDE (nested) FROM t WHERE id < 3 ORDER BY id;",
    "SELECT a + 1 AS x, x * 2 AS y FROM t WHERE x > 3 ORDER BY ALL",
    "SELECT f, sum(a) / 3 AS total FROM t GROUP BY ALL HAVING total <> 0 ORDER BY 1",
    "SELECT a // 10 AS tens, count(*) FROM t GROUP BY tens ORDER BY tens",
    "SELECT f, s, grouping(f), count(*) FROM t GROUP BY ROLLUP (f, s) ORDER BY ALL",
    "SELECT f, s, count(*) FROM t GROUP BY CUBE (f, s) ORDER BY ALL",
    "SELECT f, s, count(*) FROM t GROUP BY GROUPING SETS ((f), (s)) ORDER BY ALL",
    "SELECT id FROM t QUALIFY row_number() OVER (PARTITION BY s ORDER BY id) = 1 ORDER BY id",
    "SELECT DISTINCT s, f FROM t ORDER BY s, f",
    "WITH t AS (SELECT id, d, e FROM t WHERE f) SELECT t.id, t.d - o.e FROM t LEFT JOIN t AS o USING (id) ORDER BY 1",
    "SELECT id FROM t ANTI JOIN (VALUES (1), (2)) AS v(n) ON n = id ORDER BY id",
    "SELECT id FROM t WHERE EXISTS (FROM t o WHERE o.id = t.a) OR b > (SELECT avg(b) FROM t) ORDER BY id",
    "SELECT a FROM t UNION SELECT id FROM t EXCEPT (SELECT id FROM t INTERSECT SELECT 3) ORDER BY 1",
]


def expressions(text):
    return [each.strip() for line in text.splitlines() for each in line.split(";") if each.strip()]


def all_statements():
    scalars, aggregates = expressions(SCALARS), ", ".join(expressions(AGGREGATES))
    chunks = (", ".join(scalars[start : start + 50]) for start in range(0, len(scalars), 50))
    return [*(f"SELECT {each} FROM t ORDER BY id" for each in chunks), f"SELECT {aggregates} FROM t", *STATEMENTS]


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)

    def with_nulls(values, type=None):
        return pa.array(values, type, mask=rng.random(ROWS) < 0.1)

    moments = np.datetime64("2020-06-01", "us") + rng.integers(0, 400 * 86400 * 10**6, ROWS)
    return pa.table(
        {
            "id": range(ROWS),
            "a": with_nulls(rng.integers(-30, 30, ROWS), pa.int32()),
            "b": with_nulls(rng.normal(0, 20, ROWS)),
            "m": with_nulls([Decimal(int(each)) / 2 for each in rng.integers(1, 99, ROWS)], pa.decimal128(10, 2)),
            "f": with_nulls(rng.random(ROWS) < 0.5),
            "s": with_nulls(rng.choice(["Abc", "Ab", " a b ", "12", "5%", "a\\b", ""], ROWS)),
            "d": with_nulls(np.datetime64("2020-06-01") + rng.integers(0, 400, ROWS)),
            "e": with_nulls(np.datetime64("2020-06-01") + rng.integers(0, 400, ROWS)),
            "ts": with_nulls(moments),
            "utc": with_nulls(moments, pa.timestamp("us", "UTC")),
            'odd `name"s': range(ROWS),
            "nested": [{"size": each} for each in range(ROWS)],
        }
    )


@pytest.fixture(scope="module")
def session(spark, table):
    from pyspark.sql.pandas.types import from_arrow_schema

    with session_settings(spark, SETTINGS | {"spark.sql.shuffle.partitions": "1"}):
        rows = spark.createDataFrame(table, from_arrow_schema(table.schema, prefer_timestamp_ntz=True))
        rows.createOrReplaceTempView(view_name("twin", "t"))
        yield spark
        spark.catalog.dropTempView(view_name("twin", "t"))


def comparable(column):
    def plain(value):
        if isinstance(value, datetime.datetime):
            return str(value.replace(tzinfo=None))
        return (
            str(value)
            if isinstance(value, datetime.date | dict)
            else float(value)
            if isinstance(value, Decimal)
            else value
        )

    return list(map(plain, column.to_pylist()))


@pytest.mark.parametrize("text", all_statements(), ids=lambda text: text[:40])
def test_spark_answers_as_duckdb_does(session, table, text):
    translation = Translation.of(Statement.parse("q", text, ["t"]), {"t": table.schema})
    database = cursor()
    database.register("t", table)
    expected = database.sql(text).to_arrow_table()
    answer = session.sql(translation.spark_sql("twin"))
    found = answer.toDF(*map(str, range(len(answer.columns)))).toArrow()
    pairs = zip(translation.headings, found.columns, expected.columns, strict=True)
    assert [name for name, own, right in pairs if comparable(own) != pytest.approx(comparable(right))] == []


def test_these_statements_use_all_that_is_allowed():
    used = {type(node) for text in all_statements() for node in Statement.parse("q", text, ["t"]).tree.walk()}
    assert NODES - used == {exp.Dot}  # it appears once a statement has been qualified

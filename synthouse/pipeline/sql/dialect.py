"""Rewrites the expressions that sqlglot would pass to Spark with another meaning than they have in DuckDB."""

import re
from typing import Any

from sqlglot import exp, parse_one
from sqlglot.dialects.duckdb import DuckDB
from sqlglot.expressions import DType
from sqlglot.optimizer.annotate_types import TypeAnnotator, annotate_types

from synthouse.pipeline.sql.vocabulary import unit_of

WHOLE, FLOATS = exp.DataType.INTEGER_TYPES, exp.DataType.FLOAT_TYPES
EPOCH_X, EPOCH_Y = (f"CAST(CAST(:{name} AS TIMESTAMP) AS DOUBLE)" for name in "xy")
# DuckDB counts the boundaries between two moments, where Spark counts whole units.
BOUNDARIES = {
    "YEAR": "(year(:x) - year(:y))",
    "QUARTER": "(4 * (year(:x) - year(:y)) + quarter(:x) - quarter(:y))",
    "MONTH": "(12 * (year(:x) - year(:y)) + month(:x) - month(:y))",
    "WEEK": "((unix_date(CAST(:x AS DATE)) - unix_date(CAST(:y AS DATE))) DIV 7)",
    "DAY": "(unix_date(CAST(:x AS DATE)) - unix_date(CAST(:y AS DATE)))",
} | {
    unit: f"(floor({EPOCH_X} / {size}) - floor({EPOCH_Y} / {size}))"
    for unit, size in (("HOUR", 3600), ("MINUTE", 60), ("SECOND", 1))
}
FIELDS = {"SECOND": "second(:y)", "DOW": "(weekday(:y) + 1) % 7", "ISODOW": "weekday(:y) + 1"}
INTERVAL_SECONDS = "CAST(CAST({} AS INTERVAL SECOND) AS DECIMAL(24, 6))"
MULTIPLES = {"QUARTER": ("MONTH", 3), "WEEK": ("DAY", 7)}  # the units that Spark's intervals lack


def for_spark(tree: exp.Query) -> exp.Query:
    """Rewrite a tree in place. Its expressions must have their types."""
    for node in reversed(list(tree.walk())):  # children come before their parents
        if template := _template(node):
            operands = {"x": node.this, "y": node.expression}
            written = parse_one(template, read="spark")
            for placeholder in list(written.find_all(exp.Placeholder)):
                placeholder.replace(_enclosed(operands[placeholder.name].copy()))
            written.type = node.type
            node.replace(_enclosed(written))
        else:
            _rewrite_operands(node)
    return tree


def with_types(tree: exp.Query, tables: dict[str, Any]) -> exp.Query:
    """Give each expression of a qualified tree its type in DuckDB. `tables` has the types of their columns."""

    def annotate(annotator: TypeAnnotator, node: exp.Expr) -> None:
        DuckDB.EXPRESSION_METADATA[type(node)]["annotator"](annotator, node)
        node.type = _corrected_type(node) or node.type

    corrected = {kind: {"annotator": annotate} for kind in (exp.Sub, exp.Div, exp.Sum, exp.Literal)}
    metadata = DuckDB.EXPRESSION_METADATA | corrected | {exp.Median: {"returns": DType.DOUBLE}}
    return annotate_types(tree, schema=tables, expression_metadata=metadata, dialect="duckdb")


def _corrected_type(node: exp.Expr) -> DType | None:
    """Return a node's type where sqlglot is wrong about it. It takes the difference of two dates for a date."""
    match node:
        case exp.Sub() if node.expression.is_type(*exp.DataType.TEMPORAL_TYPES):
            return (
                DType.BIGINT
                if node.this.is_type(DType.DATE) and node.expression.is_type(DType.DATE)
                else DType.INTERVAL
            )
        case exp.Div() if not node.this.is_type(DType.INTERVAL):
            return DType.DOUBLE
        case exp.Sum() if node.this.is_type(DType.BOOLEAN):
            return DType.BIGINT
        case exp.Literal() if node.is_number and re.fullmatch(r"\d*\.\d*", node.name):
            return DType.DECIMAL
    return None


def _enclosed(node: exp.Expr) -> exp.Expr:
    if not isinstance(node, exp.Binary | exp.Predicate | exp.Not):
        return node
    enclosed = exp.paren(node, copy=False)
    enclosed.type = node.type
    return enclosed


def _template(node: exp.Expr) -> str | None:
    """Return Spark's SQL for a node, with `:x` and `:y` for its operands, or None if sqlglot's own is right."""
    x, y = node.this, node.expression
    match node:
        case exp.IntDiv() if x.is_type(*WHOLE) and y.is_type(*WHOLE):
            return ":x DIV nullif(:y, 0)"
        case exp.Div() | exp.IntDiv() if not x.is_type(DType.INTERVAL):
            return "CAST(:x AS DOUBLE) / nullif(:y, 0)"
        case exp.Mod():
            return ":x % nullif(:y, 0)"
        case exp.Sub() if x.is_type(DType.DATE) and y.is_type(DType.DATE):
            return BOUNDARIES["DAY"]
        case exp.Add() | exp.Sub() if x.is_type(DType.DATE) and y.is_type(*WHOLE):
            return f":x {'+' if isinstance(node, exp.Add) else '-'} CAST(:y AS INT)"
        case exp.DateAdd():
            return ":x + CAST(:y AS INT)" if y.is_type(*WHOLE) else ":x + :y"
        case exp.DateDiff():
            return BOUNDARIES[unit_of(node)]
        case exp.Extract() if unit_of(node) == "EPOCH":
            return INTERVAL_SECONDS.format(":y") if y.is_type(DType.INTERVAL) else EPOCH_Y
        case exp.Extract() if unit_of(node) in FIELDS:
            return FIELDS[unit_of(node)]
        case exp.TimeToUnix():
            return INTERVAL_SECONDS.format(":x") if x.is_type(DType.INTERVAL) else EPOCH_X
        case exp.IsNan():
            return ":x = double('NaN')"  # which is null for null
        case exp.Week():
            return "weekofyear(:x)"
        case exp.Monthname() | exp.Dayname():
            return f"date_format(:x, '{'MMMM' if isinstance(node, exp.Monthname) else 'EEEE'}')"
        case exp.Log() if y is None:
            return "ln(:x) / ln(10)"
        case exp.RegexpFullMatch():
            return ":x RLIKE ('^(?:' || :y || ')$')"
        case exp.Count() if x is None:
            return "count(*)"
        case exp.PercentileCont() if y is not None:
            return "percentile(:x, :y)"
        case exp.PercentileDisc() if y is not None:
            return "percentile_disc(:y) WITHIN GROUP (ORDER BY :x)"
    return None


def _rewrite_operands(node: exp.Expr) -> None:
    x = node.this
    match node:
        case exp.Cast() if node.to.is_type(*WHOLE) and x.is_type(*FLOATS, DType.DECIMAL):  # Spark would truncate
            node.set("this", exp.Anonymous(this="bround" if x.is_type(*FLOATS) else "round", expressions=[x]))
        case exp.Sum() if x.is_type(DType.BOOLEAN):
            node.set("this", exp.cast(x, DType.INT))
        case exp.Avg() if x.is_type(DType.DECIMAL, DType.BOOLEAN):  # Spark would round a decimal's mean
            node.set("this", exp.cast(x, DType.DOUBLE))
        case exp.Like() | exp.ILike() if not isinstance(node.parent, exp.Escape):  # Spark would take \ for an escape
            pattern = node.expression
            if not pattern.is_string or "\\" in pattern.name:
                node.set("expression", exp.func("replace", pattern, exp.convert("\\"), exp.convert("\\\\")))
        case exp.Concat() | exp.ConcatWs():
            node.set("expressions", [exp.cast(each, DType.TEXT) for each in node.expressions])
        case exp.Interval():
            unit, factor = MULTIPLES.get(unit_of(node), (unit_of(node), 1))
            node.set("this", exp.Literal.string(int(x.name) * factor))
            node.set("unit", exp.var(unit))
        case exp.Extract():
            node.set("this", exp.var(unit_of(node)))

"""The parts of SQL that a statement may use.

This is a list of what is allowed, for two reasons. Spark has functions that call code or read files. And sqlglot passes
much through unchanged that Spark reads differently, such as `log`, which has another base there. A part belongs here
once `tests/jobs/test_sql_translation.py` shows that DuckDB and Spark give the same answer for it.
"""

from sqlglot import exp

CLAUSES = """Select Union Intersect Except With CTE Subquery From Table TableAlias Join Values Where Group Rollup Cube
    GroupingSets Grouping Having Qualify Window WindowSpec Order Ordered Limit Offset Distinct Filter WithinGroup Alias
    Column Identifier Dot Star Literal Null Boolean Var Tuple Paren Interval DataType DataTypeParam Cast TryCast"""
OPERATORS = """And Or Not EQ NEQ GT GTE LT LTE NullSafeEQ NullSafeNEQ Is In Between Exists Like ILike Escape Case If
    Coalesce Nullif Greatest Least Neg Add Sub Mul Div IntDiv Mod Pow DPipe"""
AGGREGATES = """Count CountIf ApproxDistinct Sum Avg Min Max ArgMin ArgMax AnyValue Median PercentileCont PercentileDisc
    Stddev StddevPop StddevSamp Variance VariancePop Corr CovarPop CovarSamp LogicalAnd LogicalOr
    RowNumber Rank DenseRank PercentRank CumeDist Ntile Lag Lead FirstValue LastValue IgnoreNulls"""
NUMBERS = "Abs Sign Round Floor Ceil Trunc Sqrt Exp Ln Log IsNan Pi Sin Cos Tan Asin Acos Atan Atan2 Radians Degrees"
TEXTS = """Length Lower Upper Trim Left Right Substring Concat ConcatWs Contains StartsWith EndsWith StrPosition Replace
    Reverse Pad SplitPart RegexpLike RegexpFullMatch RegexpExtract MD5"""
DATES = """CurrentDate CurrentTimestamp Date DateFromParts Year Quarter Month Week WeekOfYear Day DayOfMonth DayOfWeek
    DayOfWeekIso DayOfYear Hour Minute Second Monthname Dayname LastDay Extract DateTrunc TimestampTrunc DateAdd
    DateDiff TimeToStr StrToTime TimeToUnix"""
NODES = frozenset(
    getattr(exp, name) for names in (CLAUSES, OPERATORS, AGGREGATES, NUMBERS, TEXTS, DATES) for name in names.split()
)
TYPES = frozenset(
    exp.DataType.Type[name]
    for name in "BOOLEAN TINYINT SMALLINT INT BIGINT FLOAT DOUBLE DECIMAL TEXT DATE TIMESTAMPNTZ TIMESTAMPTZ".split()  # noqa: SIM905
)
UNITS = ("YEAR", "QUARTER", "MONTH", "WEEK", "DAY", "HOUR", "MINUTE", "SECOND")
FIELDS = (*UNITS, "DOY", "ISODOW", "DOW", "EPOCH")  # that can be extracted from a date


def unit_of(node: exp.Expr) -> str:
    """Return the unit of time that a node names, in the singular, or "" if it is not a constant."""
    unit = node.this if isinstance(node, exp.Extract) else node.args.get("unit")
    return unit.name.upper().removesuffix("S") if isinstance(unit, exp.Var | exp.Literal) else ""


def is_allowed(node: exp.Expr) -> bool:
    """Return whether a node may be used. Its children are judged on their own."""
    match node:
        case exp.DataType():
            return node.this in TYPES
        case exp.Table():
            return isinstance(node.this, exp.Identifier) and not node.db
        case exp.With():
            return not node.recursive
        case exp.Join():
            return not node.method  # ASOF, NATURAL or POSITIONAL
        case exp.Qualify():  # sqlglot would apply these before it
            return not any(map(node.parent.args.get, ("limit", "offset", "distinct"))) if node.parent else False
        case exp.Distinct():
            return not node.args.get("on")
        case exp.Extract():
            return unit_of(node) in FIELDS
        case exp.Interval():
            return (
                unit_of(node) in UNITS and isinstance(node.this, exp.Literal) and node.this.name.lstrip("-").isdigit()
            )
        case exp.DateTrunc() | exp.TimestampTrunc() | exp.DateDiff():
            return unit_of(node) in UNITS
        case exp.RegexpLike() | exp.RegexpFullMatch() | exp.RegexpExtract():
            return not any(map(node.args.get, ("flag", "options", "parameters")))
        case exp.Union() | exp.Intersect() | exp.Except():
            return not node.args.get("by_name")
    return type(node) in NODES

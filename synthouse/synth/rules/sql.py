"""Evaluates a user's SQL expression over some columns, in a DuckDB that can reach no file or network."""

import json
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa

from synthouse.synth.arrow.database import cursor
from synthouse.synth.errors import InputError, suggest

CLOCK_KEYWORDS = "current_(date|time|timestamp)|localtime(stamp)?"
CLOCK_FUNCTIONS = rf"{CLOCK_KEYWORDS}|now|today|ago|(get_current|transaction|current_local)_?time(stamp)?"
COMPARISONS = {  # by type of syntax node: whether the left side is the lower one, and whether the comparison is strict
    "COMPARE_LESSTHAN": (True, True),
    "COMPARE_LESSTHANOREQUALTO": (True, False),
    "COMPARE_GREATERTHAN": (False, True),
    "COMPARE_GREATERTHANOREQUALTO": (False, False),
}


def _call(function: str, argument: str) -> str:
    """Call one of DuckDB's scalar functions on a string."""
    return cursor().execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0]


@dataclass(frozen=True)
class Expression:
    """A parsed SQL expression.

    Its columns are renamed to their indices in `reads` (§0, §1 and so on), because DuckDB cannot tell `a` from `A`.
    """

    text: str  # as the user wrote it
    sql: str  # with the columns renamed
    reads: list[str]  # the columns that it names, from left to right and with repeats
    unknown: list[str]  # the names that match no column, or several
    comparison: tuple[str, str, bool] | None  # (low, high, strict), if the expression only compares two columns

    @staticmethod
    def parse(text: str, names: list[str], shown_as: str | None = None) -> "Expression":
        """Parse `text` over the columns `names`. Raise `InputError` unless it is one expression without a subquery.

        Messages quote `shown_as` in place of the text, if it is given.
        """
        root = _syntax_tree(text)
        unknown: list[str] = []
        reads: list[str] = []
        for node in _nodes(root):
            if node["class"] == "COLUMN_REF":
                written = ".".join(node["column_names"])
                matches = _columns_meant(written, names)
                if len(matches) != 1:
                    unknown.append(written)  # not yet an error: it may be a keyword, such as current_date
                    continue
                node["column_names"] = [f"§{len(reads)}"]
                reads.append(matches[0])
        comparison = None
        has_only_two_columns = len(set(reads)) == 2 and len(list(_nodes(root))) == 3  # the operator is the third node
        if root["type"] in COMPARISONS and has_only_two_columns:
            rising, strict = COMPARISONS[root["type"]]
            comparison = (reads[0], reads[1], strict) if rising else (reads[1], reads[0], strict)
        return Expression(shown_as or text, _as_sql(root), reads, unknown, comparison)

    @property
    def constants(self) -> list[str]:
        """The numbers and texts that the expression spells out."""
        return [_as_sql(node).strip("'") for node in _nodes(_syntax_tree(self.sql)) if node["class"] == "CONSTANT"]

    def check(self, schema: pa.Schema, type: pa.DataType | None) -> None:
        """Raise `InputError` unless the expression can be cast to `type`, or is a condition if `type` is None."""
        import duckdb

        no_rows = {name: pa.nulls(0, schema.field(name).type) for name in self.reads}
        try:
            # DuckDB's TRY refuses random and aggregate functions, so this also checks that there are none.
            found = self._select(f"TRY({self.sql})", no_rows, 0).type
            if type is not None:
                self._select(self._cast_to(type), no_rows, 0)
        except duckdb.Error as error:
            if self.unknown:
                name = self.unknown[0]
                raise InputError(f"{self.text!r}: there is no column {name!r}. {suggest(name, schema.names)}") from None
            reason = str(error).splitlines()[0]
            if "TRY" in reason.upper():
                reason = "it may use one row only, and nothing random"
            raise InputError(f"{self.text!r} cannot be evaluated: {reason}") from None
        if type is None and found != pa.bool_():
            raise InputError(f"{self.text!r} is no condition: it gives {found}, not true or false.")

    def values(self, columns: Mapping[str, pa.Array], rows: int, type: pa.DataType) -> pa.Array:
        """Evaluate the expression as this type. A row where it fails, as on an impossible date, gets null."""
        found = self._evaluate(self._cast_to(type), columns, rows)
        return (found.cast(pa.duration("us")) if pa.types.is_duration(type) else found).cast(type, safe=False)

    def truth(self, columns: Mapping[str, pa.Array], rows: int, if_null: bool) -> pa.Array:
        """Evaluate the expression as a condition. A row gets `if_null` where it is null, and false where it fails."""
        test = "IS NOT FALSE" if if_null else "IS TRUE"
        return self._evaluate(f"TRY(({self.sql}) {test})", columns, rows).fill_null(False)

    def aggregate_by(self, columns: Mapping[str, pa.Array], groups: pa.Array) -> tuple[pa.Array, pa.Array]:
        """Evaluate the expression, which is an aggregate, for each distinct value of `groups`.

        Return those values, and their results followed by the result for a group without rows.
        """
        import duckdb

        table = {f"§{index}": _for_duckdb(columns[name]) for index, name in enumerate(self.reads)}
        try:
            rows = cursor().from_arrow(pa.table(table | {"§": groups}))
            grouped = rows.aggregate(f'"§", {self.sql}', '"§"').to_arrow_table()
            of_no_rows = rows.limit(0).aggregate(self.sql).to_arrow_table()
        except duckdb.Error as error:
            # DuckDB's own message may quote a value, if there is one.
            reason = f" on this table ({type(error).__name__})." if len(groups) else f": {str(error).splitlines()[0]}"
            raise InputError(f"{self.text!r} cannot be evaluated{reason}") from None
        return grouped[0].combine_chunks(), pa.concat_arrays([*grouped[1].chunks, *of_no_rows[0].chunks])

    def _cast_to(self, type: pa.DataType) -> str:
        """Return SQL that casts the expression to DuckDB's counterpart of `type`, or a duration to microseconds."""
        cast = f"CAST(({self.sql}) AS {_duckdb_type(type)})"
        return f"TRY(epoch_us({cast}))" if pa.types.is_duration(type) else f"TRY({cast})"

    def _evaluate(self, sql: str, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
        import duckdb

        try:
            return self._select(sql, columns, rows)
        except duckdb.Error as error:
            # DuckDB's own message may quote a value.
            raise InputError(f"{self.text!r} cannot be evaluated on this table ({type(error).__name__}).") from None

    def _select(self, sql: str, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
        table = {f"§{index}": _for_duckdb(columns[name]) for index, name in enumerate(self.reads)}
        relation = cursor().from_arrow(pa.table(table or {"§": pa.nulls(rows, pa.bool_())}))
        return relation.project(sql).to_arrow_table().column(0).combine_chunks()


def split_aggregates(text: str, name_pattern: str = "[{}]") -> tuple[str, dict[str, str]]:
    """Replace each call of an aggregate function by a column, and return the new SQL and each column's call.

    The columns are named by `name_pattern`, with their numbers filled in.
    """
    root, calls = _syntax_tree(text), dict[str, str]()
    for node in _nodes(root):
        if node["class"] == "FUNCTION" and node["function_name"] in _aggregate_functions():
            name = name_pattern.replace("{}", str(len(calls)))
            calls[name] = _as_sql(node)
            node.clear()
            node.update(_syntax_tree(quoted(name)))
    return _as_sql(root), calls


def reads_the_clock(text: str) -> bool:
    """Return whether an expression depends on when it is evaluated, as `now()` and `current_date` do."""
    for node in _nodes(_syntax_tree(text)):
        name = node.get("function_name") or ".".join(node.get("column_names", []))
        is_age_today = name == "age" and node["class"] == "FUNCTION" and len(node["arguments"]) == 1
        if is_age_today or re.fullmatch(
            CLOCK_FUNCTIONS if node["class"] == "FUNCTION" else CLOCK_KEYWORDS, name.lower()
        ):
            return True
    return False


def quoted(name: str) -> str:
    """Return a table's or a column's name as SQL, in quotes unless it is a plain word."""
    is_plain = re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII) and name.lower() not in _keywords()
    return name if is_plain else '"' + name.replace('"', '""') + '"'


@cache
def _duckdb_type(type: pa.DataType) -> str:
    return str(cursor().from_arrow(pa.table({"x": _for_duckdb(pa.nulls(0, type))})).types[0])


@cache
def _aggregate_functions() -> frozenset[str]:
    query = "SELECT function_name FROM duckdb_functions() WHERE function_type = 'aggregate'"
    return frozenset(name for (name,) in cursor().execute(query).fetchall())


@cache
def _keywords() -> frozenset[str]:
    query = "SELECT keyword_name FROM duckdb_keywords() WHERE keyword_category <> 'unreserved'"
    return frozenset(name for (name,) in cursor().execute(query).fetchall())


def _columns_meant(written: str, names: list[str]) -> list[str]:
    """Return the columns that a name in SQL may mean.

    A name that matches no column exactly is matched without regard to case. If it has a dot, it may also be the end of
    a longer name, so that `customers.tier` means `orders.customers.tier`. The shortest such name counts.
    """
    if written in names:
        return [written]
    lowered = written.lower()
    found = [
        name for name in names if name.lower() == lowered or ("." in written and name.lower().endswith(f".{lowered}"))
    ]
    return [name for name in found if name.count(".") == min(each.count(".") for each in found)]


def _statement(text: str) -> Any:
    return json.loads(_call("json_serialize_sql", f"SELECT {text}"))


def _syntax_tree(text: str) -> dict[str, Any]:
    """Parse SQL, or raise `InputError` unless it is one expression without a subquery."""
    parsed, template = _statement(text), _statement("1")
    if parsed["error"]:
        raise InputError(f"{text!r} is not valid SQL: {parsed['error_message']}")
    select = parsed["statements"][0]["node"]
    # Apart from its one expression, the statement must equal `SELECT 1`: no FROM, and no second statement.
    template["statements"][0]["node"]["select_list"] = select.get("select_list", [])[:1]
    if parsed != template or any(node["class"] in ("STAR", "SUBQUERY") for node in _nodes(select)):
        raise InputError(f"{text!r} must be one expression over the columns of one row.")
    return select["select_list"][0]


def _as_sql(tree: dict[str, Any]) -> str:
    statement = _statement("1")
    statement["statements"][0]["node"]["select_list"] = [tree | {"alias": ""}]
    return _call("json_deserialize_sql", json.dumps(statement)).removeprefix("SELECT ")


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Yield every expression in a syntax tree, from left to right."""
    if isinstance(tree, dict):
        if "class" in tree:
            yield tree
        for child in tree.values():
            yield from _nodes(child)
    elif isinstance(tree, list):
        for child in tree:
            yield from _nodes(child)


def _for_duckdb(array: pa.Array) -> pa.Array:
    """Cast the numeric types that DuckDB lacks to float64."""
    is_unsupported = array.type == pa.float16() or pa.types.is_decimal256(array.type)
    return array.cast(pa.float64()) if is_unsupported else array

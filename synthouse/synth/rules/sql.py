"""A user's SQL expression over one row's columns, evaluated by a DuckDB that can reach no file and no network."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from synthouse.synth.errors import InputError, suggest

if TYPE_CHECKING:
    import duckdb

LOCKED_IN = {
    "enable_external_access": "false",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
    "threads": "1",
}
COMPARISONS = {  # whether the left side is the lower, and whether strictly
    "COMPARE_LESSTHAN": (True, True),
    "COMPARE_LESSTHANOREQUALTO": (True, False),
    "COMPARE_GREATERTHAN": (False, True),
    "COMPARE_GREATERTHANOREQUALTO": (False, False),
}


@cache
def _database() -> "duckdb.DuckDBPyConnection":
    import duckdb  # most tables never need it

    database = duckdb.connect(config=dict(LOCKED_IN))
    database.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true").fetchall()
    return database


def _call(function: str, argument: str) -> str:
    return _database().cursor().execute(f"SELECT {function}(?)", [argument]).fetchall()[0][0]


@dataclass(frozen=True)
class Expression:
    """Its columns are renamed to their places in `reads`, because DuckDB cannot tell `a` from `A`."""

    text: str
    sql: str
    reads: list[str]
    unknown: list[str]
    comparison: tuple[str, str, bool] | None  # low, high and strict, if that is all it is

    @staticmethod
    def parse(text: str, names: list[str]) -> "Expression":
        parsed, plain = (json.loads(_call("json_serialize_sql", f"SELECT {each}")) for each in (text, "1"))
        if parsed["error"]:
            raise InputError(f"{text!r} is not valid SQL: {parsed['error_message']}")
        select = parsed["statements"][0]["node"]
        plain["statements"][0]["node"]["select_list"] = select.get("select_list", [])[:1]
        if parsed != plain or any(node["class"] in ("STAR", "SUBQUERY") for node in _nodes(select)):
            raise InputError(f"{text!r} must be one expression over the columns of one row.")
        root, unknown = select["select_list"][0], []
        reads: list[str] = []
        for node in _nodes(root):
            if node["class"] == "COLUMN_REF":
                spelled = ".".join(node["column_names"])
                alike = [spelled] if spelled in names else [name for name in names if name.lower() == spelled.lower()]
                if len(alike) != 1:
                    unknown.append(spelled)  # it may be a word of SQL, such as current_date
                    continue
                node["column_names"] = [f"§{len(reads)}"]
                reads.append(alike[0])
        comparison = None
        if root["type"] in COMPARISONS and len(set(reads)) == 2 == len(list(_nodes(root))) - 1:
            rising, strict = COMPARISONS[root["type"]]
            comparison = (reads[0], reads[1], strict) if rising else (reads[1], reads[0], strict)
        root["alias"] = ""
        sql = _call("json_deserialize_sql", json.dumps(parsed)).removeprefix("SELECT ")
        return Expression(text, sql, reads, unknown, comparison)

    def check(self, schema: pa.Schema, type: pa.DataType | None) -> None:
        """Raises unless it can give values of this type, or with None be a condition."""
        import duckdb

        no_rows = {name: pa.nulls(0, schema.field(name).type) for name in self.reads}
        try:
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
        """Null where it fails, as on a date that does not exist."""
        found = self._evaluate(self._cast_to(type), columns, rows)
        return (found.cast(pa.duration("us")) if pa.types.is_duration(type) else found).cast(type, safe=False)

    def truth(self, columns: Mapping[str, pa.Array], rows: int, of_null: bool) -> pa.Array:
        """False where it fails."""
        return self._evaluate(f"TRY(({self.sql}) IS {'NOT FALSE' if of_null else 'TRUE'})", columns, rows).fill_null(
            False
        )

    def _cast_to(self, type: pa.DataType) -> str:
        held = _database().cursor().from_arrow(pa.table({"x": _for_duckdb(pa.nulls(0, type))})).types[0]
        cast = f"CAST(({self.sql}) AS {held})"
        return f"TRY(epoch_us({cast}))" if pa.types.is_duration(type) else f"TRY({cast})"

    def _evaluate(self, sql: str, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
        import duckdb

        try:
            return self._select(sql, columns, rows)
        except duckdb.Error as error:
            # DuckDB's own message may quote a value.
            raise InputError(f"{self.text!r} cannot be evaluated on this table ({type(error).__name__}).") from None

    def _select(self, sql: str, columns: Mapping[str, pa.Array], rows: int) -> pa.Array:
        table = {f"§{place}": _for_duckdb(columns[name]) for place, name in enumerate(self.reads)}
        relation = _database().cursor().from_arrow(pa.table(table or {"§": pa.nulls(rows, pa.bool_())}))
        return relation.project(sql).to_arrow_table().column(0).combine_chunks()


def _nodes(tree: Any) -> Iterator[dict[str, Any]]:
    """Every expression in a syntax tree, from left to right."""
    if isinstance(tree, dict) and "class" in tree:
        yield tree
    for child in tree.values() if isinstance(tree, dict) else tree if isinstance(tree, list) else ():
        yield from _nodes(child)


def _for_duckdb(array: pa.Array) -> pa.Array:
    is_foreign = array.type == pa.float16() or pa.types.is_decimal256(array.type)
    return array.cast(pa.float64()) if is_foreign else array

"""Checks a statement against the columns of its tables, and writes it in Spark's SQL. It needs no Java."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
from sqlglot import ErrorLevel, exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify

from synthouse.pipeline.sql.column_types import sql_schema
from synthouse.pipeline.sql.dialect import for_spark, with_types
from synthouse.pipeline.sql.statement import Statement
from synthouse.synth.arrow.database import cursor
from synthouse.synth.errors import InputError
from synthouse.synth.storage.digests import digest


def view_name(side: str, table: str) -> str:
    """Return the name of the temporary view that holds a table's rows on one side, such as the twin."""
    return f"synthouse_{side}_{digest(table.lower())}"


@dataclass(frozen=True)
class Translation:
    statement: Statement
    tree: exp.Query  # in which every column names its table, and every expression has its type
    headings: list[str]  # the names of the result's columns, as DuckDB gives them
    columns: dict[str, list[str]]  # by table, those that the statement may read

    @staticmethod
    def of(statement: Statement, schemas: Mapping[str, pa.Schema]) -> "Translation":
        """Raise `InputError` for an unknown column, for types that do not fit, or if it cannot be translated."""
        import duckdb

        tables = {name: sql_schema(schemas[name]) for name in statement.tables}
        try:
            database, types = cursor(), dict[str, Any]()
            for name, schema in tables.items():
                database.register(name, schema.empty_table())
                types[name] = dict(zip(schema.names, map(str, database.table(f'"{name}"').types), strict=True))
            headings = database.sql(statement.text).columns  # this binds the statement, and does not run it
            tree = qualify(statement.tree.copy(), schema=types, dialect="duckdb")
            tree = with_types(tree, types)
            named = {column.name.lower() for column in tree.find_all(exp.Column)}
            columns = {table: [x for x in schema.names if x.lower() in named] for table, schema in tables.items()}
            translation = Translation(statement, tree, headings, columns)
            translation.spark_sql("twin")
        except duckdb.Error as error:
            reason = " ".join(re.split("\n\n|Candidate functions", str(error))[0].split()).removeprefix(
                "Binder Error: "
            )
            raise InputError(f"{statement.key}: {reason}") from None
        except SqlglotError as error:
            raise InputError(f"{statement.key}: it cannot be translated for Spark: {error}") from None
        return translation

    def spark_sql(self, side: str) -> str:
        """Return the statement for the views of one side."""
        tree = for_spark(self.tree.copy())
        # The names of WITH clauses change too, so that no name at all can reach a table of Spark's catalog.
        for named in [*tree.find_all(exp.Table), *(each.args["alias"] for each in tree.find_all(exp.CTE))]:
            named.set("this", exp.to_identifier(view_name(side, named.name)))
        return tree.sql("spark", comments=False, unsupported_level=ErrorLevel.RAISE)

"""Parses an assertion or a query, and refuses it unless it is a single SELECT over the config's tables."""

import re
from collections.abc import Collection
from dataclasses import dataclass

import sqlglot
from sqlglot import exp
from sqlglot.errors import ParseError, SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers
from sqlglot.optimizer.scope import traverse_scope

from synthouse.pipeline.sql.vocabulary import is_allowed
from synthouse.synth.errors import InputError, suggest

MAX_QUOTED = 60  # characters of SQL in a message


@dataclass(frozen=True)
class Statement:
    key: str  # where the config has it, such as "assertions.overdrawn"
    text: str
    tree: exp.Query  # with all names in lower case, because neither DuckDB nor Spark tells cases apart
    tables: list[str]  # the tables that it reads, as the config spells them and in the config's order

    @staticmethod
    def parse(key: str, text: str, tables: Collection[str]) -> "Statement":
        """Parse `text`, or raise an `InputError` that starts with `key`. It needs no table's columns."""
        try:
            tree = _single_select(text)
            return Statement(key, text, tree, _tables_read(tree, tables))
        except ParseError as error:
            first = error.errors[0] if error.errors else None
            place = f" in line {first['line']}, near {first['highlight']!r}" if first else ""
            raise InputError(f"{key}: this is not valid SQL{place}.") from None
        except RecursionError:
            raise InputError(f"{key}: it is nested too deeply.") from None
        except (InputError, SqlglotError) as error:
            raise InputError(f"{key}: {error}") from None


def _single_select(text: str) -> exp.Query:
    # sqlglot logs a warning for a command that it cannot parse, so those are turned away by their first word.
    words = [token.text for token in sqlglot.tokenize(text, read="duckdb") if token.text != "("]
    is_select = bool(words and re.fullmatch("select|with|from", words[0], re.IGNORECASE))
    parsed = sqlglot.parse(text, read="duckdb") if is_select else []
    statements = [each for each in parsed if each and not isinstance(each, exp.Semicolon)]
    if len(statements) != 1 or not isinstance(statements[0], exp.Query):
        raise InputError("it must be a single SELECT.")
    tree = normalize_identifiers(statements[0].unnest(), dialect="duckdb")
    assert isinstance(tree, exp.Query)
    for function in reversed(list(tree.find_all(exp.Anonymous))):
        function.replace(_known_synonym(function))
    if unknown := next((node for node in tree.walk() if not is_allowed(node)), None):
        quoted = unknown.sql("duckdb", comments=False, normalize_functions="lower")[:MAX_QUOTED]
        if isinstance(unknown, exp.Table):
            raise InputError(f"it may read only the config's tables, by their names, and not {quoted}.")
        raise InputError(
            f"{quoted} is not among the SQL that can be translated for Spark. docs/reference/sql.md lists it."
        )
    return tree


def _known_synonym(function: exp.Anonymous) -> exp.Expr:
    """Spell those of DuckDB's common functions that sqlglot does not know in a way that it does."""
    match function.name.lower(), function.expressions:
        case "date_part" | "datepart", [exp.Literal(name=field), date]:
            return exp.Extract(this=exp.var(field), expression=date)
        case "mean", [number]:
            return exp.Avg(this=number)
        case "now", []:
            return exp.CurrentTimestamp()
    return function


def _tables_read(tree: exp.Query, tables: Collection[str]) -> list[str]:
    sources = (source for scope in traverse_scope(tree) for source in scope.sources.values())
    named = {source.name.lower() for source in sources if isinstance(source, exp.Table)}
    read = [name for name in tables if name.lower() in named]
    if unknown := named - {name.lower() for name in read}:
        raise InputError(f"the config has no table {min(unknown)!r}. {suggest(min(unknown), tables)}")
    if len(read) > len(named):
        raise InputError("it names one of two tables whose names differ only in case, which SQL cannot tell apart.")
    if not read:
        raise InputError("it names none of the config's tables.")
    return read

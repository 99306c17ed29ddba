"""Cuts a PostgreSQL or MySQL script into statements, and returns the words of those that can declare keys.

A dump is written for `psql` or `mysql`, and has lines that are not SQL: `DELIMITER`, backslash commands and the rows
after `COPY`. So sqlglot gets only the statements that matter, and never one that holds rows.
"""

import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import sqlglot
from sqlglot.errors import TokenError
from sqlglot.tokenizer_core import Token, TokenType

from synthouse.synth.errors import InputError

POSTGRES_SIGNS = r"PostgreSQL database dump|FROM stdin;"
MYSQL_SIGNS = r"(?im)\bTABLE\s+(IF\s+NOT\s+EXISTS\s+)?`|^DELIMITER\s|\bENGINE\s*=|\bAUTO_INCREMENT\b|^/\*!"
MAY_DECLARE_KEYS = re.compile(
    r"(?i)ALTER\s+TABLE\b|CREATE\s+(OR\s+REPLACE\s+)?(UNLOGGED\s+)?TABLE\b|CREATE\s+UNIQUE\s+INDEX\b"
)
COPIES_ROWS = re.compile(r"(?is)COPY\b.*\bFROM\s+stdin\b")
END_OF_ROWS = re.compile(r"(?m)^\\\.\s*$|\Z")
NEW_DELIMITER = re.compile(r"(?i)DELIMITER[ \t]+(\S+)")

COMMENTS = {"postgres": r"--[^\n]*|/\*(?s:.*?)\*/|\\[^\n]*", "mysql": r"(?:--|#)[^\n]*|/\*(?s:.*?)\*/"}
ESCAPED_STRING = r"'(?:[^'\\]++|\\(?s:.)|'')*+'"
QUOTED = {
    "postgres": rf"""\b[Ee]{ESCAPED_STRING}|'[^']*'|"[^"]*"|(?<![\w$])(?P<tag>\$(?!\d)\w*\$)(?s:.*?)(?P=tag)""",
    "mysql": rf"""{ESCAPED_STRING}|"(?:[^"\\]++|\\(?s:.))*+"|`[^`]*`""",
}


class Word(NamedTuple):
    """A keyword, a sign, a value or a name. A name such as `sales.orders` has several parts."""

    parts: tuple[str, ...]
    keyword: str = ""  # its text in upper case, unless it is quoted or has several parts


Words = list["Word | Words"]  # what stands in parentheses is a list of its own


def table_statements(script: str) -> Iterator[Words]:
    """Yield each CREATE TABLE, ALTER TABLE and CREATE UNIQUE INDEX. An error names a line, and quotes nothing."""
    dialect = "mysql" if re.search(MYSQL_SIGNS, script) and not re.search(POSTGRES_SIGNS, script) else "postgres"
    for start, end in _statements(script, dialect):
        if MAY_DECLARE_KEYS.match(script, start):
            try:
                yield _nested(sqlglot.tokenize(script[start:end], read=dialect))
            except (TokenError, ValueError):
                raise InputError(
                    f"the statement at line {_line_of(script, start)} has a quote or a parenthesis without its partner"
                ) from None


def _statements(script: str, dialect: str) -> Iterator[tuple[int, int]]:
    """Yield where each statement starts and ends, without the comments before it and the delimiter after it."""
    gap, delimiter, position = re.compile(rf"(?:\s+|{COMMENTS[dialect]})*+"), ";", 0
    while (before := gap.match(script, position)) and (start := before.end()) < len(script):
        if command := NEW_DELIMITER.match(script, start):
            delimiter, position = command[1], command.end()
            continue
        mark = next(each for each in _marks(dialect, delimiter).finditer(script, start) if each["last"] is not None)
        if mark["last"] not in (delimiter, ""):
            raise InputError(f"the statement at line {_line_of(script, start)} has a quote that is never closed")
        yield start, mark.start()
        rows = END_OF_ROWS.search(script, mark.end()) if COPIES_ROWS.match(script, start, mark.start()) else None
        position = (rows or mark).end()


@cache
def _marks(dialect: str, delimiter: str) -> re.Pattern[str]:
    """Return a pattern for what can hide a delimiter. Its group `last` is a delimiter, a lone quote or the end."""
    return re.compile(rf"""{QUOTED[dialect]}|(?P<last>{re.escape(delimiter)}|['"]|\Z)|{COMMENTS[dialect]}""")


def _line_of(script: str, position: int) -> int:
    return script.count("\n", 0, position) + 1


def _nested(tokens: list[Token]) -> Words:
    """Group the tokens by their parentheses, and join the parts of names. Raise `ValueError` if they do not pair."""
    levels: list[Words] = [[]]
    for index, token in enumerate(tokens):
        words, type = levels[-1], token.token_type
        if type == TokenType.L_PAREN:
            levels.append([])
            words.append(levels[-1])
        elif type == TokenType.R_PAREN:
            levels.pop()
            if not levels:
                raise ValueError("A parenthesis is closed that was not opened.")
        elif tokens[index - 1].token_type == TokenType.DOT and words and isinstance(last := words[-1], Word):
            words[-1] = Word((*last.parts, token.text))
        elif type != TokenType.DOT:
            is_quoted = type == TokenType.IDENTIFIER or type.name.endswith("STRING")
            words.append(Word((token.text,), "" if is_quoted else token.text.upper()))
    if len(levels) > 1:
        raise ValueError("A parenthesis is not closed.")
    return levels[0]

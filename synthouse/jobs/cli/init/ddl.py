"""Reads the keys that a PostgreSQL or MySQL script declares.

It works on sqlglot's tokens. Its parser refuses a whole statement for one option or type that it does not know, such as
`NOT DEFERRABLE` or `bit varying`, and those say nothing about keys.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from synthouse.jobs.cli.init.declarations import Declaration, DeclaredTable, Kind, read_text
from synthouse.jobs.cli.init.keys import Columns
from synthouse.jobs.cli.init.sql_script import Word, Words, table_statements
from synthouse.synth.errors import InputError

KINDS: dict[str, Kind] = {"PRIMARY KEY": "primary key", "UNIQUE": "unique key", "FOREIGN KEY": "foreign key"}
BEFORE_NAMES = {"IF", "NOT", "EXISTS", "ONLY", "COLUMN"}


def read_ddl(path: Path) -> list[Declaration]:
    """Return the script's primary, unique and foreign keys, or raise `InputError` if it has none."""
    script = read_text(path)
    try:
        statements = list(table_statements(script))
    except InputError as error:
        raise InputError(f"{path} cannot be read as SQL for PostgreSQL or MySQL: {error}.") from None
    if not statements:
        raise InputError(
            f"{path} has no CREATE TABLE or ALTER TABLE statement. "
            "Give a plain SQL script, as `pg_dump --schema-only` and `mysqldump --no-data` write it."
        )
    tables_of = dict(pair for statement in statements for pair in _partitions(statement))
    found = [each for statement in statements for each in _statement_keys(statement)]
    if not found:
        raise InputError(f"{path} declares no primary, unique or foreign key. Without --ddl, init finds them itself.")
    # Some dumps declare a partitioned table's keys only on its partitions.
    return [replace(each, table=each.table._replace(fallback=tables_of.get(each.table.name, ""))) for each in found]


def _statement_keys(statement: Words) -> Iterator[Declaration]:
    keywords = _keywords(statement)
    if keywords[1] == "UNIQUE":
        table, rest = _table_after("ON", statement)
        if table and "WHERE" not in keywords and (columns := _column_list(rest)):
            yield Declaration("unique key", table, columns)
        return
    table, rest = _table_after("TABLE", statement)
    if table is None:
        return
    if keywords[0] == "ALTER":
        definitions = [action[1:] for action in _split(rest) if _keywords(action)[0] in ("ADD", "MODIFY")]
    else:
        definitions = _split(_first_group(rest))
    for definition in definitions:
        yield from _definition_keys(table, _from_name(definition))


def _definition_keys(table: DeclaredTable, words: Words) -> Iterator[Declaration]:
    """Yield the keys in the definition of one column or one constraint."""
    keywords = _keywords(words)
    if not words or not isinstance(words[0], Word):
        return
    is_constraint = keywords[0] in ("CONSTRAINT", *KINDS)
    columns = _column_list(words) if is_constraint else words[0].parts[-1:]
    for keyword in keywords if columns else ():
        if keyword in ("PRIMARY KEY", "UNIQUE"):
            yield Declaration(KINDS[keyword], table, columns)
    parent, rest = _table_after("REFERENCES", words)
    if parent and columns:
        parent = parent._replace(schema=parent.schema or table.schema)
        yield Declaration("foreign key", table, columns, parent, _column_list(rest[:1]))


def _partitions(statement: Words) -> Iterator[tuple[str, str]]:
    """Yield the name of the partition that a statement defines, if any, and the name of the partition's table."""
    keywords, (table, rest) = _keywords(statement), _table_after("TABLE", statement)
    if table and "ATTACH" in keywords and (partition := _table_after("PARTITION", rest)[0]):
        yield partition.name, table.name
    elif table and _keywords(rest)[:1] == ["PARTITION"] and (whole := _table_after("OF", rest)[0]):
        yield table.name, whole.name
    elif table and "INHERITS" in keywords:
        yield from ((table.name, name) for name in _column_list(statement[keywords.index("INHERITS") :])[:1])


def _keywords(words: Words) -> list[str]:
    return [word.keyword if isinstance(word, Word) else "" for word in words]


def _from_name(words: Words) -> Words:
    """Skip the keywords that may stand before a name."""
    return next((words[index:] for index, word in enumerate(_keywords(words)) if word not in BEFORE_NAMES), [])


def _table_after(keyword: str, words: Words) -> tuple[DeclaredTable | None, Words]:
    """Return the table that is named after this keyword, and the words after its name."""
    keywords = _keywords(words)
    rest = _from_name(words[keywords.index(keyword) + 1 :]) if keyword in keywords else []
    if not rest or not isinstance(rest[0], Word):
        return None, []
    *_, schema, name = "", *rest[0].parts
    return DeclaredTable(name, schema), rest[1:]


def _first_group(words: Words) -> Words:
    return next((word for word in words if isinstance(word, list)), [])


def _split(words: Words) -> list[Words]:
    """Split at the commas, and leave out what is empty."""
    parts: list[Words] = [[]]
    for word, keyword in zip(words, _keywords(words), strict=True):
        if keyword == ",":
            parts.append([])
        else:
            parts[-1].append(word)
    return list(filter(None, parts))


def _column_list(words: Words) -> Columns:
    """Return the names in the first parentheses, or none if one of them is an expression such as `lower(email)`."""
    names = []
    for first, *rest in _split(_first_group(words)):
        # MySQL writes `name(10)` for a column's first ten characters. If those are unique, the column is too.
        if not isinstance(first, Word) or not all(map(str.isdigit, _keywords(_first_group(rest)))):
            return ()
        names.append(first.parts[-1])
    return tuple(names)

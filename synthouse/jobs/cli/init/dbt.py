"""Reads the keys that a dbt manifest declares, in constraints and in tests."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import AliasPath, BaseModel, Field, ValidationError

from synthouse.jobs.cli.init.declarations import Declaration, DeclaredTable, Kind, read_text
from synthouse.jobs.cli.init.keys import Columns
from synthouse.synth.errors import InputError

KINDS: dict[str, Kind] = {"primary_key": "primary key", "unique": "unique key"}
TABLE_TYPES = "model", "seed", "snapshot", "source"
CALL = r"\b(ref|source)\s*\(([^)]*)\)"
QUOTES = " \"'`[]"


class _Constraint(BaseModel):
    type: str
    columns: list[str] = []
    to: str | None = None
    to_columns: list[str] = []
    expression: str | None = None  # before dbt 1.9, a foreign key is written here, as in `sales.orders (id)`


class _Column(BaseModel):
    name: str
    constraints: list[_Constraint] = []


class _Node(BaseModel):
    """The fields that matter of a model, a seed, a snapshot, a source or a test."""

    resource_type: str
    name: str
    alias: str | None = None
    identifier: str | None = None
    source_name: str = ""
    schema_name: str | None = Field(None, alias="schema")
    columns: dict[str, _Column] = {}
    constraints: list[_Constraint] = []
    test: str | None = Field(None, validation_alias=AliasPath("test_metadata", "name"))
    arguments: dict[str, Any] = Field({}, validation_alias=AliasPath("test_metadata", "kwargs"))
    config: dict[str, Any] = {}

    @property
    def table(self) -> DeclaredTable:
        return DeclaredTable(self.alias or self.identifier or self.name, self.schema_name or "", self.name)


class _Manifest(BaseModel):
    nodes: dict[str, _Node]
    sources: dict[str, _Node] = {}


Tables = dict[tuple[str, str], DeclaredTable]  # by the name of the source, which is "" for a model, and by its own


def read_manifest(path: Path) -> list[Declaration]:
    """Return the manifest's primary, unique and foreign keys, or raise `InputError` if it has none."""
    try:
        manifest = _Manifest.model_validate_json(read_text(path))
    except ValidationError as error:
        problem = error.errors()[0]
        cause = ": ".join(filter(None, [".".join(map(str, problem["loc"])), problem["msg"]]))
        raise InputError(f"{path} is not a dbt manifest ({cause}). `dbt parse` writes target/manifest.json.") from None
    nodes = [*manifest.nodes.values(), *manifest.sources.values()]
    tables = {(node.source_name, node.name): node.table for node in nodes if node.resource_type in TABLE_TYPES}
    found = [each for node in nodes for each in _constraint_keys(node, tables)]
    found += [each for node in nodes for each in _test_keys(node, tables)]
    if not found:
        raise InputError(
            f"{path} has no key constraint, and no unique or relationships test. Without --dbt, init finds keys itself."
        )
    return found


def _constraint_keys(node: _Node, tables: Tables) -> Iterator[Declaration]:
    constraints = [(each, [column.name]) for column in node.columns.values() for each in column.constraints]
    for constraint, names in constraints + [(each, each.columns) for each in node.constraints]:
        if constraint.type in KINDS and names:
            yield Declaration(KINDS[constraint.type], node.table, _columns(names))
        elif constraint.type == "foreign_key" and names and (target := constraint.to or constraint.expression):
            listed = re.search(r"\(([^)]*)\)", re.sub(CALL, "", target))
            parent_columns = _columns(constraint.to_columns or (listed[1].split(",") if listed else []))
            yield Declaration("foreign key", node.table, _columns(names), _table_in(target, tables), parent_columns)


def _test_keys(node: _Node, tables: Tables) -> Iterator[Declaration]:
    name, arguments = node.test, node.arguments
    table = _table_in(str(arguments.get("model")), tables)
    columns = _columns(arguments.get("combination_of_columns")) or _joined_columns(arguments.get("column_name"))
    # A test with `where` says only that some of the rows are unique.
    if name in ("unique", "unique_combination_of_columns") and columns and not node.config.get("where"):
        yield Declaration("unique key", table, columns)
    elif name in ("relationships", "relationships_where") and columns and arguments.get("to"):
        parent = _table_in(str(arguments["to"]), tables)
        yield Declaration("foreign key", table, columns, parent, _joined_columns(arguments.get("field")))


def _table_in(text: str, tables: Tables) -> DeclaredTable:
    """Return the table that a text names, with `ref(...)`, with `source(...)` or in plain SQL."""
    call = re.search(CALL, text)
    if call is None:
        *_, schema, name = "", *_columns(text.partition("(")[0].split("."))
        return DeclaredTable(name, schema)
    *_, source, name = "", "", *_columns([each for each in call[2].split(",") if "=" not in each])
    return tables.get((source if call[1] == "source" else "", name), DeclaredTable(name))


def _joined_columns(expression: object) -> Columns:
    """Return the one column that a test names, or those that it joins, as in `order_id || '-' || line`."""
    text = str(expression or "")
    parts = [part.strip(" ()") for part in text.split("||")] if "||" in text else [text]
    return _columns([part for part in parts if part and not part.startswith("'")])


def _columns(names: object) -> Columns:
    """Return one name or a list of them without their quotes."""
    listed = names if isinstance(names, list) else [names] if names else []
    return tuple(str(name).strip(QUOTES) for name in listed)

"""The foreign keys of some related tables, checked against their columns, and the paths that those keys form.

A *path* leads from a table to an ancestor through one or more foreign keys. It gives the ancestor's columns their names
in that table: for an order's lines, `orders.customers.country` is the country of the order's customer.
"""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import pyarrow as pa

from synthouse.pipeline.config.keys import referred_columns
from synthouse.pipeline.config.table import ForeignKey, TableConfig
from synthouse.pipeline.schema.graph import SchemaGraph
from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import plain_field, plain_schema
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.relational.keys import can_join
from synthouse.synth.settings import LEFT_OUT

MAX_PATHS = 64  # from one table; the shortest are kept, because diamonds in a schema double their number


@dataclass(frozen=True)
class Edge:
    """One foreign key of a table."""

    columns: list[str]
    parent: str
    key: list[str]
    kind: Literal["main", "other", "self", "deferred"]
    where: str  # its place in the config, for messages
    name: str  # what paths call it: the parent's name or, if that is ambiguous, the column's

    @property
    def is_late(self) -> bool:
        """Whether it is filled in after the table's rows were drawn, so that no path leads through it."""
        return self.kind in ("self", "deferred")


@dataclass(frozen=True)
class Path:
    edges: tuple[Edge, ...]

    @property
    def ancestor(self) -> str:
        return self.edges[-1].parent

    @cached_property
    def prefix(self) -> str:
        """What the names of the ancestor's columns start with."""
        return "".join(f"{edge.name}." for edge in self.edges)

    @property
    def key_columns(self) -> list[str]:
        """The names of the last foreign key's columns, which hold the ancestor's key."""
        return [Path(self.edges[:-1]).prefix + name for name in self.edges[-1].columns]

    @cached_property
    def detours(self) -> int:
        """How many of its edges do not lead to a main parent."""
        return sum(edge.kind != "main" for edge in self.edges)


class ForeignKeys:
    def __init__(self, graph: SchemaGraph, tables: Mapping[str, TableConfig], schemas: Mapping[str, pa.Schema]) -> None:
        """`tables` come parents first, with all that they refer to. Raises `InputError` if a key fits no column."""
        self.graph, self.tables, self.schemas = graph, tables, schemas
        self.edges: dict[str, list[Edge]] = {}  # in the order in which a row gets its parents
        self.paths: dict[str, list[Path]] = {}
        self.referred_columns = {name: set[str]() for name in tables}  # those that any foreign key refers to
        # The columns of each table's twin that other tables can read.
        self.plain_fields = {
            name: [each for each in plain_schema(schemas[name]) if table.column(each.name).kind not in LEFT_OUT]
            for name, table in tables.items()
        }
        for name, table in tables.items():
            named = {"primary_key": [table.primary_key], "unique": table.unique, "order_by": [table.order_by]}
            for role, keys in named.items():
                for column in (column for key in keys for column in key):
                    self.field(name, column, f"tables.{name}.{role}")
        for name in tables:
            self.edges[name] = self._edges(name)
            self.paths[name] = sorted(self._paths(name), key=lambda path: (path.detours, len(path.edges)))[:MAX_PATHS]
            for edge in self.edges[name]:
                self.referred_columns[edge.parent].update(edge.key)

    def field(self, name: str, column: str, where: str) -> pa.Field:
        """Return a column that is part of a key, or raise `InputError` if the table has none that can be."""
        schema = self.schemas[name]
        if column not in schema.names:
            raise InputError(
                f"{where}: there is no column {column!r} at the table's top. {suggest(column, schema.names)}"
            )
        field = schema.field(column)
        if pa.types.is_struct(field.type) or not values.is_modelled(plain_field(field).type):
            raise InputError(f"{where}: {column!r} has type {field.type}, which is no type for a key.")
        if (kind := self.tables[name].column(column).kind) in LEFT_OUT:
            raise InputError(f"{where}: {column!r} has kind: {kind}, so the twin does not have its values.")
        return field

    def origin(self, name: str, column: str) -> tuple[str, str]:
        """Return the table and the column in which this column's values are first made, following the foreign keys."""
        for edge in self.edges[name]:
            if column in edge.columns and not edge.is_late:
                return self.origin(edge.parent, edge.key[edge.columns.index(column)])
        return name, column

    def _edges(self, name: str) -> list[Edge]:
        edges = [self._edge(name, key) for key in self.tables[name].references]
        # A wider key, or one to a descendant, often says which row a narrower key or one to its ancestor refers to.
        depths = {edge.parent: len(self.graph.ancestors(edge.parent)) for edge in edges}
        edges.sort(key=lambda edge: (edge.kind != "main", edge.is_late, -len(edge.columns), -depths[edge.parent]))
        parents, last_columns = Counter(edge.parent for edge in edges), Counter(edge.columns[-1] for edge in edges)

        def renamed(edge: Edge) -> Edge:
            if edge.kind == "main" or parents[edge.parent] == 1:
                return edge
            is_clear = last_columns[edge.columns[-1]] == 1 and edge.columns[-1] not in parents
            return replace(edge, name=edge.columns[-1] if is_clear else f"{edge.parent} by {', '.join(edge.columns)}")

        return list(map(renamed, edges))

    def _edge(self, name: str, key: ForeignKey) -> Edge:
        where, referred = self.tables[name].path_of(name, key), referred_columns(key, self.tables)
        for own, theirs in zip(key.columns, referred, strict=True):
            field, key_field = (
                self.field(name, own, where.removesuffix(".references")),
                self.field(key.table, theirs, where),
            )
            if not (can_join(key_field.type, field.type) or field.type == pa.null()):
                raise InputError(
                    f"{where.removesuffix('.references')}: {own!r} has type {field.type}, "
                    f"and {key.table}.{theirs} has {key_field.type}."
                )
        edge = Edge(key.columns, key.table, referred, "main" if key.main else "other", where, key.table)
        if key.table == name:
            return replace(edge, kind="self")
        return replace(edge, kind="deferred") if key.table in self.graph.deferred[name] else edge

    def _paths(self, name: str) -> Iterator[Path]:
        for edge in (edge for edge in self.edges[name] if not edge.is_late):
            yield Path((edge,))
            yield from (Path((edge, *path.edges)) for path in self.paths[edge.parent])

"""Checks the SQL that reaches across tables: rules that name an ancestor's columns, and aggregates of children."""

from collections.abc import Iterable, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

import pyarrow as pa

from synthouse.pipeline.tables.foreign_keys import Edge, ForeignKeys
from synthouse.pipeline.tables.plans import TablePlan
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.errors import InputError
from synthouse.synth.relational.aggregates import Aggregate, AggregateFormula, has_aggregate
from synthouse.synth.rules.sql import Expression, split_aggregates


def children_named(sql: str, children: Iterable[str]) -> set[str]:
    """Return those of these tables that the aggregates in an expression name. One like count(*) may mean any."""
    by_name, found = {child.lower(): child for child in children}, set[str]()
    for call in split_aggregates(sql)[1].values() if has_aggregate(sql) else ():
        named = {column.partition(".")[0].lower() for column in Expression.parse(call, []).unknown}
        found.update(by_name[each] for each in named or by_name if each in by_name)
    return found


class RelatedSql:
    def __init__(self, keys: ForeignKeys, plans: Mapping[str, TablePlan]) -> None:
        """Raises `InputError` for SQL that reads a column before it has its final values, and for a wrong aggregate."""
        self.keys, self.plans = keys, plans
        self.aggregates = {name: self._aggregates(name) for name in keys.tables}  # each after those that it reads
        # The columns that each table's SQL reads, as that table names them, with their origin.
        self.reads = {name: dict(self._reads(name)) for name in keys.tables}
        self._read_origins = {origin for reads in self.reads.values() for origin in reads.values()}

    def is_read(self, name: str, column: str) -> bool:
        """Return whether any table's SQL reads this column."""
        return (name, column) in self._read_origins

    def aggregating_edge(self, child: str, parent: str) -> Edge | None:
        """Return the foreign key along which a parent can aggregate a child, which must be generated with it."""
        edges = [edge for edge in self.keys.edges[child] if edge.parent == parent and not edge.is_late]
        if not edges or type(self.plans[child]) is not type(self.plans[parent]) or self.keys.tables[parent].is_copied:
            return None
        return (
            edges[0] if edges[0].kind == "main" or (len(edges) == 1 and not self.plans[parent].is_append_only) else None
        )

    def _reads(self, name: str) -> Iterator[tuple[str, tuple[str, str]]]:
        keys, table = self.keys, self.keys.tables[name]
        setting = [sql for each in table.columns.values() for sql in (each.derive, each.null_when) if sql]
        if not (setting or table.constraints) or not (len(keys.tables) > 1 or keys.edges[name]):
            return
        origins = {
            path.prefix + field.name: (path.ancestor, field.name)
            for path in keys.paths[name]
            for field in keys.plain_fields[path.ancestor]
        } | {column: (name, column) for column in flat_names(keys.schemas[name])}
        for sql in [*setting, *table.constraints]:
            is_aggregate = has_aggregate(sql) and sql in setting
            expression = Expression.parse(split_aggregates(sql)[0] if is_aggregate else sql, list(origins))
            for written in expression.unknown:
                self._check_is_clear(name, written)
            for column in expression.reads:
                self._check_is_final(name, sql, origins[column], sets_a_column=sql in setting)
                yield column, origins[column]

    def _check_is_clear(self, name: str, written: str) -> None:
        parent, _, column = written.partition(".")
        edges = [edge for edge in self.keys.edges[name] if edge.parent.lower() == parent.lower()]
        if edges and all(edge.is_late for edge in edges):
            raise InputError(
                f"tables.{name}: SQL cannot name {written}, because a row gets its parent in {parent} only after "
                "its rules were applied."
            )
        if edges and edges[0].name != edges[0].parent:
            raise InputError(
                f"tables.{name}: several columns refer to {parent}, so SQL names its columns by the foreign key, "
                f"such as {edges[0].name}.{column}."
            )

    def _check_is_final(self, name: str, sql: str, origin: tuple[str, str], sets_a_column: bool) -> None:
        table, column = origin
        edges = self.keys.edges[table]
        set_earlier = {each for edge in edges if not edge.is_late for each in edge.columns}
        if any(edge.is_late and column in {*edge.columns} - {*edge.key, *set_earlier} for edge in edges):
            raise InputError(
                f"tables.{name}: {sql!r} reads {column!r}, which closes a cycle of foreign keys and so is filled in "
                "after the rules were applied. Leave that rule out."
            )
        is_recomputed = table == name and any(each.sql == sql for each in self.aggregates[name])
        if sets_a_column and not is_recomputed and any(each.column == column for each in self.aggregates[table]):
            raise InputError(
                f"tables.{name}: {sql!r} reads {table}.{column}, which is computed from that table's children at the "
                f"end. Only a constraint, or a derived column of {table}, can read it."
            )

    def _aggregates(self, name: str) -> list[Aggregate]:
        """Return the derived columns that aggregate children, and those that are derived from them."""
        table, keys = self.keys.tables[name], self.keys
        derived = {column: each.derive for column, each in table.columns.items() if each.derive}
        late = {column for column, sql in derived.items() if has_aggregate(sql)}
        if not late:
            return []
        own = pa.schema(keys.plain_fields[name])
        reads = {column: Expression.parse(split_aggregates(sql)[0], own.names).reads for column, sql in derived.items()}
        try:
            order = [column for column in TopologicalSorter(reads).static_order() if column in derived]
        except CycleError as error:
            raise InputError(
                f"These columns are set from each other in a circle: {' -> '.join(error.args[1])}."
            ) from None
        children = {
            child: pa.schema(keys.plain_fields[child])
            for child in keys.graph.children[name]
            if child in keys.tables and self.aggregating_edge(child, name)
        }
        fixed = {*table.partitions, *(each for key in table.unique_keys for each in key)}
        fixed |= {each for names in table.combinations for each in names}
        aggregates = []
        for column in order:
            if column in late or late.intersection(reads[column]):
                late.add(column)
                aggregates.append(Aggregate(table=name, column=column, sql=derived[column], declared=True))
                try:
                    if column not in own.names or column in fixed:
                        raise InputError(
                            "an aggregate must be a top-level column that is in no key, combination or partition."
                        )
                    AggregateFormula.of(aggregates[-1], own, children)
                except InputError as error:
                    raise InputError(f"tables.{name}.columns.{column}: {error}") from None
        return aggregates

"""Resolves each foreign key into a `Reference`: what a child may learn from that parent and must agree with."""

from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from synthouse.pipeline.tables.ancestor_columns import AncestorColumns
from synthouse.pipeline.tables.foreign_keys import Edge, ForeignKeys
from synthouse.pipeline.tables.related_sql import RelatedSql
from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.table_kinds import MAX_LOOKUP_ROWS
from synthouse.synth.relational.agreements import Agreement
from synthouse.synth.relational.reference import Reference, Role

MAX_POSSIBLE_MATCHES = 8  # for one foreign key


@dataclass(frozen=True)
class ReferenceResolver:
    keys: ForeignKeys
    sql: RelatedSql
    rows: Mapping[str, int]  # in each source
    subjects: Mapping[str, str | None]  # see `subject_tables`

    def references_of(self, name: str) -> list[Reference]:
        """Return a table's references, in the order in which a row gets its parents."""
        return [self._reference(name, edge) for edge in self.keys.edges[name]]

    def _reference(self, name: str, edge: Edge) -> Reference:
        table, schema, shared = self.keys.tables[name], self.keys.schemas[name], self._shared(name, edge)
        own_columns = set(edge.columns) - set(shared) or edge.columns
        reference = Reference(
            columns=edge.columns,
            table=edge.parent,
            key=edge.key,
            role=edge.kind,
            may_be_null=all(schema.field(each).nullable and each not in table.primary_key for each in own_columns),
            parent_fields=[],
            alias=None if edge.name == edge.parent else edge.name,
        )
        if table.is_copied:
            return reference  # it only lets paths lead through the copy
        of_ancestors = sorted(self.sql.reads[name].keys() - set(flat_names(schema)))
        sql_columns = [] if edge.is_late else reference.in_parent(of_ancestors)
        learnable, identifiers, owners = self._ancestors.fields(name, edge, sql_columns)
        has_subject = edge.kind != "main" or self.subjects[name] not in (None, name)
        # An append-only table that is its own subject also gains rows under parents whose totals are published.
        is_aggregated = self.sql.aggregating_edge(name, edge.parent) == edge
        is_aggregated &= has_subject or not self.sql.plans[name].is_append_only
        reference = reference.replace(
            role=self._role(edge, shared, sql_columns),
            parent_fields=learnable,
            other_fields=identifiers,
            sql_columns=sql_columns,
            line=self._line(name, edge),
            is_daily=table.window is not None and self.keys.tables[edge.parent].window is None,
            is_unique=any(set(key) <= {*edge.columns, *self._date_column(name)} for key in table.unique_keys),
            has_subject=has_subject,
            shared=shared,
            required=self._required(name, edge, shared),
            owners=owners,
            aggregate_columns=self._aggregate_columns(edge.parent) if is_aggregated else [],
        )
        return reference.replace(possible_matches=self._possible_matches(name, edge, reference))

    @property
    def _ancestors(self) -> AncestorColumns:
        return AncestorColumns(self.keys, self.rows, self.subjects)

    def _possible_matches(self, name: str, edge: Edge, reference: Reference) -> list[Agreement]:
        """Return the matches that could still decide which parent a row gets."""
        if reference.role == "main" or not reference.sets:
            return []
        matches = list(self._ancestors.possible_matches(name, edge))
        matches = [each for each in matches if each.own != edge.columns and set(each.own) - set(reference.shared)]
        if reference.role == "lookup":  # no parent is chosen, so a match can only replace the key that was drawn
            is_free = len(edge.key) == 1 and edge.columns[0] not in self.keys.tables[name].keeps_real_values
            matches = [each for each in matches if each.is_key and is_free]
        return matches[:MAX_POSSIBLE_MATCHES]

    def _role(self, edge: Edge, shared: list[str], sql_columns: list[str]) -> Role:
        is_small_copy = self.keys.tables[edge.parent].is_copied and self.rows[edge.parent] <= MAX_LOOKUP_ROWS
        return "lookup" if edge.kind == "other" and is_small_copy and not (shared or sql_columns) else edge.kind

    def _date_column(self, name: str) -> list[str]:
        window = self.keys.tables[name].window
        return [window.column] if window else []

    def _shared(self, name: str, edge: Edge) -> list[str]:
        """Return the columns of a foreign key that a row has before it gets that parent."""
        edges, table = self.keys.edges[name], self.keys.tables[name]
        known = {*self._date_column(name), *(column for each in edges[: edges.index(edge)] for column in each.columns)}
        if edge.is_late:
            known |= {*table.primary_key, *table.partitions, *self.keys.referred_columns[name]}
        shared = [column for column in edge.columns if column in known]
        for column in set(shared).intersection(self._date_column(name)):
            if pa.types.is_timestamp(values.value_type(self.keys.schemas[name].field(column).type)):
                raise InputError(
                    f"{edge.where}: {column!r} is window.column and holds times, so it cannot be in a foreign key."
                )
        if edge.is_late and shared == edge.columns and not table.is_copied:
            raise InputError(f"{edge.where}: it closes a cycle, so it needs a column that is in no other key.")
        if edge.kind == "self" and any(edge.key[edge.columns.index(column)] != column for column in shared):
            raise InputError(
                f"{edge.where}: in a self-reference, a column that is in another key must refer to itself."
            )
        return shared

    def _required(self, name: str, edge: Edge, shared: list[str]) -> list[Agreement]:
        """Return the match that the shared columns impose. The two tables' rows have the same date anyway."""
        pairs = {own: theirs for own, theirs in zip(edge.columns, edge.key, strict=True) if own in shared}
        pairs = {own: theirs for own, theirs in pairs.items() if own not in self._date_column(name)}
        is_key = shared == edge.columns and self._is_implied(name, edge)
        return [Agreement(own=list(pairs), theirs=list(pairs.values()), is_key=is_key)] if pairs else []

    def _is_implied(self, name: str, edge: Edge) -> bool:
        """Return whether an earlier parent refers, by the same columns, to the parent of this foreign key."""

        def leads_there(table: str, columns: list[str], edges: list[Edge]) -> bool:
            for each in (each for each in edges if not each.is_late and set(columns) <= set(each.columns)):
                theirs = [each.key[each.columns.index(column)] for column in columns]
                has_arrived = (each.parent, theirs) == (edge.parent, edge.key)
                if has_arrived or leads_there(each.parent, theirs, self.keys.edges[each.parent]):
                    return True
            return False

        edges = self.keys.edges[name]
        return leads_there(name, edge.columns, edges[: edges.index(edge)])

    def _line(self, name: str, edge: Edge) -> str | None:
        """Return the whole-number column that makes a key together with the main foreign key, if there is one."""
        table = self.keys.tables[name]
        taken = {*self._date_column(name), *(column for each in self.keys.edges[name] for column in each.columns)}
        for key in [table.primary_key, *table.unique] if edge.kind == "main" else ():
            rest = [column for column in key if column not in (*edge.columns, *self._date_column(name))]
            if set(edge.columns) <= set(key) and len(rest) == 1 and rest[0] not in taken:
                is_whole = values.max_exact_integer(self.keys.schemas[name].field(rest[0]).type)
                if is_whole and not (table.column(rest[0]).asks_for_made_up or table.column(rest[0]).derive):
                    return rest[0]
        return None

    def _aggregate_columns(self, name: str) -> list[str]:
        """Return the columns that may be found to aggregate children, which are those that nothing else depends on."""
        table = self.keys.tables[name]
        taken = {*table.keeps_real_values, *self._date_column(name), table.privacy.subject}
        taken.update(*table.unique_keys, *table.combinations, *(edge.columns for edge in self.keys.edges[name]))
        taken.update(self.keys.referred_columns[name])
        return [
            field.name
            for field in self.keys.plain_fields[name]
            if values.is_date(field.type) or (values.is_number(field.type) and not values.is_time(field.type))
            if field.name not in taken and not self.sql.is_read(name, field.name)
            for asked in [table.column(field.name)]
            if not (asked.asks_for_made_up or asked.derive or asked.null_when or asked.kind == "constant")
        ]

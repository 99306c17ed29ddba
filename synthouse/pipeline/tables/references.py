"""Resolves each foreign key into a `Reference`: what a child may learn from that parent and must agree with."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from synthouse.pipeline.tables.foreign_keys import Edge, ForeignKeys, Path
from synthouse.pipeline.tables.related_sql import RelatedSql
from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.table_kinds import MAX_LOOKUP_ROWS
from synthouse.synth.relational.agreements import Agreement
from synthouse.synth.relational.reference import Reference, Role

MAX_DETOURS = 2  # on a path that is compared with another, the most steps that do not lead to a main parent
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
        reference = Reference(
            columns=edge.columns,
            table=edge.parent,
            key=edge.key,
            role=edge.kind,
            may_be_null=all(
                schema.field(column).nullable and column not in table.primary_key
                for column in {*edge.columns} - {*shared} or edge.columns
            ),
            parent_fields=[],
            alias=None if edge.name == edge.parent else edge.name,
        )
        if table.is_copied:
            return reference  # it only lets paths lead through the copy
        sql_columns = (
            [] if edge.is_late else reference.in_parent(sorted(self.sql.reads[name].keys() - {*flat_names(schema)}))
        )
        learnable, identifiers, owners = self._parent_fields(name, edge, sql_columns)
        role = self._role(name, edge, shared, sql_columns)
        has_subject = edge.kind != "main" or self.subjects[name] not in (None, name)
        # An append-only table that is its own subject also gains rows under parents whose totals are published.
        is_aggregated = self.sql.aggregating_edge(name, edge.parent) == edge
        is_aggregated &= has_subject or not self.sql.plans[name].is_append_only
        reference = reference.replace(
            role=role,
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
        if role == "main" or not reference.sets:
            return reference
        matches = [
            each
            for each in self._possible_matches(name, edge)
            if each.own != edge.columns and set(each.own) - {*shared}
        ]
        if role == "lookup":
            matches = [
                each
                for each in matches
                if each.is_key and len(edge.key) == 1 and edge.columns[0] not in table.keeps_real_values
            ]
        return reference.replace(possible_matches=matches[:MAX_POSSIBLE_MATCHES])

    def _role(self, name: str, edge: Edge, shared: list[str], sql_columns: list[str]) -> Role:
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
            referred = (
                column
                for each in self.keys.edges.values()
                for other in each
                if other.parent == name
                for column in other.key
            )
            known |= {*table.primary_key, *table.partitions, *referred}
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
                if (each.parent, theirs) == (edge.parent, edge.key) or leads_there(
                    each.parent, theirs, self.keys.edges[each.parent]
                ):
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

    def _parent_fields(
        self, name: str, edge: Edge, sql_columns: list[str]
    ) -> tuple[list[pa.Field], list[pa.Field], dict[str, list[str]]]:
        """Return the `parent_fields`, `other_fields` and `owners` of a reference.

        A child learns from the parent's columns and from those of its main ancestors. Of the other ancestors it gets
        the foreign keys, and what its SQL names.
        """
        learnable, identifiers, owners = list[pa.Field](), list[pa.Field](), dict[str, list[str]]()
        taken = set(flat_names(self.keys.schemas[name]))
        for path in (path for path in self.keys.paths[name] if path.edges[0] == edge):
            above, table = Path(path.edges[1:]), self.keys.tables[path.ancestor]
            foreign, late, made_up = self._key_columns(path)
            # A match may need the ancestor's foreign keys, and so does a column that SQL names beyond it.
            has_keys = path.detours <= MAX_DETOURS or any(each.startswith(above.prefix) for each in sql_columns)
            is_subjects = self.subjects[path.ancestor] == self.subjects[name] not in (None, name) and not path.detours
            is_tiny_ancestor = bool(above.edges) and Policy.of(table).is_tiny(self.rows[path.ancestor])
            for field in self.keys.plain_fields(path.ancestor):
                column, asked = above.prefix + field.name, table.column(field.name)
                is_offered = not above.detours or column in sql_columns
                is_needed = is_offered or (has_keys and field.name in foreign)
                if not is_needed or field.name in late or path.prefix + field.name in taken:
                    continue
                is_identifier = field.name in made_up or asked.asks_for_made_up
                is_learnable = column in sql_columns or (is_offered and not is_tiny_ancestor)
                (learnable if is_learnable and not is_identifier else identifiers).append(field.with_name(column))
                if is_offered and not (table.is_copied or is_subjects or asked.public):
                    owners[column] = self._to_subject(name, path).key_columns
        return learnable, identifiers, owners

    def _to_subject(self, name: str, path: Path) -> Path:
        """Extend a path from a table to an ancestor, along main parents, up to that ancestor's subject."""
        while self.subjects[path.ancestor] not in (None, path.ancestor) and path.detours <= MAX_DETOURS:
            longer = Path((*path.edges, self.keys.edges[path.ancestor][0]))
            if longer not in self.keys.paths[name]:
                break
            path = longer
        return path

    def _key_columns(self, path: Path) -> tuple[set[str], set[str], set[str]]:
        """Return an ancestor's columns that are foreign keys, that are filled in late, and that are made-up keys."""
        name, key = path.ancestor, path.edges[-1].key
        foreign = {column for each in self.keys.edges[name] if not each.is_late for column in each.columns}
        late = {column for each in self.keys.edges[name] for column in each.columns} - foreign - set(key)
        made_up = {column for column in foreign if not self.keys.tables[self.keys.origin(name, column)[0]].is_copied}
        return foreign, late, made_up | {self.keys.tables[name].privacy.subject or "", *(key if len(key) == 1 else ())}

    def _possible_matches(self, name: str, edge: Edge) -> Iterator[Agreement]:
        """Yield the pairs of paths to one ancestor of which one starts with this foreign key and one before it."""
        edges, paths = self.keys.edges[name], self.keys.paths
        longest = 1 if edge.is_late else len(paths)  # late keys are matched on the two tables' own columns
        earlier = edges[: edges.index(edge)]
        own = [
            (path.ancestor, path.edges[-1].key, path.key_columns)
            for path in paths[name]
            if path.edges[0] in earlier and path.detours <= MAX_DETOURS and len(path.edges) <= longest
        ]
        theirs = [] if edge.is_late else [(edge.parent, edge.key, edge.key)]
        theirs += [
            (path.ancestor, path.edges[-1].key, path.key_columns)
            for path in paths[edge.parent]
            if path.detours <= MAX_DETOURS and len(path.edges) <= longest
        ]
        if edge.kind == "deferred":  # the parent may be one of the row's own children
            own = [(ancestor, key, key) for ancestor, key, _ in theirs if ancestor == name] + own
        for ancestor, key, their_columns in theirs:
            for own_columns in (columns for *target, columns in own if target == [ancestor, key]):
                if edge.kind != "self" or own_columns == their_columns:
                    yield Agreement(own=own_columns, theirs=their_columns, is_key=ancestor == edge.parent)

    def _aggregate_columns(self, name: str) -> list[str]:
        """Return the columns that may be found to aggregate children, which are those that nothing else depends on."""
        table = self.keys.tables[name]
        taken = {*table.keeps_real_values, *self._date_column(name), table.privacy.subject}
        taken.update(*table.unique_keys, *table.combinations, *(edge.columns for edge in self.keys.edges[name]))
        taken.update(*(edge.key for edges in self.keys.edges.values() for edge in edges if edge.parent == name))
        return [
            field.name
            for field in self.keys.plain_fields(name)
            if values.is_date(field.type) or (values.is_number(field.type) and not values.is_time(field.type))
            if field.name not in taken and not self.sql.is_read(name, field.name)
            for asked in [table.column(field.name)]
            if not (asked.asks_for_made_up or asked.derive or asked.null_when or asked.kind == "constant")
        ]

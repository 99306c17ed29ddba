"""Lists what a child can reach through one foreign key: its ancestors' columns, and second paths to those ancestors."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import pyarrow as pa

from synthouse.pipeline.tables.foreign_keys import Edge, ForeignKeys, Path
from synthouse.synth.arrow.nesting import flat_names
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.relational.agreements import Agreement

MAX_DETOURS = 2  # on a path that is compared with another, the most steps that do not lead to a main parent


@dataclass(frozen=True)
class AncestorColumns:
    keys: ForeignKeys
    rows: Mapping[str, int]  # in each source
    subjects: Mapping[str, str | None]  # see `subject_tables`

    def fields(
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
            owner = self._to_subject(name, path).key_columns
            for field in self.keys.plain_fields[path.ancestor]:
                column, asked = above.prefix + field.name, table.column(field.name)
                is_offered = not above.detours or column in sql_columns
                is_needed = is_offered or (has_keys and field.name in foreign)
                if not is_needed or field.name in late or path.prefix + field.name in taken:
                    continue
                is_identifier = field.name in made_up or asked.asks_for_made_up
                is_learnable = column in sql_columns or (is_offered and not is_tiny_ancestor)
                (learnable if is_learnable and not is_identifier else identifiers).append(field.with_name(column))
                if is_offered and not (table.is_copied or is_subjects or asked.public):
                    owners[column] = owner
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

    def possible_matches(self, name: str, edge: Edge) -> Iterator[Agreement]:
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

"""Checks declared keys against the tables' types and rows. One that does not hold is left out with a note."""

from collections.abc import Mapping

import pyarrow as pa

from synthouse.jobs.cli.init.declarations import Declaration
from synthouse.jobs.cli.init.keys import ForeignKey, TableKeys, is_identifier_type, referred_keys
from synthouse.jobs.cli.init.matching import Match, Matches
from synthouse.jobs.cli.init.names import KEY_LIKE, TableNames
from synthouse.jobs.passes.key_counts import Key, KeyCounter, Pair
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.arrow import values
from synthouse.synth.relational.keys import can_join


def verify_keys(matches: Matches, sources: Mapping[str, Dataset], counter: KeyCounter) -> dict[str, TableKeys]:
    """Return each table's declared keys. It takes two Spark jobs."""
    verifier = _Verifier(sources, counter)
    for table, declaration, reason in matches.failed:
        verifier.leave_out(table, declaration, reason)
    verifier.add_unique_keys([each for each in matches.found if each.parent is None])
    verifier.add_foreign_keys([each for each in matches.found if each.parent])
    for table in sources:
        verifier.choose_primary_key(table)
    return verifier.keys


class _Verifier:
    def __init__(self, sources: Mapping[str, Dataset], counter: KeyCounter) -> None:
        self.keys = {table: TableKeys() for table in sources}
        self._sources, self._counter = sources, counter

    def leave_out(self, table: str, declaration: Declaration, reason: str) -> None:
        self.keys[table].add_note(f"The declared {declaration} is left out, because {reason}.")

    def add_unique_keys(self, matches: list[Match]) -> None:
        self._counter.count(each.key for each in matches if not self._why_unfit(each.key))
        for each in sorted(matches, key=lambda each: each.declaration.kind != "primary key"):
            own, is_primary = self.keys[each.key.table], each.declaration.kind == "primary key"
            if reason := self._why_unfit(each.key) or self._why_not_unique(each.key):
                self.leave_out(each.key.table, each.declaration, reason)
            elif is_primary and not self._counter.counts[each.key].identifies_rows:
                own.add_note(f"The declared {each.declaration} has nulls, so it is only unique.")
                own.add_unique(each.key.columns)
            elif is_primary and not own.primary_key:
                own.primary_key = each.key.columns
            else:
                own.add_unique(each.key.columns)

    def add_foreign_keys(self, matches: list[Match]) -> None:
        pairs = [self._pair_of(each) for each in matches]
        self._counter.count(pairs=[pair for pair in pairs if not self._why_no_join(pair)])
        for each, pair in zip(matches, pairs, strict=True):
            if reason := self._why_no_join(pair) or self._why_no_reference(pair) or self._add_foreign_key(pair):
                self.leave_out(each.key.table, each.declaration, reason)

    def choose_primary_key(self, table: str) -> None:
        """Give a table without a primary key one of its unique keys, since dbt's tests do not say which it is."""
        own, names = self.keys[table], TableNames(table, self._sources[table].arrow_schema.names)
        referred = referred_keys(table, self.keys)
        possible = [
            columns
            for columns in own.unique
            if self._counter.of(table, *columns).identifies_rows
            and (columns in referred or any(names.matches(KEY_LIKE, column) for column in columns))
        ]
        if possible and not own.primary_key:
            own.set_primary_key(max(possible, key=lambda key: (key in referred, -len(key), names.claim(key[0]))))

    def _pair_of(self, match: Match) -> Pair:
        """Pair the columns, in the order of the parent's primary key, or else in that of the parent's columns."""
        assert match.parent is not None
        child, parent = match.key, match.parent.table
        primary_key = self.keys[parent].primary_key
        referred = match.parent.columns or primary_key
        if len(referred) != len(child.columns):
            return Pair(child, Key(parent, referred))
        # If they refer to more columns than the primary key has, the key's are enough to find the parent.
        has_key = bool(primary_key) and set(primary_key) <= set(referred)
        ordered = (
            primary_key if has_key else tuple(sorted(referred, key=self._sources[parent].arrow_schema.names.index))
        )
        columns = tuple(child.columns[referred.index(name)] for name in ordered)
        return Pair(Key(child.table, columns), Key(parent, ordered))

    def _add_foreign_key(self, pair: Pair) -> str | None:
        """Add the foreign key, or return why a config cannot have it."""
        own, parent, key = self.keys[pair.child.table], self.keys[pair.parent.table], pair.parent.columns
        new = ForeignKey.of(pair, self._counter)
        if known := next((each for each in own.foreign_keys if set(each.columns) == set(new.columns)), None):
            return None if known == new else f"the same columns already refer to {known.parent}"
        if len(key) > 1 and key != parent.primary_key:
            if parent.primary_key or not self._counter.counts[pair.parent].identifies_rows:
                return "a foreign key of several columns can refer only to a primary key"
            parent.set_primary_key(key)
        parent.add_unique(key)
        own.foreign_keys.append(new)
        return None

    def _types(self, key: Key) -> list[pa.DataType]:
        return [self._sources[key.table].arrow_schema.field(column).type for column in key.columns]

    def _why_unfit(self, key: Key) -> str | None:
        """Return why these columns cannot be a key. Each must hold identifiers or plain values, such as dates."""
        if len(set(key.columns)) < len(key.columns):
            return "it names a column twice"
        for column, type in zip(key.columns, self._types(key), strict=True):
            is_plain = (
                values.is_modelled(values.value_type(type)) and not pa.types.is_nested(type) and type != pa.null()
            )
            if not (is_identifier_type(type) or is_plain):
                return f"{key.table}.{column} has type {type}, which is no type for a key"
        return None

    def _why_not_unique(self, key: Key) -> str | None:
        counts = self._counter.counts[key]
        if counts.extent.has_fractions:
            return f"{key.table}.{key.columns[0]} has fractions, and such keys cannot be made up"
        return None if counts.is_unique else f"{key.table} has rows with the same {', '.join(key.columns)}"

    def _why_no_join(self, pair: Pair) -> str | None:
        child, parent = pair
        if not parent.columns:
            return f"{parent.table} has no primary key"
        if len(child.columns) != len(parent.columns):
            return f"it does not have as many columns as ({', '.join(parent.columns)})"
        for column, own, theirs in zip(child.columns, self._types(child), self._types(parent), strict=True):
            if not can_join(theirs, own):
                return f"{column} has type {own}, which does not join with {theirs}"
        return self._why_unfit(parent) or self._why_unfit(child)

    def _why_no_reference(self, pair: Pair) -> str | None:
        if self._counter.orphans(pair) == 1:
            return f"none of its values is in {pair.parent.table}"
        return self._why_not_unique(pair.parent)

"""What one pass over every table shows about its columns: which can be keys, and which are unique."""

from collections.abc import Mapping

import pyarrow as pa

from synthouse.jobs.cli.init.keys import is_identifier_type
from synthouse.jobs.cli.init.names import KEY_LIKE, SEQUENCE, Claim, TableNames
from synthouse.jobs.passes.key_counts import Key, KeyCounter
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.arrow import values

MAX_UNIQUE_BY_CHANCE = 20  # in a table of up to this many rows, any column may happen to be unique


class Survey:
    """The columns from which keys are chosen. Each mapping is by table, and each list in the order of its columns."""

    def __init__(self, sources: Mapping[str, Dataset], counter: KeyCounter) -> None:
        self.sources, self.counter = sources, counter
        self.names = {table: TableNames(table, source.arrow_schema.names) for table, source in sources.items()}
        self._types = {(table, field.name): field.type for table in sources for field in sources[table].fields}
        typed = [each for each, type in self._types.items() if is_identifier_type(type) or values.is_date(type)]
        counter.count(Key(table, (column,)) for table, column in typed)

        self.key_columns: dict[str, list[str]] = {table: [] for table in sources}  # may be part of a composite key
        for table, column in typed:
            if not counter.of(table, column).extent.has_fractions:
                self.key_columns[table].append(column)
        self.identifiers = {  # may be a key by themselves
            table: [column for column in columns if is_identifier_type(self.type_of(table, column))]
            for table, columns in self.key_columns.items()
        }
        self.unique_columns = {
            table: [column for column in columns if counter.of(table, column).identifies_rows]
            for table, columns in self.identifiers.items()
        }
        self.own_keys = {table: key for table in sources if (key := self._likeliest_key(table)) is not None}

    def type_of(self, table: str, column: str) -> pa.DataType:
        return self._types[table, column]

    def is_surely_unique(self, table: str, column: str) -> bool:
        """Return whether a unique column has too many values to be unique by chance."""
        return self.counter.of(table, column).distinct > MAX_UNIQUE_BY_CHANCE

    def standing(self, key: Key) -> tuple[Claim, int, int, str]:
        """Rank the tables that share a key. The highest is the parent of the others."""
        source, names = self.sources[key.table], self.names[key.table]
        claim = max(map(names.claim, key.columns))
        return claim, source.rows, len(source.fields), key.table

    def _likeliest_key(self, table: str) -> str | None:
        """Return the unique column that is best named as the table's key, or else the first column if it is unique."""
        names, unique = self.names[table], self.unique_columns[table]
        named = [
            column
            for column in unique
            if names.claim(column) or (names.matches(KEY_LIKE, column) and not names.matches(SEQUENCE, column))
        ]
        first = [column for column in unique if column == self.sources[table].fields[0].name]
        return max(first + named, key=lambda column: (names.claim(column), column in named), default=None)

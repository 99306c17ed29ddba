"""All conversions of one table, which together lead from its stored rows to the modelled ones and back."""

from collections.abc import Mapping
from functools import cached_property
from typing import Annotated

import pyarrow as pa
from pydantic import Field

from synthouse.synth.arrow.nesting import flat_columns, flat_names, nest
from synthouse.synth.conversion.collections import ByKey, ByPosition
from synthouse.synth.conversion.dates import DateSpelling
from synthouse.synth.conversion.numbers import NumberSpelling
from synthouse.synth.conversion.spelling import Verbatim
from synthouse.synth.storage.documents import Record

AnySpelling = Annotated[DateSpelling | NumberSpelling | Verbatim, Field(discriminator="kind")]
AnyCollection = Annotated[ByPosition | ByKey, Field(discriminator="kind")]


class Conversions(Record):
    """The spellings and the collections of a table, by the name of their flat column."""

    spellings: dict[str, AnySpelling] = {}  # noqa: RUF012
    collections: dict[str, AnyCollection] = {}  # noqa: RUF012

    @cached_property
    def parts(self) -> set[str]:
        """The flat columns that come from a list or a map."""
        return set(flat_names(part for each in self.collections.values() for part in each.parts))

    def name_in_config(self, column: str) -> str:
        """Return the name under which a flat column is configured, which for a part is that of its list or map."""
        outer = (name for name in self.collections if column in self.parts and column.startswith(f"{name}["))
        return min(outer, key=len, default=column)

    def warnings(self) -> list[str]:
        """Return a sentence for each column whose dates can be read in more than one way."""
        return [
            f"Day and month cannot be told apart in column {name!r}, which is read as {each.pattern!r}. "
            f"To say which is meant, give columns.{name}.format."
            for name, each in self.spellings.items()
            if isinstance(each, DateSpelling) and each.is_ambiguous
        ]

    def read(self, stored: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
        """Return the modelled columns that `schema` lists."""
        columns = flat_columns(stored, self.collections)
        arrays = [self.read_column(field.name, columns[field.name]).cast(field.type) for field in schema]
        return pa.RecordBatch.from_arrays(arrays, schema=schema)

    def read_column(self, name: str, stored: pa.Array) -> pa.Array:
        return self.spellings[name].read(stored) if name in self.spellings else stored

    def write(self, columns: Mapping[str, pa.Array], schema: pa.Schema, rows: int) -> pa.RecordBatch:
        """Build a batch of the stored `schema` from modelled columns."""
        written = {name: spelling.write(columns[name]) for name, spelling in self.spellings.items() if name in columns}
        return nest({**columns, **written}, schema, rows, self.collections)

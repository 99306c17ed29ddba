"""A table's config together with the columns of its source, from which the columns of its twin follow."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.reference import Reference
from synthouse.synth.relational.settings import with_links


@dataclass(frozen=True)
class BoundTable:
    """A table's settings, and the dataset that they were checked against. `binding.bind_tables` makes them."""

    settings: TableConfig
    dataset: Dataset
    references: list[Reference]
    aggregates: list[Aggregate] = field(default_factory=list)  # the declared ones, in the order of evaluation
    subject_table: str | None = None  # see `subject_tables`
    expected_rows: int = 0  # about how many rows the twin gets, or each date of it

    @cached_property
    def output(self) -> pa.Schema:
        """The columns that the twin has."""
        if self.settings.is_copied:
            return pa.schema([each for each in self.dataset.fields if self.settings.column(each.name).kind != "drop"])
        return self.selection.output

    @cached_property
    def selection(self) -> ColumnSelection:
        """The columns that are modelled: the table's own, and those of its ancestors that its SQL names."""
        links = [Link(reference=each, attributes=each.sql_fields) for each in self.references]
        fields = self.dataset.fields + joined_fields(self.settings, links)
        return ColumnSelection.of(pa.schema(fields), with_links(self.settings, links))


def joined_fields(table: TableConfig, links: Sequence[Link]) -> list[pa.Field]:
    """Return the columns that a join with its parents adds to a table."""
    subject = [pa.field(SUBJECT, pa.int64())] if with_links(table, links).privacy.subject == SUBJECT else []
    return subject + [each for link in links for each in link.joined_columns]

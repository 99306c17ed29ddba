"""A table's config together with the columns of its source, from which the columns of its twin follow."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.relational.link import Link, Reference
from synthouse.synth.relational.settings import with_links


@dataclass(frozen=True)
class BoundTable:
    """A table's settings, and the dataset that they were checked against. `binding.bind_table` makes one."""

    settings: TableConfig
    dataset: Dataset
    references: list[Reference]

    @cached_property
    def output(self) -> pa.Schema:
        """The columns that the twin has."""
        if self.settings.is_copied:
            return pa.schema(
                [field for field in self.dataset.fields if self.settings.column(field.name).kind != "drop"]
            )
        return self.selection.output

    @cached_property
    def selection(self) -> ColumnSelection:
        """The columns that are modelled: the table's own, and those of its parents that its SQL names."""
        links = [Link(reference=each, attributes=each.sql_fields) for each in self.references]
        fields = self.dataset.fields + joined_fields(self.settings, links)
        return ColumnSelection.of(pa.schema(fields), with_links(self.settings, links))


def joined_fields(table: TableConfig, links: Sequence[Link]) -> list[pa.Field]:
    """Return the columns that a join with its parents adds to a table."""
    has_subject = table.privacy.subject is None and any(link.reference.role == "main" for link in links)
    subject = [pa.field(SUBJECT, pa.int64())] if has_subject else []
    return subject + [field for link in links for field in link.joined_columns]

"""Decides whose rows a related table holds: those of which table are its subjects.

A table's subject is the topmost table on its chain of main parents that is not a lookup table. A table that sets
`privacy.subject` ends the chain.
"""

from collections.abc import Mapping
from dataclasses import dataclass

from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.table_kinds import holds_people, looks_like_lookup
from synthouse.synth.settings import TableSettings

MIN_PEOPLE_PER_PARENT = 10  # a parent that is not a person is no subject of the people under it if it has this many


@dataclass(frozen=True)
class RelatedTable:
    name: str
    source: Dataset
    main_parent: str | None
    settings: TableSettings = TableSettings()  # noqa: RUF009 (it is immutable)

    @property
    def is_tiny(self) -> bool:
        return Policy.of(self.settings).is_tiny(self.source.rows)

    @property
    def holds_people(self) -> bool:
        return holds_people(self.name, self.source.arrow_schema)

    @property
    def is_lookup(self) -> bool:
        is_code_list = looks_like_lookup(self.name, self.source.arrow_schema, self.source.rows)
        return is_code_list or (self.is_tiny and not self.holds_people)

    def is_own_subject_under(self, above: "RelatedTable") -> bool:
        """People are their own subjects under their few sales agents, or under the offices in which they work."""
        is_shared = not above.holds_people and self.source.rows >= MIN_PEOPLE_PER_PARENT * above.source.rows
        return self.holds_people and not above.settings.privacy.subject and (above.is_tiny or is_shared)


def subject_table(name: str, tables: Mapping[str, RelatedTable]) -> str | None:
    """Return the subject of a table: itself, an ancestor, or None for a lookup table."""
    table = tables[name]
    if table.settings.privacy.subject is not None:
        return name
    above = table.main_parent and subject_table(table.main_parent, tables)
    if above and not table.is_own_subject_under(tables[above]):
        return above
    return None if table.is_lookup else name

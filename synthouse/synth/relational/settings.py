"""Adapts a child table's settings to its links, for the profile and the engine."""

from collections.abc import Sequence

from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.link import SIBLINGS, Link, main_link
from synthouse.synth.settings import ColumnSettings, TableSettings


class ChildSettings(TableSettings):
    """The settings of a table that has parents. `TableSettings` describes the properties that this overrides."""

    links: list[Link]

    @property
    def joined_columns(self) -> list[str]:
        return [SUBJECT, *(field.name for link in self.links for field in link.joined_columns)]

    @property
    def from_parents(self) -> list[str]:
        return [name for link in self.links for name in link.from_parents]

    @property
    def main_foreign_key(self) -> str | None:
        main = main_link(self.links)
        return main.reference.column if main else None

    @property
    def strata_columns(self) -> list[str]:
        """The columns that define the strata.

        There are none under a main parent, because strata would fix a row's class before its parent is known.
        """
        return [] if main_link(self.links) else super().strata_columns

    @property
    def known_before_rules(self) -> list[str]:
        return self.from_parents + ([] if main_link(self.links) else self.keeps_real_values)

    def is_link_column(self, name: str) -> bool:
        return name == SIBLINGS or super().is_link_column(name)


def with_links(settings: TableSettings, links: Sequence[Link]) -> TableSettings:
    """Return the settings with these links added, or unchanged if there are none.

    A foreign key becomes a surrogate, whose real values are never stored, or a category if its parent is a lookup
    table. For a parent that is neither the main one nor a lookup, the engine also learns from which cell of similar
    parents a row takes its own. Under a main parent, the rows' subject is the parent's unless the config sets one.
    """
    if not links:
        return settings
    columns, privacy = dict(settings.columns), settings.privacy
    for link in links:
        reference = link.reference
        kind = "categorical" if reference.role == "lookup" else "surrogate"
        columns[reference.column] = settings.column(reference.column).model_copy(update={"kind": kind})
        if reference.role == "other":
            columns[link.cell_column] = ColumnSettings(kind="categorical")
        if reference.role == "main" and privacy.subject is None:
            privacy = privacy.model_copy(update={"subject": SUBJECT})
    own = {name: getattr(settings, name) for name in TableSettings.model_fields}
    return ChildSettings(**own | {"columns": columns, "privacy": privacy, "links": list(links)})

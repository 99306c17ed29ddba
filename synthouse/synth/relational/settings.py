"""Adapts a related table's settings to its links, for the profile and the engine."""

from collections.abc import Sequence
from itertools import chain

from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.aggregates import has_aggregate
from synthouse.synth.relational.link import SIBLINGS, Link, main_link
from synthouse.synth.settings import ColumnSettings, TableSettings


class ChildSettings(TableSettings):
    """The settings of a table that has parents. `TableSettings` describes the properties that this overrides."""

    links: list[Link]
    keys: list[list[str]] = []  # noqa: RUF012

    @property
    def unique_keys(self) -> list[list[str]]:
        return self.keys

    @property
    def joined_columns(self) -> list[str]:
        return [SUBJECT, *(field.name for link in self.links for field in link.joined_columns)]

    @property
    def from_parents(self) -> list[str]:
        return [name for link in self.links for name in link.from_parents]

    @property
    def overwritten(self) -> list[str]:
        return [name for link in self.links for name in link.overwritten]

    @property
    def parent_keys(self) -> list[str]:
        return [name for link in self.links for name in link.parent_keys]

    @property
    def owners(self) -> dict[str, list[str]]:
        found = {name: key for link in self.links for name, key in link.owners.items()}
        return {name: key for name, key in found.items() if name not in self.keeps_real_values}

    @property
    def main_foreign_key(self) -> list[str]:
        main = main_link(self.links)
        return main.reference.columns if main else []

    @property
    def strata_columns(self) -> list[str]:
        """The columns that define the strata.

        There are none under a main parent, because strata would fix a row's class before its parent is known. A
        table that would have none takes the key of its first lookup table, whose shares are then exact.
        """
        if main_link(self.links):
            return []
        lookups = [
            link.reference.columns for link in self.links if link.reference.role == "lookup" and not link.matches
        ]
        first = next((columns for columns in lookups if len(columns) == 1), [])
        is_open = self.sample.stratify_by is None and not self.model.paper
        return super().strata_columns or (first if is_open else [])

    @property
    def known_before_rules(self) -> list[str]:
        return self.from_parents + ([] if main_link(self.links) else self.keeps_real_values)

    def is_link_column(self, name: str) -> bool:
        depths = (link.cell_column for link in self.links)
        return name in (SIBLINGS, *depths) or any(name in link.reference.columns for link in self.links)


def with_links(settings: TableSettings, links: Sequence[Link]) -> TableSettings:
    """Return the settings by which a table of a config is modelled, given its links.

    A foreign key becomes a surrogate, whose real values are never stored, or a category if its parent is a lookup
    table. For a parent that is neither the main one nor a lookup, the engine also learns from which cell of similar
    parents a row takes its own. Under a main parent that has a subject, the rows take it unless the config sets one.

    A column that is derived from the table's children is modelled like any other, so that the children can depend on
    it. It is computed when they exist.
    """
    columns, combinations, privacy = dict(settings.columns), list(settings.combinations), settings.privacy
    for name, column in settings.columns.items():
        if column.derive and has_aggregate(column.derive):
            columns[name] = column.model_copy(update={"derive": None})
    if not links:
        return settings.model_copy(update={"columns": columns})
    for link in links:
        reference = link.reference
        kinds = dict.fromkeys(reference.columns, "categorical") if reference.role == "lookup" else {}
        for name, kind in (kinds | dict.fromkeys(link.parent_keys, "surrogate")).items():
            columns[name] = settings.column(name).model_copy(update={"kind": kind})
        if len(kinds) > 1:  # only whole keys of the lookup table may be drawn
            overlapping = [names for names in combinations if not kinds.keys().isdisjoint(names)]
            combinations = [names for names in combinations if names not in overlapping]
            combinations.append(list(dict.fromkeys(chain(kinds, *overlapping))))
        if link.has_cell_column:
            columns[link.cell_column] = ColumnSettings(kind="categorical", public=True)  # a cell holds many parents
        if reference.role == "main" and reference.has_subject and privacy.subject is None:
            privacy = privacy.model_copy(update={"subject": SUBJECT})
    own = {name: getattr(settings, name) for name in TableSettings.model_fields}
    changes = {"columns": columns, "combinations": combinations, "privacy": privacy, "links": list(links)}
    return ChildSettings(**own | changes, keys=settings.unique_keys)

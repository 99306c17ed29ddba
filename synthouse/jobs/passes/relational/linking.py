"""Fits the links of a child table, and joins its source with those of its parents."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import pyarrow as pa

from synthouse.jobs.passes.relational.ancestry import Ancestry
from synthouse.jobs.passes.relational.families import LinkToFit, fit_links
from synthouse.jobs.passes.relational.link_joins import LinkJoin, dates_of
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.jobs.passes.scanning import DatasetScan, FlatReader
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.tables.bound_table import BoundTable, joined_fields
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow.nesting import flat_names, plain_schema
from synthouse.synth.privacy.discovery import find_policy
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import Subject
from synthouse.synth.relational.agreements import fit_matches
from synthouse.synth.relational.fitting import LinkContext, with_join_stats
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.links import with_carried_keys, with_one_source_each
from synthouse.synth.relational.reference import Reference
from synthouse.synth.relational.settings import with_links
from synthouse.synth.settings import LEFT_OUT, ColumnSettings, TableSettings
from synthouse.synth.storage.digests import digest
from synthouse.synth.storage.paths import StoragePath

MAX_COLUMNS = 50  # of the child, that are compared with its parents' columns


@dataclass(frozen=True)
class LinkFitter:
    workers: Workers
    run: Run
    _parents: dict[tuple[str, ...], OtherTable] = field(default_factory=dict)  # by table and columns
    _subjects: dict[str, Subject | None] = field(default_factory=dict)

    def fit(self, assigned: Collection[Reference] = (), is_made_up: bool = False) -> tuple[list[Link], Dataset]:
        """Return a link for each foreign key, and the source with the parents' columns joined to it.

        The lookup tables in `assigned` are treated as any other parent. For a table that `is_made_up`, only the
        numbers of children and the matches are learned.
        """
        source, declared = self.run.dataset(), self.run.spec.references
        if not declared:
            return [], source
        references = [each.replace(role="other") if each in assigned else each for each in declared]
        parents = {each.identity: self._parent(each, self._offered_columns(each)) for each in references}
        to_fit = [
            LinkToFit(each, parent, self._offered_columns(each), self._context(each, source))
            for each in references
            if each.role in ("main", "other") and (parent := parents[each.identity]) and parent.rows and not is_made_up
        ]
        found = fit_links(self.workers, source, self._own_columns(source), to_fit)
        fitted = {link.reference.identity: link for link in found}
        links = [fitted.get(each.identity) or Link(reference=each, attributes=each.sql_fields) for each in references]
        links = with_one_source_each(links)
        trial = with_carried_keys([link.replace(matches=link.reference.possible_matches) for link in links])
        joined = self._join([(link, parents[link.reference.identity]) for link in trial])
        counted = joined.count_agreements(self.workers, trial)
        for index, link in enumerate(links):
            stats, forest, reference = joined.stats[index], joined.forests[index], link.reference
            measured = list(zip(reference.possible_matches, counted[index], strict=False))  # the repeats come last
            links[index] = with_join_stats(link, stats, source.rows, dates_of(source, link)).replace(
                matches=fit_matches(reference.required, measured),
                roots_refer_to_themselves=bool(forest and 2 * forest.own_parents > source.rows - stats.children),
                keys_digest=stats.keys_digest % 2**53 if declared[index].role == "lookup" else None,
            )
        links = with_carried_keys(links)
        dataset = joined.with_only(source.fields + joined_fields(self.run.settings, links))
        self._record(links).parent.mkdir(parents=True, exist_ok=True)
        dataset.write(self._record(links))
        return links, dataset

    def joined(self, links: list[Link]) -> Dataset:
        """Return the source joined along these links, which may be a reused model's. An earlier join is reused."""
        source = self.run.dataset()
        if not links:
            return source
        if self._record(links).exists():
            return Dataset.read(self._record(links))
        joined = self._join([(link, self._parent(link.reference, link.parent_columns)) for link in links])
        return joined.with_only(source.fields + joined_fields(self.run.settings, links))

    @property
    def _folder(self) -> StoragePath:
        return self.run.folder.private / "joined"

    def _join(self, links: list[tuple[Link, OtherTable | None]]) -> LinkJoin:
        return LinkJoin.of(self.workers, self.run.dataset(), links, Policy.of(self.run.settings), self._folder)

    def _record(self, links: list[Link]) -> StoragePath:
        """Return the file that lists a join's result, named after all that the result depends on."""
        shaping = {"reference", "attributes", "bounds", "keys", "cells"}
        inputs = [self.run.dataset().model_dump_json(), *(link.model_dump_json(include=shaping) for link in links)]
        return self._folder / f"{digest(*inputs)}.json"

    def _parent(self, reference: Reference, columns: Iterable[str]) -> OtherTable | None:
        """Return a parent's source with these columns and each row's subject, or None for a self-reference."""
        if reference.role == "self":
            return None
        key = (reference.table, *sorted(columns))
        if key not in self._parents:
            ancestry = Ancestry(self.workers, self._folder, self._source_of, self._own_subject)
            self._parents[key] = ancestry.table(self.run.relative(reference.table), key[1:])
        return self._parents[key]

    def _source_of(self, run: Run) -> list[Dataset]:
        return [self.run.dataset(run.spec.table)]

    def _offered_columns(self, reference: Reference) -> list[str]:
        """Return the parent's columns that fitting reads. An identifier is left out if it alone would take a join."""
        matches = [match for each in self.run.spec.references for match in each.possible_matches]
        needed = {*reference.sql_columns, *(name for each in reference.possible_matches for name in each.theirs)}
        needed.update(reference.in_parent(name for match in matches for name in match.own))
        needed.update(*map(reference.owner_in_parent, (each.name for each in reference.parent_fields)))
        needed.update(*map(reference.owner_in_parent, reference.sql_columns))
        paths = {"", *(each.name.rpartition(".")[0] for each in reference.parent_fields)}
        identifiers = [each.name for each in reference.other_fields if each.name.rpartition(".")[0] in paths]
        needed.update(*map(reference.owner_in_parent, identifiers))
        return list(dict.fromkeys([*(each.name for each in reference.parent_fields), *identifiers, *sorted(needed)]))

    def _own_subject(self, run: Run) -> Subject | None:
        """Search an ancestor's rows for its subject. Its own profile stage does the same, but may not have run yet."""
        spec, dataset = run.spec, self.run.dataset(run.spec.table)
        if spec.settings.is_copied or Policy.of(spec.settings).is_too_small(dataset.rows):
            return None
        if spec.table not in self._subjects:
            selection = BoundTable(spec.settings, dataset, spec.references).selection
            settings = with_links(spec.settings, [Link(reference=each) for each in spec.references])
            own = pa.schema(column for column in selection.flat if column.name in flat_names(dataset.fields))
            scan = DatasetScan(self.workers, dataset, FlatReader(selection, dataset.look_back, None))
            self._subjects[spec.table] = find_policy(scan, own, dataset.rows, settings).main_subject
        return self._subjects[spec.table]

    def _context(self, reference: Reference, source: Dataset) -> LinkContext:
        settings, parent = self.run.settings, self.run.relative(reference.table)
        fixed = {settings.privacy.subject, *(each.line for each in self.run.spec.references)}
        fixed.update(*settings.combinations, *(() if settings.main_key else [settings.keeps_real_values]))
        fixed.update(each.column for each in self.run.spec.aggregates)
        fixed.add(settings.window.column if settings.window else None)
        asked = {name: settings.column(name) for name in self._own_columns(source) if name not in fixed}
        return LinkContext(
            child_name=self.run.spec.table,
            child=settings,
            parent=_with_ancestors_settings(parent, [each.name for each in reference.parent_fields]),
            is_parent_windowed=parent.plan.is_windowed,
            zone=source.look_back.date_column.zone if source.look_back else None,
            repeatable=[
                name for name, each in asked.items() if not (each.derive or each.null_when or each.kind == "constant")
            ],
        )

    def _own_columns(self, source: Dataset) -> list[str]:
        """Return the child's columns that may depend on its parents' columns."""
        settings, foreign = self.run.settings, {name for each in self.run.spec.references for name in each.columns}
        names = plain_schema(source.fields).names
        own = [name for name in names if name not in foreign and settings.column(name).kind not in ("key", *LEFT_OUT)]
        return own[:MAX_COLUMNS]


def _with_ancestors_settings(run: Run, columns: list[str]) -> TableSettings:
    """Return a table's settings, with those of its ancestors' columns added under their paths."""
    inherited: dict[str, ColumnSettings] = {}
    for reference in run.spec.references:
        if names := reference.in_parent(columns):
            above = _with_ancestors_settings(run.relative(reference.table), names)
            inherited |= {reference.in_child(name): above.column(name) for name in names}
    return run.settings.model_copy(update={"columns": inherited | run.settings.columns})

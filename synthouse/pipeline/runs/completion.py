"""Finds the columns of a staged batch that can only be filled in once other tables have their rows."""

from collections.abc import Mapping
from dataclasses import dataclass

from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.runs.ties import waiting_for
from synthouse.pipeline.tables.related_sql import children_named
from synthouse.synth.history.sisters import Sister
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.relational.link import Link


@dataclass(frozen=True)
class Completion:
    """The complete stage's work for one run: its deferred foreign keys, its aggregates, and its sister's columns."""

    run: Run
    deferred: list[Link]
    aggregates: list[Aggregate]  # in the order of evaluation
    children: dict[str, Link]  # the link of each child that they read
    sister: Sister | None = None

    @staticmethod
    def of(run: Run) -> "Completion":
        """All tables of the run's group must have been generated."""
        if run.settings.is_copied or not run.spec.relatives:
            return Completion(run, [], [], {})
        links = _links_of_children(run)
        aggregates = [*_found_aggregates(run, links), *run.spec.aggregates]
        read = {child for each in aggregates for child in children_named(each.sql, links)}
        profile, children = run.model.card().profile, {child: own[0] for child, own in links.items() if child in read}
        deferred = [link for link in profile.links if link.reference.role == "deferred"]
        sister = profile.history.sister if profile.history else None
        return Completion(
            run, deferred, aggregates, children, sister if sister and sister.table in run.spec.sisters else None
        )

    @property
    def columns(self) -> list[str]:
        deferred = (name for link in self.deferred for name in link.reference.sets)
        return [*deferred, *(self.sister.columns if self.sister else ()), *(each.column for each in self.aggregates)]

    def inputs(self) -> dict[str, str | None]:
        """Return the batches that the columns are filled in from, as in `StagedBatch.completed_from`."""
        batches: dict[str, str | None] = {}
        for child in self.children:  # an aggregate may read a column that was itself completed
            batches |= self.run.relative(child).batch().completed_from
        names = [*self.children, *(link.reference.table for link in self.deferred)]
        names += [self.sister.table] if self.sister else []
        batches |= {name: self.run.relative(name).batch_name() for name in names}
        known = {self.run.spec.table, *self.run.spec.parents}  # the batch builds on these anyway
        return {name: batch for name, batch in batches.items() if name not in known}


def needs_completion(run: Run) -> bool:
    """Return whether the run has a staged batch that was not yet completed from the other tables' current ones."""
    if not run.spec.relatives or run.is_published or not run.stages.is_finished("generate"):
        return False
    completion, batch = Completion.of(run), run.batch()
    is_current = completion.columns == batch.completed and completion.inputs() == batch.completed_from
    return bool(completion.columns) and not is_current


def completable(runs: Mapping[str, Run]) -> list[Run]:
    """Return the runs of a group that do not wait for a table whose rows could not be generated."""
    failed = [name for name, run in runs.items() if not (run.stages.is_finished("generate") or run.is_published)]
    waiting = waiting_for(failed, runs)
    return [run for name, run in runs.items() if name not in waiting]


def _links_of_children(run: Run) -> dict[str, list[Link]]:
    """Return the links that lead to this table from each child that was generated with it, a main link first."""
    name, links = run.spec.table, {}
    relatives = filter(None, map(run.find_relative, run.spec.relatives))
    for child in (each for each in relatives if name in each.spec.parents):
        if type(child.plan) is type(run.plan) and child.stages.is_finished("generate") and not child.is_published:
            links[child.spec.table] = [
                link for link in child.model.card().profile.links if link.reference.table == name
            ]
    return links


def _found_aggregates(run: Run, links: dict[str, list[Link]]) -> list[Aggregate]:
    """Return what the children's models found, as far as today's config allows it. Those models may be older."""
    # A column that a child repeats must stay as the child saw it.
    repeated = {each.theirs[0] for own in links.values() for link in own for each in link.repeats}
    found: dict[str, Aggregate] = {}
    for child, own in links.items():
        references = (each for each in run.relative(child).spec.references if each.table == run.spec.table)
        allowed = {column for each in references for column in each.aggregate_columns} - repeated
        for aggregate in own[0].aggregates if run.settings.finds_rules else ():
            if aggregate.column in allowed and aggregate.name not in run.settings.rules.ignore:
                found.setdefault(aggregate.column, aggregate)
    return list(found.values())

"""Finds the columns of a staged batch that can only be filled in once other tables have their rows."""

from dataclasses import dataclass

from synthouse.pipeline.runs.run import Run
from synthouse.pipeline.tables.related_sql import children_named
from synthouse.synth.relational.aggregates import Aggregate
from synthouse.synth.relational.link import Link


@dataclass(frozen=True)
class Completion:
    """The complete stage's work for one run: its deferred foreign keys, and its aggregates of children."""

    run: Run
    deferred: list[Link]
    aggregates: list[Aggregate]  # in the order of evaluation
    children: dict[str, Link]  # the link of each child that they read

    @staticmethod
    def of(run: Run) -> "Completion":
        """All tables of the run's group must have been generated."""
        name = run.spec.table
        if run.settings.is_copied or not run.spec.relatives:
            return Completion(run, [], [], {})
        links: dict[str, list[Link]] = {}
        for child in (each for each in run.relatives.values() if name in each.spec.parents):
            if type(child.plan) is type(run.plan) and child.stages.is_finished("generate") and not child.is_published:
                own = child.model.card().profile.links
                links[child.spec.table] = [
                    x for x in own if x.reference.table == name and x.reference.is_to_earlier_table
                ]
        every = [link for own in links.values() for link in own]
        # A column that a child repeats must stay as the child saw it.
        repeated = {each.theirs[0] for link in every for each in link.repeats}
        allowed = {
            (child, column)
            for child in links
            for each in run.relative(child).spec.references
            for column in each.aggregate_columns
            if each.table == name and column not in repeated
        }
        found = {
            each.column: each
            for child, own in reversed(links.items())
            for each in own[0].aggregates
            if (child, each.column) in allowed and each.name not in run.settings.rules.ignore
        }
        aggregates = [*found.values(), *run.spec.aggregates]
        read = {child for each in aggregates for child in children_named(each.sql, links)}
        deferred = [link for link in run.model.card().profile.links if link.reference.role == "deferred"]
        return Completion(run, deferred, aggregates, {child: own[0] for child, own in links.items() if child in read})

    @property
    def columns(self) -> list[str]:
        return [*(name for link in self.deferred for name in link.reference.sets), *(x.column for x in self.aggregates)]

    def inputs(self) -> dict[str, str | None]:
        """Return the batches that the columns are filled in from, as in `StagedBatch.completed_from`."""
        batches: dict[str, str | None] = {}
        for child in self.children:  # an aggregate may read a column that was itself completed
            batches |= self.run.relative(child).batch().completed_from
        names = [*self.children, *(link.reference.table for link in self.deferred)]
        batches |= {name: self.run.relative(name).batch_name() for name in names}
        return {
            name: batch for name, batch in batches.items() if name not in (self.run.spec.table, *self.run.spec.parents)
        }


def needs_completion(run: Run) -> bool:
    """Return whether the run has a staged batch that was not yet completed from the other tables' current ones."""
    if not run.spec.relatives or run.is_published or not run.stages.is_finished("generate"):
        return False
    completion, batch = Completion.of(run), run.batch()
    return bool(completion.columns) and (completion.columns, completion.inputs()) != (
        batch.completed,
        batch.completed_from,
    )

"""The tasks that refresh a group of tables, and the order between them.

This is the only place that knows the order. The command line executes the graph in one process, and
`airflow.builder` turns it into a DAG. Related tables begin together and learn side by side. They are generated parents
first, are then completed together, and are published only when all of them have passed their audits:

    [extract or wait] -> [filter] -> begin_family -> begin -> profile -> sample -> train -> generate -> audit
    generate of each parent -> parents_generated -> generate
    generate of each table -> complete -> family_completed or parents_audited -> audit
    audit of each parent -> parents_audited
    audit of each table -> [sql] -> family_audited -> publish

If only copies connect the parts of a group, one part's failure must not stop the others. The tasks of the whole group
then *tolerate* failures before them, and each works out for itself which tables it can go on with (see `runs.ties`).

"Family" is what the ids of Airflow's tasks call a table group.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.stages import Stage
from synthouse.pipeline.tables.plans import TablePlan, plan_table

Barrier = Literal["parents_generated", "family_completed", "parents_audited", "family_audited"]  # they only wait
Step = Literal["extract", "wait", "filter", "begin_family", "begin", "sql"] | Barrier | Stage


class Task(NamedTuple):
    table: str  # a task of the whole group belongs to its first table
    step: Step


class TaskGraph:
    def __init__(self, config: Config, group: Sequence[str]) -> None:
        """`group` has the tables of one group, parents first."""
        self.plans = {name: plan_table(config, name) for name in group}
        self.upstream: dict[Task, list[Task]] = {}  # every task, in an order in which they can run one by one
        self.parts = config.parts_of(group)
        self.tolerant: set[Task] = set()  # the tasks that run even if one before them has failed
        self._first, self._parents = group[0], config.graph.parents

        self._add_until_begin()
        for plan in self.plans.values():
            self._add_until_generate(plan)
        if len(group) > 1:
            self._add_audits()
        else:
            self._add(self._first, "audit", Task(self._first, "generate"))
        self._add_publishing(config.named_by_statements(group))

    @property
    def has_parts(self) -> bool:
        """Whether some of the group's tables can be published although others have failed."""
        return len(self.parts) > 1

    def _add_until_begin(self) -> None:
        prepared = [self._add(name, plan.preparation) for name, plan in self.plans.items() if plan.preparation]
        if any(plan.table.where for plan in self.plans.values()):
            # A failure is not tolerated here, or the group could begin with the rows that an earlier filter kept.
            self.begin_group = self._add(self._first, "begin_family", self._add(self._first, "filter", *prepared))
        else:
            self.begin_group = self._add_for_group("begin_family", *prepared)

    def _add_until_generate(self, plan: TablePlan) -> None:
        prepared = [Task(plan.name, plan.preparation)] if self.has_parts and plan.preparation else []
        begin = last = self._add(plan.name, "begin", self.begin_group, *prepared)
        for stage in plan.stages[: plan.stages.index("generate")]:
            last = self._add(plan.name, stage, last)
        generated = [Task(parent, "generate") for parent in self._parents[plan.name]]
        barrier = [self._add(plan.name, "parents_generated", begin, *generated)] if generated else []
        self._add(plan.name, "generate", last, *barrier)

    def _add_audits(self) -> None:
        completed = self._add_for_group("complete", *(Task(name, "generate") for name in self.plans))
        part_of = {name: part for part in self.parts for name in part} if self.has_parts else {}
        for name in self.plans:
            parents = self._parents[name]
            before = [Task(name, "begin"), completed, *(Task(parent, "audit") for parent in parents)]
            # `complete` passes over a part that has failed. The first tables of that part must then stop the others.
            if not any(parent in part_of for parent in parents):
                before += [Task(other, "generate") for other in part_of.get(name, ())]
            barrier = self._add(name, "parents_audited" if parents else "family_completed", *before)
            self._add(name, "audit", Task(name, "generate"), barrier)

    def _add_publishing(self, named: set[str]) -> None:
        """`named` has the tables that assertions and queries name."""
        audits, barrier = {name: Task(name, "audit") for name in self.plans}, []
        if named:
            tied = named.union(*(part for part in self.parts if not named.isdisjoint(part)))
            barrier = [self._add(self._first, "sql", *(audit for name, audit in audits.items() if name in tied))]
        if len(audits) > 1:
            barrier = [self._add_for_group("family_audited", *audits.values(), *barrier)]
        for name, audit in audits.items():
            self._add(name, "publish", audit, *barrier)

    def _add_for_group(self, step: Step, *upstream: Task) -> Task:
        task = self._add(self._first, step, *upstream)
        if self.has_parts:
            self.tolerant.add(task)
        return task

    def _add(self, table: str, step: Step, *upstream: Task) -> Task:
        task = Task(table, step)
        self.upstream[task] = list(upstream)
        return task

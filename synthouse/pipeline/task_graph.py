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

        first, parents, is_related = group[0], config.graph.parents, len(group) > 1
        self.parts = config.parts_of(group)
        self.prepared = {
            name: self._add(name, plan.preparation) for name, plan in self.plans.items() if plan.preparation
        }
        is_filtered = any(plan.table.where for plan in self.plans.values())
        filtered = [self._add(first, "filter", *self.prepared.values())] if is_filtered else []
        self.begin_group = self._add(first, "begin_family", *(filtered or self.prepared.values()))
        generated = [self._add_until_generate(plan, parents[name]) for name, plan in self.plans.items()]
        completed = [self._add(first, "complete", *generated)] if is_related else []
        part_of = {name: part for part in self.parts for name in part} if self.has_parts else {}
        for name, generate in zip(group, generated, strict=True):
            before = [Task(name, "begin"), *completed, *(Task(parent, "audit") for parent in parents[name])]
            if not any(parent in part_of for parent in parents[name]):  # otherwise that parent has waited for them
                before += [Task(other, "generate") for other in part_of.get(name, ())]
            step: Step = "parents_audited" if parents[name] else "family_completed"
            self._add(name, "audit", generate, *([self._add(name, step, *before)] if is_related else []))
        barrier = []
        if named := config.named_by_statements(group):
            tied = named.union(*(part for part in self.parts if not named.isdisjoint(part)))
            barrier = [self._add(first, "sql", *(Task(name, "audit") for name in group if name in tied))]
        if is_related:
            barrier = [self._add(first, "family_audited", *(Task(name, "audit") for name in group), *barrier)]
        for name in group:
            self._add(name, "publish", Task(name, "audit"), *barrier)
        # Without its filter, a group could begin with rows that an earlier filter has left.
        self.tolerant = {Task(first, "complete"), Task(first, "family_audited")} if self.has_parts else set()
        self.tolerant |= {self.begin_group} if self.has_parts and not is_filtered else set()

    @property
    def has_parts(self) -> bool:
        """Whether some of the group's tables can be published although others have failed."""
        return len(self.parts) > 1

    def _add_until_generate(self, plan: TablePlan, parents: Sequence[str]) -> Task:
        own = [self.prepared[plan.name]] if self.has_parts and plan.preparation else []
        begin = last = self._add(plan.name, "begin", self.begin_group, *own)
        for stage in plan.stages[: plan.stages.index("generate")]:
            last = self._add(plan.name, stage, last)
        generated = [Task(parent, "generate") for parent in parents]
        barrier = [self._add(plan.name, "parents_generated", begin, *generated)] if parents else []
        return self._add(plan.name, "generate", last, *barrier)

    def _add(self, table: str, step: Step, *upstream: Task) -> Task:
        task = Task(table, step)
        self.upstream[task] = list(upstream)
        return task

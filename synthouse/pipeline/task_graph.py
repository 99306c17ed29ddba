"""The tasks that refresh a group of tables, and the order between them.

This is the only place that knows the order. The command line executes the graph in one process, and
`airflow.builder` turns it into a DAG. Related tables begin together and learn side by side. They are generated parents
first, are then completed together, and are published only when all of them have passed their audits:

    [extract or wait] -> [filter] -> begin_family -> begin -> profile -> sample -> train -> generate -> audit
    generate of each parent -> parents_generated -> generate
    generate of each table -> complete -> family_completed or parents_audited -> audit
    audit of each parent -> parents_audited
    audit of each table -> family_audited -> [sql] -> publish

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
        prepared = [self._add(name, plan.preparation) for name, plan in self.plans.items() if plan.preparation]
        if any(plan.table.where for plan in self.plans.values()):
            prepared = [self._add(first, "filter", *prepared)]
        self.begin_group = self._add(first, "begin_family", *prepared)
        generated = [self._add_until_generate(plan, parents[name]) for name, plan in self.plans.items()]
        completed = [self._add(first, "complete", *generated)] if is_related else []
        for name, generate in zip(group, generated, strict=True):
            before = [Task(name, "begin"), *completed, *(Task(parent, "audit") for parent in parents[name])]
            step: Step = "parents_audited" if parents[name] else "family_completed"
            self._add(name, "audit", generate, *([self._add(name, step, *before)] if is_related else []))
        barrier = [self._add(first, "family_audited", *(Task(name, "audit") for name in group))] if is_related else []
        if any(config.statements_of(group)):
            barrier = [self._add(first, "sql", *(barrier or [Task(first, "audit")]))]
        for name in group:
            self._add(name, "publish", Task(name, "audit"), *barrier)

    def _add_until_generate(self, plan: TablePlan, parents: Sequence[str]) -> Task:
        begin = last = self._add(plan.name, "begin", self.begin_group)
        for stage in plan.stages[: plan.stages.index("generate")]:
            last = self._add(plan.name, stage, last)
        generated = [Task(parent, "generate") for parent in parents]
        barrier = [self._add(plan.name, "parents_generated", begin, *generated)] if parents else []
        return self._add(plan.name, "generate", last, *barrier)

    def _add(self, table: str, step: Step, *upstream: Task) -> Task:
        task = Task(table, step)
        self.upstream[task] = list(upstream)
        return task

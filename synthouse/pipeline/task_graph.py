"""The tasks that refresh a group of tables, and the order between them.

This is the only place that knows the order. The command line executes the graph in one process, and
`airflow.builder` turns it into a DAG. Related tables begin together and learn side by side. They are generated parents
first, and are published only when all of them have passed their audits:

    [extract or wait] -> begin_family -> begin -> profile -> sample -> train -> generate -> audit
    audit of each parent -> parents_audited -> generate
    audit of each table -> family_audited -> publish

"Family" is what the ids of Airflow's tasks call a table group.
"""

from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.stages import Stage
from synthouse.pipeline.tables.plans import TablePlan, plan_table

# Besides the stages, there are the steps that begin a run, and two barriers that only wait for other tasks.
Step = Literal["extract", "wait", "begin_family", "begin", "parents_audited", "family_audited"] | Stage


class Task(NamedTuple):
    table: str  # a task of the whole group belongs to its first table
    step: Step


class TaskGraph:
    def __init__(self, plans: Sequence[TablePlan]) -> None:
        """`plans` are those of one group's tables, parents first."""
        self.plans = {plan.name: plan for plan in plans}
        self.upstream: dict[Task, list[Task]] = {}  # every task, in an order in which they can run one by one

        first = plans[0].name
        prepared = [self._add(plan.name, plan.preparation) for plan in plans if plan.preparation]
        self.begin_group = self._add(first, "begin_family", *prepared)
        audits = [self._add_until_audit(plan) for plan in plans]
        barrier = [self._add(first, "family_audited", *audits)] if len(plans) > 1 else []
        for plan, audit in zip(plans, audits, strict=True):
            self._add(plan.name, "publish", audit, *barrier)

    @staticmethod
    def of(config: Config, group: Iterable[str]) -> "TaskGraph":
        return TaskGraph([plan_table(config, name) for name in group])

    def _add_until_audit(self, plan: TablePlan) -> Task:
        begin = last = self._add(plan.name, "begin", self.begin_group)
        for stage in plan.stages[: plan.stages.index("generate")]:
            last = self._add(plan.name, stage, last)
        before_generate = [last]
        if parents := [Task(parent, "audit") for parent in plan.table.parents]:
            before_generate.append(self._add(plan.name, "parents_audited", begin, *parents))
        return self._add(plan.name, "audit", self._add(plan.name, "generate", *before_generate))

    def _add(self, table: str, step: Step, *upstream: Task) -> Task:
        task = Task(table, step)
        self.upstream[task] = list(upstream)
        return task

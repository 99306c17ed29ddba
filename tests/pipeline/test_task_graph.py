from itertools import pairwise

import pytest

from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.stages import STAGES
from synthouse.pipeline.tables.plans import AppendOnlyPlan, CopyPlan, TablePlan, WindowedPlan, plan_table
from synthouse.pipeline.task_graph import Task, TaskGraph

TABLES = {
    "countries": {"table": "geo.countries", "copy": True},
    "customers": {"source": "c", "columns": {"country": {"references": "countries.code"}}},
    "payments": {
        "source": "p",
        "window": {"column": "ds", "ready_marker": "_SUCCESS"},
        "columns": {"customer_id": {"references": "customers.id"}},
    },
    "logs": {"source": "l"},
}


@pytest.fixture
def config(tmp_path):
    tables = {name: keys | {"target": f"out/{name}"} for name, keys in TABLES.items()}
    return Config.of({"name": "shop", "tables": tables}, tmp_path)


def waits_for(graph, table, step):
    direct = graph.upstream[Task(table, step)]
    return set(direct).union(*(waits_for(graph, *task) for task in direct))


def test_each_table_gets_the_plan_that_its_config_implies(config):
    plans = [type(plan_table(config, name)) for name in TABLES]
    assert plans == [CopyPlan, AppendOnlyPlan, WindowedPlan, TablePlan]


def test_a_table_on_its_own_has_a_chain_of_stages_and_no_barrier(config):
    graph = TaskGraph(config, ["logs"])
    assert [task.step for task in graph.upstream] == [
        "begin_family",
        "begin",
        *(stage for stage in STAGES if stage != "complete"),
    ]
    assert all(graph.upstream[task] == [before] for before, task in pairwise(graph.upstream))


def test_related_tables_learn_side_by_side_generate_parents_first_and_publish_together(config):
    group = config.graph.group_of["payments"]
    graph = TaskGraph(config, group)
    tasks = list(graph.upstream)
    assert all(tasks.index(before) < tasks.index(task) for task in tasks for before in graph.upstream[task])
    assert waits_for(graph, "customers", "begin") == {("countries", "extract"), ("payments", "wait"), graph.begin_group}
    assert not any(table == "customers" for table, _ in waits_for(graph, "payments", "train"))
    assert ("customers", "generate") in waits_for(graph, "payments", "generate")
    assert {("payments", "generate"), ("countries", "complete")} < waits_for(graph, "countries", "audit")
    assert ("customers", "audit") in waits_for(graph, "payments", "audit")
    assert {(name, "audit") for name in group} < waits_for(graph, "countries", "publish")
    assert Task("countries", "profile") not in tasks


def test_only_parts_that_a_copy_alone_connects_go_on_after_each_others_failures(tmp_path):
    refers = {"columns": {"country": {"references": "countries.code"}}}
    tables = {"countries": {"copy": True}, "a": refers, "b": refers, "c": refers}
    tables["sales"] = {"columns": {"buyer": {"references": "a.id"}}}
    tables = {name: keys | {"source": name, "target": f"out/{name}"} for name, keys in tables.items()}

    def graph(**top):
        return TaskGraph(Config.of({"name": "shop", "tables": tables, **top}, tmp_path), list(tables))

    assert graph().parts == [("a", "sales"), ("b",), ("c",)]
    assert {task.step for task in graph().tolerant} == {"begin_family", "complete", "family_audited"}
    tied = graph(assertions={"one": "FROM sales, b"})
    assert [task.table for task in tied.upstream["countries", "sql"]] == ["a", "b", "sales"]
    assert graph(assertions={"one": "FROM sales, b", "other": "FROM c"}).tolerant == set()

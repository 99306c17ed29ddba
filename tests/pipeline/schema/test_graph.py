from hypothesis import given
from hypothesis import strategies as st

from synthouse.pipeline.schema.graph import SchemaGraph


@st.composite
def acyclic_parents(draw):
    """Each table refers to some with lower numbers, and the config lists them in any order."""
    numbers = draw(st.permutations(range(draw(st.integers(1, 9)))))
    return {f"t{n}": [f"t{m}" for m in draw(st.permutations(range(n)))[: draw(st.integers(0, 3))]] for n in numbers}


def ancestors_by_recursion(parents, name):
    paths = (each for parent in parents[name] for each in (*ancestors_by_recursion(parents, parent), parent))
    return list(dict.fromkeys(paths))


@given(acyclic_parents())
def test_each_table_comes_right_after_its_ancestors(parents):
    graph, expected = SchemaGraph(parents), {name: ancestors_by_recursion(parents, name) for name in parents}
    assert {name: graph.ancestors(name) for name in parents} == expected
    assert graph.order == list(dict.fromkeys(each for name in parents for each in (*expected[name], name)))


def test_groups_are_the_tables_that_foreign_keys_connect_in_either_direction():
    graph = SchemaGraph(
        {"lines": ["orders", "products"], "logs": [], "orders": [], "products": [], "stock": ["products"]}
    )
    assert graph.groups == [("orders", "products", "lines", "stock"), ("logs",)]
    assert graph.group_of["stock"] == graph.groups[0]


def test_a_deep_schema_with_very_many_paths_is_no_trouble():
    parents = {
        f"{level}{side}": [f"{level - 1}{other}" for other in "ab" if level] for level in range(2000) for side in "ab"
    }
    assert len(SchemaGraph(parents).ancestors("1999a")) == 3998

"""The graph of foreign keys between the tables of a config. It is built and checked once, in linear time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from graphlib import CycleError, TopologicalSorter

from synthouse.synth.errors import InputError

# Tables that foreign keys connect, parents first. A group is run, audited and published together.
TableGroup = tuple[str, ...]


class SchemaGraph:
    """Answers questions about how tables refer to each other, by their names alone."""

    def __init__(self, parents: Mapping[str, Sequence[str]]) -> None:
        """`parents` gives each table the tables that it refers to. Raises `InputError` if they form a cycle."""
        _check_acyclic(parents)
        self.parents = parents
        self.children: dict[str, list[str]] = {name: [] for name in parents}
        for name in parents:
            for parent in parents[name]:
                self.children[parent].append(name)
        self.order = self._parents_first(list(parents))
        self.groups = self._connected_groups()
        self.group_of = {name: group for group in self.groups for name in group}

    def ancestors(self, *names: str) -> list[str]:
        """Return the tables that any of these refers to, directly or through others, parents first."""
        return self._parents_first([parent for name in names for parent in self.parents[name]])

    def _parents_first(self, names: Sequence[str]) -> list[str]:
        """Order these tables and their ancestors depth first, which keeps the config's order wherever it can.

        The order must stay the same between releases, because a group's first table names two of its Airflow tasks.
        """
        ordered: dict[str, None] = {}
        stack = list(reversed(names))
        while stack:
            if waiting := [parent for parent in self.parents[stack[-1]] if parent not in ordered]:
                stack += reversed(waiting)
            else:
                ordered[stack.pop()] = None
        return list(ordered)

    def _connected_groups(self) -> list[TableGroup]:
        first_of: dict[str, str] = {}  # for each table, the first table of its group
        groups: dict[str, list[str]] = defaultdict(list)
        for name in self.order:
            stack = [name]
            while stack:
                if (reached := stack.pop()) not in first_of:
                    first_of[reached] = name
                    stack += [*self.parents[reached], *self.children[reached]]
            groups[first_of[name]].append(name)
        return list(map(tuple, groups.values()))


def _check_acyclic(parents: Mapping[str, Sequence[str]]) -> None:
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        raise InputError(
            f"These tables refer to each other in a cycle: {' -> '.join(error.args[1][::-1])}. "
            "Cycles are not supported, so give one of the columns kind: surrogate instead of references."
        ) from None

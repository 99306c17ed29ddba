"""The graph of foreign keys between the tables of a config. It is built and checked once, in linear time."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise

# Tables that foreign keys or statements connect, parents first. A group is chosen and begun together.
TableGroup = tuple[str, ...]


class SchemaGraph:
    """Answers questions about how tables refer to each other, by their names alone."""

    def __init__(
        self,
        parents: Mapping[str, Sequence[str]],
        deferred: Mapping[str, Sequence[str]] | None = None,
        ties: Sequence[Sequence[str]] = (),
    ) -> None:
        """`parents` gives each table the other tables that it refers to, and must hold no cycle.

        `deferred` has the references that were taken out of `parents` to break its cycles. Each of `ties` lists tables
        that belong to one group although they need not refer to each other.
        """
        self.parents = parents
        self.deferred = deferred or dict.fromkeys(parents, ())
        self.children: dict[str, list[str]] = {name: [] for name in parents}
        for name in parents:
            for parent in parents[name]:
                self.children[parent].append(name)
        self.order = self._parents_first(list(parents))
        self.groups = self._connected_groups(ties)
        self.group_of = {name: group for group in self.groups for name in group}

    def ancestors(self, *names: str) -> list[str]:
        """Return the tables that any of these refers to, directly or through others, parents first."""
        return self._parents_first([parent for name in names for parent in self.parents[name]])

    def referred_by(self, names: Sequence[str]) -> set[str]:
        """Return all tables that these refer to, directly or through others, and also by deferred references."""
        reached: set[str] = set()
        stack = list(names)
        while stack:
            name = stack.pop()
            new = {*self.parents[name], *self.deferred[name]} - reached
            reached |= new
            stack += new
        return reached

    def parts(self, names: Sequence[str], tie: Sequence[str] = ()) -> list[TableGroup]:
        """Return the groups that these tables would form if there were no others, and if those in `tie` were tied."""
        chosen = set(names)
        parents = {name: [each for each in self.parents[name] if each in chosen] for name in names}
        ties = [[name, *chosen.intersection(self.deferred[name])] for name in names]
        return SchemaGraph(parents, ties=[*ties, [name for name in tie if name in chosen]]).groups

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

    def _connected_groups(self, ties: Sequence[Sequence[str]]) -> list[TableGroup]:
        tied: dict[str, list[str]] = defaultdict(list)
        for tables in ties:
            for one, other in pairwise(tables):
                tied[one].append(other)
                tied[other].append(one)
        first_of: dict[str, str] = {}  # for each table, the first table of its group
        groups: dict[str, list[str]] = defaultdict(list)
        for name in self.order:
            stack = [name]
            while stack:
                if (reached := stack.pop()) not in first_of:
                    first_of[reached] = name
                    stack += [*self.parents[reached], *self.children[reached], *tied[reached]]
            groups[first_of[name]].append(name)
        return list(map(tuple, groups.values()))

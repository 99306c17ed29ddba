"""Merges dependencies into groups of columns, each of which becomes a `Combinations` rule, and orders the groups.

A larger group keeps more dependencies, but more of its combinations are too rare to store. The *cover* of a column or a
group is the share of rows whose value or combination may be stored.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import islice

import numpy as np

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.rules.discovery.dependencies import Dependency
from synthouse.synth.summaries.discovery_sample import factorize_pairs

FEW_COMBINATIONS = 128  # a merged group may always have this many combinations
MAX_GROWTH = 1.5  # beyond that, it may have this many times the combinations of its largest part
MAX_MERGE_LOSS = 0.005  # the share of rows whose combination a merge may make too rare to store
MAX_DEPENDENCIES = 3000

# The cover that a group needs, as a share of the lowest cover that one of its columns has alone.
MIN_COVER = 0.97
MIN_NUMERIC_COVER = 0.995  # with a numeric column, because the rows that numbers lose are their tails
MIN_EXACT_COVER = 0.9  # with an exact dependency, where valid rows matter more than rare ones
MIN_NARROW_COVER = 0.5  # with an exact dependency among columns of few values, each of which is still generated


@dataclass(frozen=True)
class Group:
    """Columns that are drawn as one combination. `a | b` merges two groups."""

    by_value: frozenset[str]  # the columns whose values count
    by_null: frozenset[str]  # the columns of which only the nulls count
    codes: Ints  # for each row of the sample, the number of its combination
    dependencies: tuple[Dependency, ...] = ()
    declared: bool = False
    is_one_hot: bool = False

    @property
    def columns(self) -> frozenset[str]:
        return self.by_value | self.by_null

    @property
    def size(self) -> int:
        """The number of distinct combinations in the sample."""
        return int(self.codes.max()) + 1

    def __or__(self, other: "Group") -> "Group":
        by_value = self.by_value | other.by_value
        by_null = (self.by_null | other.by_null) - by_value
        return Group(
            by_value, by_null, factorize_pairs(self.codes, other.codes), self.dependencies + other.dependencies
        )


@dataclass
class Grouping:
    """A table's groups, while they are being built."""

    codes: Mapping[str, Ints]  # by column: the number of each sampled row's value
    nulls: Mapping[str, Ints]  # by column: 1 for each sampled row that is null, and otherwise 0
    covers: Mapping[str, float]  # by categorical column: its cover in the whole table; a numeric column's counts as 1
    fixed: frozenset[str]  # the columns that are set before any rule
    likely_allowed: Callable[[Ints], Flags]  # takes the rows' codes, and says for each code if it will be storable
    groups: list[Group]  # in the order in which they are drawn

    def group(self, columns: Iterable[str], by_null: Iterable[str] = ()) -> Group:
        """Return a new group of these columns, without adding it to `groups`."""
        flagged = frozenset(by_null)
        terms = (self.nulls[name] if name in flagged else self.codes[name] for name in columns)
        return Group(frozenset(columns) - flagged, flagged, reduce(factorize_pairs, terms))

    def add(self, dependencies: Iterable[Dependency]) -> None:
        """Add each dependency to the groups, unless that would cost too much cover.

        A dependency is merged with all the groups that share a column with it, or else with one of them. Failing that,
        it forms a group of its own, whose combination is chosen to match the earlier groups.
        """
        for dependency in islice(dependencies, MAX_DEPENDENCIES):
            by_value = set(dependency.columns) - set(dependency.by_null)
            contains_it = [
                by_value <= group.by_value and set(dependency.by_null) <= group.columns for group in self.groups
            ]
            if any(contains_it):
                index = contains_it.index(True)
                group = self.groups[index]
                self.groups[index] = replace(group, dependencies=(*group.dependencies, dependency))
                continue
            new = replace(self.group(dependency.columns, dependency.by_null), dependencies=(dependency,))
            if not self._has_enough_cover(new):
                continue
            touched = [
                group
                for group in self.groups
                if group.columns & new.columns and not (group.declared or group.is_one_hot)
            ]
            # Only one group may set a column's nulls, so a group that does must be part of the merge.
            needed = [group for group in touched if group.by_null & new.columns]
            options = [touched, needed] if needed else [touched, *([group] for group in touched), []]
            for parts in options:
                if groups := self._merged(new, parts):
                    self.groups = groups
                    break

    def rules(self, order: list[str]) -> Iterator[Combinations]:
        """Yield each group's rule, not yet fitted, with its columns in the given `order`."""
        earlier = set(self.fixed)
        for group in self.groups:
            is_proven = group.declared or group.is_one_hot
            has_claims = not is_proven and not group.by_null
            dependencies = [(list(each.columns[:-1]), each.columns[-1]) for each in group.dependencies if each.strength]
            alone = min((self.covers.get(name, 1) for name in group.by_value), default=1)
            yield Combinations(
                columns=[name for name in order if name in group.columns],
                by_null=[name for name in order if name in group.by_null],
                known=[name for name in order if name in group.columns & earlier],
                dependencies=dependencies if has_claims else [],
                min_cover=0 if is_proven else self._required_cover(group) * alone,
                declared=group.declared,
                is_one_hot=group.is_one_hot,
            )
            earlier |= group.columns

    def _merged(self, new: Group, parts: list[Group]) -> list[Group] | None:
        """Return the groups with `new` and `parts` merged into one, or None if that is too costly or invalid."""
        merged = reduce(Group.__or__, parts, new)
        is_small = merged.size <= max(FEW_COMBINATIONS, MAX_GROWTH * max(group.size for group in parts or [new]))
        lowest_cover = min(self._cover(each.codes) for each in (new, *parts))
        keeps_rows = self._cover(merged.codes) >= lowest_cover - MAX_MERGE_LOSS
        if not (is_small and keeps_rows and self._has_enough_cover(merged)):
            return None
        gone = [any(group is part for part in parts) for group in self.groups]
        groups = [group for group, is_gone in zip(self.groups, gone, strict=True) if not is_gone]
        groups.insert(gone.index(True) if parts else len(groups), merged)
        return groups if self._can_be_drawn(groups) else None

    def _can_be_drawn(self, groups: list[Group]) -> bool:
        """Return whether the groups can be drawn in this order.

        A group that is not declared may match at most one column that is set earlier, and no column's nulls may be set
        before its values.
        """
        by_value, seen = set(self.fixed), set(self.fixed)
        for group in groups:
            if not group.declared and (len(group.columns & seen) > 1 or group.by_value & (seen - by_value)):
                return False
            by_value |= group.by_value
            seen |= group.columns
        return True

    def _cover(self, codes: Ints) -> float:
        """Estimate the cover in the whole table from the codes of the sample's rows."""
        return float(np.bincount(codes)[self.likely_allowed(codes)].sum() / len(codes))

    def _required_cover(self, group: Group) -> float:
        """Return the cover that the group needs, as a share of the lowest cover that one of its columns has alone."""
        if not any(dependency.strength == 1 for dependency in group.dependencies):
            return MIN_COVER if group.by_value <= self.covers.keys() else MIN_NUMERIC_COVER
        is_narrow = all(self.codes[name].max() < FEW_COMBINATIONS for name in group.by_value)
        return MIN_NARROW_COVER if is_narrow else MIN_EXACT_COVER

    def _has_enough_cover(self, group: Group) -> bool:
        alone = min((self._cover(self.codes[name]) for name in group.by_value), default=1)
        # The sample is too small to confirm a higher cover than this.
        return self._cover(group.codes) >= min(self._required_cover(group), MIN_COVER) * alone

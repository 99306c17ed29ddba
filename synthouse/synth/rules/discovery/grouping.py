"""Joins tied columns into the groups that are drawn as one, and orders the groups."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.rules.discovery.dependencies import Dependency
from synthouse.synth.summaries.discovery_sample import together

FEW_COMBINATIONS = 128
GROWTH = 1.5  # a merged group may have this many times the combinations of its largest part
LOST_BY_MERGING = 0.005  # of the rows, whose combination becomes too rare to store
COVER = 0.97  # of the rows that the rarest column alone could reproduce
NUMBERS_COVER = 0.995  # what numbers lose are their tails
EXACT_COVER = 0.9  # where a dependency is exact, being valid counts for more...
NARROW_COVER = 0.5  # ...and most of all among narrow columns, each of whose values still comes out
MOST_TIES = 3000


@dataclass(frozen=True)
class Group:
    valued: frozenset[str]
    by_null: frozenset[str]
    codes: Ints
    ties: tuple[Dependency, ...] = ()
    declared: bool = False
    is_one_hot: bool = False

    @property
    def columns(self) -> frozenset[str]:
        return self.valued | self.by_null

    @property
    def size(self) -> int:
        return int(self.codes.max()) + 1

    def __or__(self, other: "Group") -> "Group":
        valued = self.valued | other.valued
        by_null = (self.by_null | other.by_null) - valued
        return Group(valued, by_null, together(self.codes, other.codes), self.ties + other.ties)


@dataclass
class Grouping:
    codes: Mapping[str, Ints]  # of each column in the probe
    nulls: Mapping[str, Ints]
    covers: Mapping[str, float]  # of each categorical column in the whole table; numbers lose no row to rareness
    fixed: frozenset[str]
    likely_allowed: Callable[[Ints], Flags]  # which of some rows' codes the whole table will let be stored
    groups: list[Group]

    def group(self, columns: Iterable[str], by_null: Iterable[str] = ()) -> Group:
        flagged = frozenset(by_null)
        terms = (self.nulls[name] if name in flagged else self.codes[name] for name in columns)
        return Group(frozenset(columns) - flagged, flagged, reduce(together, terms))

    def take(self, ties: Iterable[Dependency]) -> None:
        """A tie joins the groups that it touches, or else makes one of its own that is drawn to fit them."""
        for _, tie in zip(range(MOST_TIES), ties, strict=False):
            valued = set(tie.columns) - set(tie.by_null)
            holds_it = [valued <= group.valued and set(tie.by_null) <= group.columns for group in self.groups]
            if any(holds_it):
                place = holds_it.index(True)
                self.groups[place] = replace(self.groups[place], ties=(*self.groups[place].ties, tie))
                continue
            new = replace(self.group(tie.columns, tie.by_null), ties=(tie,))
            if not self._has_cover(new):
                continue
            touched = [
                group
                for group in self.groups
                if group.columns & new.columns and not (group.declared or group.is_one_hot)
            ]
            # The nulls of a column are placed by one group.
            needed = [group for group in touched if group.by_null & new.columns]
            options = [touched, needed] if needed else [touched, *([group] for group in touched), []]
            self.groups = next(filter(None, (self._merged(new, parts) for parts in options)), self.groups)

    def rules(self, order: list[str]) -> Iterator[Combinations]:
        earlier = set(self.fixed)
        for group in self.groups:
            is_proven = group.declared or group.is_one_hot
            has_claims = not is_proven and not group.by_null
            alone = min((self.covers.get(name, 1) for name in group.valued), default=1)
            yield Combinations(
                columns=[name for name in order if name in group.columns],
                by_null=[name for name in order if name in group.by_null],
                known=[name for name in order if name in group.columns & earlier],
                claims=[(list(tie.columns[:-1]), tie.columns[-1]) for tie in group.ties if has_claims and tie.strength],
                least_cover=0 if is_proven else self._needs(group) * alone,
                declared=group.declared,
                is_one_hot=group.is_one_hot,
            )
            earlier |= group.columns

    def _merged(self, new: Group, parts: list[Group]) -> list[Group] | None:
        """The groups with `new` and `parts` as one, if that costs little."""
        merged = reduce(Group.__or__, parts, new)
        is_small = merged.size <= max(FEW_COMBINATIONS, GROWTH * max(group.size for group in parts or [new]))
        keeps_rows = (
            self._cover(merged.codes) >= min(self._cover(each.codes) for each in (new, *parts)) - LOST_BY_MERGING
        )
        if not (is_small and keeps_rows and self._has_cover(merged)):
            return None
        gone = [any(group is part for part in parts) for group in self.groups]
        groups = [group for group, is_gone in zip(self.groups, gone, strict=True) if not is_gone]
        groups.insert(gone.index(True) if parts else len(groups), merged)
        return groups if self._can_be_drawn(groups) else None

    def _can_be_drawn(self, groups: list[Group]) -> bool:
        """A found group fits one known column at most, and no column's nulls are placed before its values."""
        valued, seen = set(self.fixed), set(self.fixed)
        for group in groups:
            if not group.declared and (len(group.columns & seen) > 1 or group.valued & (seen - valued)):
                return False
            valued |= group.valued
            seen |= group.columns
        return True

    def _cover(self, codes: Ints) -> float:
        return float(np.bincount(codes)[self.likely_allowed(codes)].sum() / len(codes))

    def _needs(self, group: Group) -> float:
        if not any(tie.strength == 1 for tie in group.ties):
            return COVER if group.valued <= self.covers.keys() else NUMBERS_COVER
        return NARROW_COVER if all(self.codes[name].max() < FEW_COMBINATIONS for name in group.valued) else EXACT_COVER

    def _has_cover(self, group: Group) -> bool:
        alone = min((self._cover(self.codes[name]) for name in group.valued), default=1)
        return self._cover(group.codes) >= min(self._needs(group), COVER) * alone  # the probe is too small for more

"""All rules that the probe suggests or the config declares, in the order in which they are applied."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from itertools import islice

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.columns import Categorical, MadeUp, Numeric
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.rules import AnyRule
from synthouse.synth.rules.base import Columns, Plans
from synthouse.synth.rules.clock import Clock
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.rules.dates import ALL_PARTS, DateParts
from synthouse.synth.rules.declared import Constraint, declared_rules
from synthouse.synth.rules.discovery import dates as find_dates
from synthouse.synth.rules.discovery import dependencies as find_ties
from synthouse.synth.rules.discovery import orderings as find_order
from synthouse.synth.rules.discovery.grouping import FEW_COMBINATIONS, MOST_TIES, Grouping
from synthouse.synth.rules.orderings import Gap, Ordering
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.discovery_sample import numbered

REPEATING = 0.9  # numbers of which this share may be stored can be in a combination
SECONDS_A_DAY = 86_400


def propose(
    probe: Columns, share: float, profiles: Mapping[str, ColumnProfile], settings: TableSettings, policy: Policy
) -> list[AnyRule]:
    """`share` is that of the table's rows in the probe."""
    search = _Search(probe, share, profiles, settings, policy)
    declared = declared_rules(pa.schema(plan.field for plan in search.plans.values()), settings)
    asked = {rule.sql: pair for rule in declared if isinstance(rule, Constraint) and (pair := search.as_ordering(rule))}
    combinations = search.combinations()
    valued = {name for rule in combinations for name in rule.columns if name not in rule.by_null}
    return [
        *combinations,
        *search.along_lines(valued | set(settings.known_before_rules), list(asked.values())),
        *find_dates.calendars(search.without_parts(search.own(search.searched))),
        *(rule for rule in declared if not (isinstance(rule, Constraint) and rule.sql in asked)),
    ]


@dataclass(frozen=True)
class _Search:
    probe: Columns
    share: float
    profiles: Mapping[str, ColumnProfile]
    settings: TableSettings
    policy: Policy

    @cached_property
    def plans(self) -> Plans:
        return {name: profile.plan for name, profile in self.profiles.items()}

    @cached_property
    def drawn(self) -> Columns:
        """The columns that no SQL sets."""
        asked = self.settings.column
        return {name: array for name, array in self.probe.items() if not (asked(name).derive or asked(name).null_when)}

    @cached_property
    def searched(self) -> Columns:
        """Those of them whose values come from the source."""
        if not self.settings.finds_rules:
            return {}
        return {name: array for name, array in self.drawn.items() if not isinstance(self.plans[name], MadeUp)}

    @cached_property
    def varying(self) -> Columns:
        return {name: array for name, array in self.searched.items() if self.plans[name].kind != "constant"}

    @cached_property
    def parts(self) -> list[DateParts]:
        own = self.own(self.varying)
        stamps = [name for name, array in own.items() if values.is_date(array.type)]
        found = find_dates.date_parts(own, sorted(stamps, key=lambda name: -self.profiles[name].distinct))
        return [rule for rule in found if self.is_wanted(rule)]

    def own(self, columns: Columns) -> Columns:
        """A parent's values are given. They can bound a row's numbers and times, but no rule can set them."""
        return {name: array for name, array in columns.items() if name not in self.settings.from_parents}

    def is_wanted(self, rule: AnyRule) -> bool:
        """Asked here as well as at the end, so that the columns of an ignored rule are free for others."""
        return rule.name not in self.settings.rules.ignore

    def without_parts(self, columns: Columns) -> Columns:
        return {name: array for name, array in columns.items() if not any(name in rule.parts for rule in self.parts)}

    def as_ordering(self, constraint: Constraint) -> Ordering | None:
        """A plain comparison of two columns can hold by construction."""
        if constraint.expression.comparison is None:
            return None
        low, high, strict = constraint.expression.comparison
        if not all(name in self.drawn and self._has_line(name) for name in (low, high)):
            return None
        one, other = self.probe[low].type, self.probe[high].type
        if find_order.family(one) != find_order.family(other):
            return None
        return Ordering(low=low, high=high, strict=strict, of_times=values.is_time(one), moves=None, declared=True)

    def combinations(self) -> list[Combinations]:
        for name in (name for names in self.settings.combinations for name in names):
            if name in self.settings.from_parents:
                raise InputError(f"combinations: the values of {name!r} come from a parent. Use constraints.")
            if isinstance(self.plans[name], MadeUp):
                raise InputError(
                    f"combinations: the values of {name!r} are made up. To keep them, declare it public: true."
                )
        one_hot = list(find_ties.one_hot_groups(self._binary()))
        apart = {name for group in one_hot for name in group}
        codes = {
            name: numbered(array)
            for name, array in self.own(self.varying).items()
            if name not in apart and self._repeats(name)
        }
        nullable = self.without_parts(self.own(self.drawn) if self.settings.finds_rules else {})
        nulls = {name: values.nulls(array) for name, array in nullable.items() if self.plans[name].can_lose_nulls}
        asked = {name: numbered(self.probe[name]) for names in (*self.settings.combinations, apart) for name in names}
        owners = self.policy.owners(RowBatch(pa.record_batch(self.probe)))
        grouping = Grouping(
            codes=codes | asked,
            nulls={name: flags.astype(int) for name, flags in nulls.items()},
            covers={name: each.cover for name, each in self.profiles.items() if isinstance(each.plan, Categorical)},
            fixed=frozenset(self.settings.known_before_rules),
            likely_allowed=partial(self.policy.likely_allows, owners=owners, share=self.share),
            groups=[],
        )
        grouping.groups += [replace(grouping.group(names), declared=True) for names in self.settings.combinations]
        taken = {name for group in grouping.groups for name in group.columns} | grouping.fixed
        grouping.groups += [
            replace(grouping.group(names), is_one_hot=True) for names in one_hot if len(taken & set(names)) < 2
        ]
        ties = list(islice(filter(self._is_news, find_ties.dependencies(codes)), MOST_TIES))
        grouping.take(self._leaving_times_free(ties, taken))
        grouping.take(find_ties.null_ties(nulls, self._not_parts(codes)))
        return [rule for rule in grouping.rules(list(self.probe)) if rule.declared or self.is_wanted(rule)]

    def along_lines(self, held: set[str], declared: list[Ordering]) -> Iterator[AnyRule]:
        """Column by column, what moves a number or a time. The `held` columns cannot move, so they come first."""
        parts = {rule.column: self._knowing(rule, held) for rule in self.parts}
        made = {name for rule in parts.values() for name in rule.makes}
        lines = {name: array for name, array in self.without_parts(self.varying).items() if self._has_line(name)}
        found = find_order.orderings({name: array for name, array in lines.items() if self.profiles[name].distinct > 2})
        pairs = {
            (low, high): Ordering(low=low, high=high, of_times=values.is_time(lines[low].type), moves=None)
            for low, high in found
        }
        pairs = {pair: rule for pair, rule in pairs.items() if not set(pair) <= held} | {
            (rule.low, rule.high): rule for rule in declared
        }

        def place(name: str) -> tuple[bool, bool, float]:
            line = values.on_line(self.probe[name])
            finite = line[np.isfinite(line)]
            return (
                name not in held,
                not (name in parts and parts[name].known),
                float(np.median(finite / 2)) if len(finite) else 0,
            )

        earlier: list[str] = []
        for name in sorted(
            dict.fromkeys([*lines, *parts, *(name for pair in pairs for name in pair if name not in made)]), key=place
        ):
            own = [rule for pair, rule in pairs.items() if name in pair and set(pair) <= {name, *earlier}]
            if name not in held and name in lines:
                ordered = {other for rule in own for other in rule.reads}
                bases = [base for base in earlier if base in ordered or values.is_time(lines[name].type)]
                yield from self._patterns(name, bases, parts.get(name))
            for rule in own:
                is_bound = not set(rule.reads).isdisjoint(self.settings.from_parents)
                yield rule.replace(moves=None if name in held else name, is_bound=is_bound)
            if name in parts and parts[name].parts:
                yield parts[name]
            earlier.append(name)
        yield from (rule for pair, rule in pairs.items() if set(pair) & made)

    def _patterns(self, name: str, bases: list[str], parts: DateParts | None) -> Iterator[Gap | Clock]:
        plan, type = self.plans[name], self.probe[name].type
        if not isinstance(plan, Numeric):
            return
        base, gap = find_order.closest_base(name, bases, self.probe, self.plans) or (None, math.inf)
        if base is not None and self.is_wanted(rule := Gap(column=name, base=base)):
            yield rule
        else:
            base, gap = None, math.inf
        if not values.is_date(type) or (plan.is_listed and len(plan.shares) <= FEW_COMBINATIONS):
            return
        days = (plan.ordinary_range[1] - plan.ordinary_range[0]) / values.units_a_day(type)
        has_day = parts is not None and any("day" in ALL_PARTS[parts.parts[known]][1] for known in parts.known)
        weekday = days >= 7 and base is None and not has_day
        time_of_day = pa.types.is_timestamp(type) and days >= 2 and gap >= 2 * SECONDS_A_DAY
        if weekday or time_of_day:
            zone = parts.zone if parts else getattr(type, "tz", None)
            yield Clock(column=name, zone=zone, weekday=weekday, time_of_day=time_of_day)

    def _knowing(self, rule: DateParts, held: set[str]) -> DateParts:
        known = [name for name in rule.parts if name in held or name in rule.known]
        if rule.column in held:  # it cannot be made to fit them
            return rule.replace(parts={name: part for name, part in rule.parts.items() if name not in known}, known=[])
        return rule.replace(known=known)

    def _has_line(self, name: str) -> bool:
        is_code = self.settings.is_join_column(name)
        return values.is_number(self.probe[name].type) and not (is_code or isinstance(self.plans[name], MadeUp))

    def _repeats(self, name: str) -> bool:
        """Whether a column's values may be listed in combinations."""
        profile, type = self.profiles[name], self.probe[name].type
        if isinstance(profile.plan, Categorical):
            return True
        has_clock = pa.types.is_timestamp(type) and profile.distinct > FEW_COMBINATIONS
        return profile.cover >= REPEATING and not has_clock and name not in self.settings.known_before_rules

    def _is_news(self, tie: find_ties.Dependency) -> bool:
        return not any(set(tie.columns) <= set(rule.reads) for rule in self.parts)

    def _leaving_times_free(self, ties: list[find_ties.Dependency], taken: set[str]) -> list[find_ties.Dependency]:
        """A combination holds its times still, so of those that follow each other only the best tied enters one."""
        times = {name: array for name, array in self.without_parts(self.varying).items() if values.is_time(array.type)}
        ordered, kept = set(map(frozenset, find_order.orderings(times))), set()
        held = taken & times.keys()

        @cache
        def follows(name: str, other: str) -> bool:
            return {name, other} in ordered or bool(find_order.closest_base(name, [other], times, self.plans))

        for tie in sorted(ties, key=lambda tie: -(tie.strength or 0)):
            new, others = (times.keys() & tie.columns) - held, held.difference(tie.columns)
            if not any(follows(name, other) for name in new for other in others):
                held |= new
                kept.add(tie)
        return [tie for tie in ties if tie in kept]

    def _not_parts(self, codes: dict[str, Ints]) -> dict[str, Ints]:
        return {name: codes[name] for name in self.without_parts(self.varying) if name in codes}

    def _binary(self) -> dict[str, np.ndarray]:
        """Columns of 0 and 1, with those whose ones are too rare to show."""
        numbers = {
            name: values.to_numbers(values.to_plain(array))
            for name, array in self.own(self.searched).items()
            if self.profiles[name].distinct <= 2 and (array.type == pa.bool_() or values.largest_whole(array.type))
        }
        return {name: each == 1 for name, each in numbers.items() if np.isin(each, (0, 1)).all() and not each.all()}

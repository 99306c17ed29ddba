"""Collects the rules that the discovery sample suggests or the config declares, and puts them in order.

Combinations and locations are applied first, because they fix the values of their columns. The rules for *quantities*,
the numbers and times that can be compared and moved, follow column by column. Calendars and the config's SQL come last.
"""

import math
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import islice
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.columns import Categorical, MadeUp, Numeric
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.rules import AnyRule
from synthouse.synth.rules.base import Columns, Encoders
from synthouse.synth.rules.clock import Clock
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.rules.dates import ALL_PARTS, DateParts
from synthouse.synth.rules.declared import Constraint, declared_rules
from synthouse.synth.rules.discovery.dates import find_calendars, find_date_parts
from synthouse.synth.rules.discovery.dependencies import (
    Dependency,
    find_dependencies,
    find_null_dependencies,
    find_one_hot_groups,
)
from synthouse.synth.rules.discovery.formulas import NEARLY_ALL, Candidate, FormulaSearch
from synthouse.synth.rules.discovery.grouping import FEW_COMBINATIONS, MAX_DEPENDENCIES, Grouping
from synthouse.synth.rules.discovery.locations import find_locations
from synthouse.synth.rules.discovery.orderings import family, find_gap_base, find_orderings, is_nearly_binary
from synthouse.synth.rules.locations import Location
from synthouse.synth.rules.orderings import Gap, Ordering
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.discovery_sample import factorize
from synthouse.synth.summaries.subject_counts import RowSubjects

MIN_COMBINABLE_COVER = 0.9  # a numeric column can be in a combination if this share of its values may be stored
SECONDS_A_DAY = 86_400


class Scope(NamedTuple):
    """Some columns that are drawn together. A table has one scope, unless it is modelled in levels."""

    columns: list[str]
    earlier: frozenset[str] = frozenset()  # the columns of the levels above, which these rules cannot change
    time: str | None = None  # a column that is drawn before the others, with its gaps and its weekdays
    computed: frozenset[str] = frozenset()  # the columns that are set after the rules, which none is found for


def propose(
    sample: Columns,
    share: float,
    profiles: Mapping[str, ColumnProfile],
    settings: TableSettings,
    policy: Policy,
    scopes: Sequence[Scope] = (),
) -> list[AnyRule]:
    """Return the proposed rules, not yet fitted, in the order in which they are applied.

    `sample` is the discovery sample, in random order, and `share` is its share of the table's rows.
    """
    declared = declared_rules(pa.schema(profile.encoder.field for profile in profiles.values()), settings)
    subjects = policy.row_subjects(RowBatch(pa.record_batch(sample)))
    proposed: list[AnyRule] = []
    for scope in scopes or [Scope(list(sample))]:
        visible = {name: array for name, array in sample.items() if name in scope.columns or name in scope.earlier}
        search = _Search(visible, share, {name: profiles[name] for name in visible}, settings, policy, subjects, scope)
        proposed += search.rules([rule for rule in declared if search.covers(rule.reads)])
    return proposed


@dataclass(frozen=True)
class _Search:
    """The search of one table's discovery sample."""

    sample: Columns
    share: float
    profiles: Mapping[str, ColumnProfile]
    settings: TableSettings
    policy: Policy
    subjects: RowSubjects | None  # of the sample's rows
    scope: Scope

    def rules(self, declared: Sequence[AnyRule]) -> list[AnyRule]:
        # The declared constraints that are enforced as orderings, by their SQL.
        constraints = (rule for rule in declared if isinstance(rule, Constraint))
        orderings = {rule.sql: each for rule in constraints if (each := self.as_ordering(rule))}
        combinations = self.combinations()
        by_value = {name for rule in combinations for name in rule.columns if name not in rule.by_null}
        return [
            *combinations,
            *self.locations,
            *self.quantity_rules(by_value | self.known, list(orderings.values())),
            *find_calendars(self.without_parts(self.movable(self.own(self.searched)))),
            *(rule for rule in declared if not (isinstance(rule, Constraint) and rule.sql in orderings)),
        ]

    def covers(self, names: Iterable[str]) -> bool:
        """Return whether a rule of these columns belongs to this scope, and not to an earlier or a later one."""
        return set(names) <= set(self.sample) and not set(names) <= self.scope.earlier

    @cached_property
    def inherited(self) -> set[str]:
        """The columns that a row gets from its parents, hidden or not."""
        return {*self.settings.from_parents, *self.scope.earlier}

    @cached_property
    def known(self) -> set[str]:
        """The columns that a row has before any rule is applied."""
        return {*self.settings.known_before_rules, *self.scope.earlier}

    @cached_property
    def encoders(self) -> Encoders:
        return {name: profile.encoder for name, profile in self.profiles.items()}

    @cached_property
    def drawn(self) -> Columns:
        """The sample's columns, without those that `derive` or `null_when` sets."""
        by_sql = {name for name, config in self.settings.columns.items() if config.derive or config.null_when}
        return {name: array for name, array in self.sample.items() if name not in by_sql}

    @cached_property
    def searched(self) -> Columns:
        """The `drawn` columns that are not made up, or none if the config switches the search off."""
        if not self.settings.finds_rules:
            return {}
        names = (name for name in self.drawn if not isinstance(self.encoders[name], MadeUp))
        return {name: self.drawn[name] for name in names if name not in self.scope.computed}

    @cached_property
    def varying(self) -> Columns:
        """The `searched` columns that are neither constant nor coordinates."""
        return {
            name: x
            for name, x in self.searched.items()
            if self.encoders[name].kind != "constant" and name not in self.located
        }

    @cached_property
    def settable(self) -> set[str]:
        """The columns that a formula or a location may set."""
        taken = {*self.known, self.scope.time, *(name for names in self.settings.combinations for name in names)}
        return self.movable(self.own(self.searched)).keys() - taken

    @cached_property
    def locations(self) -> list[Location]:
        columns = {name: array for name, array in self.searched.items() if name in self.settable}
        return list(filter(self.is_wanted, find_locations(columns, self.encoders, self.likely_allowed)))

    @cached_property
    def located(self) -> set[str]:
        """The coordinates, of which other found rules may set only the nulls."""
        return {name for rule in self.locations for name in rule.reads}

    @cached_property
    def formulas(self) -> dict[str, Candidate]:
        """The formulas, by the column that each computes. Such a column enters no combination."""
        columns = {
            name: array
            for name, array in self.without_parts(self.varying).items()
            if self._is_quantity(name) and name not in self.binary and not getattr(self.encoders[name], "origin", 0)
        }
        free = self.settable - {name for rule in self.parts if rule.known for name in rule.reads}
        found = FormulaSearch(columns, self.encoders, free).formulas()
        found = [each for each in found if each.share == 1 or not is_nearly_binary(self.sample[each.formula.column])]
        return {each.formula.column: each for each in found if self.is_wanted(each.formula)}

    def likely_allowed(self, codes: Ints) -> Flags:
        return self.policy.likely_allows(codes, self.subjects, self.share)

    @cached_property
    def parts(self) -> list[DateParts]:
        """The rules for parts of dates. They are found first, so that the other searches can skip their columns."""
        own = self.movable(self.own(self.varying))
        timestamps = [name for name, array in own.items() if values.is_date(array.type)]
        found = find_date_parts(own, sorted(timestamps, key=lambda name: -self.profiles[name].distinct))
        return [rule for rule in found if self.is_wanted(rule)]

    def own(self, columns: Columns) -> Columns:
        """Leave out a parent's columns. They can bound a row's numbers and times, but no rule can set them."""
        return {name: array for name, array in columns.items() if name not in self.inherited}

    def movable(self, columns: Columns) -> Columns:
        """Leave out the columns that take a parent's value in some rows, which a later rule must not move again."""
        return {name: array for name, array in columns.items() if name not in self.settings.overwritten}

    def is_wanted(self, rule: AnyRule) -> bool:
        """Return False if `rules.ignore` names the rule.

        The profiler checks this too, but checking it here frees an ignored rule's columns for other rules.
        """
        return rule.name not in self.settings.rules.ignore

    def without_parts(self, columns: Columns) -> Columns:
        """Leave out the columns that hold a part of a date."""
        return {name: array for name, array in columns.items() if not any(name in rule.parts for rule in self.parts)}

    def as_ordering(self, constraint: Constraint) -> Ordering | None:
        """Return a constraint that only compares two quantities as an `Ordering`, and None for any other.

        An ordering corrects rows, where a constraint can only have them drawn again.
        """
        if constraint.expression.comparison is None:
            return None
        low, high, strict = constraint.expression.comparison
        if not all(name in self.drawn and self._is_quantity(name) for name in (low, high)):
            return None
        one, other = self.sample[low].type, self.sample[high].type
        if family(one) != family(other):
            return None
        return Ordering(low=low, high=high, strict=strict, of_times=values.is_time(one), moves=None, declared=True)

    def combinations(self) -> list[Combinations]:
        """Return the rules for declared combinations, one-hot groups, dependencies and patterns of nulls."""
        asked = [names for names in self.settings.combinations if self.covers(names)]
        for name in (name for names in asked for name in names):
            if name in self.settings.from_parents:
                raise InputError(f"combinations: the values of {name!r} come from a parent. Use constraints.")
            if isinstance(self.encoders[name], MadeUp):
                raise InputError(
                    f"combinations: the values of {name!r} are made up. To keep them, declare it public: true."
                )
        one_hot = list(find_one_hot_groups(self.binary))
        in_one_hot = {name for group in one_hot for name in group}
        codes = {
            name: factorize(array)
            for name, array in self.own(self.varying).items()
            if name not in in_one_hot and name not in self.formulas and self._is_combinable(name)
        }
        # A hidden parent's nulls can decide a row's, as a flight without a plane never departs.
        nullable = {name: x for name, x in self.drawn.items() if name not in self.settings.from_parents}
        nullable = self.without_parts(nullable if self.settings.finds_rules else {})
        nulls = {name: values.nulls(array) for name, array in nullable.items() if self.encoders[name].can_drop_nulls}
        nulls = {name: flags for name, flags in nulls.items() if name not in self.scope.computed}
        preset = {name: factorize(self.sample[name]) for names in (*asked, in_one_hot) for name in names}
        grouping = Grouping(
            codes=codes | preset,
            nulls={name: flags.astype(int) for name, flags in nulls.items()},
            covers={name: each.cover for name, each in self.profiles.items() if isinstance(each.encoder, Categorical)},
            fixed=frozenset(self.known | set(filter(None, [self.scope.time]))),
            likely_allowed=self.likely_allowed,
            groups=[],
        )
        grouping.groups += [replace(grouping.group(names), declared=True) for names in asked]
        taken = {name for group in grouping.groups for name in group.columns} | grouping.fixed
        grouping.groups += [
            replace(grouping.group(names), is_one_hot=True) for names in one_hot if len(taken & set(names)) < 2
        ]
        dependencies = list(islice(filter(self._is_new, find_dependencies(codes)), MAX_DEPENDENCIES))
        grouping.add(self._keep_times_movable(dependencies, taken))
        by_nulls = find_null_dependencies(nulls, self._codes_without_parts(codes))
        grouping.add(each for each in by_nulls if each.columns[-1] not in self.scope.earlier)
        rules = [rule for rule in grouping.rules(list(self.sample)) if rule.declared or self.is_wanted(rule)]
        first = {self.scope.time, *self.scope.earlier}
        return [rule.replace(draws_known=first.isdisjoint(rule.known)) for rule in rules]

    def quantity_rules(self, fixed: set[str], declared: list[Ordering]) -> Iterator[AnyRule]:
        """Yield the gaps, clocks, formulas, orderings and parts of dates, column by column.

        A column's rules move that column only, relative to the columns before it. The `fixed` columns cannot move, so
        they come first. `declared` has the config's orderings.
        """
        parts = {rule.column: self._with_known_parts(rule, fixed) for rule in self.parts}
        made = {name for rule in parts.values() for name in rule.makes}
        quantities = {
            name: array
            for name, array in self.without_parts(self.movable(self.varying)).items()
            if self._is_quantity(name)
        }
        found = find_orderings({name: array for name, array in quantities.items() if self.profiles[name].distinct > 2})
        pairs = {
            (low, high): Ordering(low=low, high=high, of_times=values.is_time(quantities[low].type), moves=None)
            for low, high in found
        }
        pairs = {pair: rule for pair, rule in pairs.items() if not set(pair) <= fixed}
        pairs |= {(rule.low, rule.high): rule for rule in declared}

        def sort_key(name: str) -> tuple[bool, bool, bool, float]:
            """Put fixed columns first, then a history's time and timestamps with known parts, each by its median."""
            numbers = values.to_comparable(self.sample[name])
            finite = numbers[np.isfinite(numbers)]
            return (
                name not in fixed,
                name != self.scope.time,
                not (name in parts and parts[name].known),
                float(np.median(finite / 2)) if len(finite) else 0,
            )

        names = dict.fromkeys([*quantities, *parts, *(name for pair in pairs for name in pair if name not in made)])
        earlier: list[str] = []
        for name in self._after_inputs(sorted(names, key=sort_key), names.keys()):
            own = [rule for pair, rule in pairs.items() if name in pair and set(pair) <= {name, *earlier}]
            formula = self.formulas.get(name)
            is_computed = formula is not None and formula.share >= NEARLY_ALL
            if name not in fixed and name in quantities and name != self.scope.time and not is_computed:
                ordered = {other for rule in own for other in rule.reads}
                bases = [base for base in earlier if base in ordered or values.is_time(quantities[name].type)]
                yield from self._patterns(name, bases, parts.get(name))
            if formula:
                yield formula.formula
            for rule in own:
                has_parent_bound = not set(rule.reads).isdisjoint(self.inherited)
                yield rule.replace(moves=None if name in fixed else name, has_parent_bound=has_parent_bound)
            if name in parts and parts[name].parts:
                yield parts[name]
            earlier.append(name)
        yield from (rule for pair, rule in pairs.items() if set(pair) & made)

    def _after_inputs(self, names: Iterable[str], wanted: Container[str]) -> list[str]:
        """Return these columns in their order, except that the `wanted` inputs of a formula come before its result."""
        ordered: list[str] = []
        for name in (name for name in names if name in wanted):
            inputs = self.formulas[name].formula.inputs if name in self.formulas else []
            ordered += [*self._after_inputs((each for each in inputs if each not in ordered), wanted), name]
        return list(dict.fromkeys(ordered))

    def _patterns(self, name: str, bases: list[str], parts: DateParts | None) -> Iterator[Gap | Clock]:
        """Yield the column's gap from one of `bases`, and its weekday and time of day, where they are worth drawing."""
        encoder, type = self.encoders[name], self.sample[name].type
        if not isinstance(encoder, Numeric):
            return
        base, gap = find_gap_base(name, bases, self.sample, self.encoders) or (None, math.inf)
        if base is not None and self.is_wanted(rule := Gap(column=name, base=base)):
            yield rule
        else:
            base, gap = None, math.inf
        if not values.is_date(type) or (encoder.is_discrete and len(encoder.shares) <= FEW_COMBINATIONS):
            return
        days = (encoder.ordinary_range[1] - encoder.ordinary_range[0]) / values.units_a_day(type)
        has_day = parts is not None and any("day" in ALL_PARTS[parts.parts[known]][1] for known in parts.known)
        weekday = days >= 7 and base is None and not has_day
        time_of_day = pa.types.is_timestamp(type) and days >= 2 and gap >= 2 * SECONDS_A_DAY
        if weekday or time_of_day:
            zone = parts.zone if parts else getattr(type, "tz", None)
            yield Clock(column=name, zone=zone, weekday=weekday, time_of_day=time_of_day)

    def _with_known_parts(self, rule: DateParts, fixed: set[str]) -> DateParts:
        """Return the rule with its `fixed` parts marked as known, so that they are written into the timestamp."""
        known = [name for name in rule.parts if name in fixed or name in rule.known]
        if rule.column in fixed:  # the timestamp cannot be changed to match known parts, so they are left out
            return rule.replace(parts={name: part for name, part in rule.parts.items() if name not in known}, known=[])
        return rule.replace(known=known)

    def _is_quantity(self, name: str) -> bool:
        """Return whether a column holds numbers or times that measure something, unlike an identifier."""
        is_identifier = self.settings.is_link_column(name) or isinstance(self.encoders[name], MadeUp)
        return values.is_number(self.sample[name].type) and not is_identifier

    def _is_combinable(self, name: str) -> bool:
        """Return whether a column's values repeat enough to be stored in combinations."""
        profile, type = self.profiles[name], self.sample[name].type
        if isinstance(profile.encoder, Categorical):
            return True
        is_fine_timestamp = pa.types.is_timestamp(type) and profile.distinct > FEW_COMBINATIONS
        if is_fine_timestamp or name in self.known:
            return False
        return profile.cover >= MIN_COMBINABLE_COVER

    def _is_new(self, dependency: Dependency) -> bool:
        """Return whether a dependency is more than a relation between one timestamp and its parts."""
        return not any(set(dependency.columns) <= set(rule.reads) for rule in self.parts)

    def _keep_times_movable(self, dependencies: list[Dependency], taken: set[str]) -> list[Dependency]:
        """Drop dependencies so that, of time columns that follow each other, only one enters a combination.

        A combination fixes its columns' values, so their orderings and gaps could no longer be applied. The strongest
        dependency is kept. `taken` has the columns that are fixed already.
        """
        times = {name: array for name, array in self.without_parts(self.varying).items() if values.is_time(array.type)}
        ordered = set(map(frozenset, find_orderings(times)))
        kept = set()
        fixed = taken & times.keys()

        @cache
        def follows(name: str, other: str) -> bool:
            return {name, other} in ordered or bool(find_gap_base(name, [other], times, self.encoders))

        for dependency in sorted(dependencies, key=lambda dependency: -(dependency.strength or 0)):
            new = (times.keys() & dependency.columns) - fixed
            others = fixed.difference(dependency.columns)
            if not any(follows(name, other) for name in new for other in others):
                fixed |= new
                kept.add(dependency)
        return [dependency for dependency in dependencies if dependency in kept]

    def _codes_without_parts(self, codes: dict[str, Ints]) -> dict[str, Ints]:
        return {name: codes[name] for name in self.without_parts(self.varying) if name in codes}

    @cached_property
    def binary(self) -> dict[str, np.ndarray]:
        """Where each column of 0 and 1 is 1. A column whose ones are too rare for the sample counts too."""
        numbers = {
            name: values.to_numbers(values.to_plain(array))
            for name, array in self.own(self.searched).items()
            if self.profiles[name].distinct <= 2 and (array.type == pa.bool_() or values.max_exact_integer(array.type))
        }
        return {name: each == 1 for name, each in numbers.items() if np.isin(each, (0, 1)).all() and not each.all()}

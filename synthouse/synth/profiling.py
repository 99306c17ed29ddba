"""Profiles a table in two passes: one summarises each column, and one verifies the rules that a probe suggested."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from synthouse.synth import values
from synthouse.synth.columns import Key, MadeUp
from synthouse.synth.columns.made_up import Entities, FanOut
from synthouse.synth.errors import InputError
from synthouse.synth.holders import Subjects
from synthouse.synth.holdout import Holdout, Rows
from synthouse.synth.nesting import retyped
from synthouse.synth.profile import ColumnProfile, Profile
from synthouse.synth.rules import AnyRule
from synthouse.synth.rules.base import Columns, Evidence, Plans
from synthouse.synth.rules.combinations import DEPENDENCY, strength
from synthouse.synth.rules.find_ties import SURPRISE
from synthouse.synth.rules.probe import Probe, numbered
from synthouse.synth.rules.propose import propose
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.selection import Selection
from synthouse.synth.settings import TableSettings
from synthouse.synth.strata import Census, Strata
from synthouse.synth.summaries import ColumnSummary

ONE_TO_ONE = 0.95  # of an owner's different values


class Scan(Protocol):
    """One pass over some flat columns. Each batch gives a list of parts that merge, and each merged part is settled."""

    def __call__(
        self, schema: pa.Schema, tally: Callable[[Rows], list[Any]], settle: Callable[[int, Any], Any]
    ) -> list[Any]: ...


@dataclass(frozen=True)
class Profiler:
    selection: Selection
    rows: int
    settings: TableSettings

    def profile(self, scan: Scan) -> Profile:
        *columns, probe = scan(self.selection.flat, self._summarise, self._decide)
        profiles: dict[str, ColumnProfile] = {column.plan.name: column for column in columns}
        self._check_subjects(profiles)
        proposed = propose(probe, self._probed, profiles, self.settings)
        rules, fan_outs = self._verify(scan, proposed, {name: column.plan for name, column in profiles.items()})
        for name, entities in _entities(probe, profiles, fan_outs).items():
            plan = profiles[name].plan.changed(entities=entities)
            profiles[name] = profiles[name].changed(plan=plan)
        flat = {name: column.plan.field for name, column in profiles.items()}
        output = [retyped(field, flat) for field in self.selection.output]
        return Profile(rows=self.rows, columns=list(profiles.values()), rules=rules, output=output)

    def strata(self, scan: Scan, profile: Profile) -> Strata:
        given, settings = profile.select(self.settings.given), self.settings
        if not given:
            return Strata.of(Census(np.zeros(1, np.int64), np.array([self.rows])), given, settings)

        def count(rows: Rows) -> list[Census]:
            return [Census.of(rows.batch, given, Subjects.of(rows.batch, settings))]

        return scan(
            self._needed(settings.given, profile.plans), count, lambda _, census: Strata.of(census, given, settings)
        )[0]

    @property
    def _probed(self) -> float:
        return Probe.share(self.rows, len(self.selection.flat))

    def _needed(self, names: list[str], plans: Plans) -> pa.Schema:
        """With the columns that tell whose a row is."""
        wanted = {*names, self.settings.privacy.subject or self.settings.key}
        return pa.schema(plan.field for name, plan in plans.items() if name in wanted)

    def _summarise(self, rows: Rows) -> list[ColumnSummary | Probe]:
        settings, fitted = self.settings, ~Holdout.of(self.rows, self.settings).holds(rows)
        batch, tickets = rows.batch.filter(fitted), uniform(rows.identities, derive("probe"))[fitted]
        subjects, probed = Subjects.of(batch, settings), tickets < self._probed

        def summarise(name: str) -> ColumnSummary:
            asked = settings.column(name)
            is_listed = asked.asks_for_categories or asked.public or name in settings.partitions
            return ColumnSummary.of(batch[name], is_listed, None if asked.public else subjects)

        return [*map(summarise, batch.schema.names), Probe.of(batch.filter(probed), tickets[probed])]

    def _decide(self, index: int, whole: ColumnSummary | Probe) -> ColumnProfile | Columns:
        if isinstance(whole, Probe):
            return whole.shuffled()
        return ColumnProfile.of(self.selection.flat.field(index), whole, self.settings)

    def _check_subjects(self, profiles: Mapping[str, ColumnProfile]) -> None:
        name, min_count = self.settings.privacy.subject, self.settings.min_count
        if name is not None and profiles[name].distinct < min_count:
            raise InputError(f"privacy.subject: {name!r} has fewer subjects than privacy.min_count ({min_count}).")

    def _verify(self, scan: Scan, proposed: list[AnyRule], plans: Plans) -> tuple[list[AnyRule], dict[str, FanOut]]:
        """The same pass counts fan-outs, which the holdout would thin."""
        settings = self.settings
        proposed = [rule for rule in proposed if rule.declared or rule.name not in settings.rules.ignore]
        repeating = [name for name, plan in plans.items() if isinstance(plan, MadeUp) and plan.repeats]
        schema = self._needed([*repeating, *(name for rule in proposed for name in rule.reads)], plans)
        plans = {name: plans[name] for name in schema.names}  # tasks need no others

        def tally(rows: Rows) -> list[Evidence | ColumnSummary]:
            columns = dict(zip(rows.batch.schema.names, rows.batch.columns, strict=True))
            fitted = ~Holdout.of(self.rows, settings).holds(rows)
            subjects = Subjects.of(rows.batch, settings)

            def evidence(rule: AnyRule) -> Evidence:
                observed = rule.observe(columns, plans).items()
                tallies = {
                    name: rule.tally(array.filter(fitted), subjects and subjects.filter(fitted))
                    for name, array in observed
                }
                return Evidence(len(fitted), rule.breaches(columns), tallies)

            return [*map(evidence, proposed), *(ColumnSummary.of(columns[name]) for name in repeating)]

        def settle(index: int, whole: Evidence | ColumnSummary) -> AnyRule | FanOut | None:
            if isinstance(whole, Evidence):
                return proposed[index].settle(whole, plans, settings)
            return FanOut.fit(whole, settings.min_count)

        settled = scan(schema, tally, settle) if proposed or repeating else []
        rules = [rule for rule in settled[: len(proposed)] if rule]
        return rules, dict(zip(repeating, settled[len(proposed) :], strict=True))


def _entities(
    probe: Columns, profiles: Mapping[str, ColumnProfile], fan_outs: Mapping[str, FanOut]
) -> dict[str, Entities]:
    """A made-up column that another one determines repeats with it: an invoice's customer, a customer's name."""
    made_up = [name for name, column in profiles.items() if isinstance(column.plan, MadeUp)]
    made_up.sort(key=lambda name: (not isinstance(profiles[name].plan, Key), -profiles[name].distinct))
    entities: dict[str, Entities] = {}
    for name in made_up:
        owners = (other for other in reversed(entities) if other in fan_outs and _determines(probe[other], probe[name]))
        owner, own = next(owners, None), [fan_outs[name]] if name in fan_outs else []
        if owner is not None:
            is_coarser = (
                isinstance(profiles[name].plan, Key) and profiles[name].distinct < ONE_TO_ONE * profiles[owner].distinct
            )
            entities[name] = Entities(line=entities[owner].line, levels=entities[owner].levels + own * is_coarser)
        elif own:
            entities[name] = Entities(line=name, levels=own)
    return entities


def _determines(key: pa.Array, dependent: pa.Array) -> bool:
    both = ~values.nulls(key) & ~values.nulls(dependent)
    keys, dependents = numbered(key)[both], numbered(dependent)[both]
    repeats = len(keys) - len(np.unique(keys))
    return repeats >= SURPRISE and strength(keys, dependents, np.ones(len(keys), int))[0] >= DEPENDENCY

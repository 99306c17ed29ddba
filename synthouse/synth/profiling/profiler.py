"""Profiles a table in two passes, once its subjects are known: one summarises each column, and one verifies rules."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_each
from synthouse.synth.arrow.nesting import retyped
from synthouse.synth.arrow.scan import RowBatch, Scan
from synthouse.synth.columns import MadeUp
from synthouse.synth.columns.made_up import FanOut
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.rules import AnyRule
from synthouse.synth.rules.base import Columns, Evidence, Plans
from synthouse.synth.rules.declared import declared_rules
from synthouse.synth.rules.discovery.entities import find_entities
from synthouse.synth.rules.discovery.propose import propose
from synthouse.synth.sampling.holdout import Holdout
from synthouse.synth.sampling.rebalancing import StratumShares
from synthouse.synth.sampling.strata import Strata, StratumCounts
from synthouse.synth.seeds import mix
from synthouse.synth.settings import ColumnSettings, TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.discovery_sample import DiscoverySample
from synthouse.synth.summaries.spelling import TextSummary, parse


@dataclass(frozen=True)
class Profiler:
    selection: ColumnSelection
    rows: int
    settings: TableSettings
    policy: Policy

    def profile(self, scan: Scan) -> Profile:
        *columns, probe = scan(self.selection.flat, self._summarise, self._decide)
        profiles: dict[str, ColumnProfile] = {column.plan.name: column for column in columns}
        self.policy.check_subjects({name: column.distinct for name, column in profiles.items()})
        probe |= {
            name: probe[name].cast(column.plan.field.type) for name, column in profiles.items() if column.spelled_with
        }
        proposed = propose(probe, self._probed, profiles, self.settings, self.policy)
        rules, fan_outs = self._verify(scan, proposed, {name: column.plan for name, column in profiles.items()})
        for name, entities in find_entities(probe, profiles, fan_outs).items():
            plan = profiles[name].plan.replace(entities=entities)
            profiles[name] = profiles[name].replace(plan=plan)
        flat = {name: column.plan.field for name, column in profiles.items()}
        output = [retyped(field, flat) for field in self.selection.output]
        return Profile(rows=self.rows, columns=list(profiles.values()), rules=rules, output=output, policy=self.policy)

    def strata(self, scan: Scan, profile: Profile) -> Strata:
        given, settings = profile.select(self.settings.strata_columns), self.settings
        if not given:
            return Strata.of(StratumCounts(np.zeros(1, np.int64), np.array([self.rows])), given, settings, self.policy)

        def count(rows: RowBatch) -> list[StratumCounts]:
            return [StratumCounts.of(rows.batch, given, self.policy.owners(rows))]

        schema = self._needed(settings.strata_columns, profile.plans)
        [strata] = scan(schema, count, lambda _, census: Strata.of(census, given, settings, self.policy))
        if settings.rebalance:
            StratumShares(strata, profile.plans).wanted_shares(
                settings.rebalance
            )  # refuses a wrong class before training
        return strata

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout.of(self.rows, self.settings, self.policy)

    @property
    def _probed(self) -> float:
        return DiscoverySample.share(self.rows, len(self.selection.flat))

    def _needed(self, names: list[str], plans: Plans) -> pa.Schema:
        """With the columns that tell whose a row is."""
        wanted = {*names, *self.policy.subject_columns, self.settings.key}
        return pa.schema(plan.field for name, plan in plans.items() if name in wanted)

    def _summarise(self, rows: RowBatch) -> list[ColumnSummary | TextSummary | DiscoverySample]:
        settings, fitted = self.settings, ~self.holdout.holds(rows)
        learned = rows.filter(fitted)
        batch, owners = learned.batch, self.policy.owners(learned, self.rows)

        def summarise(name: str) -> ColumnSummary | TextSummary:
            asked, whole = settings.column(name), rows.batch[name]
            is_listed = asked.asks_for_categories or asked.public or name in settings.forced_categorical
            summary = ColumnSummary.of(batch[name], is_listed, None if asked.public else owners)
            if name not in self._may_be_spelled:
                return summary
            if whole.null_count == len(whole):
                return TextSummary(summary, frozenset(), None)
            if (parsed := parse(whole)) is None:
                return TextSummary(summary, frozenset([None]), None)
            return TextSummary(
                summary, frozenset(parsed[:1]), ColumnSummary.of(parsed[1].filter(fitted), owners=owners)
            )

        return [*map(summarise, batch.schema.names), DiscoverySample.of(learned, self._probed)]

    @cached_property
    def _may_be_spelled(self) -> set[str]:
        """Text that the config says nothing about."""
        flat, settings = self.selection.flat, self.settings
        named = {*settings.keeps_real_values, *(each.columns[0] for each in self.policy.subjects if each.is_identifier)}
        named |= {
            name for name, asked in settings.columns.items() if asked != ColumnSettings(sensitive=asked.sensitive)
        }
        named |= {name for rule in declared_rules(flat, settings) for name in rule.reads}
        return {field.name for field in flat if field.type in (pa.string(), pa.large_string())} - named

    def _decide(self, index: int, whole: ColumnSummary | TextSummary | DiscoverySample) -> ColumnProfile | Columns:
        if isinstance(whole, DiscoverySample):
            return whole.shuffled()
        field = self.selection.flat.field(index)
        summary, spelling = (
            whole.best(lambda text: ColumnRelease.of(field, text, self.policy).cover)
            if isinstance(whole, TextSummary)
            else (whole, None)
        )
        if spelling is None:
            return ColumnProfile.of(field, summary, self.settings, self.policy)
        return ColumnProfile.of(field.with_type(spelling.type), summary, self.settings, self.policy).replace(
            spelled_with=spelling.separator
        )

    def _verify(self, scan: Scan, proposed: list[AnyRule], plans: Plans) -> tuple[list[AnyRule], dict[str, FanOut]]:
        """The same pass counts fan-outs, which the holdout would thin."""
        settings = self.settings
        proposed = [rule for rule in proposed if rule.declared or rule.name not in settings.rules.ignore]
        repeating = [name for name, plan in plans.items() if isinstance(plan, MadeUp) and plan.repeats]
        repeating = [name for name in repeating if name not in settings.from_parents]
        schema = self._needed([*repeating, *(name for rule in proposed for name in rule.reads)], plans)
        plans = {name: plans[name] for name in schema.names}  # tasks need no others

        def tally(rows: RowBatch) -> list[Evidence | ColumnSummary]:
            columns = dict(zip(rows.batch.schema.names, rows.batch.columns, strict=True))
            fitted = ~self.holdout.holds(rows)
            owners = self.policy.owners(rows, self.rows)
            owners = owners and owners[fitted]

            def evidence(rule: AnyRule) -> Evidence:
                observed = rule.observe(columns, plans).items()
                tallies = {name: rule.tally(array.filter(fitted), owners) for name, array in observed}
                return Evidence(len(fitted), rule.breaches(columns), tallies)

            return [*map(evidence, proposed), *(ColumnSummary.of(_by_day(columns[name], rows)) for name in repeating)]

        def settle(index: int, whole: Evidence | ColumnSummary) -> AnyRule | FanOut | None:
            if isinstance(whole, Evidence):
                return proposed[index].settle(whole, plans, settings, self.policy)
            return FanOut.fit(whole, self.policy)

        settled = scan(schema, tally, settle) if proposed or repeating else []
        rules = [rule for rule in settled[: len(proposed)] if rule]
        return rules, dict(zip(repeating, settled[len(proposed) :], strict=True))


def _by_day(array: pa.Array, rows: RowBatch) -> pa.Array:
    """A batch has one date, so in a window a value that comes back on another day counts as another value."""
    return array if rows.days is None else pa.array(hash_each(array) + mix(rows.days, 0), mask=values.nulls(array))

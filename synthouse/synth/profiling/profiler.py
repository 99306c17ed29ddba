"""Computes a table's profile and its strata, once its subjects are known.

The first pass summarises each column and draws the discovery sample, in which rules are then proposed. The second pass
verifies those rules on the whole table, and a third counts the strata. The caller supplies the passes as a `Scan`, so
the same code runs in Spark and in one process.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import hash_column
from synthouse.synth.arrow.nesting import retyped
from synthouse.synth.arrow.scan import RowBatch, Scan
from synthouse.synth.columns import MadeUp
from synthouse.synth.columns.made_up import FanOut
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.history.discovery.search import HistorySearch, bare_history, check_totals_have_a_history, scopes_of
from synthouse.synth.history.sampling import HistorySample, HistorySampler
from synthouse.synth.history.structure import MIN_HISTORIES, History
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.selection import ColumnSelection, with_settings_of_parts
from synthouse.synth.relational.keys import key_hashes
from synthouse.synth.rules import AnyRule
from synthouse.synth.rules.base import Columns, Encoders, Evidence
from synthouse.synth.rules.discovery.entities import find_entities
from synthouse.synth.rules.discovery.propose import propose
from synthouse.synth.sampling.holdout import Holdout
from synthouse.synth.sampling.rebalancing import StratumShares
from synthouse.synth.sampling.sampler import StratifiedSampler
from synthouse.synth.sampling.strata import Strata, StratumCounts
from synthouse.synth.seeds import mix
from synthouse.synth.settings import TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.discovery_sample import DiscoverySample

Summary = ColumnSummary | DiscoverySample | HistorySample


@dataclass(frozen=True)
class Profiler:
    """Profiles one table."""

    selection: ColumnSelection
    rows: int  # in the whole source
    settings: TableSettings
    policy: Policy
    finds_histories: bool = True

    @staticmethod
    def of(selection: ColumnSelection, rows: int, settings: TableSettings, policy: Policy) -> "Profiler":
        """Return the profiler of a surveyed table, in which the parts of a collection have its settings."""
        settings = with_settings_of_parts(settings, selection)
        return Profiler(selection, rows, settings, policy.replace(public=Policy.of(settings).public))

    def profile(self, scan: Scan) -> Profile:
        """Return the profile, from the first two passes. The caller adds a timeline and links, if there are any."""
        found = scan(self.selection.flat, self._summarise, self._finish)
        columns, (sample, *histories) = found[: len(self.selection.flat)], found[len(self.selection.flat) :]
        profiles: dict[str, ColumnProfile] = {column.encoder.name: column for column in columns}
        self.policy.check_subjects({name: column.distinct for name, column in profiles.items()})
        history = None
        if self._bare_history:
            history = HistorySearch(self._bare_history, histories[0], profiles, self.settings).find()
        if self.finds_histories:
            check_totals_have_a_history(history, self.settings)
        proposed = propose(
            sample, self._sample_share, profiles, self.settings, self.policy, scopes_of(history, list(sample))
        )
        rules, fan_outs = self._verify(scan, proposed, {name: column.encoder for name, column in profiles.items()})
        for name, entities in find_entities(sample, profiles, fan_outs).items():
            encoder = profiles[name].encoder.replace(entities=entities)
            profiles[name] = profiles[name].replace(encoder=encoder)
        flat = {name: column.encoder.field for name, column in profiles.items()}
        output = [retyped(field, flat) for field in self.selection.output]
        return Profile(
            rows=self.rows,
            columns=list(profiles.values()),
            rules=rules,
            output=output,
            conversions=self.selection.conversions,
            history=history,
            policy=self.policy,
        )

    def strata(self, scan: Scan, profile: Profile) -> Strata:
        """Count the strata, in a pass over their columns only. A table without such columns has one stratum."""
        settings = self.settings
        encoders = profile.select(settings.strata_columns)
        if not encoders:
            one_stratum = StratumCounts(np.zeros(1, np.int64), np.array([self.rows]))
            return Strata.of(one_stratum, encoders, settings, self.policy)

        def count(rows: RowBatch) -> list[StratumCounts]:
            return [StratumCounts.of(rows.batch, encoders, self.policy.row_subjects(rows))]

        schema = self._schema_for(settings.strata_columns, profile.encoders)
        [strata] = scan(schema, count, lambda _, counts: Strata.of(counts, encoders, settings, self.policy))
        if settings.rebalance:
            # The result is not needed yet, but a wrong class should be refused before the training.
            StratumShares(strata, profile.encoders).wanted_shares(settings.rebalance)
        return strata

    def sampler(self, profile: Profile, strata: Strata, seed: int) -> StratifiedSampler:
        """Return what draws the training sample and the holdout."""
        arguments = profile.select(self.settings.strata_columns), strata, self.holdout, self.settings.sample, seed
        return HistorySampler(*arguments, profile.history) if profile.history else StratifiedSampler(*arguments)

    @cached_property
    def _bare_history(self) -> History | None:
        return bare_history(self.settings, self.policy) if self.finds_histories else None

    @cached_property
    def holdout(self) -> Holdout:
        return Holdout.of(self.rows, self.settings, self.policy)

    @property
    def _sample_share(self) -> float:
        """The discovery sample's share of the table's rows."""
        return DiscoverySample.share(self.rows, len(self.selection.flat))

    def _schema_for(self, names: list[str], encoders: Encoders) -> pa.Schema:
        """Return the schema for a pass over these columns, plus the key and the columns that identify subjects."""
        wanted = {*names, *self.policy.subject_columns, self.settings.key_column}
        return pa.schema(encoder.field for name, encoder in encoders.items() if name in wanted)

    def _summarise(self, rows: RowBatch) -> list[Summary]:
        """Return a batch's summary of each column, and then its parts of the discovery samples, without the holdout."""
        settings = self.settings
        learned = rows.filter(~self.holdout.contains(rows))
        batch = learned.batch
        subjects, owners = self.policy.row_subjects(learned, self.rows), settings.owners

        def summarise(name: str) -> ColumnSummary:
            config = settings.column(name)
            is_categorical = config.asks_for_categories or config.public or name in settings.forced_categorical
            holders = self.policy.with_owners(subjects, key_hashes(batch, owners[name])) if name in owners else subjects
            return ColumnSummary.of(batch[name], is_categorical, None if config.public else holders)

        summaries: list[Summary] = [
            *map(summarise, batch.schema.names),
            DiscoverySample.of(learned, self._sample_share),
        ]
        if history := self._bare_history:
            hashes, min_share = (
                history.hashes(batch, mix(learned.identities, 0)),
                MIN_HISTORIES * history.rows_per_history / self.rows,
            )
            summaries.append(HistorySample.of(learned, hashes, self._sample_share, min(min_share, 1)))
        return summaries

    def _finish(self, index: int, whole: Summary) -> ColumnProfile | Columns:
        """Turn a merged result of `_summarise` into its column's profile, or into the columns of a sample."""
        if isinstance(whole, DiscoverySample):
            return whole.shuffled()
        if isinstance(whole, HistorySample):
            return {name: whole.table[name].combine_chunks() for name in whole.table.column_names}
        return ColumnProfile.of(self.selection.flat.field(index), whole, self.settings, self.policy)

    def _verify(
        self, scan: Scan, proposed: list[AnyRule], encoders: Encoders
    ) -> tuple[list[AnyRule], dict[str, FanOut]]:
        """Return the proposed rules that the whole table confirms, fitted, and the fan-outs of the made-up columns.

        Fan-outs are counted in this pass because it includes the holdout, without which they would be too low.
        """
        settings = self.settings
        proposed = [rule for rule in proposed if rule.declared or rule.name not in settings.rules.ignore]
        repeating = [name for name, encoder in encoders.items() if isinstance(encoder, MadeUp) and encoder.repeats]
        repeating = [name for name in repeating if name not in settings.from_parents]
        schema = self._schema_for([*repeating, *(name for rule in proposed for name in rule.reads)], encoders)
        encoders = {name: encoders[name] for name in schema.names}  # the other encoders need not be sent to the tasks

        def tally(rows: RowBatch) -> list[Evidence | ColumnSummary]:
            columns = dict(zip(rows.batch.schema.names, rows.batch.columns, strict=True))
            is_learned = ~self.holdout.contains(rows)
            subjects = self.policy.row_subjects(rows, self.rows)
            subjects = subjects and subjects[is_learned]

            def evidence(rule: AnyRule) -> Evidence:
                helpers = rule.helper_values(columns, encoders).items()
                summaries = {name: rule.summarise_helper(array.filter(is_learned), subjects) for name, array in helpers}
                return Evidence(len(is_learned), rule.count_violations(columns), summaries)

            return [
                *map(evidence, proposed),
                *(ColumnSummary.of(_keyed_by_day(columns[name], rows)) for name in repeating),
            ]

        def settle(index: int, whole: Evidence | ColumnSummary) -> AnyRule | FanOut | None:
            if isinstance(whole, Evidence):
                return proposed[index].fit(whole, encoders, settings, self.policy)
            return FanOut.fit(whole, self.policy)

        settled = scan(schema, tally, settle) if proposed or repeating else []
        rules = [rule for rule in settled[: len(proposed)] if rule]
        return rules, dict(zip(repeating, settled[len(proposed) :], strict=True))


def _keyed_by_day(array: pa.Array, rows: RowBatch) -> pa.Array:
    """In a windowed table, return hashes that differ for the same value on different dates.

    A generated batch has only one date, so a value that comes back on another day must not add to its fan-out.
    """
    return array if rows.days is None else pa.array(hash_column(array) + mix(rows.days, 0), mask=values.nulls(array))

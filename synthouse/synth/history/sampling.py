"""Samples whole histories: a few in which their structure is searched, and more to train on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import combine_hashes
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.errors import InputError
from synthouse.synth.history.structure import HISTORY, PART_ROWS, History
from synthouse.synth.privacy.subjects import SUBJECT, Subject
from synthouse.synth.relational.link import SIBLINGS
from synthouse.synth.sampling.sampler import StratifiedSampler
from synthouse.synth.sampling.strata import NO_STRATUM, bands_of
from synthouse.synth.seeds import derive, mix, uniform
from synthouse.synth.summaries.discovery_sample import DiscoverySample

DAY = "[day]"  # in the discovery sample of a windowed table, each row's original date


@dataclass(frozen=True)
class HistorySample:
    """The discovery sample of histories. It has the first rows of each, in the order of the source."""

    table: pa.Table  # with a `HISTORY` column, which disregards dates, and a `DAY`
    max_rows: int  # of one history

    @staticmethod
    def of(rows: RowBatch, hashes: Ints, share: float, min_share: float) -> "HistorySample":
        """Sample `share` of the histories whole. If that is below `min_share`, sample the start of that many."""
        is_drawn = uniform(hashes, derive("histories")) < max(share, min_share)
        drawn = rows.filter(is_drawn)
        days = np.zeros(len(drawn.batch), np.int32) if drawn.days is None else drawn.days
        table = DiscoverySample.of(drawn, 1).table
        table = table.append_column(HISTORY, pa.array(hashes[is_drawn])).append_column(DAY, pa.array(days))
        return HistorySample(table, PART_ROWS if share < min_share else 100 * PART_ROWS)._bounded()

    def merge(self, other: "HistorySample") -> "HistorySample":
        return HistorySample(pa.concat_tables([self.table, other.table]), self.max_rows)._bounded()

    def _bounded(self) -> "HistorySample":
        hashes = pd.Series(self.table[HISTORY].to_numpy())
        earlier = hashes.groupby(hashes, sort=False).cumcount().to_numpy()
        return HistorySample(self.table.filter(earlier < self.max_rows), self.max_rows)


def whole_histories(history: History, rows: pa.RecordBatch, first_row: int, share: float) -> pa.RecordBatch:
    """Return this share of a batch's histories for the audit, with their `HISTORY` column."""
    hashes = history.hashes(rows, mix(first_row + np.arange(len(rows), dtype=np.uint64), 0))
    units = combine_hashes([hashes, span_numbers(history, rows)])
    return rows.append_column(HISTORY, pa.array(hashes)).filter(uniform(units, derive("audit")) < share)


def cousin_groups(rows: pa.RecordBatch | pa.Table, histories: Ints) -> Ints:
    """Return a hash that a row shares with its cousins. A row without a parent has none, as when it is generated."""
    return np.where(values.nulls(rows[SIBLINGS]), histories, Subject(columns=[SUBJECT]).hashes(rows, histories))


def span_numbers(history: History, rows: pa.RecordBatch | pa.Table) -> Ints:
    """Return the span of time that each row is sampled with. They are all 0 if histories are sampled whole."""
    if history.span_length is None:
        return np.zeros(len(rows), np.uint64)
    times = np.nan_to_num(values.to_comparable(rows[history.order_by[0]]))
    return (times // history.span_length).astype(np.int64).view(np.uint64)


@dataclass(frozen=True)
class HistorySampler(StratifiedSampler):
    """Takes the histories of the lowest priorities, whatever their strata, and gives each row a `HISTORY` column."""

    history: History

    def candidates(self, rows: RowBatch) -> tuple[pa.RecordBatch, Floats, pa.RecordBatch]:
        history, wanted = self.history, self.settings.rows
        hashes = history.hashes(rows.batch, mix(rows.identities, 0))
        hashes = hashes if rows.days is None else combine_hashes([hashes, rows.days.astype(np.uint64)])
        units, rows_per_unit = hashes, history.rows_per_history
        if history.span_length is not None:
            units, rows_per_unit = combine_hashes([hashes, span_numbers(history, rows.batch)]), PART_ROWS
        elif history.samples_cousins and history.rows_per_subject:
            units, rows_per_unit = cousin_groups(rows.batch, hashes), history.rows_per_subject
        elif not history.is_sampled_whole(wanted):  # a random part of siblings without an order is as good as any
            units, rows_per_unit = rows.identities, 1
        priorities = uniform(units, derive(self.seed, "sample"))
        # Aim five standard deviations above the sample's size, so that there are nearly always enough candidates.
        cutoff = (wanted + 5 * np.sqrt(wanted * rows_per_unit)) / (sum(self.strata.rows) * (1 - self.holdout.share))
        held, batch = self.holdout.contains(rows), rows.batch.append_column(HISTORY, pa.array(hashes))
        has_stratum = self.strata.find(bands_of(rows.batch, self.strata_columns)) != NO_STRATUM
        is_candidate = has_stratum & (priorities < cutoff) & ~held
        is_audited = held & (priorities < self.holdout.audited_share)
        return batch.filter(is_candidate), priorities[is_candidate], batch.filter(is_audited)

    def select(self, candidates: pa.Table, priorities: Floats) -> pa.Table:
        """Return the histories that fit into the sample whole. Their rows keep the order of the source."""
        if not len(candidates):
            raise InputError("No row is left to train on once the holdout and the rare partitions are set aside.")
        first_left_out = np.r_[np.sort(priorities), np.inf][min(self.settings.rows, len(priorities))]
        return candidates.filter((priorities < first_left_out) | (priorities == priorities.min()))

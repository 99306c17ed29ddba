"""Draws the stratified sample that an engine is trained on.

Every row has a *priority*, a fixed random number from 0 to 1, and each stratum takes its rows with the lowest
priorities. So the sample does not depend on how the table is split into tasks. The rows of one subject share a
priority, so that the sample holds whole subjects.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.columns.base import Column
from synthouse.synth.errors import InputError
from synthouse.synth.sampling.holdout import Holdout
from synthouse.synth.sampling.strata import NO_STRATUM, Strata, bands_of
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.settings import SampleSettings

# A stratum whose quota holds fewer whole subjects than this is sampled by rows, so that it sees more subjects.
MIN_WHOLE_SUBJECTS = 1000


def allocate_quotas(rows: Ints, settings: SampleSettings) -> Ints:
    """Return each stratum's number of rows in the sample, given its number of `rows` in the table.

    A stratum gets its floor, and a proportional part of the rest. The floors take at most half of the sample.
    """
    floors = np.minimum(rows, min(settings.floor, settings.rows // (2 * len(rows))))
    above = rows - floors
    rate = min(1.0, (settings.rows - floors.sum()) / max(above.sum(), 1))
    return floors + np.diff(np.floor(above.cumsum() * rate + 0.5), prepend=0).astype(np.int64)


@dataclass(frozen=True)
class StratifiedSampler:
    """Samples in two steps: `candidates` filters each batch of rows, and `select` chooses among all that remain."""

    strata_columns: list[Column]
    strata: Strata
    holdout: Holdout
    settings: SampleSettings
    seed: int

    @cached_property
    def quotas(self) -> Ints:
        return allocate_quotas(np.array(self.strata.rows), self.settings)

    def candidates(self, rows: RowBatch) -> tuple[pa.RecordBatch, Floats, pa.RecordBatch]:
        """Return the rows that have a chance to be selected, their priorities, and the held-out rows for the audit."""
        quotas, subject = self.quotas, self.holdout.subject
        strata = self.strata.find(bands_of(rows.batch, self.strata_columns))
        units = rows.identities
        rows_per_unit = np.ones(len(quotas))  # for each stratum, about how many rows share a priority
        if subject:
            is_whole = quotas >= MIN_WHOLE_SUBJECTS * subject.rows_per_subject
            units = np.where(is_whole[strata], self.holdout.units(rows), units)
            rows_per_unit[is_whole] = subject.rows_per_subject
        # Aim five standard deviations above each quota, so that there are nearly always enough candidates.
        wanted = quotas + 5 * np.sqrt(quotas * rows_per_unit) + 5
        cutoffs = wanted / (np.array(self.strata.rows) * (1 - self.holdout.share))
        priorities = uniform(units, derive(self.seed, "sample"))
        held = self.holdout.contains(rows)
        is_candidate = (strata != NO_STRATUM) & (priorities < cutoffs[strata]) & ~held
        is_audited = held & (priorities < self.holdout.audited_share)
        return rows.batch.filter(is_candidate), priorities[is_candidate], rows.batch.filter(is_audited)

    def select(self, candidates: pa.Table, priorities: Floats) -> pa.Table:
        """Return the sample: from each stratum, its quota of the candidates with the lowest priorities."""
        strata = self.strata.find(bands_of(candidates, self.strata_columns))
        order = np.lexsort((priorities, strata))
        positions = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])  # within the stratum
        chosen = order[positions < self.quotas[strata[order]]]
        if not len(chosen):
            raise InputError("No row is left to train on once the holdout and the rare partitions are set aside.")
        return candidates.take(chosen)

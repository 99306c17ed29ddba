"""The stratified sample: which rows enter it, and what the engine gets of them."""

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

FEWEST_WHOLE_SUBJECTS = 1000  # a stratum with room for fewer is drawn by rows, so that it sees more subjects


def allot_sample(rows: Ints, settings: SampleSettings) -> Ints:
    """Each stratum's quota: its floor, and its part of the rest. The floors take half of the sample at most."""
    floors = np.minimum(rows, min(settings.floor, settings.rows // (2 * len(rows))))
    above = rows - floors
    rate = min(1.0, (settings.rows - floors.sum()) / max(above.sum(), 1))
    return floors + np.diff(np.floor(above.cumsum() * rate + 0.5), prepend=0).astype(np.int64)


@dataclass(frozen=True)
class StratifiedSampler:
    """Every row has a fixed ticket, and a stratum's lowest tickets win, so the split into tasks does not matter.

    The rows of one subject share a ticket, so that the sample holds whole subjects.
    """

    strata_columns: list[Column]
    strata: Strata
    holdout: Holdout
    settings: SampleSettings
    seed: int

    @cached_property
    def quotas(self) -> Ints:
        return allot_sample(np.array(self.strata.rows), self.settings)

    def candidates(self, rows: RowBatch) -> tuple[pa.RecordBatch, Floats, pa.RecordBatch]:
        """The rows whose tickets are low enough to have a chance, those tickets, and the holdout's rows."""
        quotas, subject = self.quotas, self.holdout.subject
        strata, units = self.strata.find(bands_of(rows.batch, self.strata_columns)), rows.identities
        together = np.ones(len(quotas))  # about how many rows share a ticket
        if subject:
            is_whole = quotas >= FEWEST_WHOLE_SUBJECTS * subject.rows_each
            units = np.where(is_whole[strata], self.holdout.units(rows), units)
            together[is_whole] = subject.rows_each
        odds = (quotas + 5 * np.sqrt(quotas * together) + 5) / (np.array(self.strata.rows) * (1 - self.holdout.share))
        tickets, held = uniform(units, derive(self.seed, "sample")), self.holdout.holds(rows)
        listed = (strata != NO_STRATUM) & (tickets < odds[strata]) & ~held
        return rows.batch.filter(listed), tickets[listed], rows.batch.filter(held & (tickets < self.holdout.drawn))

    def select(self, shortlisted: pa.Table, tickets: Floats) -> pa.Table:
        strata = self.strata.find(bands_of(shortlisted, self.strata_columns))
        order = np.lexsort((tickets, strata))
        places = np.arange(len(order)) - np.searchsorted(strata[order], strata[order])
        won = order[places < self.quotas[strata[order]]]
        if not len(won):
            raise InputError("No row is left to train on once the holdout and the rare partitions are set aside.")
        return shortlisted.take(won)

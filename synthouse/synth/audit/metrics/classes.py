"""A rebalanced batch is meant to differ from the source in its shares, and in nothing within a class."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.audit.metrics.noise import FEWEST_ROWS
from synthouse.synth.columns import Categorical
from synthouse.synth.columns.base import PROTECTED
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.sampling.rebalancing import StratumShares
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive
from synthouse.synth.settings import RebalanceSettings, class_text

MOST_CLASSES = 20


@dataclass(frozen=True)
class ClassShift:
    plan: Categorical
    source: Floats  # each class's share
    wanted: Floats

    @staticmethod
    def of(profile: Profile, strata: Strata, asked: RebalanceSettings) -> "ClassShift":
        tally, plan = StratumShares(strata, profile.plans), profile.plans[asked.column]
        assert isinstance(plan, Categorical)
        return ClassShift(plan, tally.shares(asked.column), tally.wanted_shares(asked))

    def classes(self, rows: pa.Table) -> Ints:
        return self.plan.find(rows[self.plan.name])

    def counts(self, rows: pa.Table) -> Ints:
        return np.bincount(self.classes(rows) - PROTECTED, minlength=len(self.wanted) + 1)[1:]

    def in_batch(self, real: pa.Table) -> Flags:
        """Which real rows are of a class that was asked for."""
        return np.r_[self.wanted, 0][self.classes(real)] > 0

    def undone(self, synthetic: pa.Table) -> Flags:
        """The most rows that have the source's shares. The first always stays, so that some do."""
        odds = np.r_[np.divide(self.source, self.wanted, out=np.zeros_like(self.source), where=self.wanted > 0), 0]
        marks = np.random.default_rng(derive("unshift")).random(len(synthetic)) * odds.max()
        return (marks < odds[self.classes(synthetic)]) | (np.arange(len(synthetic)) == 0)

    def compared(self, real: pa.Table, synthetic: pa.Table) -> Iterator[tuple[int, str]]:
        """The batch's largest classes that both tables have enough rows of, each with its name."""
        enough = np.flatnonzero(np.minimum(self.counts(real), self.counts(synthetic)) >= FEWEST_ROWS)
        for each in enough[np.argsort(-self.wanted[enough], kind="stable")][:MOST_CLASSES].tolist():
            yield each, class_text(self.plan.typed[each].as_py())

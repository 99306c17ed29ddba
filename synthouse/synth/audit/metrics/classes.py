"""Lets a rebalanced batch be compared with the source.

Such a batch is meant to differ from the source in the shares of its classes, and in nothing within a class.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.audit.metrics.noise import MIN_ROWS
from synthouse.synth.columns import Categorical
from synthouse.synth.columns.base import PROTECTED
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.sampling.rebalancing import StratumShares
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive
from synthouse.synth.settings import RebalanceSettings, class_text

MAX_CLASSES = 20  # how many classes are compared one by one


@dataclass(frozen=True)
class ClassShift:
    """The classes of the rebalanced column, with their shares in the source and the shares that were asked for."""

    encoder: Categorical
    source: Floats
    wanted: Floats

    @staticmethod
    def of(profile: Profile, strata: Strata, asked: RebalanceSettings) -> "ClassShift":
        stratum_shares, encoder = StratumShares(strata, profile.encoders), profile.encoders[asked.column]
        assert isinstance(encoder, Categorical)
        return ClassShift(encoder, stratum_shares.shares(asked.column), stratum_shares.wanted_shares(asked))

    def classes(self, rows: pa.Table) -> Ints:
        """Return each row's class, or PROTECTED if its value is none of the classes."""
        return self.encoder.find(rows[self.encoder.name])

    def counts(self, rows: pa.Table) -> Ints:
        """Count the rows of each class."""
        return np.bincount(self.classes(rows) - PROTECTED, minlength=len(self.wanted) + 1)[1:]

    def in_batch(self, real: pa.Table) -> Flags:
        """Return which real rows are of a class that the batch should have."""
        return np.r_[self.wanted, 0][self.classes(real)] > 0

    def at_source_shares(self, synthetic: pa.Table) -> Flags:
        """Flag as many synthetic rows as can be kept at the source's shares of the classes.

        The first row is always kept, so that the result is never empty.
        """
        odds = np.r_[np.divide(self.source, self.wanted, out=np.zeros_like(self.source), where=self.wanted > 0), 0]
        uniforms = np.random.default_rng(derive("unshift")).random(len(synthetic)) * odds.max()
        return (uniforms < odds[self.classes(synthetic)]) | (np.arange(len(synthetic)) == 0)

    def compared(self, real: pa.Table, synthetic: pa.Table) -> Iterator[tuple[int, str]]:
        """Yield the number and the name of the batch's largest classes, if both tables have enough rows of them."""
        enough = np.flatnonzero(np.minimum(self.counts(real), self.counts(synthetic)) >= MIN_ROWS)
        for each in enough[np.argsort(-self.wanted[enough], kind="stable")][:MAX_CLASSES].tolist():
            yield each, class_text(self.encoder.typed[each].as_py())

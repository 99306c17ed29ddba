"""Counts the combinations of several columns' values, and releases those that enough subjects hold."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.summaries.column_summary import MAX_CATEGORIES
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter

MOST_COMBINATIONS = 2 * MAX_CATEGORIES


@dataclass(frozen=True)
class Tuples:
    """How many rows have each combination. Beyond the limit, the rarest are forgotten."""

    hashes: Ints
    values: pa.StructArray
    counts: Ints
    subjects: SubjectCounter | None
    rows: int

    @staticmethod
    def of(array: pa.StructArray, owners: RowSubjects | None) -> "Tuples":
        places, hashes = pd.factorize(hash_rows(array.flatten()), sort=True)  # faster than sorting every row
        first, counts = np.empty(len(hashes), np.int64), np.bincount(places)
        first[places] = np.arange(len(places))
        subjects = SubjectCounter.of(places, len(hashes), owners) if owners else None
        return Tuples(hashes, array.take(first), counts, subjects, len(array))._bounded()

    def merge(self, other: "Tuples") -> "Tuples":
        hashes, first, places = np.unique(np.r_[self.hashes, other.hashes], return_index=True, return_inverse=True)
        return Tuples(
            hashes,
            pa.concat_arrays([self.values, other.values]).take(first),
            np.bincount(places, np.r_[self.counts, other.counts]).astype(np.int64),
            self.subjects and other.subjects and (self.subjects + other.subjects).regrouped(places, len(hashes)),
            self.rows + other.rows,
        )._bounded()

    def allowed(self, policy: Policy) -> Flags:
        """Which combinations may be stored."""
        return policy.for_columns(*self.values.type.names).allows(self.counts, self.subjects)

    def _bounded(self) -> "Tuples":
        if len(self.counts) <= MOST_COMBINATIONS:
            return self
        kept = np.zeros(len(self.counts), bool)
        kept[np.argsort(-self.counts, kind="stable")[:MOST_COMBINATIONS]] = True
        subjects = self.subjects and self.subjects.filter(kept)
        return Tuples(self.hashes[kept], self.values.filter(kept), self.counts[kept], subjects, self.rows)

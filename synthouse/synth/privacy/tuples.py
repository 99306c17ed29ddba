"""Counts the combinations of several columns' values, and says which of them enough subjects have."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow.hashing import hash_rows
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.summaries.column_summary import MAX_CATEGORIES
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter

MAX_COMBINATIONS = 2 * MAX_CATEGORIES


@dataclass(frozen=True)
class Tuples:
    """The distinct combinations with their row counts. Beyond `MAX_COMBINATIONS`, the rarest are dropped."""

    hashes: Ints  # one for each combination, ascending
    values: pa.StructArray
    counts: Ints
    subjects: SubjectCounter | None
    rows: int  # all counted rows, including those of dropped combinations

    @staticmethod
    def of(array: pa.StructArray, row_subjects: RowSubjects | None) -> "Tuples":
        """Count the combinations in one batch. `array` has one field for each column."""
        indices, hashes = pd.factorize(hash_rows(array.flatten()), sort=True)  # faster than sorting every row
        counts = np.bincount(indices)
        one_row_each = np.empty(len(hashes), np.int64)
        one_row_each[indices] = np.arange(len(indices))
        subjects = SubjectCounter.of(indices, len(hashes), row_subjects) if row_subjects else None
        return Tuples(hashes, array.take(one_row_each), counts, subjects, len(array))._bounded()

    def merge(self, other: "Tuples") -> "Tuples":
        hashes, first, indices = np.unique(np.r_[self.hashes, other.hashes], return_index=True, return_inverse=True)
        return Tuples(
            hashes,
            pa.concat_arrays([self.values, other.values]).take(first),
            np.bincount(indices, np.r_[self.counts, other.counts]).astype(np.int64),
            self.subjects and other.subjects and (self.subjects + other.subjects).regrouped(indices, len(hashes)),
            self.rows + other.rows,
        )._bounded()

    def allowed(self, policy: Policy) -> Flags:
        """Return which combinations may be stored."""
        return policy.for_columns(*self.values.type.names).allows(self.counts, self.subjects)

    def _bounded(self) -> "Tuples":
        if len(self.counts) <= MAX_COMBINATIONS:
            return self
        kept = np.zeros(len(self.counts), bool)
        kept[np.argsort(-self.counts, kind="stable")[:MAX_COMBINATIONS]] = True
        subjects = self.subjects and self.subjects.filter(kept)
        return Tuples(self.hashes[kept], self.values.filter(kept), self.counts[kept], subjects, self.rows)

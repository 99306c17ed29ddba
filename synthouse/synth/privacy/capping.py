"""Keeps a subject with very many rows from dominating the twin, by leaving most of its rows out of every pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow.scan import RowBatch, Scan
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import Subject
from synthouse.synth.seeds import derive, mix, uniform
from synthouse.synth.summaries.discovery_sample import DiscoverySample

MAX_SUBJECT_SHARE = 0.02  # the share of a table's rows that one subject keeps, unless enough others have more


def row_cap(sizes: Ints, policy: Policy) -> float:
    """Return the most rows that one subject keeps, given every subject's number of rows.

    The cap is never below the size that `min_count` subjects reach.
    """
    largest = np.sort(sizes)[-policy.min_count :]
    return float(max(MAX_SUBJECT_SHARE * sizes.sum(), *largest[:1], 1))


@dataclass(frozen=True)
class RowCap:
    """The subjects of one kind that have too many rows. Their hashes would identify them, so this is never stored."""

    subject: Subject
    hashes: Ints
    kept_shares: Floats  # for each hash, the share of that subject's rows to keep

    def apply(self, rows: RowBatch) -> RowBatch:
        """Drop the excess rows of these subjects at random. Every pass drops the same rows."""
        indices = pd.Index(self.hashes).get_indexer(self.subject.hashes(rows.batch, mix(rows.identities, 0)))
        return rows.filter(uniform(rows.identities, derive("cap")) < np.r_[self.kept_shares, 1][indices])


@dataclass(frozen=True)
class RowCaps:
    """The row caps of a table: one for each kind of subject that needs one."""

    caps: list[RowCap]

    @staticmethod
    def find(scan: Scan, flat: pa.Schema, rows: int, policy: Policy) -> "RowCaps":
        """Find the subjects that have too many rows.

        This takes a pass over the subject columns, but only if the policy marks a kind of subject as capped.
        """
        subjects = [subject for subject in policy.subjects if subject.is_capped]
        share = DiscoverySample.share(rows, 1)

        def draw(rows: RowBatch) -> list[DiscoverySample]:
            drawn, priorities = DiscoverySample.draw(rows, share)
            hashes = (subject.hashes(drawn.batch, mix(drawn.identities, 0)) for subject in subjects)
            return [DiscoverySample(pa.table({"subject": each}), priorities) for each in hashes]

        def finalise(index: int, sample: DiscoverySample) -> RowCap:
            hashes, sizes = np.unique(sample.table["subject"].to_numpy(), return_counts=True)
            cap = row_cap(sizes, policy)
            return RowCap(subjects[index], hashes[sizes > cap], cap / sizes[sizes > cap])

        schema = pa.schema(field for field in flat if field.name in policy.subject_columns)
        return RowCaps(scan(schema, draw, finalise) if subjects else [])

    def apply(self, rows: RowBatch) -> RowBatch:
        """Apply every cap to a batch, which must include the subject columns."""
        for cap in self.caps:
            rows = cap.apply(rows)
        return rows

    def over(self, scan: Scan) -> Scan:
        """Return a scan that applies the caps to each batch. Its schema must include the subject columns."""

        def capped(
            schema: pa.Schema, summarise: Callable[[RowBatch], list[Any]], finalise: Callable[[int, Any], Any]
        ) -> Any:
            return scan(schema, lambda rows: summarise(self.apply(rows)), finalise)

        return capped

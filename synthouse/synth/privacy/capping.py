"""Keeps a subject with very many rows from shaping the twin, by leaving most of its rows out of every pass."""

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

LARGEST_SHARE = 0.02  # of a table's rows that one subject keeps, unless enough others have more


def row_cap(sizes: Ints, policy: Policy) -> float:
    """The most rows that one subject keeps, given every subject's number of rows."""
    return float(max(LARGEST_SHARE * sizes.sum(), *np.sort(sizes)[-policy.min_count :][:1], 1))


@dataclass(frozen=True)
class RowCap:
    """The subjects of one kind that have too many rows. Their hashes would identify them, so this is never stored."""

    subject: Subject
    hashes: Ints
    kept_shares: Floats

    def apply(self, rows: RowBatch) -> RowBatch:
        places = pd.Index(self.hashes).get_indexer(self.subject.hashes(rows.batch, mix(rows.identities, 0)))
        return rows.filter(uniform(rows.identities, derive("cap")) < np.r_[self.kept_shares, 1][places])


@dataclass(frozen=True)
class RowCaps:
    caps: list[RowCap]

    @staticmethod
    def find(scan: Scan, flat: pa.Schema, rows: int, policy: Policy) -> "RowCaps":
        """It takes a pass over the subjects' columns, but only if the policy says that a cap is needed."""
        subjects, share = [subject for subject in policy.subjects if subject.is_capped], DiscoverySample.share(rows, 1)

        def draw(rows: RowBatch) -> list[DiscoverySample]:
            drawn, tickets = DiscoverySample.draw(rows, share)
            hashes = (subject.hashes(drawn.batch, mix(drawn.identities, 0)) for subject in subjects)
            return [DiscoverySample(pa.table({"subject": each}), tickets) for each in hashes]

        def settle(index: int, probe: DiscoverySample) -> RowCap:
            hashes, sizes = np.unique(probe.table["subject"].to_numpy(), return_counts=True)
            cap = row_cap(sizes, policy)
            return RowCap(subjects[index], hashes[sizes > cap], cap / sizes[sizes > cap])

        schema = pa.schema(field for field in flat if field.name in policy.subject_columns)
        return RowCaps(scan(schema, draw, settle) if subjects else [])

    def apply(self, rows: RowBatch) -> RowBatch:
        """The rows must have the subjects' columns."""
        for cap in self.caps:
            rows = cap.apply(rows)
        return rows

    def over(self, scan: Scan) -> Scan:
        def capped(schema: pa.Schema, tally: Callable[[RowBatch], list[Any]], settle: Callable[[int, Any], Any]) -> Any:
            return scan(schema, lambda rows: tally(self.apply(rows)), settle)

        return capped

"""Keeps a subject with very many rows from shaping the twin, by leaving most of its rows out of every pass."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.subjects import Subject
from synthouse.synth.probe import Probe
from synthouse.synth.rows import Rows, Scan
from synthouse.synth.seeds import derive, mix, uniform

LARGEST_SHARE = 0.02  # of a table's rows that one subject keeps, unless enough others have more


def row_cap(sizes: Ints, policy: Policy) -> float:
    """The most rows that one subject keeps, given every subject's number of rows."""
    return float(max(LARGEST_SHARE * sizes.sum(), *np.sort(sizes)[-policy.min_count :][:1], 1))


@dataclass(frozen=True)
class Cap:
    """The subjects of one kind that have too many rows. Their hashes would identify them, so this is never stored."""

    subject: Subject
    hashes: Ints
    kept_shares: Floats

    def apply(self, rows: Rows) -> Rows:
        places = pd.Index(self.hashes).get_indexer(self.subject.hashes(rows.batch, mix(rows.identities, 0)))
        return rows.filter(uniform(rows.identities, derive("cap")) < np.r_[self.kept_shares, 1][places])


@dataclass(frozen=True)
class Caps:
    caps: list[Cap]

    @staticmethod
    def find(scan: Scan, flat: pa.Schema, rows: int, policy: Policy) -> "Caps":
        """It takes a pass over the subjects' columns, but only if the policy says that a cap is needed."""
        subjects, share = [subject for subject in policy.subjects if subject.is_capped], Probe.share(rows, 1)

        def draw(rows: Rows) -> list[Probe]:
            drawn, tickets = Probe.draw(rows, share)
            hashes = (subject.hashes(drawn.batch, mix(drawn.identities, 0)) for subject in subjects)
            return [Probe(pa.table({"subject": each}), tickets) for each in hashes]

        def settle(index: int, probe: Probe) -> Cap:
            hashes, sizes = np.unique(probe.table["subject"].to_numpy(), return_counts=True)
            cap = row_cap(sizes, policy)
            return Cap(subjects[index], hashes[sizes > cap], cap / sizes[sizes > cap])

        schema = pa.schema(field for field in flat if field.name in policy.subject_columns)
        return Caps(scan(schema, draw, settle) if subjects else [])

    def apply(self, rows: Rows) -> Rows:
        """The rows must have the subjects' columns."""
        for cap in self.caps:
            rows = cap.apply(rows)
        return rows

    def over(self, scan: Scan) -> Scan:
        def capped(schema: pa.Schema, tally: Callable[[Rows], list[Any]], settle: Callable[[int, Any], Any]) -> Any:
            return scan(schema, lambda rows: tally(self.apply(rows)), settle)

        return capped

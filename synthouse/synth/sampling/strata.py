"""Divides a table into strata, whose shares the synthetic rows reproduce exactly.

A *stratum* is the set of rows that have one combination of bands in the strata columns. Those are the partition
columns, a rebalanced column, and `sample.stratify_by`, which defaults to the label. A band is a category or a range of
quantiles (see `columns.base`). The bands of a row's stratum are the engine's conditioning input.

Combinations that are too rare to store, or beyond `MAX_STRATA`, form one stratum in each partition, its *pool*. A row
that is generated for a pool draws its bands by their frequency among the pooled rows.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Floats, Ints
from synthouse.synth.columns.base import PROTECTED, Column
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.documents import Record
from synthouse.synth.summaries.column_summary import sum_by_key
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter

MAX_STRATA = 4096  # not counting the one pool in each partition
MAX_PARTITIONS = 100_000
MAX_COMBINATIONS = 2_000_000
POOLED = PROTECTED  # stands in a pool's bands for a band that each row draws for itself
NO_STRATUM = -1  # for a row whose partition is too rare to be stored, or was not seen


def bands_of(rows: pa.RecordBatch | pa.Table, encoders: list[Column]) -> Ints:
    """Return the bands of these columns as [rows, columns], with PROTECTED for a protected value."""
    bands = np.empty((len(rows), len(encoders)), np.int64)
    for index, column in enumerate(encoders):
        pieces = column.find(rows[column.name])
        bands[:, index] = np.where(pieces == PROTECTED, PROTECTED, column.bands[pieces])
    return bands


def widths_of(encoders: list[Column]) -> list[int]:
    """Return each column's number of bands."""
    return [int(column.bands.max()) + 1 for column in encoders]


class StratumNumbering:
    """Packs a combination of bands into one integer. The integers sort as the combinations do."""

    def __init__(self, widths: list[int]) -> None:
        self.sizes = np.array(widths, np.int64) + 1  # one more for POOLED
        if math.prod(self.sizes.tolist()) >= 2**63:
            raise InputError("partition_by and sample.stratify_by have too many values together. Name fewer columns.")
        self.strides = self.sizes.prod() // self.sizes.cumprod()

    def number(self, bands: Ints) -> Ints:
        """Pack bands of shape [rows, columns] into numbers of shape [rows]."""
        return (bands + 1) @ self.strides

    def bands(self, numbers: Ints) -> Ints:
        """Unpack numbers into bands. This is the inverse of `number`."""
        return numbers[:, None] // self.strides % self.sizes - 1


@dataclass(frozen=True)
class StratumCounts:
    """How many rows, and subjects, have each combination of bands. The counts of several batches can be merged."""

    combinations: Ints  # ascending, as `StratumNumbering` numbers them
    counts: Ints
    subjects: SubjectCounter | None = None  # None if counting rows is enough for the privacy policy

    @staticmethod
    def of(rows: pa.RecordBatch, encoders: list[Column], row_subjects: RowSubjects | None) -> "StratumCounts":
        numbers = StratumNumbering(widths_of(encoders)).number(bands_of(rows, encoders))
        combinations, counts = np.unique(numbers, return_counts=True)
        if not row_subjects:
            return StratumCounts(combinations, counts)
        subjects = SubjectCounter.of(np.searchsorted(combinations, numbers), len(counts), row_subjects)
        return StratumCounts(combinations, counts, subjects)

    def in_storable_groups(self, groups: Ints, policy: Policy) -> Flags:
        """Return for each combination whether its group, in `groups`, has enough rows and subjects for the policy."""
        rows = np.bincount(groups, self.counts).astype(np.int64)
        return policy.allows(rows, self.subjects and self.subjects.regrouped(groups, len(rows)))[groups]

    def merge(self, other: "StratumCounts") -> "StratumCounts":
        both = np.r_[self.combinations, other.combinations]
        combinations, counts = sum_by_key(both, np.r_[self.counts, other.counts])
        subjects = self.subjects and other.subjects and self.subjects + other.subjects
        positions: Ints = np.asarray(np.searchsorted(combinations, both))
        merged = StratumCounts(combinations, counts, subjects and subjects.regrouped(positions, len(counts)))
        if len(merged.counts) > MAX_COMBINATIONS:
            raise InputError(
                f"partition_by and sample.stratify_by make over {MAX_COMBINATIONS:,} combinations. Name fewer columns."
            )
        return merged


class Strata(Record):
    """A table's strata and their sizes, sorted by partition.

    A partition that is too rare to store has no stratum, and its share goes to the others.
    """

    columns: list[str]
    widths: list[int]  # each column's number of bands
    partition_columns: int  # how many of the first `columns` are partition columns
    bands: list[list[int]]  # [strata, columns]; a pool has POOLED for all but the partition columns
    rows: list[int]  # each stratum's number of rows in the source
    pool_shares: list[list[float]]  # for each column, its bands' shares among the pooled rows

    @staticmethod
    def of(counted: StratumCounts, encoders: list[Column], settings: TableSettings, policy: Policy) -> "Strata":
        """Form the strata from the counts of the whole table. Raise `InputError` for too many partitions, or none."""
        widths = widths_of(encoders)
        numbering = StratumNumbering(widths)
        split = min(len(settings.partitions), len(encoders))
        bands, counts = numbering.bands(counted.combinations), counted.counts

        partition = np.unique(numbering.number(_pooled(bands, split)), return_inverse=True)[1]
        kept = counted.in_storable_groups(partition, policy.for_columns(*settings.partitions))
        kept &= (bands[:, :split] >= 0).all(axis=1)
        if not kept.any():
            raise InputError(f"partition_by: no partition has {policy.threshold}.")
        if len(np.unique(partition[kept])) > MAX_PARTITIONS:
            raise InputError(f"partition_by makes over {MAX_PARTITIONS:,} partitions.")
        common = counted.in_storable_groups(np.arange(len(counts)), policy.for_columns(*settings.strata_columns))
        bands, counts = bands[kept], counts[kept]

        own = common[kept] & (bands >= 0).all(axis=1)  # the combinations that get a stratum of their own
        own[np.argsort(-counts * own, kind="stable")[MAX_STRATA:]] = False
        numbers, rows = sum_by_key(numbering.number(np.where(own[:, None], bands, _pooled(bands, split))), counts)
        return Strata(
            columns=[column.name for column in encoders],
            widths=widths,
            partition_columns=split,
            bands=numbering.bands(numbers).tolist(),
            rows=rows.tolist(),
            pool_shares=[
                _pool_shares(column, bands[~own, index], counts[~own]).tolist() for index, column in enumerate(encoders)
            ],
        )

    @cached_property
    def _bands(self) -> Ints:
        return np.array(self.bands, np.int64)

    @cached_property
    def partition_starts(self) -> Ints:
        """The index of each partition's first stratum."""
        changes = np.diff(self._bands[:, : self.partition_columns], axis=0).any(axis=1)
        return np.flatnonzero(np.r_[True, changes])

    def find(self, bands: Ints) -> Ints:
        """Return each row's stratum: that of its bands, or else its partition's pool, or else NO_STRATUM."""
        numbering = StratumNumbering(self.widths)
        known = numbering.number(self._bands)
        found = np.full(len(bands), NO_STRATUM)
        # Look for the pool first, so that a row's own stratum overrides it.
        for wanted in numbering.number(_pooled(bands, self.partition_columns)), numbering.number(bands):
            nearest = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            found = np.where(known[nearest] == wanted, nearest, found)
        return found

    def conditioning(self, strata: Ints, rng: np.random.Generator) -> Ints:
        """Return the engine's conditioning input for rows of these strata, as bands of shape [rows, columns]."""
        return self.fill(self._bands[strata], rng)

    def fill(self, bands: Ints, rng: np.random.Generator) -> Ints:
        """Return these bands, with each pooled or protected one drawn from `pool_shares`."""
        bands = bands.copy()
        for column, shares in zip(bands.T, self.pool_shares, strict=True):
            pooled = column == POOLED
            column[pooled] = rng.choice(len(shares), np.count_nonzero(pooled), p=shares)
        return bands


def _pooled(bands: Ints, partition_columns: int) -> Ints:
    """Return the bands of each row's pool, which keep the partition and are POOLED otherwise."""
    return np.where(np.arange(bands.shape[1]) < partition_columns, bands, POOLED)


def _pool_shares(column: Column, bands: Ints, counts: Ints) -> Floats:
    """Return the share of each of a column's bands among the pooled combinations, which have these `counts`.

    Rows with a protected value are spread over the bands at the whole table's shares.
    """
    overall = np.bincount(column.bands, column.shares)
    protected, *known = np.bincount(bands + 1, counts, len(overall) + 1)
    rows = known + overall * protected if len(counts) else overall
    return rows / rows.sum()

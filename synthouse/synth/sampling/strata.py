"""The groups of rows whose shares the output must have: one per combination of the given columns' bands."""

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
from synthouse.synth.summaries.column_summary import add_up
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter

MAX_STRATA = 4096  # beside one pool in each partition
MAX_PARTITIONS = 100_000
MAX_COMBINATIONS = 2_000_000
POOLED = PROTECTED  # in a stratum's bands: each row draws its own
NO_STRATUM = -1


def bands_of(rows: pa.RecordBatch | pa.Table, given: list[Column]) -> Ints:
    """[rows, given columns], PROTECTED where the value is."""
    bands = np.empty((len(rows), len(given)), np.int64)
    for index, column in enumerate(given):
        pieces = column.find(rows[column.name])
        bands[:, index] = np.where(pieces == PROTECTED, PROTECTED, column.bands[pieces])
    return bands


def widths_of(given: list[Column]) -> list[int]:
    return [int(column.bands.max()) + 1 for column in given]


class StratumNumbering:
    """One integer for each combination of bands, sorting as the combinations do."""

    def __init__(self, widths: list[int]) -> None:
        self.sizes = np.array(widths, np.int64) + 1
        if math.prod(self.sizes.tolist()) >= 2**63:
            raise InputError("partition_by and sample.stratify_by have too many values together. Name fewer columns.")
        self.strides = self.sizes.prod() // self.sizes.cumprod()

    def number(self, bands: Ints) -> Ints:
        return (bands + 1) @ self.strides

    def bands(self, numbers: Ints) -> Ints:
        return numbers[:, None] // self.strides % self.sizes - 1


@dataclass(frozen=True)
class StratumCounts:
    """How many rows have each combination of bands."""

    combinations: Ints
    counts: Ints
    subjects: SubjectCounter | None = None

    @staticmethod
    def of(rows: pa.RecordBatch, given: list[Column], owners: RowSubjects | None) -> "StratumCounts":
        numbers = StratumNumbering(widths_of(given)).number(bands_of(rows, given))
        combinations, counts = np.unique(numbers, return_counts=True)
        subjects = SubjectCounter.of(np.searchsorted(combinations, numbers), len(counts), owners) if owners else None
        return StratumCounts(combinations, counts, subjects)

    def in_common_groups(self, groups: Ints, policy: Policy) -> Flags:
        """Given each combination's group: whether enough rows, or subjects, are in it."""
        rows = np.bincount(groups, self.counts).astype(np.int64)
        return policy.allows(rows, self.subjects and self.subjects.regrouped(groups, len(rows)))[groups]

    def merge(self, other: "StratumCounts") -> "StratumCounts":
        both = np.r_[self.combinations, other.combinations]
        combinations, counts = add_up(both, np.r_[self.counts, other.counts])
        subjects = self.subjects and other.subjects and self.subjects + other.subjects
        places: Ints = np.asarray(np.searchsorted(combinations, both))
        merged = StratumCounts(combinations, counts, subjects and subjects.regrouped(places, len(counts)))
        if len(merged.counts) > MAX_COMBINATIONS:
            raise InputError(
                f"partition_by and sample.stratify_by make over {MAX_COMBINATIONS:,} combinations. Name fewer columns."
            )
        return merged


class Strata(Record):
    """Strata in the order of their partitions.

    Combinations that are too rare, or beyond the cap, are pooled within their partition. A partition that is too
    rare has no stratum, and its share goes to the others.
    """

    columns: list[str]
    widths: list[int]
    partition_columns: int  # the first so many
    bands: list[list[int]]
    rows: list[int]
    pool_shares: list[list[float]]  # for each column, its bands' shares among the pooled rows

    @staticmethod
    def of(census: StratumCounts, given: list[Column], settings: TableSettings, policy: Policy) -> "Strata":
        widths = widths_of(given)
        numbering, split = StratumNumbering(widths), min(len(settings.partitions), len(given))
        bands, counts = numbering.bands(census.combinations), census.counts

        partition = np.unique(numbering.number(_pooled(bands, split)), return_inverse=True)[1]
        placed = census.in_common_groups(partition, policy.for_columns(*settings.partitions))
        placed &= (bands[:, :split] >= 0).all(axis=1)
        if not placed.any():
            raise InputError(f"partition_by: no partition has {policy.threshold}.")
        if len(np.unique(partition[placed])) > MAX_PARTITIONS:
            raise InputError(f"partition_by makes over {MAX_PARTITIONS:,} partitions.")
        common = census.in_common_groups(np.arange(len(counts)), policy.for_columns(*settings.strata_columns))
        bands, counts = bands[placed], counts[placed]

        own = common[placed] & (bands >= 0).all(axis=1)
        own[np.argsort(-counts * own, kind="stable")[MAX_STRATA:]] = False
        numbers, rows = add_up(numbering.number(np.where(own[:, None], bands, _pooled(bands, split))), counts)
        return Strata(
            columns=[column.name for column in given],
            widths=widths,
            partition_columns=split,
            bands=numbering.bands(numbers).tolist(),
            rows=rows.tolist(),
            pool_shares=[
                _pool_shares(column, bands[~own, index], counts[~own]).tolist() for index, column in enumerate(given)
            ],
        )

    @cached_property
    def _bands(self) -> Ints:
        return np.array(self.bands, np.int64)

    @cached_property
    def partition_starts(self) -> Ints:
        """The first stratum of each partition."""
        changes = np.diff(self._bands[:, : self.partition_columns], axis=0).any(axis=1)
        return np.flatnonzero(np.r_[True, changes])

    def find(self, bands: Ints) -> Ints:
        """Each row's stratum, else its partition's pool, else NO_STRATUM."""
        numbering = StratumNumbering(self.widths)
        known = numbering.number(self._bands)
        found = np.full(len(bands), NO_STRATUM)
        for wanted in numbering.number(_pooled(bands, self.partition_columns)), numbering.number(bands):
            nearest = np.searchsorted(known, wanted).clip(max=len(known) - 1)
            found = np.where(known[nearest] == wanted, nearest, found)
        return found

    def conditioning(self, strata: Ints, rng: np.random.Generator) -> Ints:
        """What the engine is told about rows of these strata: [rows, given columns]."""
        return self.fill(self._bands[strata], rng)

    def fill(self, bands: Ints, rng: np.random.Generator) -> Ints:
        """These bands, with each pooled or protected one drawn from the pool."""
        bands = bands.copy()
        for column, shares in zip(bands.T, self.pool_shares, strict=True):
            pooled = column == POOLED
            column[pooled] = rng.choice(len(shares), np.count_nonzero(pooled), p=shares)
        return bands


def _pooled(bands: Ints, partition_columns: int) -> Ints:
    return np.where(np.arange(bands.shape[1]) < partition_columns, bands, POOLED)


def _pool_shares(column: Column, bands: Ints, counts: Ints) -> Floats:
    overall = np.bincount(column.bands, column.shares)
    protected, *known = np.bincount(bands + 1, counts, len(overall) + 1)
    rows = known + overall * protected if len(counts) else overall
    return rows / rows.sum()

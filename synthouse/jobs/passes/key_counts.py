"""Counts the values of possible keys on all rows: how many are distinct, and how many another key holds too.

One Spark job serves any number of keys in any number of tables. The tasks spread the values' hashes over buckets, each
bucket is counted alone, and only the totals reach the driver.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.jobs.passes.inspection import KEYS_PER_BUCKET, MAX_BUCKETS
from synthouse.jobs.passes.relational.reading import ColumnReader
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.relational.keys import comparable, has_key, key_hashes

VALUES_PER_TASK = 8_000_000
PLAIN_TEXT = r"^(\d{0,5}|.)$"  # short numbers and single letters, which unrelated columns share by chance


class Key(NamedTuple):
    """Some columns of one table, whose values are taken together."""

    table: str
    columns: tuple[str, ...]


class Pair(NamedTuple):
    """A key that may refer to another one."""

    child: Key
    parent: Key


@dataclass(frozen=True)
class Extent:
    """What the values of one column are like. It holds real values, so it must never be printed."""

    lowest: float = math.inf
    highest: float = -math.inf
    has_fractions: bool = False
    has_distinctive_text: bool = False

    @staticmethod
    def of(column: pa.Array) -> "Extent":
        if values.is_text(column.type):
            is_plain = pc.match_substring_regex(column.unique(), PLAIN_TEXT)
            return Extent(has_distinctive_text=not pc.all(is_plain, min_count=0).as_py())
        numbers = comparable(column).drop_null()
        if not values.max_exact_integer(column.type) or not len(numbers):
            return Extent()
        return Extent(pc.min(numbers).as_py(), pc.max(numbers).as_py(), _has_fractions(column))

    def merge(self, other: "Extent") -> "Extent":
        return Extent(
            min(self.lowest, other.lowest),
            max(self.highest, other.highest),
            self.has_fractions or other.has_fractions,
            self.has_distinctive_text or other.has_distinctive_text,
        )

    @property
    def width(self) -> float:
        """How many whole numbers lie in the column's range. It is 0 for a column without numbers."""
        return max(0, self.highest - self.lowest + 1)


@dataclass(frozen=True)
class Counts:
    rows: int  # of the table
    present: int  # the rows in which no column of the key is null
    distinct: int
    equal_pairs: float  # the pairs of rows that have the same value
    extent: Extent  # only of a key of one column

    @property
    def is_unique(self) -> bool:
        """Whether no value repeats. As in SQL, nulls may."""
        return self.distinct == self.present

    @property
    def identifies_rows(self) -> bool:
        return self.distinct == self.rows

    @property
    def chance_of_equality(self) -> float:
        """The chance that two rows that have a value have the same one."""
        return self.equal_pairs / max(1, math.comb(self.present, 2))


class Inclusion(NamedTuple):
    """How much of a child's key is in its parent's."""

    rows: int
    distinct: int


class KeyCounter:
    """Counts keys, and keeps the results in `counts` and `included`."""

    def __init__(self, workers: Workers, sources: Mapping[str, Dataset]) -> None:
        self.counts: dict[Key, Counts] = {}
        self.included: dict[Pair, Inclusion] = {}
        self._workers, self._sources = workers, sources

    def count(self, keys: Iterable[Key] = (), pairs: Iterable[Pair] = ()) -> None:
        """Count these keys, and both keys of these pairs, in at most one job."""
        new_pairs = [pair for pair in dict.fromkeys(pairs) if pair not in self.included]
        needed = {key for key in keys if key not in self.counts}.union(*new_pairs)
        extents, totals = _count(self._workers, self._sources, sorted(needed), new_pairs)
        for key in needed:
            rows, extent = self._sources[key.table].rows, extents.get(key, Extent())
            present, distinct, equal_pairs = (totals[key, name] for name in ("rows", "distinct", "equal pairs"))
            self.counts[key] = Counts(rows, present, distinct, equal_pairs, extent)
        self.included |= {pair: Inclusion(totals[pair, "rows"], totals[pair, "distinct"]) for pair in new_pairs}

    def of(self, table: str, *columns: str) -> Counts:
        return self.counts[Key(table, columns)]

    def orphans(self, pair: Pair) -> float:
        """Return the share of the child's rows with a value whose value the parent lacks."""
        present = self.counts[pair.child].present
        return 1 - self.included[pair].rows / present if present else 0


class _Tally(NamedTuple):
    hashes: Ints  # sorted and distinct
    rows: Ints  # how many rows have each


def _count(
    workers: Workers, sources: Mapping[str, Dataset], keys: list[Key], pairs: list[Pair]
) -> tuple[dict[Key, Extent], Counter[Any]]:
    tasks = list(_tasks(sources, keys))
    if not tasks:
        return {}, Counter()
    buckets = min(math.ceil(sum(sources[key.table].rows for key in keys) / KEYS_PER_BUCKET), MAX_BUCKETS)
    starts = np.arange(buckets, dtype=np.uint64) * np.uint64((2**64 - 1) // buckets)

    def spread(task: tuple[ColumnReader, Split, list[Key]]) -> Iterator[dict[Key, Any]]:
        reader, split, own = task
        rows = reader.whole(split).batch
        yield {key: Extent.of(rows[key.columns[0]]) for key in own if len(key.columns) == 1}
        tallies = {key: _tally(rows, key) for key in own}
        cuts = {key: [*np.searchsorted(tally.hashes, starts), None] for key, tally in tallies.items()}
        for bucket in range(buckets):
            pieces = {key: slice(*cuts[key][bucket : bucket + 2]) for key in own}
            yield {key: _Tally(tally.hashes[pieces[key]], tally.rows[pieces[key]]) for key, tally in tallies.items()}

    def add_up(index: int, parts: Iterator[dict[Key, Any]]) -> Any:
        by_key = defaultdict(list)
        for key, value in (item for part in parts for item in part.items()):
            by_key[key].append(value)
        if index == 0:
            return {key: reduce(Extent.merge, extents) for key, extents in by_key.items()}
        return _totals({key: _merged(tallies) for key, tallies in by_key.items()}, pairs)

    extents, *totals = workers.map_reduce(tasks, spread, add_up)
    return extents, sum(totals, Counter())


def _tasks(sources: Mapping[str, Dataset], keys: list[Key]) -> Iterator[tuple[ColumnReader, Split, list[Key]]]:
    """Give each task one split, and as many of its table's keys as fit in memory."""
    for name, source in sources.items():
        own = [key for key in keys if key.table == name]
        for split in source.splits():
            size = max(1, VALUES_PER_TASK // split.rows)
            for group in (own[first : first + size] for first in range(0, len(own), size)):
                yield ColumnReader.of(source, [column for key in group for column in key.columns]), split, group


def _has_fractions(column: pa.Array) -> bool:
    if not pa.types.is_floating(column.type):
        return False
    numbers = values.to_plain(column)
    return bool(pc.any(pc.greater(numbers, pc.floor(numbers))).as_py())


def _tally(rows: pa.RecordBatch, key: Key) -> _Tally:
    return _Tally(*np.unique(key_hashes(rows, key.columns)[has_key(rows, key.columns)], return_counts=True))


def _merged(tallies: list[_Tally]) -> _Tally:
    hashes, positions = np.unique(np.concatenate([each.hashes for each in tallies]), return_inverse=True)
    return _Tally(hashes, np.bincount(positions, np.concatenate([each.rows for each in tallies])).astype(np.int64))


def _totals(tallies: dict[Key, _Tally], pairs: list[Pair]) -> Counter[Any]:
    """Count one bucket. A table without rows has no tally, and so its totals stay 0."""
    totals: Counter[Any] = Counter()
    for key, (hashes, rows) in tallies.items():
        totals[key, "rows"], totals[key, "distinct"] = int(rows.sum()), len(hashes)
        totals[key, "equal pairs"] = int((rows * (rows - 1.0)).sum() / 2)
    for pair in pairs:
        if pair.child in tallies and pair.parent in tallies:
            child = tallies[pair.child]
            found = np.isin(child.hashes, tallies[pair.parent].hashes, assume_unique=True)
            totals[pair, "rows"], totals[pair, "distinct"] = int(child.rows[found].sum()), int(found.sum())
    return totals

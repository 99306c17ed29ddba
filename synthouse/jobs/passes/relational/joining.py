"""Joins a child table with all of its parents in one shuffle. Only the hashes of the child's keys are shuffled."""

import math
import uuid
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import feather
from pyspark.sql import SparkSession

from synthouse.jobs.passes.relational.reading import ColumnReader, ParentReader, ParentTable
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.parquet.joined_columns import JoinedColumns
from synthouse.pipeline.spark.tasks import gather, map_reduce
from synthouse.synth.arrays import Ints
from synthouse.synth.privacy.policy import NO_PROTECTION, Policy
from synthouse.synth.relational.child_counts import JoinStats
from synthouse.synth.relational.join import Children, join
from synthouse.synth.relational.keys import present_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.storage.paths import StoragePath, open_input, open_output, scratch_folder

PARENTS_PER_BUCKET, CHILDREN_PER_BUCKET = 1_000_000, 2_000_000
MAX_BUCKETS = 256
POSITION = "[position]"  # of a child row in its split


@dataclass(frozen=True)
class _Joiner:
    """The join along one foreign key. Both sides are spread over buckets by the hash of the key."""

    link: Link
    read: ParentReader
    buckets: int
    dates: int
    policy: Policy

    def of_parents(self, split: Split) -> Iterator[pa.RecordBatch]:
        rows = pa.concat_batches(self.read(split))
        return map(rows.take, self._by_bucket(present_hashes(rows[self.read.key])[1]))

    def of_children(self, keys: pa.Array, positions: Ints, days: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        present, hashes = present_hashes(keys)
        positions, days = positions[present].astype(np.int32), days[present]
        return ((hashes[own], days[own], positions[own]) for own in self._by_bucket(hashes))

    def join(self, parts: list[Any], scratch: StoragePath | None) -> tuple[JoinStats, StoragePath | None]:
        """Join one bucket. Given `scratch`, write the joined columns there, a batch for each split of the child."""
        parents = pa.concat_batches(part for part in parts if isinstance(part, pa.RecordBatch))
        hashes, days, positions = zip(*(part for part in parts if isinstance(part, tuple)), strict=True)
        children = Children(np.concatenate(hashes), np.concatenate(days))
        stats, columns = join(self.link, parents, children, self.dates, self.policy)
        if scratch is None:
            return stats, None
        rows, path = pa.record_batch(columns | {POSITION: np.concatenate(positions)}), scratch / uuid.uuid4().hex
        with (
            open_output(path) as file,
            pa.ipc.new_file(file, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer,
        ):
            for own in positions:
                writer.write_batch(rows[: len(own)])
                rows = rows[len(own) :]
        return stats, path

    def _by_bucket(self, hashes: Ints) -> list[Ints]:
        buckets = (hashes % np.uint64(self.buckets)).astype(np.uint16)
        order = np.argsort(buckets, kind="stable")
        return np.split(order, np.searchsorted(buckets[order], np.arange(1, self.buckets)))


@dataclass(frozen=True)
class Join:
    spark: SparkSession
    child: Dataset
    links: Sequence[tuple[Link, ParentTable]]
    policy: Policy = NO_PROTECTION

    def stats(self) -> list[JoinStats]:
        """Count orphans and children for each link, without keeping the joined rows."""
        return [stats for stats, _ in self._shuffle(None)]

    def with_parent_columns(self, added: list[pa.Field], folder: StoragePath) -> tuple[list[JoinStats], Dataset]:
        """Return each link's statistics, and the child with these columns added. They are stored in `folder`."""
        folder.mkdir(parents=True, exist_ok=True)
        names, masked = [field.name for field in added], [link.reference.column for link, _ in self.links]
        with scratch_folder(folder) as scratch:
            stats, paths = zip(*self._shuffle(scratch), strict=True)

            def compact(numbered: tuple[int, int]) -> list[JoinedColumns]:
                columns: dict[str, pa.Array] = {}
                for buckets in paths:
                    columns |= _in_order(buckets, *numbered)
                path = folder / f"{uuid.uuid4().hex}.arrow"
                with open_output(path) as file:
                    feather.write_feather(pa.table(columns).select(names + masked), file)
                return [JoinedColumns(path=path, added=names, masked=masked)]

            joined_columns = gather(self.spark, list(enumerate(split.rows for split in self.child.splits())), compact)
        return list(stats), self.child.replace(fields=self.child.fields + added, joined=joined_columns)

    def _shuffle(self, scratch: StoragePath | None) -> list[tuple[JoinStats, list[StoragePath]]]:
        joiners = [self._joiner(link, parent) for link, parent in self.links]
        link_of_bucket = [index for index, joiner in enumerate(joiners) for _ in range(joiner.buckets)]
        keys = ColumnReader.of(self.child, [link.reference.column for link, _ in self.links])
        items: list[tuple[int | None, Split]] = [
            *((index, split) for index, (_, parent) in enumerate(self.links) for split in parent.splits()),
            *((None, split) for split in self.child.splits()),
        ]

        def spread(item: tuple[int | None, Split]) -> Iterator[Any]:
            index, split = item
            if index is not None:
                yield from [None] * link_of_bucket.index(index)
                yield from joiners[index].of_parents(split)
                return
            batches, positions, days = zip(
                *((rows.batch, rows.positions, rows.days) for rows in keys.read(split)), strict=True
            )
            whole = pa.concat_batches(batches)
            for joiner in joiners:
                yield from joiner.of_children(
                    whole[joiner.link.reference.column], np.concatenate(positions), np.concatenate(days)
                )

        joined = map_reduce(
            self.spark, items, spread, lambda key, parts: joiners[link_of_bucket[key]].join(list(parts), scratch)
        )
        of_links = [
            [each for owner, each in zip(link_of_bucket, joined, strict=True) if owner == index]
            for index in range(len(joiners))
        ]
        return [
            (reduce(JoinStats.merge, (found for found, _ in own)), [path for _, path in own if path])
            for own in of_links
        ]

    def _joiner(self, link: Link, parent: ParentTable) -> _Joiner:
        buckets = math.ceil(max(parent.rows / PARENTS_PER_BUCKET, self.child.rows / CHILDREN_PER_BUCKET))
        dates = self.child.look_back.dates if self.child.look_back and link.reference.is_daily else 1
        read = parent.reader(link.reference.key, link.attributes)
        return _Joiner(link, read, min(buckets, MAX_BUCKETS), dates, self.policy)


def _in_order(buckets: list[StoragePath], split: int, rows: int) -> Mapping[str, pa.Array]:
    """Put one link's joined columns in the order of a split. Rows without a key or outside the look-back get nulls."""
    batches = []
    for path in buckets:
        with open_input(path) as file:
            batches.append(pa.ipc.open_file(file).get_batch(split))
    found, positions = pa.concat_batches(batches), np.full(rows, -1)
    positions[found[POSITION].to_numpy()] = np.arange(len(found))
    ordered = found.take(pa.array(positions, mask=positions < 0))
    return dict(zip(ordered.schema.names, ordered.columns, strict=True))

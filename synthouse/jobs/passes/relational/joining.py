"""Joins a table with all its parents in one shuffle. Of the child only its keys' hashes travel."""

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

from synthouse.jobs.passes.relational.reading import Columns, Parent, ParentReader
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.parquet.joined_columns import JoinedColumns
from synthouse.pipeline.spark.session import gather, map_reduce
from synthouse.synth.arrays import Ints
from synthouse.synth.privacy.policy import NO_PROTECTION, Policy
from synthouse.synth.relational.child_counts import JoinStats
from synthouse.synth.relational.join import Children, join
from synthouse.synth.relational.keys import present_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.storage.paths import StoragePath, open_input, open_output, scratch_folder

PARENTS_A_BUCKET, CHILDREN_A_BUCKET = 1_000_000, 2_000_000
MOST_BUCKETS = 256
PLACE = "[place]"  # of a child in its split


@dataclass(frozen=True)
class _Joiner:
    """One link's share of the work."""

    link: Link
    read: ParentReader
    buckets: int
    dates: int
    policy: Policy

    def of_parents(self, split: Split) -> Iterator[pa.RecordBatch]:
        rows = pa.concat_batches(self.read(split))
        return map(rows.take, self._by_bucket(present_hashes(rows[self.read.key])[1]))

    def of_children(self, keys: pa.Array, places: Ints, days: Ints) -> Iterator[tuple[Ints, Ints, Ints]]:
        present, hashes = present_hashes(keys)
        places, days = places[present].astype(np.int32), days[present]
        return ((hashes[own], days[own], places[own]) for own in self._by_bucket(hashes))

    def join(self, parts: list[Any], scratch: StoragePath | None) -> tuple[JoinStats, StoragePath | None]:
        """The file has a batch for each split of the child."""
        parents = pa.concat_batches(part for part in parts if isinstance(part, pa.RecordBatch))
        hashes, days, places = zip(*(part for part in parts if isinstance(part, tuple)), strict=True)
        children = Children(np.concatenate(hashes), np.concatenate(days))
        matches, columns = join(self.link, parents, children, self.dates, self.policy)
        if scratch is None:
            return matches, None
        rows, path = pa.record_batch(columns | {PLACE: np.concatenate(places)}), scratch / uuid.uuid4().hex
        with (
            open_output(path) as file,
            pa.ipc.new_file(file, rows.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as writer,
        ):
            for own in places:
                writer.write_batch(rows[: len(own)])
                rows = rows[len(own) :]
        return matches, path

    def _by_bucket(self, hashes: Ints) -> list[Ints]:
        buckets = (hashes % np.uint64(self.buckets)).astype(np.uint16)
        order = np.argsort(buckets, kind="stable")
        return np.split(order, np.searchsorted(buckets[order], np.arange(1, self.buckets)))


@dataclass(frozen=True)
class Join:
    spark: SparkSession
    child: Dataset
    links: Sequence[tuple[Link, Parent]]
    policy: Policy = NO_PROTECTION

    def matches(self) -> list[JoinStats]:
        return [matches for matches, _ in self._shuffle(None)]

    def with_parent_columns(self, added: list[pa.Field], folder: StoragePath) -> tuple[list[JoinStats], Dataset]:
        """The child with these columns added, and with its orphans' keys as nulls."""
        folder.mkdir(parents=True, exist_ok=True)
        names, masked = [field.name for field in added], [link.reference.column for link, _ in self.links]
        with scratch_folder(folder) as scratch:
            matches, paths = zip(*self._shuffle(scratch), strict=True)

            def compact(numbered: tuple[int, int]) -> list[JoinedColumns]:
                columns: dict[str, pa.Array] = {}
                for buckets in paths:
                    columns |= _in_order(buckets, *numbered)
                path = folder / f"{uuid.uuid4().hex}.arrow"
                with open_output(path) as file:
                    feather.write_feather(pa.table(columns).select(names + masked), file)
                return [JoinedColumns(path=path, added=names, masked=masked)]

            sides = gather(self.spark, list(enumerate(split.rows for split in self.child.splits())), compact)
        return list(matches), self.child.replace(fields=self.child.fields + added, sides=sides)

    def _shuffle(self, scratch: StoragePath | None) -> list[tuple[JoinStats, list[StoragePath]]]:
        joiners = [self._joiner(link, parent) for link, parent in self.links]
        owners = [index for index, joiner in enumerate(joiners) for _ in range(joiner.buckets)]
        keys = Columns.of(self.child, [link.reference.column for link, _ in self.links])
        items: list[tuple[int | None, Split]] = [
            *((index, split) for index, (_, parent) in enumerate(self.links) for split in parent.splits()),
            *((None, split) for split in self.child.splits()),
        ]

        def spread(item: tuple[int | None, Split]) -> Iterator[Any]:
            index, split = item
            if index is not None:
                yield from [None] * owners.index(index)
                yield from joiners[index].of_parents(split)
                return
            batches, places, days = zip(
                *((rows.batch, rows.places, rows.days) for rows in keys.read(split)), strict=True
            )
            whole = pa.concat_batches(batches)
            for joiner in joiners:
                yield from joiner.of_children(
                    whole[joiner.link.reference.column], np.concatenate(places), np.concatenate(days)
                )

        joined = map_reduce(
            self.spark, items, spread, lambda key, parts: joiners[owners[key]].join(list(parts), scratch)
        )
        of_links = [
            [each for owner, each in zip(owners, joined, strict=True) if owner == index]
            for index in range(len(joiners))
        ]
        return [
            (reduce(JoinStats.merge, (found for found, _ in own)), [path for _, path in own if path])
            for own in of_links
        ]

    def _joiner(self, link: Link, parent: Parent) -> _Joiner:
        buckets = math.ceil(max(parent.rows / PARENTS_A_BUCKET, self.child.rows / CHILDREN_A_BUCKET))
        dates = self.child.look_back.dates if self.child.look_back and link.reference.is_daily else 1
        read = parent.reader(link.reference.key, link.attributes)
        return _Joiner(link, read, min(buckets, MOST_BUCKETS), dates, self.policy)


def _in_order(buckets: list[StoragePath], split: int, rows: int) -> Mapping[str, pa.Array]:
    """What one link found for one split. Rows without a key, or outside the look-back, get nulls."""
    batches = []
    for path in buckets:
        with open_input(path) as file:
            batches.append(pa.ipc.open_file(file).get_batch(split))
    found, places = pa.concat_batches(batches), np.full(rows, -1)
    places[found[PLACE].to_numpy()] = np.arange(len(found))
    ordered = found.take(pa.array(places, mask=places < 0))
    return dict(zip(ordered.schema.names, ordered.columns, strict=True))

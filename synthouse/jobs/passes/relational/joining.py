"""Joins a table with several others in one shuffle, and stores the result beside it as `JoinedColumns`.

Both sides of a join are spread over buckets by a hash, and a task combines the rows of each bucket. Of the table
itself, only what the join needs is shuffled, which is often just that hash.
"""

import math
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import feather

from synthouse.jobs.passes.relational.reading import ColumnReader, KeyedReader, OtherTable
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.parquet.joined_columns import JoinedColumns
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.relational.keys import HASH, hashed_keys
from synthouse.synth.rules.base import Columns
from synthouse.synth.storage.paths import StoragePath, open_input, open_output, scratch_folder

OTHER_ROWS_PER_BUCKET, OWN_ROWS_PER_BUCKET = 1_000_000, 2_000_000
MAX_BUCKETS = 4096
POSITION = "[position]"  # of a row in its split

Combine = Callable[[pa.RecordBatch, pa.RecordBatch], tuple[Any, Columns]]


@dataclass(frozen=True)
class Join:
    """One join of a table's rows with another table's."""

    columns: list[str]  # the table's columns that `keyed` reads
    # Gives what is shuffled, with a `HASH` that is null for rows that take no part.
    keyed: Callable[[RowBatch], Columns]
    other: OtherTable
    read: KeyedReader  # of the other table
    # Takes both sides of a bucket, and returns any small result, and columns with a value for each of the table's rows.
    combine: Combine
    max_buckets: int = MAX_BUCKETS

    @staticmethod
    def on(key: list[str], other: OtherTable, read: KeyedReader, combine: Combine) -> "Join":
        """Return a join that needs nothing of the table but the hash of a key."""
        return Join(key, lambda rows: {HASH: hashed_keys(rows.batch, key)}, other, read, combine)


class Joined(NamedTuple):
    results: list[list[Any]]  # for each join, what `combine` returned for each bucket
    dataset: Dataset


def run_joins(
    workers: Workers, table: Dataset, joins: Sequence[Join], folder: StoragePath, filled: Sequence[str] = ()
) -> Joined:
    """Run the joins, and return the table with their columns added. Those are stored in `folder`.

    A row that takes no part in a join gets nulls. A column that is named like one in the table's files is a mask for
    it, and `filled` is as in `JoinedColumns`.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with scratch_folder(folder) as scratch:
        buckets = _shuffle(workers, table, joins, scratch)
        earlier = table.joined[0] if table.joined else JoinedColumns(path=folder, added=[], masked=[])
        stored = set(table.arrow_schema.names) - set(earlier.added)
        new = {field.name: field for own in buckets for field in own[0].schema if field.name != POSITION}
        masked = list(dict.fromkeys([*earlier.masked, *(name for name in new if name in stored)]))
        added = list(dict.fromkeys([*earlier.added, *(name for name in new if name not in stored)]))
        paths, all_filled = [[each.path for each in own] for own in buckets], [*earlier.filled, *filled]

        def compact(numbered: tuple[int, Split]) -> list[JoinedColumns]:
            index, split = numbered
            kept = [name for name in added + masked if name not in new]
            columns = dict(zip(kept, split.joined.read(kept).columns, strict=True)) if split.joined and kept else {}
            for own in paths:
                columns |= _in_order(own, index, split.rows)
            path = folder / f"{uuid.uuid4().hex}.arrow"
            with open_output(path) as file:
                feather.write_feather(pa.table(columns), file)
            return [JoinedColumns(path=path, added=added, masked=masked, filled=all_filled)]

        joined = workers.gather(list(enumerate(table.splits())), compact) if new else table.joined
    fields = {field.name: field for field in table.fields} | {name: new[name] for name in added if name in new}
    results = [[each.result for each in own] for own in buckets]
    return Joined(results, table.replace(fields=list(fields.values()), joined=joined))


class _Bucket(NamedTuple):
    result: Any
    schema: pa.Schema
    path: StoragePath  # an Arrow file with the bucket's columns, in one record batch for each split of the table


class _OwnRows(NamedTuple):
    """Marks a part of a bucket as coming from the table itself."""

    batch: pa.RecordBatch


def _shuffle(workers: Workers, table: Dataset, joins: Sequence[Join], scratch: StoragePath) -> list[list[_Bucket]]:
    counts = [_bucket_count(table, join) for join in joins]
    join_of_bucket = [index for index, count in enumerate(counts) for _ in range(count)]
    own_columns = ColumnReader.of(table, [name for join in joins for name in join.columns])
    # The tasks get the functions alone, and not the other tables' lists of files.
    keyed, read, combine = zip(*((join.keyed, join.read, join.combine) for join in joins), strict=True)
    own_splits: Sequence[Split | None] = table.splits() or [None]
    items: list[tuple[int | None, Split | None]] = [
        *((index, split) for index, join in enumerate(joins) for split in join.other.splits()),
        *((None, split) for split in own_splits),
    ]

    def spread(item: tuple[int | None, Split | None]) -> Iterator[pa.RecordBatch | _OwnRows | None]:
        index, split = item
        if index is not None:
            yield from [None] * join_of_bucket.index(index)
            yield from _into_buckets(read[index].whole(split), counts[index])
            return
        rows = own_columns.whole(split)
        assert rows.positions is not None
        for key, count in zip(keyed, counts, strict=True):
            batch = pa.record_batch(key(rows) | {POSITION: rows.positions.astype(np.int32)})
            yield from map(_OwnRows, _into_buckets(batch.filter(batch[HASH].is_valid()), count))

    def join_bucket(bucket: int, arriving: Iterator[Any]) -> _Bucket:
        index, parts = join_of_bucket[bucket], list(arriving)
        own = [part.batch for part in parts if isinstance(part, _OwnRows)]
        other = [read[index].whole(None), *(part for part in parts if isinstance(part, pa.RecordBatch))]
        left = pa.concat_batches(own)
        result, columns = combine[index](left, pa.concat_batches(other))
        rows, path = pa.record_batch(columns | {POSITION: left[POSITION]}), scratch / uuid.uuid4().hex
        options = pa.ipc.IpcWriteOptions(compression="lz4")
        with open_output(path) as file, pa.ipc.new_file(file, rows.schema, options=options) as writer:
            for part in own:
                writer.write_batch(rows[: len(part)])
                rows = rows[len(part) :]
        return _Bucket(result, rows.schema, path)

    buckets = workers.map_reduce(items, spread, join_bucket)
    return [buckets[join_of_bucket.index(index) :][:count] for index, count in enumerate(counts)]


def _bucket_count(table: Dataset, join: Join) -> int:
    needed = math.ceil(max(join.other.rows / OTHER_ROWS_PER_BUCKET, table.rows / OWN_ROWS_PER_BUCKET))
    return max(1, min(needed, join.max_buckets))


def _into_buckets(rows: pa.RecordBatch, count: int) -> Iterator[pa.RecordBatch]:
    buckets = (rows[HASH].to_numpy() % np.uint64(count)).astype(np.uint16)
    order = np.argsort(buckets, kind="stable")
    return map(rows.take, np.split(order, np.searchsorted(buckets[order], np.arange(1, count))))


def _in_order(buckets: list[StoragePath], split: int, rows: int) -> Mapping[str, pa.Array]:
    """Put one join's columns in the order of a split. Rows without a part in the join get nulls."""
    batches = []
    for path in buckets:
        with open_input(path) as file:
            batches.append(pa.ipc.open_file(file).get_batch(split))
    found, positions = pa.concat_batches(batches), np.full(rows, -1)
    positions[found[POSITION].to_numpy()] = np.arange(len(found))
    ordered = found.drop_columns(POSITION).take(pa.array(positions, mask=positions < 0))
    return dict(zip(ordered.schema.names, ordered.columns, strict=True))

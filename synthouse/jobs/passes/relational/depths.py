"""Measures the depth of each row in a table that refers to itself, by pointer jumping.

Every row points to a row above it, and knows the distance. In each round it takes over the pointer of that row and adds
its distance, so a forest of depth d takes about log2(d) joins.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.jobs.passes.relational.joining import Join, run_joins
from synthouse.jobs.passes.relational.reading import OtherTable
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrow import values
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.relational.forest import MAX_DEPTH
from synthouse.synth.relational.keys import HASH, hashed_keys, key_hashes, positions_in
from synthouse.synth.relational.link import Link
from synthouse.synth.rules.base import Columns
from synthouse.synth.storage.paths import StoragePath

POINTER = "[pointer]"  # the hash of the key of a row above, or null once the root is reached


class Forest(NamedTuple):
    dataset: Dataset  # with each row's depth in the link's `cell_column`
    own_parents: int  # the rows that refer to themselves, which count as roots
    in_loops: int  # the rows that are in or under a loop, or deeper than MAX_DEPTH


def measure_forest(workers: Workers, table: Dataset, link: Link, folder: StoragePath) -> Forest:
    key, foreign_key, depth = link.reference.key, link.reference.columns, link.cell_column

    def spread(rows: RowBatch, pointers: pa.Array) -> Columns:
        """A row without a pointer goes to any bucket, to get its new columns like the others."""
        return {HASH: pc.coalesce(pointers, pa.array(rows.identities)), POINTER: pointers}

    def first_pointers(rows: RowBatch) -> Columns:
        pointers = hashed_keys(rows.batch, foreign_key)
        is_own_parent = ~values.nulls(pointers) & (key_hashes(rows.batch, foreign_key) == key_hashes(rows.batch, key))
        return spread(rows, values.with_nulls(pointers, is_own_parent)) | {depth: pa.array(is_own_parent)}

    def find_parents(rows: pa.RecordBatch, above: pa.RecordBatch) -> tuple[tuple[int, int], Columns]:
        is_root = values.nulls(positions_in(above, rows[POINTER]))
        columns = {POINTER: values.with_nulls(rows[POINTER], is_root), depth: pa.array((~is_root).astype(np.int64))}
        return (int((~is_root).sum()), rows[depth].true_count), columns

    def jump(is_last: bool) -> Join:
        def combine(rows: pa.RecordBatch, above: pa.RecordBatch) -> tuple[int, Columns]:
            reached = above.take(positions_in(above, rows[POINTER]))
            depths, is_open = pc.add(rows[depth], reached[depth].fill_null(0)), reached[POINTER].is_valid()
            if is_last:  # rows without a root become roots and children in equal numbers
                depths = pc.if_else(is_open, pa.array(np.arange(len(rows)) % 2), depths)
            return is_open.true_count, {POINTER: reached[POINTER], depth: depths}

        def keyed(rows: RowBatch) -> Columns:
            return spread(rows, rows.batch[POINTER]) | {depth: rows.batch[depth]}

        own = OtherTable([table])
        return Join([POINTER, depth], keyed, own, own.reader(key, [POINTER, depth]), combine)

    own = OtherTable([table])
    start = Join(key + foreign_key, first_pointers, own, own.reader(key), find_parents)
    [counts], table = run_joins(workers, table, [start], folder)
    (open_rows, own_parents), distance = np.sum(counts, axis=0).tolist(), 1
    while open_rows and distance < MAX_DEPTH:
        distance *= 2
        [counts], table = run_joins(workers, table, [jump(is_last=distance == MAX_DEPTH)], folder)
        open_rows = sum(counts)
    return Forest(table, own_parents, open_rows)

"""Samples parents together with their children, in one pass over both sides, and fits a link to each sample."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from synthouse.jobs.passes.relational.reading import ColumnReader, OtherTable
from synthouse.pipeline.parquet.dataset import Dataset, Split
from synthouse.pipeline.workers import Workers
from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow.scan import RowBatch
from synthouse.synth.relational.fitting import LinkContext, fit_link
from synthouse.synth.relational.keys import HASH, has_key, key_hashes
from synthouse.synth.relational.link import Link
from synthouse.synth.relational.reference import Reference
from synthouse.synth.relational.sample import ParentChildSample
from synthouse.synth.seeds import derive, uniform

MAX_PARENTS = 50_000
MAX_VALUES = 2_000_000  # in the sampled parents, and in their children
MAX_WHOLE_FAMILY = 10_000  # of a parent with more children than this in one batch, only some are sampled


class LinkToFit(NamedTuple):
    reference: Reference
    parent: OtherTable
    parent_columns: list[str]
    context: LinkContext


class _Children(NamedTuple):
    """What one batch of the child adds to a sample."""

    hashes: Ints  # of the sampled parents that have children in the batch
    counts: Ints  # how many each has
    rows: pa.RecordBatch  # some of those children
    days: Ints


def fit_links(workers: Workers, child: Dataset, own_columns: list[str], links: Sequence[LinkToFit]) -> list[Link]:
    """Fit these links. `own_columns` are the child's columns that may depend on its parents."""
    if not links:
        return []
    references, contexts = [each.reference for each in links], [each.context for each in links]
    keys = [name for each in references for name in (*each.columns, each.line) if name]
    columns = ColumnReader.of(child, keys + own_columns)
    readers = [each.parent.reader(each.reference.key, each.parent_columns) for each in links]
    shares = [min(MAX_PARENTS, MAX_VALUES / (len(each.parent_columns) + 1)) / each.parent.rows for each in links]
    child_share = MAX_VALUES / len(columns.flat) / child.rows
    items: list[tuple[int | None, Split]] = [
        *((index, split) for index, each in enumerate(links) for split in each.parent.splits()),
        *((None, split) for split in child.splits()),
    ]

    def children_of(rows: RowBatch, index: int, rng: np.random.Generator) -> _Children:
        assert rows.days is not None
        reference, share = references[index], min(shares[index], 1)
        hashes = key_hashes(rows.batch, reference.columns)
        counted = np.flatnonzero(has_key(rows.batch, reference.columns) & (_priorities(hashes) < share))
        distinct, where, counts = np.unique(hashes[counted], return_inverse=True, return_counts=True)
        # Some parents keep all their children, because an aggregate shows only then.
        is_whole = (_priorities(distinct) < child_share / 2) & (counts <= MAX_WHOLE_FAMILY)
        read = counted[is_whole[where] | (rng.random(len(counted)) < child_share / share)]
        names = dict.fromkeys(name for name in (*reference.columns, reference.line, *own_columns) if name)
        return _Children(distinct, counts, rows.batch.select(list(names)).take(read), rows.days[read])

    def draw(item: tuple[int | None, Split]) -> Iterator[Any]:
        index, split = item
        if index is not None:
            yield from [None] * index
            batches = readers[index].batches(split)
            yield pa.concat_batches(rows.filter(_priorities(rows[HASH].to_numpy()) < shares[index]) for rows in batches)
            return
        rng = np.random.default_rng(derive(split.parts[0][0].path, split.parts[0][1][0]))
        drawn = [[children_of(rows, each, rng) for each in range(len(references))] for rows in columns.read(split)]
        yield from map(list, zip(*drawn, strict=True))

    def fit(index: int, parts: Iterator[Any]) -> Link:
        found = list(parts)
        parents = pa.concat_batches(part for part in found if isinstance(part, pa.RecordBatch))
        hashes, counts, batches, days = zip(*(x for part in found if isinstance(part, list) for x in part), strict=True)
        counted, children = (np.concatenate(hashes), np.concatenate(counts)), pa.concat_batches(batches)
        sample = ParentChildSample.of(references[index], parents, counted, children, np.concatenate(days))
        return fit_link(references[index], sample, contexts[index])

    return workers.map_reduce(items, draw, fit)


def _priorities(hashes: Ints) -> Floats:
    """Sample by the hash of the key, so that a parent and its children are sampled together."""
    return uniform(hashes, derive("families"))

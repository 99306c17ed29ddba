"""The sample from which a link is fitted."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Ints
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.relational.keys import HASH, key_hashes
from synthouse.synth.relational.reference import Reference


@dataclass(frozen=True)
class ParentChildSample:
    """A bounded sample of parents, with the number of children that each has and some of those children."""

    parents: pa.RecordBatch
    subjects: Ints  # the hash of each parent's subject
    sizes: Ints  # each parent's number of children
    children: pa.RecordBatch
    parent_index: Ints  # for each child, the position of its parent
    days: Ints  # in a windowed table, each child's date in days since 1970

    @staticmethod
    def of(
        reference: Reference, parents: pa.RecordBatch, counted: tuple[Ints, Ints], children: pa.RecordBatch, days: Ints
    ) -> "ParentChildSample":
        """Match the sampled children to the sampled parents, and drop those without one. No key may be null.

        `counted` is a pair of arrays: hashes of foreign keys, and the number of children with each.
        """
        hashes, first = np.unique(parents[HASH].to_numpy(), return_index=True)
        keys, parents = pd.Index(hashes), parents.take(first)
        counted_hashes, counts = counted
        positions = keys.get_indexer(counted_hashes)
        sizes = np.bincount(positions[positions >= 0], counts[positions >= 0], len(keys)).astype(np.int64)
        parent_index = keys.get_indexer(key_hashes(children, reference.columns))
        found = parent_index >= 0
        return ParentChildSample(
            parents, parents[SUBJECT].to_numpy(), sizes, children.filter(found), parent_index[found], days[found]
        )

    def pairs(self, limit: int) -> tuple[pa.RecordBatch, pa.RecordBatch]:
        """Return up to `limit` children in random order, and the parent of each."""
        rows = np.random.default_rng(0).permutation(len(self.children))[:limit]
        return self.children.take(rows), self.parents.take(self.parent_index[rows])

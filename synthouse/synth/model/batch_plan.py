"""A batch, planned before any row is drawn: exact counts for the strata, and the chunks that make them."""

from functools import cached_property
from itertools import accumulate, pairwise

import numpy as np

from synthouse.synth.arrays import Ints
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive, permute
from synthouse.synth.storage.documents import Document

PACKED_ROWS = 250_000  # small partitions share a chunk up to this size


class BatchPlan(Document):
    """Rows are numbered through the batch, partition after partition."""

    seed: int
    day: int = 0  # the date's ordinal: batches of different days share no key, and a windowed model's times move to it
    first: int = 0  # in a table that only grows: the rows that earlier batches made
    stratum_ends: list[int]
    partition_edges: list[int]
    chunk_edges: list[int]

    @staticmethod
    def of(strata: Strata, rows: int, rows_per_file: int, seed: int, day: int = 0) -> "BatchPlan":
        # Rounding the running total keeps every stratum, and every partition, within one row of its share.
        source_rows = max(sum(strata.rows), 1)
        ends = [(passed * rows + source_rows // 2) // source_rows for passed in accumulate(strata.rows)]
        partitions = sorted({0, rows, *(ends[first - 1] for first in strata.partition_starts[1:])})
        chunks = [0]
        for start, stop in pairwise(partitions):
            if start > chunks[-1] and stop - chunks[-1] > min(PACKED_ROWS, rows_per_file):
                chunks.append(start)
            files = -(-(stop - start) // rows_per_file)
            if files > 1:
                chunks += [start + (stop - start) * file // files for file in range(1, files + 1)]
        chunks = sorted({*chunks, rows})
        return BatchPlan(seed=seed, day=day, stratum_ends=ends, partition_edges=partitions, chunk_edges=chunks)

    @property
    def rows(self) -> int:
        return self.stratum_ends[-1]

    @property
    def chunks(self) -> range:
        return range(len(self.chunk_edges) - 1)

    @cached_property
    def _edges(self) -> tuple[Ints, Ints]:
        return np.array(self.partition_edges), np.array(self.stratum_ends)

    def strata(self, start: int, stop: int) -> Ints:
        """The stratum of each of these rows. They are shuffled within a partition, so every file holds a fair mix."""
        edges, ends = self._edges
        rows = np.arange(start, stop)
        partition = np.searchsorted(edges, rows, side="right") - 1
        first = edges[partition]
        shuffled = first + permute(rows - first, edges[partition + 1] - first, derive(self.seed, "strata"))
        return np.searchsorted(ends, shuffled, side="right")

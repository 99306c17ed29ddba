"""Batches of a source's rows, and the interface of a pass over all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow.nesting import flatten
from synthouse.synth.seeds import derive


@dataclass(frozen=True)
class RowBatch:
    """Some rows of a source, with their positions in the file that they came from."""

    batch: pa.RecordBatch
    file: str = ""
    first: int = 0  # the position in the file at which the batch starts
    positions: Ints | None = None  # each row's position counted from `first`; None if no rows were left out
    days: Ints | None = None  # in a windowed table, each row's original date in days since 1970

    @property
    def identities(self) -> Ints:
        """A number for each row that is the same in every pass, however the source is split into tasks."""
        return (self.first + self._positions).astype(np.uint64) + np.uint64(derive(self.file))

    def filter(self, kept: Flags) -> "RowBatch":
        """Return the rows for which `kept` is true. They keep their identities."""
        days = None if self.days is None else self.days[kept]
        return replace(self, batch=self.batch.filter(kept), positions=self._positions[kept], days=days)

    @property
    def _positions(self) -> Ints:
        return np.arange(len(self.batch)) if self.positions is None else self.positions


class Scan(Protocol):
    """A map-reduce pass over a table, either in memory or as Spark tasks.

    It reads the flat columns in `schema` and calls `summarise` on each batch. `summarise` returns a list of partial
    results, each of which has a `merge` method. The results at the same index are merged across all batches, and the
    pass returns `finalise(index, merged)` for each index.
    """

    def __call__(
        self, schema: pa.Schema, summarise: Callable[[RowBatch], list[Any]], finalise: Callable[[int, Any], Any]
    ) -> list[Any]: ...


def scan_in_memory(rows: RowBatch) -> Scan:
    """Return a `Scan` over a table that is a single batch."""

    def scan(
        schema: pa.Schema, summarise: Callable[[RowBatch], list[Any]], finalise: Callable[[int, Any], Any]
    ) -> list[Any]:
        return [finalise(*part) for part in enumerate(summarise(replace(rows, batch=flatten(rows.batch, schema))))]

    return scan

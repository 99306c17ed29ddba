"""Batches of a source's rows, and the contract of a pass over all of them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.seeds import derive


@dataclass(frozen=True)
class RowBatch:
    """Some rows of a source, and where they stand in it."""

    batch: pa.RecordBatch
    file: str = ""
    first: int = 0
    places: Ints | None = None  # from the first, if rows between them were left out
    days: Ints | None = None  # in a window: each row's own date

    @property
    def identities(self) -> Ints:
        """A number for each row that is the same in every pass, however the source is split into tasks."""
        return (self.first + self._places).astype(np.uint64) + np.uint64(derive(self.file))

    def filter(self, kept: Flags) -> "RowBatch":
        days = None if self.days is None else self.days[kept]
        return replace(self, batch=self.batch.filter(kept), places=self._places[kept], days=days)

    @property
    def _places(self) -> Ints:
        return np.arange(len(self.batch)) if self.places is None else self.places


class Scan(Protocol):
    """One pass over some flat columns. Each batch gives a list of parts that merge, and each merged part is settled."""

    def __call__(
        self, schema: pa.Schema, tally: Callable[[RowBatch], list[Any]], settle: Callable[[int, Any], Any]
    ) -> list[Any]: ...

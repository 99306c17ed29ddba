"""Batches of a source's rows, and the interface of a pass over all of them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow.nesting import flatten
from synthouse.synth.seeds import derive

MIN_BATCH_BYTES = 2**23


@dataclass(frozen=True)
class RowBatch:
    """Some rows of a source, with their positions in the file that they came from."""

    batch: pa.RecordBatch
    file: str = ""
    first: int = 0  # the position in the file at which the batch starts
    positions: Ints | None = None  # each row's position counted from `first`; None if no rows were left out
    days: Ints | None = None  # in a windowed table, each row's original date in days since 1970
    # For rows from several files, their identities. `file`, `first` and `positions` then mean nothing.
    joined_identities: Ints | None = None

    @property
    def identities(self) -> Ints:
        """A number for each row that is the same in every pass, however the source is split into tasks."""
        if self.joined_identities is not None:
            return self.joined_identities.copy()
        return (self.first + self._positions).astype(np.uint64) + np.uint64(derive(self.file))

    def filter(self, kept: Flags) -> "RowBatch":
        """Return the rows for which `kept` is true. They keep their identities."""
        days, identities = (None if each is None else each[kept] for each in (self.days, self.joined_identities))
        return RowBatch(self.batch.filter(kept), self.file, self.first, self._positions[kept], days, identities)

    @property
    def _positions(self) -> Ints:
        return np.arange(len(self.batch)) if self.positions is None else self.positions


def coalesced(batches: Iterable[RowBatch]) -> Iterator[RowBatch]:
    """Join small batches, such as those of small files, because summarising a batch has a high fixed cost."""
    parts, size = list[RowBatch](), 0
    for rows in batches:
        parts.append(rows)
        if (size := size + rows.batch.get_total_buffer_size() + 8 * len(rows.batch)) >= MIN_BATCH_BYTES:
            yield from _joined(parts)
            parts, size = [], 0
    yield from _joined(parts)


def _joined(parts: list[RowBatch]) -> list[RowBatch]:
    if len(parts) < 2:
        return parts
    try:
        batch = pa.concat_batches([each.batch for each in parts])
    except pa.ArrowInvalid:  # the dictionaries of a column together have more values than its index can count
        return parts
    days, identities = [each.days for each in parts if each.days is not None], [each.identities for each in parts]
    return [RowBatch(batch, days=np.concatenate(days) if days else None, joined_identities=np.concatenate(identities))]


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

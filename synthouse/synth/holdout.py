"""The real rows that nothing is fitted on. Every stage tells them apart by the same hash."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from synthouse.synth import values
from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.holders import hash_values
from synthouse.synth.related.link import SUBJECT
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.settings import TableSettings

MAX_SHARE = 0.1


@dataclass(frozen=True)
class Rows:
    """Some rows of a source, and where they stand in it."""

    batch: pa.RecordBatch
    file: str = ""
    first: int = 0
    places: Ints | None = None  # from the first, if rows between them were left out
    days: Ints | None = None  # in a window: each row's own date

    @property
    def identities(self) -> Ints:
        places = np.arange(len(self.batch)) if self.places is None else self.places
        return (self.first + places).astype(np.uint64) + np.uint64(derive(self.file))


@dataclass(frozen=True)
class Holdout:
    limit: int
    share: float
    key: str | None

    @staticmethod
    def of(rows: int, settings: TableSettings) -> "Holdout":
        limit = min(int(rows * MAX_SHARE), settings.sample.holdout_rows)
        # A hash picks a random number of rows, so aim four standard deviations below the limit.
        expected = ((limit + 4) ** 0.5 - 2) ** 2
        return Holdout(limit, expected / rows, settings.privacy.subject or settings.key)

    def holds(self, rows: Rows) -> Flags:
        """Neither seed nor date enters, so a row that is held out today is not trained on tomorrow."""
        identities = rows.identities
        if self.key is not None:
            keys = values.to_plain(rows.batch[self.key])
            # A child has the hash of its root's key, so both are held out together.
            hashes = (
                keys.drop_null().to_numpy().view(np.uint64) if self.key == SUBJECT else hash_values(keys.drop_null())
            )
            identities[~values.nulls(keys)] = hashes
        return uniform(identities, derive("holdout")) < self.share

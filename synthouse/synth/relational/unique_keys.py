"""Keeps the rows of one chunk from repeating a key that has no made-up column to make it unique by construction."""

import numpy as np

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.relational.keys import has_key, key_hashes
from synthouse.synth.relational.spreading import is_first
from synthouse.synth.rules.base import Columns


class UniqueKeys:
    """Remembers the hashes of the keys that a chunk's rows have taken. It implements `rules.enforce.Claims`."""

    def __init__(self, keys: list[list[str]]) -> None:
        self._keys = keys
        self._taken: list[Ints] = [np.zeros(0, np.uint64) for _ in keys]  # each in ascending order

    def are_free(self, columns: Columns) -> Flags:
        """Return which rows have no key that is taken."""
        return np.logical_and.reduce(
            [
                np.searchsorted(taken, hashes) == np.searchsorted(taken, hashes, "right")
                for key, taken in zip(self._keys, self._taken, strict=True)
                for hashes in [key_hashes(columns, key)]
            ]
        )

    def claim(self, columns: Columns, rows: Ints) -> Ints:
        """Take the keys of these rows, and return the rows that repeat no key of an earlier one among them."""
        hashed = [(key_hashes(columns, key), has_key(columns, key)) for key in self._keys]
        for hashes, present in hashed:
            rows = rows[is_first(hashes[rows]) | ~present[rows]]
        for index, (hashes, present) in enumerate(hashed):
            # A stable sort merges the two ascending runs in linear time.
            self._taken[index] = np.sort(np.r_[self._taken[index], np.sort(hashes[rows[present[rows]]])], kind="stable")
        return rows

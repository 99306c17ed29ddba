"""Counts people instead of rows: whether enough different subjects hold a value, in bounded memory."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth import values
from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.seeds import mix
from synthouse.synth.settings import TableSettings

NULL_HASH = np.uint64(0x5BD1E995)


def hash_values(plain: pa.Array) -> Ints:
    """A 64-bit hash of each non-null value, the same in every process."""
    if pa.types.is_decimal(plain.type):
        plain = plain.cast(pa.string())
    return pd.util.hash_array(plain.to_numpy(zero_copy_only=False), categorize=False)


def hash_each(array: pa.Array) -> Ints:
    """The same for a column with nulls and repeats."""
    encoded = values.to_plain(array).dictionary_encode()
    return np.append(hash_values(encoded.dictionary), NULL_HASH)[encoded.indices.fill_null(-1).to_numpy()]


def hash_rows(arrays: list[pa.Array]) -> Ints:
    hashes: Ints = np.zeros(len(arrays[0]), np.uint64)
    for array in arrays:
        hashes = mix(hashes, 0) + hash_each(array)
    return hashes


@dataclass(frozen=True)
class Subjects:
    """Whose row each one is. Rows without a subject might all be one person's, so they count as one."""

    hashes: Ints
    enough: int

    @staticmethod
    def of(rows: pa.RecordBatch, settings: TableSettings) -> "Subjects | None":
        name = settings.privacy.subject
        return None if name is None else Subjects(hash_each(rows[name]), settings.min_count)

    def filter(self, kept: Flags) -> "Subjects":
        return Subjects(self.hashes[kept], self.enough)


@dataclass(frozen=True)
class Holders:
    """Sorted pairs of a key and a subject that holds it. Once a key has enough, no more are kept."""

    keys: Ints
    subjects: Subjects

    @staticmethod
    def if_counted(keys: Ints, subjects: Subjects | None) -> "Holders | None":
        return None if subjects is None else Holders.of(keys, subjects)

    @staticmethod
    def of(keys: Ints, subjects: Subjects) -> "Holders":
        """Half of a subject's hash is kept, so that a pair is one number, which sorts many times faster.

        Two subjects that it confuses count as one, which errs on the safe side.
        """
        (ranks, keys), enough = pd.factorize(keys, sort=True), subjects.enough
        pairs = np.sort(ranks << 32 | subjects.hashes.astype(np.uint32))
        pairs = pairs[np.diff(pairs, prepend=-1) > 0]
        pairs = np.r_[pairs[:enough], pairs[enough:][pairs[enough:] >> 32 != pairs[:-enough] >> 32]]
        return Holders(keys[pairs >> 32], Subjects(pairs.astype(np.uint32), enough))

    def merge(self, other: "Holders") -> "Holders":
        hashes = np.r_[self.subjects.hashes, other.subjects.hashes]
        return Holders.of(np.r_[self.keys, other.keys], Subjects(hashes, self.subjects.enough))

    def rekeyed(self, keys: Ints) -> "Holders":
        """With a new key for each pair."""
        return Holders.of(keys, self.subjects)

    def only(self, keys: Ints) -> "Holders":
        kept = pd.Index(self.keys).isin(keys)
        return Holders(self.keys[kept], self.subjects.filter(kept))

    def suffice_for(self, keys: Ints) -> Flags:
        first, stop = self._spans(keys)
        return stop - first >= self.subjects.enough

    def table(self, keys: Ints) -> Ints:
        """[keys, enough]: each key's subjects, with the last repeated where there are too few."""
        first, stop = self._spans(keys)
        return self.subjects.hashes[np.minimum(first[:, None] + np.arange(self.subjects.enough), stop[:, None] - 1)]

    def _spans(self, keys: Ints) -> tuple[Ints, Ints]:
        return np.searchsorted(self.keys, keys), np.searchsorted(self.keys, keys, side="right")

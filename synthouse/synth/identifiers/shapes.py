"""Generates distinct identifiers that have the same format as the source's.

A *shape* is that format, such as "seven digits" or `ORD-00001234`. It numbers all identifiers that have the format. A
batch takes its identifiers from one `KeyRange` of those numbers. An *entity* is whatever gets one identifier: a row, or
a group of rows that share a value. Entities are numbered from 0.
"""

from collections.abc import Iterator
from itertools import count, product
from string import digits as DIGITS
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow.nesting import as_binary
from synthouse.synth.seeds import derive, mix, permute
from synthouse.synth.storage.documents import Record

MAX_RANGE_SIZE = 2**62
MAX_DAYS = 2**15  # the most consecutive days whose batches are kept from sharing a value
WINDOW_KEY_DAYS = 2**12  # the dates of a windowed table share no key within this many days, which is eleven years


class KeyRange(NamedTuple):
    """The numbers in range(start, stop), from which identifiers are taken."""

    start: int
    stop: int
    extra_digits: int = 0  # how many digits a text identifier gets in addition to its shape

    def distinct_days(self, entity_count: int) -> int:
        """Return for how many consecutive days batches of `entity_count` entities can avoid sharing a number.

        The result is a power of two, so that it seldom changes with the batch size. It is 0 if not even one batch fits.
        """
        numbers_per_entity = min(self.stop - self.start, MAX_RANGE_SIZE) // max(entity_count, 1)
        return min(MAX_DAYS, (1 << numbers_per_entity.bit_length()) >> 1)

    def numbers_for(self, entities: Ints, block_size: int, day: int, seed: int) -> Ints:
        """Return each entity's number in this range, for the batch of `day`.

        The range is cut into blocks. A seeded permutation gives each entity a block, and the day selects one number in
        the block. So batches share no number for `block_size` consecutive days.
        """
        blocks = permute(entities, min(self.stop - self.start, MAX_RANGE_SIZE) // block_size, seed).astype(np.uint64)
        first_offsets = mix(blocks + np.uint64(self.start // block_size), 0)
        offsets = (first_offsets + np.uint64(day % block_size)) % np.uint64(block_size)
        return np.uint64(self.start) + blocks * np.uint64(block_size) + offsets


class Shape(Record):
    """The format of a column's identifiers, and the parts of it that real identifiers do not use.

    A numeric identifier is its own number. A text identifier is its number written with one alphabet for each position.
    """

    low: int  # the numbers in range(low, high) have this shape
    above_real: int  # the numbers from here on lie above every real identifier
    high: int
    limit: int | None = None  # the largest number that a numeric column's type holds; None for text
    counts_from: int | None = None  # the first number of a simple row counter, which keeps its range
    alphabets: list[str] | None = None  # for each byte of a text identifier, its possible values as Latin-1 characters
    extra_digits_at: int = 0  # the position at which a text identifier gets extra digits if the shape is too small
    unused: tuple[int, int] | None = None  # the widest gap in the shape that holds no real identifier, as (start, stop)
    padded_below: int | None = None  # if the real identifiers begin with a zero, the numbers below this one do too
    is_code: bool = False  # they name things and not people, so their look matters more than avoiding real ones

    @property
    def is_numeric(self) -> bool:
        return self.limit is not None

    def key_range(self, entity_count: int) -> KeyRange | None:
        """Return the key range for a batch of `entity_count` entities, or None if the column's type is too narrow.

        Uniqueness matters most, then keeping the shape, and then avoiding real identifiers. The ranges that avoid real
        identifiers are tried first, and then all ranges. In both rounds a range with room for two batches wins over
        one with room for one, so that today's keys differ from yesterday's.
        """
        if self.counts_from is not None and self.limit and self.counts_from + entity_count <= self.limit:
            return KeyRange(self.counts_from, self.counts_from + entity_count)
        preferences = [self._ranges_without_real_ids, list(self._ranges())]
        if self.is_code:
            preferences.insert(1, [KeyRange(self.low, self.high)])
        if self.padded_below:
            starts = [self.above_real, self.low] if self.is_code else [self.above_real]
            preferences[:0] = [[KeyRange(min(start, self.padded_below), self.padded_below)] for start in starts]
        for ranges, days in product(preferences, [2, 1]):
            if found := next((each for each in ranges if each.distinct_days(entity_count) >= days), None):
                return found
        return None

    def windowed_key_range(self, entity_count: int) -> KeyRange | None:
        """Return a windowed table's key range, or None if none fits.

        It has a block of `WINDOW_KEY_DAYS` numbers for each entity. The blocks begin at multiples of their size, so a
        number determines its day whichever range it was taken from.
        """
        ranges = [*self._ranges_without_real_ids, *self._ranges()]
        aligned = (each._replace(start=each.start + -each.start % WINDOW_KEY_DAYS) for each in ranges)
        return next((each for each in aligned if each.stop - each.start >= entity_count * WINDOW_KEY_DAYS), None)

    def append_only_keys(self, entities: Ints, seed: int) -> pa.Array:
        """Return the identifiers of entities in an append-only table, whose final number of rows is unknown.

        The entities fill one key range after another, so an identifier depends only on the entity and the seed.
        """
        if self.counts_from is not None:
            return pa.array(entities + self.counts_from)
        above, whole, *wider = self._ranges()
        if self.is_numeric:
            # The last range is every positive number. Only those below the shape are not in an earlier range.
            wider[-1] = KeyRange(1, min(whole.start, above.start))
        parts, positions = [], []
        passed = 0  # how many entities the earlier ranges hold
        for key_range in above, KeyRange(whole.start, above.start), *wider:
            size = min(max(key_range.stop - key_range.start, 0), MAX_RANGE_SIZE - passed)
            positions.append(np.flatnonzero((entities >= passed) & (entities < passed + size)))
            numbers = permute(entities[positions[-1]] - passed, size, seed).astype(np.uint64)
            if len(numbers):
                parts.append(self.format(np.uint64(key_range.start) + numbers, key_range))
            passed += size
        return pa.concat_arrays(parts).take(np.argsort(np.concatenate(positions)))

    def format(self, numbers: Ints, key_range: KeyRange) -> pa.Array:
        """Format numbers from `key_range` as identifiers. A numeric shape returns the numbers themselves."""
        if self.alphabets is None:
            return pa.array(numbers)
        alphabets = self.alphabets.copy()
        if key_range.extra_digits:
            alphabets[self.extra_digits_at : self.extra_digits_at] = [
                DIGITS[1:],
                *[DIGITS] * (key_range.extra_digits - 1),
            ]
        letters = np.empty((len(numbers), len(alphabets)), np.uint8)
        rest = numbers
        capacity = 1  # how many numbers the positions that are already filled can tell apart
        for position, alphabet in reversed(list(enumerate(alphabets))):
            if len(alphabet) == 1:
                letters[:, position] = ord(alphabet)
                continue
            if capacity >= MAX_RANGE_SIZE:  # the whole number is written, so hashes of it fill the other positions
                rest = mix(numbers, derive(position))
            rest, chosen = np.divmod(rest, np.uint64(len(alphabet)))
            letters[:, position] = np.frombuffer(alphabet.encode(), np.uint8)[chosen]
            capacity *= len(alphabet)
        return as_binary(letters).cast(pa.large_binary()).cast(pa.large_string())

    @property
    def _ranges_without_real_ids(self) -> list[KeyRange]:
        return [next(self._ranges()), *([KeyRange(*self.unused)] if self.unused else [])]

    def _ranges(self) -> Iterator[KeyRange]:
        """Yield the key ranges in order of preference.

        First come the numbers above all real identifiers, then the whole shape, then ever longer identifiers, and for a
        numeric type finally all of its positive numbers.
        """
        yield KeyRange(min(self.above_real, self.high), self.high)
        yield KeyRange(self.low, self.high)
        for extra_digits in count(1):
            start = self.high * 10 ** (extra_digits - 1)
            if start > (self.limit or MAX_RANGE_SIZE):
                break
            if self.limit is None:
                yield KeyRange(0, 9 * start, extra_digits)
            else:
                yield KeyRange(start, min(10 * start, self.limit + 1))
        if self.limit is not None:
            yield KeyRange(1, self.limit + 1)


class Prefix(NamedTuple):
    """One of several texts that a column's identifiers begin with, such as `INV-` and `CR-`."""

    text: str
    share: float  # of the rows
    shape: Shape  # of what follows the prefix

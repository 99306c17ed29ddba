"""The shape of an identifier: the numbers that fit it, and how each is spelled."""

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

WIDEST_ROOM = 2**62
MOST_DAYS = 2**15
DATED_DAYS = 2**12  # eleven years, within which the dates of a windowed table share no key


class KeyRange(NamedTuple):
    start: int
    stop: int
    extra: int = 0  # digits that text needs beyond its shape

    def days(self, entities: int) -> int:
        """For how many days in a row batches of this size share no value. A power of two, so that it seldom changes."""
        return min(MOST_DAYS, (1 << (min(self.stop - self.start, WIDEST_ROOM) // max(entities, 1)).bit_length()) >> 1)

    def place(self, entities: Ints, days: int, day: int, seed: int) -> Ints:
        """An entity takes a block of numbers by a keyed permutation, and the day takes one number of the block."""
        blocks = permute(entities, min(self.stop - self.start, WIDEST_ROOM) // days, seed).astype(np.uint64)
        turns = (mix(blocks + np.uint64(self.start // days), 0) + np.uint64(day % days)) % np.uint64(days)
        return np.uint64(self.start) + blocks * np.uint64(days) + turns


class Shape(Record):
    low: int
    free: int  # from here on, numbers lie above every real one
    high: int
    limit: int | None = None  # of a numeric type
    counts_from: int | None = None  # of a plain row counter, which keeps its range
    alphabets: list[str] | None = None  # of text: for each byte, its choices in Latin-1
    grows_at: int = 0  # where text takes more digits
    unused: tuple[int, int] | None = None  # the widest other stretch of the shape that has no real number

    def room(self, entities: int) -> KeyRange | None:
        """The numbers for one batch. Uniqueness comes before shape, and shape before avoiding real values.

        Of the rooms that avoid them, and then of all, one that serves two days in a row is preferred.
        """
        if self.counts_from is not None and self.limit and self.counts_from + entities <= self.limit:
            return KeyRange(self.counts_from, self.counts_from + entities)
        for rooms, days in product([self._without_real, list(self._rooms())], [2, 1]):
            if room := next((room for room in rooms if room.days(entities) >= days), None):
                return room
        return None

    def dated_room(self, entities: int) -> KeyRange | None:
        """Its blocks begin at multiples of their size, so a number tells its day whichever room it was taken from."""
        rooms = [*self._without_real, *self._rooms()]
        aligned = (room._replace(start=room.start + -room.start % DATED_DAYS) for room in rooms)
        return next((room for room in aligned if room.stop - room.start >= entities * DATED_DAYS), None)

    def lasting(self, entities: Ints, seed: int) -> pa.Array:
        """The values of entities whose number has no known end. They fill one room after another."""
        if self.counts_from is not None:
            return pa.array(entities + self.counts_from)
        above, whole, *wider = self._rooms()
        if self.limit:
            wider[-1] = KeyRange(1, min(whole.start, above.start))
        parts, places, passed = [], [], 0
        for room in above, KeyRange(whole.start, above.start), *wider:
            size = min(max(room.stop - room.start, 0), WIDEST_ROOM - passed)
            places.append(np.flatnonzero((entities >= passed) & (entities < passed + size)))
            numbers = permute(entities[places[-1]] - passed, size, seed).astype(np.uint64)
            parts += [self.spell(np.uint64(room.start) + numbers, room)] if len(numbers) else []
            passed += size
        return pa.concat_arrays(parts).take(np.argsort(np.concatenate(places)))

    def spell(self, numbers: Ints, room: KeyRange) -> pa.Array:
        if self.alphabets is None:
            return pa.array(numbers)
        alphabets = self.alphabets.copy()
        if room.extra:
            alphabets[self.grows_at : self.grows_at] = [DIGITS[1:], *[DIGITS] * (room.extra - 1)]
        letters, rest, spent = np.empty((len(numbers), len(alphabets)), np.uint8), numbers, 1
        for place, alphabet in reversed(list(enumerate(alphabets))):
            if len(alphabet) == 1:
                letters[:, place] = ord(alphabet)
                continue
            if spent >= WIDEST_ROOM:  # the number is spelled out; a hash of it fills the rest
                rest = mix(numbers, derive(place))
            rest, chosen = np.divmod(rest, np.uint64(len(alphabet)))
            letters[:, place] = np.frombuffer(alphabet.encode(), np.uint8)[chosen]
            spent *= len(alphabet)
        return as_binary(letters).cast(pa.large_binary()).cast(pa.large_string())

    @property
    def _without_real(self) -> list[KeyRange]:
        return [next(self._rooms()), *([KeyRange(*self.unused)] if self.unused else [])]

    def _rooms(self) -> Iterator[KeyRange]:
        yield KeyRange(min(self.free, self.high), self.high)
        yield KeyRange(self.low, self.high)
        for extra in count(1):
            start = self.high * 10 ** (extra - 1)
            if start > (self.limit or WIDEST_ROOM):
                break
            yield (
                KeyRange(0, 9 * start, extra)
                if self.limit is None
                else KeyRange(start, min(10 * start, self.limit + 1))
            )
        if self.limit:
            yield KeyRange(1, self.limit + 1)

"""The shape of an identifier: the numbers that fit it, and how each is spelled."""

import math
import re
import string
from collections import Counter
from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth import values
from synthouse.synth.arrays import Ints
from synthouse.synth.nesting import as_binary
from synthouse.synth.seeds import derive, mix, permute
from synthouse.synth.stored import Record
from synthouse.synth.summaries import ColumnSummary

WIDEST_ROOM = 2**62
MOST_DAYS = 2**15
DATED_DAYS = 2**12  # eleven years, within which the dates of a windowed table share no key
LONGEST = 256  # bytes
FEWEST_FOR_LETTERS = 5  # this many different values must share a letter before it is kept...
FEWEST_FOR_OTHERS = 20  # ...and this many a digit, or a character beyond ASCII
DIGITS, UPPER, LOWER = string.digits, string.ascii_uppercase, string.ascii_lowercase
HEX = DIGITS + LOWER[:6]
ALPHABETS = DIGITS, UPPER, LOWER, HEX, DIGITS + UPPER[:6], DIGITS + UPPER, DIGITS + LOWER, DIGITS + UPPER + LOWER
CLASSES = str.maketrans(ALPHABETS[-1], "0" * 10 + "A" * 26 + "a" * 26)
USUAL, NEARLY_ALL = 0.3, 0.95
UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
UUID_ALPHABETS = [{"x": HEX, "y": "89ab"}.get(char, char) for char in "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx"]


class Room(NamedTuple):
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

    @staticmethod
    def fit(type: pa.DataType, summary: ColumnSummary, min_count: int) -> "Shape":
        limit = values.largest_whole(type)
        return _text_shape(summary, min_count) if limit is None else _number_shape(summary, min(limit, 2**64 - 2))

    def room(self, entities: int) -> Room | None:
        """The first that serves two days. Uniqueness comes before shape, and shape before avoiding real values."""
        if self.counts_from is not None and self.limit and self.counts_from + entities <= self.limit:
            return Room(self.counts_from, self.counts_from + entities)
        for days in 2, 1:
            if room := next((room for room in self._rooms() if room.days(entities) >= days), None):
                return room
        return None

    def dated_room(self, entities: int) -> Room | None:
        """Its blocks begin at multiples of their size, so a number tells its day whichever room it was taken from."""
        aligned = (room._replace(start=room.start + -room.start % DATED_DAYS) for room in self._rooms())
        return next((room for room in aligned if room.stop - room.start >= entities * DATED_DAYS), None)

    def lasting(self, entities: Ints, seed: int) -> pa.Array:
        """The values of entities whose number has no known end. They fill one room after another."""
        if self.counts_from is not None:
            return pa.array(entities + self.counts_from)
        above, whole, *wider = self._rooms()
        if self.limit:
            wider[-1] = Room(1, min(whole.start, above.start))
        parts, places, passed = [], [], 0
        for room in above, Room(whole.start, above.start), *wider:
            size = min(max(room.stop - room.start, 0), WIDEST_ROOM - passed)
            places.append(np.flatnonzero((entities >= passed) & (entities < passed + size)))
            numbers = permute(entities[places[-1]] - passed, size, seed).astype(np.uint64)
            parts += [self.spell(np.uint64(room.start) + numbers, room)] if len(numbers) else []
            passed += size
        return pa.concat_arrays(parts).take(np.argsort(np.concatenate(places)))

    def spell(self, numbers: Ints, room: Room) -> pa.Array:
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

    def _rooms(self) -> Iterator[Room]:
        yield Room(min(self.free, self.high), self.high)
        yield Room(self.low, self.high)
        for extra in count(1):
            start = self.high * 10 ** (extra - 1)
            if start > (self.limit or WIDEST_ROOM):
                break
            yield Room(0, 9 * start, extra) if self.limit is None else Room(start, min(10 * start, self.limit + 1))
        if self.limit:
            yield Room(1, self.limit + 1)


def _round_above(number: int) -> int:
    unit = 10 ** (len(str(number)) - 1)
    return (number // unit + 1) * unit


def _number_shape(summary: ColumnSummary, limit: int) -> Shape:
    assert summary.histogram is not None
    numbers = np.abs(values.to_numbers(summary.examples.values))
    numbers = np.sort(np.r_[numbers[np.isfinite(numbers)], [1] * (not np.isfinite(numbers).any())])
    least, typical = (int(numbers[len(numbers) * percent // 100]) for percent in (5, 95))
    # A far outlier is a placeholder such as 999999999, or one person's own.
    highest = float(summary.histogram.high)  # unlike NumPy's, it compares with an integer of any size
    largest = min(max(typical, int(highest)) if abs(highest) < 10 * typical else typical, limit)
    digits, free = len(str(largest)), _round_above(largest)
    low = 10 ** (digits - 1) if len(str(least)) == digits else min(free, 10**digits, limit + 1)
    return Shape(low=low, free=free, high=min(10**digits, limit + 1), limit=limit)


def _text_shape(summary: ColumnSummary, min_count: int) -> Shape:
    """That of the commonest layout of letters, digits and punctuation."""
    texts = summary.examples.values
    if len(texts) and pc.all(pc.match_substring_regex(texts, UUID)).as_py():
        return Shape(low=0, free=0, high=WIDEST_ROOM, alphabets=UUID_ALPHABETS)
    texts = texts.filter(
        pc.and_(pc.match_substring_regex(texts, "[0-9A-Za-z]"), pc.less(pc.binary_length(texts), LONGEST))
    )
    layout, shared = commonest_layout(texts)
    if not shared or not (layout.isascii() or shared >= max(FEWEST_FOR_OTHERS, min_count)):
        return Shape(low=0, free=0, high=10**8, alphabets=[DIGITS] * 8)
    alike = _typical(
        [text.encode().decode("latin-1") for text in texts.filter(pc.equal(_layouts(texts), layout)).to_pylist()]
    )
    alphabets, grows_at = _alphabets(alike, min_count)
    high = min(math.prod(map(len, alphabets)), WIDEST_ROOM)
    known = summary.frequent.values
    largest = pc.max(known.filter(pc.equal(_layouts(known), layout))).as_py() or ""
    free = _round_above(_number_of(max(largest.encode().decode("latin-1"), *alike), alphabets))
    return Shape(low=0, free=min(free, high), high=high, alphabets=alphabets, grows_at=grows_at)


def _layouts(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, "[0-9A-Za-z]", "x")


def commonest_layout(texts: pa.Array) -> tuple[str, int]:
    """With `x` for each letter and digit, and how many of the texts have it."""
    layouts, counts = pc.value_counts(_layouts(texts)).flatten()
    return (layouts[int(np.argmax(counts))].as_py(), pc.max(counts).as_py()) if len(texts) else ("", 0)


def _typical(texts: list[str]) -> list[str]:
    """Without the exceptions that would turn `N123AB` into any six characters."""
    classes = [text.translate(CLASSES) for text in texts]
    commonest, shared = Counter(classes).most_common(1)[0]
    if shared >= max(USUAL * len(texts), FEWEST_FOR_OTHERS):
        texts = [text for text, each in zip(texts, classes, strict=True) if each == commonest]
    for place in range(len(commonest)):
        char, shared = Counter(text[place] for text in texts).most_common(1)[0]
        if shared >= NEARLY_ALL * len(texts) and char not in DIGITS:
            texts = [text for text in texts if text[place] == char]
    return texts


def _alphabets(texts: list[str], min_count: int) -> tuple[list[str], int]:
    """Each place's characters, and the place at which the counter begins."""
    seen = [set(chars) for chars in zip(*texts, strict=True)]
    varying = [place for place, chars in enumerate(seen) if len(chars) > 1]
    runs = list(re.finditer("[0-9A-Za-z]+", texts[0]))
    counter = range(*next((run for run in reversed(runs) if varying and run.start() <= varying[-1]), runs[-1]).span())
    alphabets = []
    for place, chars in enumerate(seen):
        char = min(chars)
        fewest = FEWEST_FOR_OTHERS if char in DIGITS else FEWEST_FOR_LETTERS
        is_shared = (
            len(chars) == 1 and len(texts) >= max(fewest, min_count) and not (char in DIGITS and place in counter)
        )
        if is_shared or char not in ALPHABETS[-1]:
            alphabets.append(char)
        elif chars <= set(DIGITS[1:]) and (place == 0 or not seen[place - 1] & set(DIGITS)) and len(texts) >= fewest:
            alphabets.append(DIGITS[1:])  # a number without leading zeros
        else:
            alphabets.append(next(alphabet for alphabet in ALPHABETS if chars <= set(alphabet)))
    return alphabets, next((place for place in counter if len(alphabets[place]) > 1), counter.stop)


def _number_of(text: str, alphabets: list[str]) -> int:
    number = 0
    for char, alphabet in zip(text, alphabets, strict=True):
        number = number * len(alphabet) + (alphabet.index(char) if char in alphabet else len(alphabet) - 1)
    return number

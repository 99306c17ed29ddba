"""Learns the shape of an identifier. A character is kept only if enough subjects' identifiers share it."""

import math
import re
import string
from bisect import bisect_left
from collections import Counter
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.identifiers.check_digits import SCHEMES
from synthouse.synth.identifiers.shapes import WIDEST_ROOM, KeyRange, Shape
from synthouse.synth.summaries.column_summary import ColumnSummary

ENOUGH_EXAMPLES = 500
SLICES = 90  # of a shape's numbers. Only which of them have no real number is learned.
LONGEST = 256  # bytes
FEWEST_FOR_LETTERS = 5  # this many different values must share a letter before it is kept...
FEWEST_FOR_OTHERS = 20  # ...and this many a digit, or a character beyond ASCII
DIGITS, UPPER, LOWER = string.digits, string.ascii_uppercase, string.ascii_lowercase
HEX = DIGITS + LOWER[:6]
ALPHABETS = DIGITS, UPPER, LOWER, HEX, DIGITS + UPPER[:6], DIGITS + UPPER, DIGITS + LOWER, DIGITS + UPPER + LOWER
CLASSES = str.maketrans(ALPHABETS[-1], "0" * 10 + "A" * 26 + "a" * 26)
ANY_DIGITS = Shape(low=0, free=0, high=10**8, alphabets=[DIGITS] * 8)
USUAL, NEARLY_ALL = 0.3, 0.95
UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
UUID_ALPHABETS = [{"x": HEX, "y": "89ab"}.get(char, char) for char in "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx"]


def fit_shape(type: pa.DataType, summary: ColumnSummary, min_count: int, scheme: str | None = None) -> Shape:
    """With a scheme of check digits it is the shape of text, in which the places of those digits are zeros."""
    limit = values.largest_whole(type)
    if limit is None or scheme:
        return _text_shape(summary, min_count, scheme)
    return _number_shape(summary, min(limit, 2**64 - 2))


def _round_above(number: int) -> int:
    unit = 10 ** (len(str(number)) - 1)
    return (number // unit + 1) * unit


def _edges(low: int, high: int) -> list[int]:
    return sorted({low + (high - low) * step // SLICES for step in range(SLICES + 1)})


def _widest_unused(edges: list[int], is_used: Flags) -> tuple[int, int] | None:
    runs = [list(run) for used, run in groupby(range(len(edges) - 1), is_used.__getitem__) if not used]
    widest = max(runs, key=len, default=None)
    return (edges[widest[0]], edges[widest[-1] + 1]) if widest else None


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
    high = min(10**digits, limit + 1)
    edges, (lows, highs) = _edges(low, high), summary.histogram.cell_bounds()
    bounds = np.array(edges, float)
    is_used = np.searchsorted(lows, bounds[1:]) > np.searchsorted(highs, bounds[:-1])
    return Shape(low=low, free=free, high=high, limit=limit, unused=_widest_unused(edges, is_used))


def _text_shape(summary: ColumnSummary, min_count: int, scheme: str | None) -> Shape:
    """That of the commonest layout of letters, digits and punctuation."""
    texts, owners = as_text(summary.examples.values), summary.examples.owners
    if len(texts) and pc.all(pc.match_substring_regex(texts, UUID)).as_py():
        return Shape(low=0, free=0, high=WIDEST_ROOM, alphabets=UUID_ALPHABETS)
    is_usable = pc.and_(pc.match_substring_regex(texts, "[0-9A-Za-z]"), pc.less(pc.binary_length(texts), LONGEST))
    places = np.flatnonzero(is_usable)
    if owners and len(places):  # as many values of each subject, so that the shape is not that of one who has many
        subjects = pd.Series(owners.hashes[0, places])
        places = places[subjects.groupby(subjects).cumcount() < ENOUGH_EXAMPLES / subjects.nunique()]
    layout, shared = commonest_layout(texts.take(places))
    if not shared or not (layout.isascii() or shared >= max(FEWEST_FOR_OTHERS, min_count)):
        return ANY_DIGITS
    places = places[pc.equal(_layouts(texts.take(places)), layout).to_numpy(zero_copy_only=False)]
    as_bytes = np.array([text.encode().decode("latin-1") for text in texts.take(places).to_pylist()], object)
    typical = _typical(as_bytes, SCHEMES[scheme].fixed_start if scheme else 0)
    alike, witnesses = as_bytes[typical].tolist(), owners[places[typical]].count if owners else len(typical)
    if not (layout.isascii() or witnesses >= min_count):
        return ANY_DIGITS
    alphabets, grows_at = _alphabets(alike, witnesses >= min_count)
    if scheme:  # it keeps a country's code, however few have it
        alphabets = SCHEMES[scheme].with_blanks(alphabets, alike[0])
    high = min(math.prod(map(len, alphabets)), WIDEST_ROOM)
    known = as_text(summary.frequent.values)
    known = known.filter(pc.equal(_layouts(known), layout))
    largest = (pc.max(known).as_py() or "").encode().decode("latin-1")
    free = _round_above(_number_of(max(largest, *alike), alphabets))
    shape = Shape(low=0, free=min(free, high), high=high, alphabets=alphabets, grows_at=grows_at)
    return shape if high == WIDEST_ROOM else _with_unused(shape, pa.concat_arrays([known, texts.take(places)]))


def _with_unused(shape: Shape, real: pa.Array) -> Shape:
    """Text of one shape sorts as its numbers do."""
    edges, real = _edges(0, shape.high), real.sort()
    starts = shape.spell(np.array(edges[:-1], np.uint64), KeyRange(0, shape.high)).to_pylist()
    passed = [bisect_left(real, start, key=lambda text: text.as_py()) for start in starts]
    return shape.replace(unused=_widest_unused(edges, np.diff([*passed, len(real)]) > 0))


def as_text(plain: pa.Array) -> pa.Array:
    if pa.types.is_floating(plain.type):
        plain = plain.cast(pa.int64(), safe=False)
    return plain.cast(pa.large_string())


def _layouts(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, "[0-9A-Za-z]", "x")


def commonest_layout(texts: pa.Array) -> tuple[str, int]:
    """With `x` for each letter and digit, and how many of the texts have it."""
    layouts, counts = pc.value_counts(_layouts(texts)).flatten()
    return (layouts[int(np.argmax(counts))].as_py(), pc.max(counts).as_py()) if len(texts) else ("", 0)


def _typical(texts: np.ndarray, fixed_start: int) -> Ints:
    """The places of the texts without the exceptions that would turn `N123AB` into any six characters.

    All of them agree in their first `fixed_start` characters.
    """
    classes = np.array([text[:fixed_start] + text[fixed_start:].translate(CLASSES) for text in texts], object)
    places, [(commonest, shared)] = np.arange(len(texts)), Counter(classes).most_common(1)
    if fixed_start or shared >= max(USUAL * len(texts), FEWEST_FOR_OTHERS):
        places = places[classes == commonest]
    for place in range(len(commonest)):
        chars = [text[place] for text in texts[places]]
        char, shared = Counter(chars).most_common(1)[0]
        if shared >= NEARLY_ALL * len(places) and char not in DIGITS:
            places = places[[each == char for each in chars]]
    return places


def _alphabets(texts: list[str], may_keep: bool) -> tuple[list[str], int]:
    """Each place's characters, and the place at which the counter begins. `may_keep` allows single characters."""
    seen = [set(chars) for chars in zip(*texts, strict=True)]
    varying = [place for place, chars in enumerate(seen) if len(chars) > 1]
    runs = list(re.finditer("[0-9A-Za-z]+", texts[0]))
    counter = range(*next((run for run in reversed(runs) if varying and run.start() <= varying[-1]), runs[-1]).span())
    alphabets = []
    for place, chars in enumerate(seen):
        char = min(chars)
        fewest = FEWEST_FOR_OTHERS if char in DIGITS else FEWEST_FOR_LETTERS
        is_shared = may_keep and len(chars) == 1 and len(texts) >= fewest and not (char in DIGITS and place in counter)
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

"""Learns the shape of a column's identifiers (see identifiers/shapes.py) without storing a real identifier.

A text's *layout* is the text with `x` in place of each ASCII letter and digit. A shape keeps a particular letter or
digit only if the identifiers of enough subjects share it.
"""

import math
import re
import string
from bisect import bisect_left
from collections import Counter
from dataclasses import replace
from itertools import groupby

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.identifiers.check_digits import SCHEMES
from synthouse.synth.identifiers.shapes import MAX_RANGE_SIZE, KeyRange, Prefix, Shape
from synthouse.synth.summaries.column_summary import ColumnSummary, Examples

ENOUGH_EXAMPLES = 500  # where subjects are known, each contributes at most its equal part of this many examples
SLICES = 90  # a shape's numbers are cut into this many slices, and only which slices hold no real number is learned
MAX_BYTES = 256  # a text of this many bytes or more is not used as an example
MIN_SHARING_LETTER = 5  # how many distinct values must share a letter before it is kept
MIN_SHARING_OTHER = 20  # how many distinct values must share a digit, or a character beyond ASCII, before it is kept
DIGITS, UPPER, LOWER = string.digits, string.ascii_uppercase, string.ascii_lowercase
HEX = DIGITS + LOWER[:6]
ALPHABETS = DIGITS, UPPER, LOWER, HEX, DIGITS + UPPER[:6], DIGITS + UPPER, DIGITS + LOWER, DIGITS + UPPER + LOWER
# Maps each digit to "0", each capital to "A" and each lower-case letter to "a".
CHARACTER_CLASSES = str.maketrans(ALPHABETS[-1], "0" * 10 + "A" * 26 + "a" * 26)
DEFAULT_SHAPE = Shape(
    low=0, above_real=0, high=10**8, alphabets=[DIGITS] * 8
)  # for a column whose shape may not be learned
MIN_PATTERN_SHARE = 0.3  # if this share of the texts have the same character classes, the other texts are exceptions
MIN_LETTER_SHARE = 0.95  # if this share of the texts have the same letter at one position, the others are exceptions
MIN_PREFIX_COVER = 0.8  # the share of the rows that the common prefixes must have together
UUID = "^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"
UUID_ALPHABETS = [{"x": HEX, "y": "89ab"}.get(char, char) for char in "xxxxxxxx-xxxx-4xxx-yxxx-xxxxxxxxxxxx"]


def fit_shape(type: pa.DataType, summary: ColumnSummary, min_count: int, scheme: str | None = None) -> Shape:
    """Learn the shape of a column of identifiers.

    With `scheme`, which names a scheme of check digits, the result is a text shape even for a numeric column, and has
    zeros at the positions of the check digits.
    """
    limit = values.max_exact_integer(type)
    if limit is None or scheme:
        return _text_shape(summary, min_count, scheme)
    return _number_shape(summary, min(limit, 2**64 - 2))


def _round_above(number: int) -> int:
    """Return the next higher number that has only zeros after its first digit: 4321 gives 5000."""
    unit = 10 ** (len(str(number)) - 1)
    return (number // unit + 1) * unit


def _slice_edges(low: int, high: int) -> list[int]:
    return sorted({low + (high - low) * step // SLICES for step in range(SLICES + 1)})


def _widest_unused(edges: list[int], is_used: Flags) -> tuple[int, int] | None:
    """Return the start and the stop of the longest run of unused slices, or None if all slices are used."""
    runs = [list(run) for used, run in groupby(range(len(edges) - 1), is_used.__getitem__) if not used]
    widest = max(runs, key=len, default=None)
    return (edges[widest[0]], edges[widest[-1] + 1]) if widest else None


def _number_shape(summary: ColumnSummary, limit: int) -> Shape:
    """Return the shape of numeric identifiers, which have as many digits as the largest real one."""
    assert summary.histogram is not None
    numbers = np.abs(values.to_numbers(summary.examples.values))
    numbers = np.sort(numbers[np.isfinite(numbers)]) if np.isfinite(numbers).any() else np.ones(1)
    least, typical = (int(numbers[len(numbers) * percent // 100]) for percent in (5, 95))
    # A far outlier is ignored, because it is a placeholder such as 999999999, or belongs to one person.
    highest = float(summary.histogram.high)  # unlike NumPy's float, Python's compares with an integer of any size
    largest = min(max(typical, int(highest)) if abs(highest) < 10 * typical else typical, limit)
    digits, above_real = len(str(largest)), _round_above(largest)
    low = 10 ** (digits - 1) if len(str(least)) == digits else min(above_real, 10**digits, limit + 1)
    high = min(10**digits, limit + 1)
    edges = _slice_edges(low, high)
    lows, highs = summary.histogram.cell_bounds()
    bounds = np.array(edges, float)
    is_used = np.searchsorted(lows, bounds[1:]) > np.searchsorted(highs, bounds[:-1])
    return Shape(low=low, above_real=above_real, high=high, limit=limit, unused=_widest_unused(edges, is_used))


def _text_shape(summary: ColumnSummary, min_count: int, scheme: str | None = None) -> Shape:
    """Return the shape of the texts that have the commonest layout."""
    texts, row_subjects = as_text(summary.examples.values), summary.examples.row_subjects
    if len(texts) and pc.all(pc.match_substring_regex(texts, UUID)).as_py():
        return Shape(low=0, above_real=0, high=MAX_RANGE_SIZE, alphabets=UUID_ALPHABETS)
    is_usable = pc.and_(pc.match_substring_regex(texts, "[0-9A-Za-z]"), pc.less(pc.binary_length(texts), MAX_BYTES))
    indices = np.flatnonzero(is_usable)
    if row_subjects and len(indices):
        # Take equally many values of each subject, so that one subject with many values does not decide the shape.
        subjects = pd.Series(row_subjects.hashes[0, indices])
        indices = indices[subjects.groupby(subjects).cumcount() < ENOUGH_EXAMPLES / subjects.nunique()]
    layout, shared = commonest_layout(texts.take(indices))
    if not shared or not (layout.isascii() or shared >= max(MIN_SHARING_OTHER, min_count)):
        return DEFAULT_SHAPE
    indices = indices[pc.equal(_layouts(texts.take(indices)), layout).to_numpy(zero_copy_only=False)]
    as_bytes = np.array([text.encode().decode("latin-1") for text in texts.take(indices).to_pylist()], object)
    typical = _typical(as_bytes, SCHEMES[scheme].prefix_length if scheme else 0)
    typical_texts = as_bytes[typical].tolist()
    subject_count = row_subjects[indices[typical]].count if row_subjects else len(typical)
    if not (layout.isascii() or subject_count >= min_count):
        return DEFAULT_SHAPE
    alphabets, extra_digits_at = _alphabets(typical_texts, subject_count >= min_count)
    if scheme:  # this keeps a country code, however few subjects have it
        alphabets = SCHEMES[scheme].zero_check_digits(alphabets, typical_texts[0])
    high = min(math.prod(map(len, alphabets)), MAX_RANGE_SIZE)
    known = as_text(summary.frequent.values)
    known = known.filter(pc.equal(_layouts(known), layout))
    largest = (pc.max(known).as_py() or "").encode().decode("latin-1")
    above_real = _round_above(_number_of(max(largest, *typical_texts), alphabets))
    shape = Shape(
        low=0, above_real=min(above_real, high), high=high, alphabets=alphabets, extra_digits_at=extra_digits_at
    )
    if high == MAX_RANGE_SIZE:
        return shape
    first = next((position for position, alphabet in enumerate(alphabets) if len(alphabet) > 1), None)
    if first is not None and alphabets[first] == DIGITS and all(text[first] == "0" for text in typical_texts):
        shape = shape.replace(padded_below=high // 10)
    return _with_unused(shape, pa.concat_arrays([known, texts.take(indices)]))


def as_code(shape: Shape, summary: ColumnSummary) -> Shape:
    """Mark a shape as that of codes. Numeric codes may then be as short as the real ones are."""
    if summary.histogram is None or not shape.is_numeric:
        return shape.replace(is_code=True)
    least = np.nanquantile(np.abs(values.to_numbers(summary.examples.values)), 0.05)
    return shape.replace(is_code=True, low=min(shape.low, 10 ** (len(str(int(least))) - 1)))


def fit_prefixes(summary: ColumnSummary, min_count: int) -> list[Prefix]:
    """Return the texts before the first digit that many identifiers share, if there are several and they cover most."""
    examples = summary.examples
    prefixes, rests = pc.extract_regex(examples.values, r"(?s)^(?P<prefix>\D*)(?P<rest>.*)$").flatten()
    is_number = pc.match_substring_regex(rests, r"^\d\PL*$").to_numpy(zero_copy_only=False)
    distinct, counts = pc.value_counts(prefixes.filter(is_number)).flatten()
    known, found = summary.frequent.values, []
    for text in distinct.filter(pc.greater_equal(counts, max(MIN_SHARING_OTHER, min_count))).sort().to_pylist():
        own = is_number & pc.equal(prefixes, text).to_numpy(zero_copy_only=False)
        subjects = examples.row_subjects and examples.row_subjects[own]
        if subjects is None or subjects.count >= min_count:
            others = pc.utf8_slice_codeunits(known.filter(pc.starts_with(known, text)), len(text))
            after = replace(
                summary,
                examples=Examples(examples.hashes[own], rests.filter(own), examples.counts[own], subjects),
                frequent=replace(summary.frequent, values=others.filter(pc.match_substring_regex(others, r"^\d"))),
            )
            found.append(
                Prefix(text, examples.counts[own].sum() / examples.counts.sum(), _text_shape(after, min_count))
            )
    cover = sum(each.share for each in found)
    return [x._replace(share=x.share / cover) for x in found] if found[1:] and cover >= MIN_PREFIX_COVER else []


def _with_unused(shape: Shape, real: pa.Array) -> Shape:
    """Return a text shape with its widest gap between `real` identifiers filled in as `unused`.

    This relies on texts of one shape sorting as their numbers do.
    """
    edges = _slice_edges(0, shape.high)
    real = real.sort()
    starts = shape.format(np.array(edges[:-1], np.uint64), KeyRange(0, shape.high)).to_pylist()
    real_before = [bisect_left(real, start, key=lambda text: text.as_py()) for start in starts]
    return shape.replace(unused=_widest_unused(edges, np.diff([*real_before, len(real)]) > 0))


def as_text(plain: pa.Array) -> pa.Array:
    """Format plain identifiers as text. Floats are written as whole numbers."""
    if pa.types.is_floating(plain.type):
        plain = plain.cast(pa.int64(), safe=False)
    return plain.cast(pa.large_string())


def _layouts(texts: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(texts, "[0-9A-Za-z]", "x")


def commonest_layout(texts: pa.Array) -> tuple[str, int]:
    """Return the commonest layout, with `x` for each letter and digit, and how many of the texts have it."""
    layouts, counts = pc.value_counts(_layouts(texts)).flatten()
    return (layouts[int(np.argmax(counts))].as_py(), pc.max(counts).as_py()) if len(texts) else ("", 0)


def _typical(texts: np.ndarray, prefix_length: int) -> Ints:
    """Return the indices of the typical texts among these, which all have the same layout.

    This leaves out the exceptions that would widen a shape such as `N123AB` to any six characters. All typical texts
    agree in their first `prefix_length` characters.
    """
    classes = np.array(
        [text[:prefix_length] + text[prefix_length:].translate(CHARACTER_CLASSES) for text in texts], object
    )
    indices = np.arange(len(texts))
    commonest, shared = Counter(classes).most_common(1)[0]
    if prefix_length or shared >= max(MIN_PATTERN_SHARE * len(texts), MIN_SHARING_OTHER):
        indices = indices[classes == commonest]
    for position in range(len(commonest)):
        chars = [text[position] for text in texts[indices]]
        char, shared = Counter(chars).most_common(1)[0]
        if shared >= MIN_LETTER_SHARE * len(indices) and char not in DIGITS:
            indices = indices[[each == char for each in chars]]
    return indices


def _alphabets(texts: list[str], may_keep: bool) -> tuple[list[str], int]:
    """Return the alphabet of each position in these texts, and the position at which their counter begins.

    The counter is the last run of letters and digits that varies. Only with `may_keep` can a letter or a digit that all
    texts share become a fixed part of the shape.
    """
    seen = [set(chars) for chars in zip(*texts, strict=True)]
    varying = [position for position, chars in enumerate(seen) if len(chars) > 1]
    runs = list(re.finditer("[0-9A-Za-z]+", texts[0]))
    last_varying_run = next((run for run in reversed(runs) if varying and run.start() <= varying[-1]), runs[-1])
    counter = range(*last_varying_run.span())
    alphabets = []
    for position, chars in enumerate(seen):
        char = min(chars)
        needed = MIN_SHARING_OTHER if char in DIGITS else MIN_SHARING_LETTER
        has_enough = len(texts) >= needed
        is_shared = may_keep and len(chars) == 1 and has_enough and not (char in DIGITS and position in counter)
        if is_shared or char not in ALPHABETS[-1]:
            alphabets.append(char)
        elif chars <= set(DIGITS[1:]) and (position == 0 or not seen[position - 1] & set(DIGITS)) and has_enough:
            alphabets.append(DIGITS[1:])  # a number without leading zeros
        else:
            alphabets.append(next(alphabet for alphabet in ALPHABETS if chars <= set(alphabet)))
    return alphabets, next((position for position in counter if len(alphabets[position]) > 1), counter.stop)


def _number_of(text: str, alphabets: list[str]) -> int:
    """Return the number that `Shape.format` writes as this text. An unknown character counts as its alphabet's last."""
    number = 0
    for char, alphabet in zip(text, alphabets, strict=True):
        number = number * len(alphabet) + (alphabet.index(char) if char in alphabet else len(alphabet) - 1)
    return number

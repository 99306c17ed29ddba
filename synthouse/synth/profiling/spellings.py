"""Searches a discovery sample for columns that hold dates or numbers in some spelling, and for placeholders."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.conversion import date_formats
from synthouse.synth.conversion.conversions import AnySpelling
from synthouse.synth.conversion.dates import DateSpelling
from synthouse.synth.conversion.numbers import NumberSpelling
from synthouse.synth.conversion.spelling import Verbatim, as_texts, matches
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.recognition import MAX_CATEGORY_CODES, MEASURE, are_codes_in_digits, recognise, words_of
from synthouse.synth.privacy.subjects import PLACEHOLDER
from synthouse.synth.settings import ColumnSettings
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.subject_counts import RowSubjects, SubjectCounter

SCREENING_VALUES = 200  # a spelling is tried on this many distinct values before it is tried on all
MIN_READABLE = 0.98  # the share of the rows, without placeholders, that a spelling must be able to read
MIN_ALIKE = {"date": 0.5, "number": 0.9}  # the share of them that it must write exactly as the source does
MAX_PLACEHOLDERS = 8
MAX_LABELS = 32  # with no more distinct values, a column stays categorical unless every value has the spelling
MIN_DIGITS_VALUES = 20  # digits are taken for dates only if this many distinct values all are dates
MIN_MONTHS = 13
MIN_CODE_COVER = 0.5  # if this share of the rows has common values, bare decimals are likelier codes, such as diagnoses
MIN_FILLER_PROMINENCE = 10  # an identifier of zeros or nines is a placeholder if it is this many times as common
FILLER = r"^([^1-8]*|-1(\.0*)?)$"  # matches texts that can be read but mean "none", such as 0, 9999 and -1
DATE_NAME = r"date|day|birth|dob|time|\b(dt|at|on|ts|hhmm)$"


@dataclass(frozen=True)
class SampledColumn:
    """One column of the discovery sample, in which a spelling is searched. Its rows are in random order."""

    name: str
    array: pa.Array
    config: ColumnSettings
    policy: Policy
    row_subjects: RowSubjects | None = None

    def spelling(self) -> AnySpelling | None:
        """Return the column's spelling as dates or as numbers, if it has one. Raise if a declared one does not fit."""
        found = next((each for each in map(self._fitted, self._ranked_candidates()) if each), None)
        if found is None and self.config.format and len(self._texts):
            raise InputError(f"columns.{self.name}.format: over 2% of the values do not fit {self.config.format!r}.")
        if found is None and self.config.asks_for_numbers and values.is_text(self.array.type):
            raise InputError(
                f"Column {self.name!r} is text that holds neither numbers nor dates in one spelling, so it cannot be "
                "continuous or mixed. If it holds dates, give it their format."
            )
        return found

    def with_placeholders_only(self, is_made_up: bool) -> AnySpelling | None:
        """Return a spelling if the column will be made up, or has very many labels, and also has placeholders."""
        is_text = values.is_text(self.array.type)
        if not matches(as_texts(self.array[:10_000].unique()), rf"{PLACEHOLDER}|^(0+|9{{4,}})$").any():
            return None
        is_prominent = self._counts >= MIN_FILLER_PROMINENCE * np.median(self._counts)
        # Where identifiers count up from 0, that is somebody's. Rows without a subject count as one subject each, so a
        # busy subject who was taken for none would not be protected.
        fillers = "^9{4,}$" if matches(self._texts, r"^0*([1-9]\d?|100)$").any() else "^(0+|9{4,})$"
        found = matches(self._texts, PLACEHOLDER) | (matches(self._texts, fillers) & is_prominent)
        is_made_up = is_made_up or (is_text and len(found) > MAX_CATEGORY_CODES)
        others = self.array.filter(pc.is_in(self.array, self._distinct[0].filter(~found)))
        if found.all() or not (is_made_up or self._is_recognised(others)):
            return None
        spelling = self._with_placeholders(Verbatim(field=pa.field(self.name, self.array.type)), found)
        return spelling if spelling.placeholders else None

    def released(self, spelling: AnySpelling) -> AnySpelling:
        """Return a spelling of this column with only those of its placeholders that enough subjects have."""
        known = pa.array(list(spelling.placeholders), pa.large_string())
        return self._with_placeholders(spelling, np.asarray(pc.is_in(self._texts, known))) if known else spelling

    @cached_property
    def _distinct(self) -> tuple[pa.Array, Ints]:
        """The distinct values, and the position of each non-null row's value among them."""
        encoded = self.array.drop_null().dictionary_encode()
        return encoded.dictionary, encoded.indices.to_numpy()

    @cached_property
    def _texts(self) -> pa.Array:
        return as_texts(self._distinct[0])

    @cached_property
    def _counts(self) -> Ints:
        return np.bincount(self._distinct[1])

    @cached_property
    def _is_common(self) -> Flags:
        subjects = self.row_subjects and self.row_subjects[~values.nulls(self.array)]
        counter = SubjectCounter.of(self._distinct[1], len(self._counts), subjects) if subjects else None
        return self.policy.allows(self._counts, counter)

    def _ranked_candidates(self) -> Iterator[DateSpelling | NumberSpelling]:
        """Yield the best spelling as dates and then the best as numbers, judged on a few distinct values."""
        texts = as_texts(self.array.drop_null()[: 10 * SCREENING_VALUES].unique()[:SCREENING_VALUES])
        texts = texts if len(texts) > MAX_LABELS else self._texts[:SCREENING_VALUES]  # most rows may be placeholders
        texts = texts.filter(matches(texts, r"\d")) if len(texts) else texts
        if not len(texts):
            return
        if dates := list(date_formats.candidates(self.name, texts, self.config.format)):
            scores = [int(each.round_trips(texts).sum()) for each in dates]
            if tied := [each.pattern for each, score in zip(dates, scores, strict=True) if score == max(scores) > 0]:
                yield self._best_date(tied)
        if values.is_text(self.array.type) and not self.config.format:
            numbers = list(NumberSpelling.candidates(self.name, texts))
            if max((each.round_trips(texts).mean() for each in numbers), default=0) >= 0.5:
                numbers = list(NumberSpelling.candidates(self.name, self._texts))
                yield max(numbers, key=lambda each: self._counts[each.round_trips(self._texts)].sum())

    def _best_date(self, patterns: list[str]) -> DateSpelling:
        """Choose among patterns on all values. The true one writes most of them alike, and spans the fewest years."""
        fitted = [x for each in patterns for x in date_formats.candidates(self.name, self._texts, each)]

        def score(spelling: DateSpelling) -> tuple[int, int]:
            parsed = spelling.parse(self._texts).drop_null()
            years = 0 if pa.types.is_time(parsed.type) else len(np.unique(date_formats.years_of(parsed)))
            return int(self._counts[spelling.round_trips(self._texts)].sum()), -years

        scores = list(map(score, fitted))
        best, *others = (each for each, own in zip(fitted, scores, strict=True) if own == max(scores))
        is_ambiguous = any(not each.parse(self._texts).equals(best.parse(self._texts)) for each in others)
        return best.replace(is_ambiguous=is_ambiguous)

    def _fitted(self, spelling: DateSpelling | NumberSpelling) -> AnySpelling | None:
        """Return the spelling with its placeholders, or None unless it fits the whole sample."""
        texts, counts = self._texts, self._counts
        parsed, is_alike = spelling.parse(texts), spelling.round_trips(texts)
        is_digits = isinstance(spelling, DateSpelling) and spelling.pattern in date_formats.DIGITS_ONLY
        is_unreadable, is_filler = values.nulls(parsed), matches(texts, FILLER)
        is_placeholder = ~is_alike & (is_filler if is_digits else is_filler | (is_unreadable & self._is_common))
        is_placeholder[np.argsort(-counts * is_placeholder, kind="stable")[MAX_PLACEHOLDERS:]] = False
        rows = counts[~is_placeholder].sum()
        if not rows or counts[~is_placeholder & ~is_unreadable].sum() < MIN_READABLE * rows:
            return None
        if not (self.config.format or self.config.asks_for_numbers):
            if counts[is_alike].sum() < MIN_ALIKE[spelling.kind] * rows:
                return None
            is_word = ~is_alike & ~matches(texts, rf"{PLACEHOLDER}|^[-\W09]*$")
            if 2 * counts[is_word].sum() > len(self.array) or (len(texts) <= MAX_LABELS and is_word.any()):
                return None  # these are labels, of which some happen to look like numbers or dates
            if is_digits and np.mean(is_alike | is_placeholder) < MIN_READABLE:
                return None
            if not self._is_plausible(spelling, parsed.filter(is_alike), is_alike):
                return None
        irregular = float(counts[~is_alike & ~is_placeholder].sum() / len(self.array))
        return self._with_placeholders(spelling.replace(irregular=irregular), is_placeholder)

    def _is_plausible(self, spelling: DateSpelling | NumberSpelling, parsed: pa.Array, is_alike: Flags) -> bool:
        """Return whether the `parsed` distinct values are more than codes or numbers that happen to fit."""
        texts, words = self._texts.filter(is_alike), words_of(self.name)
        if isinstance(spelling, NumberSpelling):
            if spelling.decimals == 0:
                return not are_codes_in_digits(self.name, texts, spelling.read(self.array), spelling.is_bare)
            cover = self._counts[self._is_common & is_alike].sum() / self._counts[is_alike].sum()
            return any(spelling.positive) or cover < MIN_CODE_COVER or bool(re.search(MEASURE, words))
        if pa.types.is_integer(parsed.type):
            return len(parsed) >= MIN_MONTHS
        if spelling.pattern not in date_formats.DIGITS_ONLY:
            return True
        if pa.types.is_time(parsed.type):
            hours, minutes = pc.hour(parsed).to_numpy(), pc.minute(parsed).to_numpy()
            is_spread = len(set(hours)) > 3 and len(set(minutes)) > 3 and np.mean(hours > 0) > 0.7
            is_day = re.search(DATE_NAME, words) or (hours.max() > 12 and minutes.max() >= 45)
            return bool(len(parsed) >= MIN_DIGITS_VALUES and is_spread and is_day)
        is_spread = re.search(DATE_NAME, words) or len(pc.month(parsed).unique()) > 2
        return bool(len(parsed) >= MIN_DIGITS_VALUES and is_spread)

    def _with_placeholders(self, spelling: AnySpelling, candidates: Flags) -> AnySpelling:
        kept = candidates & self._is_common
        shares = self._counts[kept] / max(self._counts[kept].sum() + self.array.null_count, 1)
        return spelling.replace(placeholders=dict(zip(self._texts.filter(kept).to_pylist(), shares, strict=True)))

    def _is_recognised(self, array: pa.Array) -> bool:
        summary = ColumnSummary.of(array)
        cover = summary.frequent.counts[self.policy.allows(summary.frequent.counts, None)].sum() / len(array)
        return recognise(pa.field(self.name, array.type), summary, cover) is not None

"""Gives out what may be stored of one column. Encoders are fitted from these answers, never from the summary itself."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.identifiers.shapes import Prefix, Shape
from synthouse.synth.privacy.binning import Points, bins_of
from synthouse.synth.privacy.layouts import as_code, commonest_layout, fit_prefixes, fit_shape
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.recognition import DetectedKind, is_code, recognise, with_structure
from synthouse.synth.privacy.templates import fit_templates
from synthouse.synth.settings import ColumnSettings
from synthouse.synth.summaries.bins import Bins
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.grain import EXACT_IN_FLOAT, Grain
from synthouse.synth.summaries.grids import Grids

MIN_SPIKE_SHARE = 0.02  # the share of the rows that a spike must have
MIN_SPIKE_PROMINENCE = 4  # a spike must have this many times the rows of a typical neighbouring value
MAX_SPIKES = 10
MIN_GRID_VALUES = 5


@dataclass(frozen=True)
class ColumnRelease:
    """A view of a column's summary in which every answer is a total of the column, or rests on enough subjects.

    The totals, from `rows` to `grain`, are those of `ColumnSummary`.
    """

    field: pa.Field
    policy: Policy
    _summary: ColumnSummary

    @staticmethod
    def of(field: pa.Field, summary: ColumnSummary, policy: Policy) -> "ColumnRelease":
        """Return the release of a column under its table's policy, which does not apply if the column is public."""
        return ColumnRelease(field, policy.for_columns(field.name), summary)

    @property
    def rows(self) -> int:
        return self._summary.rows

    @property
    def nulls(self) -> int:
        return self._summary.nulls

    @property
    def present(self) -> int:
        return self._summary.present

    @property
    def distinct(self) -> int:
        return self._summary.distinct

    @property
    def has_repeats(self) -> bool:
        return self._summary.has_repeats

    @property
    def grain(self) -> Grain | None:
        return self._summary.grain

    @property
    def has_lost_values(self) -> bool:
        """Whether all of the column's values were to be kept, but there were too many for the summary to count."""
        return self.policy.is_off and not self._summary.frequent.exact

    @cached_property
    def common(self) -> tuple[pa.Array, Ints]:
        """The plain values that may be stored, in their natural order, and their row counts."""
        return self.common_with_rows(0)

    def common_with_rows(self, rows: float) -> tuple[pa.Array, Ints]:
        """Return the values that may be stored and have at least `rows` rows, with their row counts."""
        frequent, declared_order = self._summary.frequent, self._summary.declared_order
        kept = self.policy.allows(frequent.counts, frequent.subjects) & (frequent.counts >= rows)
        found, counts = frequent.values.filter(kept), frequent.counts[kept]
        order = pc.sort_indices(found if declared_order is None else pc.index_in(found, declared_order))
        return found.take(order), counts[order.to_numpy()]

    @property
    def cover(self) -> float:
        """The share of non-null rows whose value may be stored."""
        return float(self.common[1].sum() / max(self.present, 1))

    def bins(self, without: pa.Array | None = None) -> Bins | None:
        """Return quantile bins of the finite numbers other than `without`, or None if too few subjects have any."""
        points = self._points if without is None else self._points.without(values.to_numbers(without))
        if points.subject_count < self.policy.min_count:
            return None
        return bins_of(points, self.grain, self.policy.min_count)

    @property
    def has_bins(self) -> bool:
        """Whether enough subjects have a finite number for `bins()` to return any."""
        return self._points.subject_count >= self.policy.min_count

    def spikes(self) -> Floats:
        """Return the commonest numbers that are far more frequent than their neighbours, and that may be stored."""
        points = self._points
        windows = sliding_window_view(np.pad(points.counts, 3, mode="reflect"), 7)
        typical = np.median(np.delete(windows, 3, axis=1), axis=1)
        min_rows = np.maximum(
            MIN_SPIKE_SHARE * points.counts.sum(), MIN_SPIKE_PROMINENCE * typical + 3 * np.sqrt(typical)
        )
        spikes = np.flatnonzero(points.exact & (points.counts >= min_rows))
        return points.numbers[spikes[np.argsort(-points.counts[spikes], kind="stable")[:MAX_SPIKES]]]

    def grids(self, bins: Bins) -> Grids | None:
        """Return the coarser grids that a part of the numbers lie on, if there are any and the bins would blur them."""
        frequent, grain = self._summary.frequent, self.grain
        counted = frequent if frequent.exact else self._summary.examples
        if grain is None or values.is_time(self.field.type) or (bins.lows == bins.highs).all():
            return None
        numbers = values.to_numbers(counted.values)
        is_usable = np.abs(numbers) < EXACT_IN_FLOAT * grain.size / 10
        numbers, is_exact = numbers[is_usable], np.isin(numbers[is_usable], self._points.numbers[self._points.exact])
        steps = grain.count(numbers).astype(np.int64)
        return Grids.fit(steps, counted.counts[is_usable], is_exact, self.policy.min_group_size(MIN_GRID_VALUES))

    def from_origin(self) -> tuple["ColumnRelease", int]:
        """Return the release of huge integers less an origin, and that origin. See `ColumnSummary.from_origin`."""
        summary, origin = self._summary.from_origin()
        return replace(self, _summary=summary), origin

    def detect_kind(self, configured: ColumnSettings) -> DetectedKind | None:
        """Return what the column holds if its values must be made up, or None if they can be learned.

        The column's settings come first. A subject's identifier is made up even if it is not recognised otherwise.
        """
        if configured.asks_for_categories or configured.asks_for_numbers:
            return None
        if configured.provider:
            return DetectedKind("declared", configured.provider)
        if configured.kind in ("key", "surrogate"):
            declared = with_structure(DetectedKind("declared", repeats=False), self.field, self._summary)
            return declared._replace(repeats=configured.kind != "key")
        is_sparse = self.present < self.policy.min_count  # such a column becomes null
        found = recognise(self.field, self._summary, 1 if is_sparse else self.cover)
        if configured.kind == "fake":
            return DetectedKind("declared", (found and found.provider) or "text")
        subject = next((each for each in self.policy.subjects if each.columns == [self.field.name]), None)
        if not (subject and subject.is_identifier):
            return found
        if found is None:
            by_repeats = DetectedKind("its repeats", "text" if self._has_words else None)
            found = with_structure(by_repeats, self.field, self._summary)
        return found._replace(reason="declared" if subject.is_declared else found.reason, counts_rows=False)

    def shape(self, detected: DetectedKind) -> Shape:
        """Return the shape that the column's made-up identifiers get."""
        shape = fit_shape(self.field.type, self._summary, self.policy.min_count, detected.scheme)
        if detected.counts_rows and self._summary.histogram:
            return shape.replace(counts_from=min(1, int(self._summary.histogram.low)))
        return as_code(shape, self._summary) if is_code(self.field.name, detected) else shape

    def prefixes(self, detected: DetectedKind) -> list[Prefix]:
        """Return the prefixes that the column's identifiers begin with, or none unless it has several."""
        if detected.scheme or not values.is_text(self.field.type):
            return []
        found = fit_prefixes(self._summary, self.policy.min_count)
        return [each._replace(shape=each.shape.replace(is_code=is_code(self.field.name, detected))) for each in found]

    def digits_layout(self) -> str:
        """Return the commonest way in which the column writes a phone or card number, with `x` for each digit."""
        texts = self._summary.examples.values
        return commonest_layout(texts.filter(pc.match_substring_regex(texts, r"^[\d ().+-]+$")))[0]

    def length_deciles(self) -> list[int]:
        """Return the nine deciles of the lengths of the column's distinct texts, in characters."""
        texts = self._summary.examples.values
        return np.quantile(pc.utf8_length(texts) if len(texts) else [20], np.linspace(0.1, 0.9, 9)).astype(int).tolist()

    def templates(self) -> dict[str, float]:
        """Return the commonest structures of JSON or list-like text with their shares. See `fit_templates`."""
        return fit_templates(self._summary.examples, self.policy.min_count)

    @cached_property
    def _points(self) -> Points:
        return Points.of(self._summary, self.policy.min_count, self.common_with_rows)

    @property
    def _has_words(self) -> bool:
        """Whether at least half of the distinct values are text with a space and a lower-case word in it."""
        texts = self._summary.examples.values
        if not (values.is_text(self.field.type) and len(texts)):
            return False
        return bool(pc.mean(pc.match_substring_regex(texts, r"\p{Ll}{3}.* | .*\p{Ll}{3}")).as_py() >= 0.5)

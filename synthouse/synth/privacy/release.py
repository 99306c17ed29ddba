"""What may be known of one column. Plans are fitted from these answers, and never from the summary behind them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import sliding_window_view

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.arrow import values
from synthouse.synth.identifiers.shapes import Shape
from synthouse.synth.privacy.binning import Points, bins_of
from synthouse.synth.privacy.layouts import commonest_layout, fit_shape
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.recognition import DetectedKind, recognise, with_form
from synthouse.synth.privacy.templates import fit_templates
from synthouse.synth.settings import ColumnSettings
from synthouse.synth.summaries.bins import Bins
from synthouse.synth.summaries.column_summary import ColumnSummary
from synthouse.synth.summaries.grain import Grain

SPIKE_SHARE = 0.02
SPIKE_PROMINENCE = 4  # times the count of a typical neighbour
MOST_SPIKES = 10


@dataclass(frozen=True)
class ColumnRelease:
    """Every answer is a total of the column, or rests on enough subjects."""

    field: pa.Field
    policy: Policy
    _summary: ColumnSummary

    @staticmethod
    def of(field: pa.Field, summary: ColumnSummary, policy: Policy) -> "ColumnRelease":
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
        """Whether all of its values were to be kept, and they were too many to count."""
        return self.policy.is_off and not self._summary.frequent.exact

    @cached_property
    def common(self) -> tuple[pa.Array, Ints]:
        """The values that may be stored, in their natural order, and their counts."""
        return self.held_by(0)

    def held_by(self, rows: float) -> tuple[pa.Array, Ints]:
        """Those of the common values that have at least this many rows."""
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
        """Of the finite numbers but these. None if too few subjects have any."""
        points = self._points if without is None else self._points.without(values.to_numbers(without))
        return bins_of(points, self.grain, self.policy.min_count) if points.holders >= self.policy.min_count else None

    @property
    def has_bins(self) -> bool:
        return self._points.holders >= self.policy.min_count

    def spikes(self) -> Floats:
        """The commonest numbers that tower over their neighbours."""
        points = self._points
        windows = sliding_window_view(np.pad(points.counts, 3, mode="reflect"), 7)
        typical = np.median(np.delete(windows, 3, axis=1), axis=1)
        least = np.maximum(SPIKE_SHARE * points.counts.sum(), SPIKE_PROMINENCE * typical + 3 * np.sqrt(typical))
        spikes = np.flatnonzero(points.exact & (points.counts >= least))
        return points.numbers[spikes[np.argsort(-points.counts[spikes], kind="stable")[:MOST_SPIKES]]]

    def from_origin(self) -> tuple["ColumnRelease", int]:
        """See `ColumnSummary.from_origin`."""
        summary, origin = self._summary.from_origin()
        return replace(self, _summary=summary), origin

    def detect_kind(self, asked: ColumnSettings) -> DetectedKind | None:
        """What the column holds, if it is nothing whose values may be reproduced."""
        if asked.asks_for_categories or asked.asks_for_numbers:
            return None
        if asked.provider:
            return DetectedKind("declared", asked.provider)
        if asked.kind in ("key", "surrogate"):
            formed = with_form(DetectedKind("declared", repeats=False), self.field, self._summary)
            return formed._replace(repeats=asked.kind != "key")
        is_sparse = self.present < self.policy.min_count  # such a column becomes null
        found = recognise(self.field, self._summary, 1 if is_sparse else self.cover)
        if asked.kind == "fake":
            return DetectedKind("declared", (found and found.provider) or "text")
        subject = next((each for each in self.policy.subjects if each.columns == [self.field.name]), None)
        if not (subject and subject.is_identifier):
            return found
        found = found or with_form(
            DetectedKind("its repeats", "text" if self._has_words else None), self.field, self._summary
        )
        return found._replace(reason="declared" if subject.is_declared else found.reason, counts_rows=False)

    def shape(self, reading: DetectedKind) -> Shape:
        shape = fit_shape(self.field.type, self._summary, self.policy.min_count, reading.scheme)
        if reading.counts_rows and self._summary.histogram:
            return shape.replace(counts_from=min(1, int(self._summary.histogram.low)))
        return shape

    def digits_layout(self) -> str:
        """The commonest way to write a phone or card number, with `x` for each digit."""
        texts = self._summary.examples.values
        return commonest_layout(texts.filter(pc.match_substring_regex(texts, r"^[\d ().+-]+$")))[0]

    def length_deciles(self) -> list[int]:
        texts = self._summary.examples.values
        return np.quantile(pc.utf8_length(texts) if len(texts) else [20], np.linspace(0.1, 0.9, 9)).astype(int).tolist()

    def templates(self) -> dict[str, float]:
        return fit_templates(self._summary.examples, self.policy.min_count)

    @cached_property
    def _points(self) -> Points:
        return Points.of(self._summary, self.policy.min_count, self.held_by)

    @property
    def _has_words(self) -> bool:
        texts = self._summary.examples.values
        if not (values.is_text(self.field.type) and len(texts)):
            return False
        return bool(pc.mean(pc.match_substring_regex(texts, r"\p{Ll}{3}.* | .*\p{Ll}{3}")).as_py() >= 0.5)

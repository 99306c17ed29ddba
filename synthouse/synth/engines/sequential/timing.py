"""Chooses a row's tick among those that remain.

Each bin of gaps has a rate, and the row falls into the first bin in which an event occurs. A near bin is one tick, and
its rate has terms for the gap, the weekday, the day of the month and how busy that very tick is. Each row of the window
adds to the rate a month and a week after it, so that a subject keeps its own paydays. Shapes are as in `network`, and G
is `Calendar.bins`.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from synthouse.synth.engines.sequential.calendar import MONTH_DAYS, NEAR, PERIODS, WEEKDAYS
from synthouse.synth.engines.sequential.network import IMPOSSIBLE, Network
from synthouse.synth.engines.sequential.rows import Rows, Window, lookup

EXTRA_OUTPUTS = (WEEKDAYS, MONTH_DAYS, PERIODS, 3, 4)  # of the head, after one for each bin
MAX_LOG_RATE = 4


class TickChoices(NamedTuple):
    logits: Tensor  # [B, G]
    edges: Tensor  # [B, G + 1]: bin g has the ticks from edge g up to edge g + 1
    totals: Tensor  # [D + 1]: the running total of the calendar's weights

    @staticmethod
    def of(network: Network, states: Tensor, rows: Rows, window: Window) -> "TickChoices":
        calendar, origins, limits = network.calendar, rows.origins[:, None], rows.limits[:, None]
        by_gap, by_weekday, by_day, by_period, by_pace, by_return = network.outputs("tick", states).split(
            [calendar.bins, *EXTRA_OUTPUTS], 1
        )
        edges = torch.cat([torch.minimum(origins + calendar.edges, limits), limits + 1], 1)
        edges[:, -2] = rows.limits
        totals = torch.cat([calendar.weights.new_zeros(1), calendar.weights.cumsum(0)])
        widths = torch.cat([calendar.edges.diff(), calendar.edges.new_ones(1)])
        passed = lookup(totals, edges)
        masses = (passed.diff(dim=1) / widths).float()
        # A second row on the same tick does not depend on how busy that tick is.
        is_later = rows.positions > 0
        masses[:, 0] = torch.where(is_later, (edges[:, 1] > edges[:, 0]) * float(not calendar.is_strict), masses[:, 0])
        masses[:, -1].clamp_(min=1e-3)

        near = edges[:, : min(NEAR, calendar.bins - 1)]
        weekdays, month_days = lookup(calendar.weekdays, near), lookup(calendar.month_days, near)
        by_date = by_weekday.gather(1, weekdays) + by_day.gather(1, month_days)
        terms = by_gap + by_period.gather(1, lookup(calendar.periods, edges[:, :-1]))
        terms = terms + torch.nn.functional.pad(by_date, (0, calendar.bins - near.shape[1]))
        # A history must fit its remaining rows into its remaining time, and neither run out of rows nor have them left.
        remaining, left = (
            (totals[rows.last_ticks + 1, None] - passed[:, :-1]).float().clamp(min=0.1),
            rows.left[:, None],
        )
        terms = terms + by_pace[:, :1] * ((left + 1) / remaining).log()
        rates = terms.clamp(max=MAX_LOG_RATE).exp() * masses

        returns = lookup(calendar.returns, window.ticks)  # [B, K, 2]
        gaps = returns - origins[..., None]
        is_ahead = window.is_sibling[..., None] & (gaps >= 0) & (returns <= limits[..., None])
        gates = torch.where(gaps == 0, by_return[:, None, :2], by_return[:, None, 2:])
        extra = (window.habits[..., -2:] + gates).clamp(max=MAX_LOG_RATE).exp() * is_ahead
        bins = torch.where(returns == limits[..., None], calendar.bins - 1, gaps.clamp(0, calendar.bins - 1))
        rates = rates.scatter_add(1, bins.flatten(1), extra.flatten(1)) * (masses > 0)
        logits = (-torch.expm1(-rates.clamp(min=1e-20))).log() - (rates.cumsum(1) - rates)
        pace = ((remaining + 1) / (remaining[:, :1] + 1)).log()
        logits = logits + by_pace[:, 1:2] * pace + by_pace[:, 2:] * (remaining + 1).reciprocal()
        return TickChoices(logits.masked_fill(masses <= 0, IMPOSSIBLE), edges, totals)

    def losses(self, ticks: Tensor) -> Tensor:
        """Return the negative log-likelihood of each real tick's bin, or 0 if that tick is closed."""
        bins = (self.edges[:, 1:] <= ticks[:, None]).sum(1, keepdim=True)
        losses = -self.logits.log_softmax(1).gather(1, bins)[:, 0]
        return losses * (losses < -IMPOSSIBLE / 2)

    def ticks(self, bins: Tensor, uniforms: Tensor) -> Tensor:
        """Draw a tick within each of these bins, by the calendar's weights."""
        first, stop = self.edges.gather(1, torch.stack([bins, bins + 1], 1)).T
        wanted = torch.lerp(self.totals[first], self.totals[stop], uniforms.double())
        return (torch.searchsorted(self.totals, wanted, right=True) - 1).clamp(first, stop - 1)

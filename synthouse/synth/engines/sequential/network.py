"""The network, as functions of its named tensors.

A recurrent layer sums up a history's earlier rows. A row starts from that *state*, and gets its tick and then its
columns in turn. Each adds its vector to a running sum, from which the next one is predicted. Beside its tokens, a
column can choose one of the rows in the window, or a random older row, and then repeats that row's exact value.

Shapes: B rows, C outputs, K rows in the window, E values in a vector, T tokens of one output.
"""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, hardswish, linear

from synthouse.synth.engines.activation import gated
from synthouse.synth.engines.sequential.calendar import Calendar
from synthouse.synth.engines.sequential.rows import NO_VALUE, WINDOW, Rows, Window, lookup

IMPOSSIBLE = -1e9  # the logit of a choice that a row does not have
PLACE_FEATURES, TIME_RELATIONS = 16, 5


@dataclass(frozen=True)
class Network:
    """`weights` has the tensors that `parameters.Parameters` lists. Those of output c end in `_c`."""

    weights: dict[str, Tensor]
    calendar: Calendar

    def context(self, rows: Rows) -> Tensor:
        """Return what is known of each row beforehand [B, E]: its parents, its place, and the time that is left."""
        weights, positions, left = self.weights, rows.positions, rows.left
        ticks_left = (rows.last_ticks - rows.origins).clamp(min=0).float()
        scales = [positions.log1p(), left.log1p(), ticks_left.log1p(), (ticks_left / (left + 1)).log1p()]
        scales += [rows.earlier.log1p()]
        flags = [positions == 0, positions == 1, positions == 2, left == 0, left == 1, left == 2, rows.is_cut]
        flags += [ticks_left == 0, ticks_left == left + 1, rows.earlier == positions]
        share = positions / (positions + left).clamp(min=1)
        places = torch.stack([*(each / 2 - 1 for each in scales), *(each.float() for each in flags), share], 1)
        known = linear(places, weights["places"]) + self.calendar.features[rows.origins] @ weights["origins"]
        return known + embedding_bag(rows.bands + weights["band_starts"], weights["bands"], mode="sum")

    def tick_vectors(self, rows: Rows) -> Tensor:
        """Return the vector [B, E] of each row's tick, and of the gap before it."""
        weights, calendar = self.weights, self.calendar
        gaps = calendar.gap_bins[rows.ticks - rows.origins] + calendar.bins * (rows.positions == 0)
        own = lookup(weights["own_ticks"], calendar.slots[rows.ticks]) + lookup(weights["gaps"], gaps)
        return torch.addmm(own, calendar.features[rows.ticks], weights["ticks"])

    def cell_symbols(self, rows: Rows) -> Tensor:
        """Return the numbers [B, C, 2] of the two `cells` vectors of each value: what it is, and if it is a repeat."""
        weights = self.weights
        symbols = lookup(weights["symbols"], rows.pieces + weights["piece_starts"])
        return torch.stack([symbols, weights["repeat_symbols"] + rows.repeats], 2)

    def habits(self, row_vectors: Tensor) -> Tensor:
        """Return `Window.habits` [any, C + 2] for rows with these vectors."""
        return linear(hardswish(row_vectors), self.weights["habits"])

    def recurrent_inputs(self, previous: Tensor, context: Tensor) -> Tensor:
        """Return the recurrent layer's three input terms [B, 3E]. `previous` is the vector of the row before."""
        return linear(previous + context, self.weights["recurrent_in"], self.weights["recurrent_bias"])

    def remember(self, inputs: Tensor, previous: Tensor, share: Tensor | float, memory: Tensor) -> Tensor:
        """Return the new memory [B, 2E]: a gated recurrent unit's, and the mean vector of all earlier rows.

        `share` is the weight of the `previous` row in that mean.
        """
        (units, means), width = memory.chunk(2, 1), previous.shape[1]
        own = linear(units, self.weights["recurrent_own"])
        resets, updates = torch.sigmoid(inputs[:, : 2 * width] + own[:, : 2 * width]).chunk(2, 1)
        new = torch.tanh(torch.addcmul(inputs[:, 2 * width :], resets, own[:, 2 * width :]))
        return torch.cat([torch.lerp(new, units, updates), torch.lerp(means, previous, share)], 1)

    def state(self, memory: Tensor, previous: Tensor, context: Tensor) -> Tensor:
        return context + linear(torch.cat([memory, previous], 1), self.weights["state"])

    def outputs(self, name: int | str, sums: Tensor) -> Tensor:
        """Run the head of an output, or the one named "tick", on the running sums [B, E]."""
        weights = self.weights
        hidden = gated(linear(sums, weights[f"hidden_{name}"], weights[f"hidden_bias_{name}"]))
        return linear(hidden, weights[f"last_{name}"], weights[f"last_bias_{name}"])

    def time_relations(self, ticks: Tensor, window: Window) -> Tensor:
        """Return how each row of the window differs from the new row in time and parent [TIME_RELATIONS, B, K]."""
        calendar, ticks = self.calendar, ticks[:, None]
        same_days = (lookup(each, window.ticks) != each[ticks] for each in (calendar.month_days, calendar.weekdays))
        next_month = lookup(calendar.returns[:, 0].contiguous(), window.ticks)
        return torch.stack([window.ticks != ticks, next_month != ticks, *same_days, ~window.is_sibling])

    def logits(self, output: int, sums: Tensor, rows: Rows, window: Window, fit: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits of an output's tokens [B, T], and of repeating a row [B, K + 1].

        The tokens' chances add up to 1. The rows are those of the window, and then any older one. `fit` [B, K] says how
        well each row of the window agrees with what the new row has so far.
        """
        weights, tokens, size = self.weights, window.tokens[:, :, output].long(), window.ticks.shape[1]
        before = lookup(weights[f"before_{output}"], (tokens[:, 0] + 1) * window.is_sibling[:, 0])
        near, older, fresh = self.outputs(output, sums + before).tensor_split([WINDOW, WINDOW + 1], 1)
        fresh, near = fresh.log_softmax(1), near[:, :size] + fit + window.habits[:, :, output]
        near = torch.addcmul(near, fresh.gather(1, tokens), weights["plausibility"][output])
        near = near.masked_fill(window.values[:, :, output] == NO_VALUE, IMPOSSIBLE)
        has_older = (rows.earlier > WINDOW) & weights["repeats_older_rows"][output]
        return fresh, torch.cat([near, older.masked_fill(~has_older[:, None], IMPOSSIBLE)], 1)

"""Generates histories by position: the first rows of many histories at once, then their second rows, and so on."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, one_hot

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.engines.draws import choose_by_row
from synthouse.synth.engines.sequential.exclusions import Exclusion
from synthouse.synth.engines.sequential.network import TIME_RELATIONS, Network
from synthouse.synth.engines.sequential.rows import NO_VALUE, WINDOW, Rows, Window, lookup
from synthouse.synth.engines.sequential.task import Drawn, Feedback, Frame, SequenceTask, When
from synthouse.synth.engines.sequential.timing import TickChoices

CPU_HISTORIES, GPU_HISTORIES = 3000, 200_000  # that are drawn side by side
SECOND_CANDIDATES = 32  # for a row that `Feedback` does not accept
AVOIDED_PIECES, AVOIDING_TRIES = range(32, 20_000), 3
RULED_OUT = 25.0  # taken off the logit of an excluded token; it is finite, so that exclusions may contradict each other


class Forced(NamedTuple):
    """Restricts an output to some of its pieces in each row."""

    output: int
    piece_bands: Ints  # each piece's band
    bands: Ints  # each row's band


@dataclass(frozen=True)
class Request:
    frame: Frame
    feedback: Feedback | None = None
    forced: tuple[Forced, ...] = ()


class Drawing:
    """The rows of one request. It keeps each row's state, so that a row that a rule rejects can be drawn again."""

    def __init__(
        self, network: Network, task: SequenceTask, exclusions: list[Exclusion], request: Request, seed: int
    ) -> None:
        weights, calendar = network.weights, network.calendar
        self.network, self.exclusions, self.request, self.device = network, exclusions, request, calendar.weights.device
        self.rng = torch.Generator(self.device).manual_seed(seed)
        self.rows = Rows.blank(request.frame, len(task.outputs), calendar)
        self.origins = torch.zeros_like(self.rows.pieces)
        self.states = torch.empty(len(self.rows), weights["cells"].shape[1], device=self.device)
        self.habits = torch.zeros(len(self.rows), len(weights["habits"]), device=self.device)
        self.next_open, self.has_ticks = calendar.next_open(), len(calendar.weights) > 1
        self.when = self._tensor(np.array([each.when for each in task.outputs]))
        self.is_always_drawn = [each.when == When.ALWAYS for each in task.outputs]
        self.is_exact = [None if each.is_exact.all() else self._tensor(each.is_exact) for each in task.outputs]
        self.vectors = []  # by output: the vector of each piece, when it is new and then when it is a repeat
        for output, symbols in enumerate(weights["symbols"].split([len(each.is_exact) for each in task.outputs])):
            repeats = weights["cells"][int(weights["repeat_symbols"][output]) :][:2]
            self.vectors.append((weights["cells"][symbols, None] + repeats).flatten(0, 1))
        # The outputs that repeat less often than by chance, with their numbers of pieces, and which of those each
        # history of the current block has had. `lanes` has each row's place in that block.
        sizes = {index: len(each.is_exact) for index, each in enumerate(task.outputs) if each.is_exact.all()}
        self.avoided = {
            x: size for x, size in sizes.items() if size in AVOIDED_PIECES and weights["repeat_offsets"][x, 0] < 0
        }
        self.seen: dict[int, Tensor] = {}
        self.lanes = torch.zeros_like(self.rows.positions)
        self.kept: set[int] = set()  # the outputs that keep their tokens when a row is drawn again
        self.is_drawn_once = False
        self.forced: dict[int, tuple[Tensor, Tensor]] = {}  # by output: the penalties [bands, T], and each row's band
        for output, piece_bands, bands in request.forced:
            penalties = torch.full(
                (piece_bands.max() + 1, len(weights[f"offsets_{output}"])), -4 * RULED_OUT, device=self.device
            )
            penalties[self._tensor(piece_bands), weights[f"tokens_{output}"]] = 0
            self.forced[output] = penalties, self._tensor(bands)

    @torch.inference_mode()
    def draw(self) -> Drawn:
        """Draw all rows. The longest histories go together, so that few steps have only a few rows."""
        histories = self.request.frame.cousins
        order, size = (
            np.argsort(-histories.sizes, kind="stable"),
            GPU_HISTORIES if self.device.type == "cuda" else CPU_HISTORIES,
        )
        for block in np.split(order, np.arange(size, len(order), size)):
            self._draw_block(self._tensor(histories.starts[block]), histories.sizes[block])
        self.seen, self.is_drawn_once = {}, True
        return _as_drawn(torch.arange(len(self.rows)), self.rows, self.origins)

    @torch.inference_mode()
    def draw_again(self, numbers: Ints, with_ticks: bool, with_steps: bool) -> Drawn:
        """Return other candidates for these rows, from the same past.

        The rows after them stay as they are. So unless `with_steps`, a status that takes only some steps is kept.
        Otherwise it may become another that the next row can follow.
        """
        self.kept = set() if with_steps else {each.output for each in self.exclusions if each.is_step}
        blocks = self._tensor(numbers).split(CPU_HISTORIES)
        return Drawn.join([_as_drawn(each, *self._draw_rows(each, WINDOW, with_ticks)[:2]) for each in blocks])

    def _draw_block(self, starts: Tensor, sizes: Ints) -> None:
        """Draw some histories with their cousins, which are sorted from the longest to the shortest."""
        network, everything = self.network, self.rows
        previous = self.states.new_zeros(len(starts), self.states.shape[1])
        memory, lanes = previous.repeat(1, 2), torch.arange(len(starts), device=self.device)
        self.seen = {x: lanes.new_zeros(len(lanes), size, dtype=torch.bool) for x, size in self.avoided.items()}
        for position, count in enumerate(np.searchsorted(-sizes, -np.arange(sizes[0]))):
            numbers, previous = starts[:count] + position, previous[:count]
            self.lanes[numbers] = lanes[:count]
            is_later = everything.positions[numbers] > 0
            everything.origins[numbers] = everything.ticks[numbers - 1].where(is_later, everything.origins[numbers])
            earliest = everything.origins[numbers] + (is_later & network.calendar.is_strict)
            for seen in self.seen.values():
                seen[lanes[:count][~is_later]] = False
            everything.limits[numbers] = (
                everything.limits[numbers].maximum(self.next_open[earliest]).maximum(everything.origins[numbers])
            )
            context = network.context(everything.take(numbers))
            memory = network.remember(
                network.recurrent_inputs(previous, context), previous, max(position, 1) ** -1, memory[:count]
            )
            self.states[numbers] = network.state(memory, previous, context)
            self._fill(numbers, min(max(position, 1), WINDOW))
            rows = everything.take(numbers)
            for output, seen in self.seen.items():
                seen[lanes[:count], rows.pieces[:, output]] = True
            cells = embedding_bag(network.cell_symbols(rows).flatten(1), network.weights["cells"], mode="sum")
            previous = network.tick_vectors(rows) + cells
            self.habits[numbers] = network.habits(previous)

    def _fill(self, numbers: Tensor, window_size: int, candidates: int = 1) -> None:
        """Draw these rows, compute the cells that are not drawn, and store for each row its best candidate."""
        tried, feedback = numbers.repeat(candidates), self.request.feedback
        rows, origins, is_drawn = self._draw_rows(tried, window_size, with_ticks=candidates == 1)
        faults: Floats = np.zeros(0)
        if feedback:
            drawn = _as_drawn(tried, rows, origins)
            faults = feedback.compute(drawn, is_drawn.cpu().numpy())
            chosen = faults.reshape(candidates, -1).argmin(0) * len(numbers) + np.arange(len(numbers))
            feedback.keep(chosen)
            rows.pieces = self._tensor(drawn.pieces)
            for output in self.when.nonzero()[:, 0].tolist():
                rows.tokens[:, output] = self.network.weights[f"tokens_{output}"][rows.pieces[:, output]]
            if candidates > 1:
                rows, origins = rows.take(self._tensor(chosen)), origins[self._tensor(chosen)]
        for name in "ticks", "pieces", "tokens", "values", "repeats":
            getattr(self.rows, name).index_copy_(0, numbers, getattr(rows, name))
        self.origins.index_copy_(0, numbers, origins)
        if candidates == 1 and faults.any():
            self._fill(numbers[self._tensor(faults > 0)], window_size, SECOND_CANDIDATES)

    def _draw_rows(self, numbers: Tensor, window_size: int, with_ticks: bool) -> tuple[Rows, Tensor, Tensor]:
        """Return new rows in these places, the origins [B, C] of their values, and which cells were drawn."""
        network, weights = self.network, self.network.weights
        rows, sums = self.rows.take(numbers), self.states[numbers]
        before = self.rows.before(numbers, window_size)
        window = self.rows.window(numbers, before, lookup(self.habits, before)).by_output()
        uniforms = torch.rand(len(self.when) + 2, 2, len(numbers), generator=self.rng, device=self.device)
        # The rows whose values can be repeated are those of the window, and one random older row.
        older = numbers - rows.earlier + (uniforms[-2, 0] * (rows.earlier - WINDOW).clamp(min=0)).long()
        sources = torch.cat([before, older[:, None]], 1)
        is_cousin = sources < (numbers - rows.positions)[:, None]
        kinships, older_tokens = is_cousin.float(), lookup(self.rows.tokens, older).long()
        if with_ticks and self.has_ticks:
            choices = TickChoices.of(network, sums, rows, window)
            rows.ticks = choices.ticks(choose_by_row(choices.logits, uniforms[-1, 0]), uniforms[-1, 1])
        sums, is_drawn = sums + network.tick_vectors(rows), rows.drawn_cells(self.when)
        mismatches = sums.new_empty(len(weights["mismatches"]), len(numbers), window_size)
        mismatches[:TIME_RELATIONS] = network.time_relations(rows.ticks, window)
        cells, lanes = list[tuple[Tensor, ...]](), self.lanes[numbers]
        for output, is_own in enumerate(is_drawn.T):
            known = TIME_RELATIONS + output
            fit = (weights["mismatches"][:known, output] @ mismatches[:known].flatten(1)).view(-1, window_size)
            fresh, repeats = network.logits(output, sums, rows, window, fit)
            adjustments = self._adjustments(output, numbers, rows, window)
            repeats += adjustments.gather(1, torch.cat([window.tokens[:, :, output], older_tokens[:, output, None]], 1))
            for_siblings, for_cousins = weights["repeat_offsets"][output]
            repeats += torch.lerp(for_siblings, for_cousins, kinships)
            all_pieces, all_origins = self.rows.pieces[:, output], self.origins[:, output]
            if output in self.seen:
                repeats -= RULED_OUT * (is_cousin & self.seen[output][lanes[:, None], all_pieces[sources]])
            logits = torch.cat([repeats, fresh.add_(adjustments)], 1)
            chosen = choose_by_row(logits, uniforms[output, 0]) - sources.shape[1]
            is_repeat, source = chosen < 0, sources.gather(1, chosen.clamp(max=-1)[:, None] + sources.shape[1])[:, 0]
            fresh_pieces = self._piece_within(output, chosen.clamp_(min=0), uniforms[output, 1])
            if output in self.seen:
                fresh_pieces = self._avoiding_seen(output, fresh_pieces, fresh, lanes)
            pieces = torch.where(is_repeat, all_pieces[source], fresh_pieces)
            origins = torch.where(is_repeat, all_origins[source], numbers)
            is_exact = self.is_exact[output]
            values = pieces if is_exact is None else torch.where(is_exact[pieces], pieces, len(is_exact) + origins)
            differs = window.values[:, :, output] != values[:, None]
            repeats = ~differs.all(1) & is_own
            rows.tokens[:, output] = lookup(weights[f"tokens_{output}"], pieces)
            cells.append((pieces, origins, values, repeats))
            if output + 1 < len(self.when):
                mismatches[known] = differs if self.is_always_drawn[output] else differs & is_own[:, None]
                cell = lookup(self.vectors[output], 2 * pieces + repeats)
                sums += cell if self.is_always_drawn[output] else cell * is_own[:, None]
        pieces, origins, values, rows.repeats = (torch.stack(each, 1) for each in zip(*cells, strict=True))
        rows.pieces, rows.values = pieces.int(), values.int().masked_fill_(~is_drawn, NO_VALUE)
        return rows, origins.int(), is_drawn

    def _avoiding_seen(self, output: int, pieces: Tensor, logits: Tensor, lanes: Tensor) -> Tensor:
        """Draw some of the fresh pieces again that their history already has, as an invoice lists a product once."""
        tolerance = self.network.weights["repeat_offsets"][output, 0].exp()
        rows = (torch.rand(len(pieces), generator=self.rng, device=self.device) > tolerance).nonzero()[:, 0]
        for _ in range(AVOIDING_TRIES):
            if not len(rows := rows[self.seen[output][lanes[rows], pieces[rows]]]):
                break
            uniforms = torch.rand(2, len(rows), generator=self.rng, device=self.device)
            pieces[rows] = self._piece_within(output, choose_by_row(logits[rows], uniforms[0]), uniforms[1])
        return pieces

    def _piece_within(self, output: int, tokens: Tensor, uniforms: Tensor) -> Tensor:
        """Draw one of each token's pieces, which divide the interval from its number to the next by their shares."""
        weights = self.network.weights
        pieces, edges = weights[f"sorted_pieces_{output}"], weights[f"edges_{output}"]
        if len(pieces) > len(weights[f"offsets_{output}"]):
            tokens = torch.searchsorted(edges, tokens + uniforms.double(), right=True) - 1
        return lookup(pieces, tokens)

    def _adjustments(self, output: int, numbers: Tensor, rows: Rows, window: Window) -> Tensor:
        """Return what is added to the logits of an output's tokens [B, T], for calibration and to rule some out."""
        weights = self.network.weights
        adjustments = weights[f"offsets_{output}"].expand(len(numbers), -1)
        if f"tilts_{output}" in weights:  # a good or a bad day moves a number up or down for everybody
            tilts = lookup(weights[f"tilts_{output}"], self.network.calendar.slots[rows.ticks])
            adjustments = torch.addmm(adjustments, tilts, weights[f"slopes_{output}"])
        for index, exclusion in enumerate(self.exclusions):
            if exclusion.output == output:
                table, source = weights[f"excluded_{index}"], exclusion.source
                if exclusion.kind == "before":
                    given = torch.where(window.is_sibling[:, 0], window.tokens[:, 0, source], len(table))
                else:
                    known = {"context": rows.bands, "output": rows.tokens, "tick": rows.ticks[:, None]}
                    given = known[exclusion.kind][:, source]
                # The table's last entry rules nothing out, and serves any value that the sample did not have.
                adjustments = adjustments - RULED_OUT * lookup(table, given.clamp(max=len(table) - 1))
                if exclusion.is_step and self.is_drawn_once:
                    adjustments = adjustments - RULED_OUT * self._breaks_next_step(output, table, numbers, rows)
        if output in self.kept:
            is_kept = one_hot(self.rows.tokens[numbers, output].long(), adjustments.shape[1])
            adjustments = adjustments + 2 * RULED_OUT * is_kept
        if output in self.forced:
            penalties, bands = self.forced[output]
            adjustments = adjustments + penalties[bands[numbers]]
        return adjustments

    def _breaks_next_step(self, output: int, table: Tensor, numbers: Tensor, rows: Rows) -> Tensor:
        """Return which tokens [B, T] the next row's token cannot follow, by the `table` of a step's exclusion."""
        has_next, tokens = rows.left > 0, torch.arange(table.shape[1], device=self.device).clamp(max=len(table) - 1)
        return lookup(table[tokens].T, self.rows.tokens[numbers + has_next, output]) & has_next[:, None]

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(array)).to(self.device)


def _as_drawn(numbers: Tensor, rows: Rows, origins: Tensor) -> Drawn:
    return Drawn(*(each.cpu().numpy() for each in (numbers, rows.pieces, origins, rows.ticks)))

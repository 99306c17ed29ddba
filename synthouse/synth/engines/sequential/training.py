"""Trains the network by truncated backpropagation through time, until its loss on unseen subjects stops falling.

All histories are laid end to end, and L *lanes* move along that line side by side, S rows in each step. A lane keeps
its memory from step to step and forgets it where a history starts. So there is no padding, every step has the same
shapes, and a history of any length costs the same for each row.
"""

import math
import time
from collections import defaultdict
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import dropout, embedding_bag, pad
from torch.optim.swa_utils import AveragedModel

from synthouse.synth.engines.autoregressive.tokens import Tokens
from synthouse.synth.engines.base import OnProgress
from synthouse.synth.engines.loop import as_cuda_graph
from synthouse.synth.engines.sequential.calendar import Calendar
from synthouse.synth.engines.sequential.network import Network
from synthouse.synth.engines.sequential.parameters import WIDTH, Parameters
from synthouse.synth.engines.sequential.rows import NO_VALUE, WINDOW, Rows, lookup
from synthouse.synth.engines.sequential.task import Examples, SequenceTask
from synthouse.synth.engines.sequential.timing import TickChoices
from synthouse.synth.history.sequences import Sequences
from synthouse.synth.settings import ModelSettings

STRIDE = 16  # the rows of one lane in one step
MAX_LANES = 48
MAX_STEPS = 2500  # unless model.epochs is set
LEARNING_RATE, DROPOUT = 5e-3, 0.1
# The weight decay is this many rows over the sample's, because a small sample needs more. The terms that belong to one
# value or one tick are what could memorise a subject, so they are pulled back harder.
DECAY_ROWS, MAX_DECAY, OWN_DECAY = 35_000, 1.5, 15
AVERAGING = 8  # the moving average spans about the last eighth of the steps so far
VALIDATION_SHARE, MAX_VALIDATION_ROWS = 0.1, 8000
# Training ends when the last PATIENCE of the steps, and at least MIN_PATIENCE steps, gained under MIN_GAIN.
PATIENCE, MIN_PATIENCE = 0.25, 40
MIN_LOG_CHANCE = -50
MIN_GAIN = 0.001  # in nats for each output of a row


@dataclass(frozen=True)
class RealRows:
    """The examples as tensors."""

    rows: Rows
    is_drawn: Tensor  # [N, C]
    # [N, C]: the logarithm of the chance that a fresh draw of the row's token gives the row's exact value.
    log_chances: Tensor
    older_chances: Tensor  # [N, C]: the share of the rows before the window that have the row's value

    @staticmethod
    def of(task: SequenceTask, tokens: list[Tokens], examples: Examples, calendar: Calendar) -> "RealRows":
        cousins, device = examples.frame.cousins, calendar.weights.device
        rows = Rows.blank(examples.frame, len(tokens), calendar)
        rows.ticks = torch.from_numpy(examples.ticks).to(device)
        rows.origins = torch.where(rows.positions > 0, rows.ticks.roll(1), rows.origins).minimum(rows.ticks)
        rows.limits = rows.limits.maximum(rows.ticks)
        is_drawn = rows.drawn_cells(torch.tensor([each.when for each in task.outputs], device=device))
        own_tokens = np.column_stack([each.of_piece[x] for each, x in zip(tokens, examples.pieces.T, strict=True)])
        rows.pieces, rows.tokens, values = (
            torch.from_numpy(x).int().to(device) for x in (examples.pieces, own_tokens, examples.values)
        )
        rows.values = values.masked_fill(~is_drawn, NO_VALUE)
        in_window = torch.zeros_like(rows.values)
        for back in range(1, WINDOW + 1):
            in_window += (rows.values == rows.values.roll(back, 0)) & (rows.earlier >= back)[:, None] & is_drawn
        rows.repeats = in_window > 0
        chances = [_chances(*each, cousins) for each in zip(examples.values.T, own_tokens.T, strict=True)]
        earlier = np.column_stack([cousins.earlier_equals(each) for each in examples.values.T])
        older = (torch.from_numpy(earlier).to(device) - in_window) / (rows.earlier[:, None] - WINDOW).clamp(min=1)
        return RealRows(rows, is_drawn, torch.from_numpy(np.log(np.column_stack(chances))).float().to(device), older)

    def take(self, rows: Tensor) -> "RealRows":
        return RealRows(self.rows.take(rows), self.is_drawn[rows], self.log_chances[rows], self.older_chances[rows])

    def losses(self, network: Network, starts: Tensor, memory: Tensor, noise: float = 0) -> tuple[Tensor, Tensor]:
        """Return the loss of each row [L, S] in lanes that go on at `starts`, and the lanes' new memory."""
        lanes, device = len(starts), starts.device
        seen = (starts[:, None] + torch.arange(-WINDOW, STRIDE, device=device)) % len(self.rows)
        numbers, everything = seen[:, WINDOW:].flatten(), self.rows.take(seen.flatten())
        rows, is_drawn = self.rows.take(numbers), self.is_drawn[numbers]

        ticks = network.tick_vectors(everything)
        vectors = ticks + embedding_bag(
            network.cell_symbols(everything).flatten(1), network.weights["cells"], mode="sum"
        )
        vectors, ticks = (each.unflatten(0, seen.shape) for each in (vectors, ticks))
        is_later, context = (rows.earlier > 0)[:, None], network.context(rows)
        previous = vectors[:, WINDOW - 1 : -1].flatten(0, 1) * is_later
        inputs, memories = network.recurrent_inputs(previous, context).unflatten(0, (lanes, STRIDE)), []
        shares = 1 / rows.earlier.clamp(min=1)[:, None]
        steps = (each.unflatten(0, (lanes, STRIDE)).unbind(1) for each in (previous, shares, is_later))
        for own, before, share, keeps in zip(inputs.unbind(1), *steps, strict=True):
            memory = network.remember(own, before, share, memory * keeps)
            memories.append(memory)
        states = network.state(dropout(torch.stack(memories, 1).flatten(0, 1), 2 * noise), previous, context)
        states = dropout(states, noise)

        habits = network.habits(vectors)[:, :-1].unfold(1, WINDOW, 1).flip(3).transpose(2, 3).flatten(0, 1)
        window = self.rows.window(numbers, self.rows.before(numbers, WINDOW), habits)
        losses = TickChoices.of(network, states, rows, window).losses(rows.ticks)
        differs = window.values != rows.values[:, None]
        in_time = network.time_relations(rows.ticks, window).permute(1, 2, 0)
        mismatches = torch.cat([in_time, differs & is_drawn[:, None]], 2)
        fits = (mismatches.float() @ network.weights["mismatches"]).unbind(2)
        cells = lookup(network.weights["cells"], network.cell_symbols(rows)).sum(2) * is_drawn[..., None]
        sums, by_chance, choices = states + ticks[:, WINDOW:].flatten(0, 1), [], []
        for output, (fit, cell) in enumerate(zip(fits, cells.unbind(1), strict=True)):
            fresh, repeats = network.logits(output, sums, rows, window, fit)
            by_chance.append(fresh.gather(1, rows.tokens[:, output, None].long()))
            choices.append(repeats)
            sums = sums + cell
        # The last choice is to draw afresh. A value may have come about in several ways, whose chances add up.
        chances = pad(torch.stack(choices, 1), (0, 1)).softmax(2)
        fresh_chances = (torch.cat(by_chance, 1) + self.log_chances[numbers]).clamp(min=MIN_LOG_CHANCE).exp()
        ways = [~differs.transpose(1, 2), self.older_chances[numbers][..., None], fresh_chances[..., None]]
        right = (chances * torch.cat(ways, 2)).sum(2)
        losses = losses - (right.clamp(min=1e-30).log() * is_drawn).sum(1)
        return losses.view(lanes, STRIDE), memory.detach()


def split_by_subject(real: RealRows, examples: Examples) -> tuple[RealRows, RealRows]:
    """Return the rows to train on and to validate on, each with its histories in random order.

    Validating on other rows of a subject that is trained on would reward memorising that subject.
    """
    histories, sizes = examples.frame.cousins, np.bincount(examples.subjects)
    order = torch.randperm(len(sizes)).numpy()
    wanted = min(VALIDATION_SHARE * len(real.rows), MAX_VALIDATION_ROWS)
    order = order[np.argsort(sizes[order] > wanted / 4, kind="stable")]  # a few large subjects would say little
    is_held = np.isin(examples.subjects, order[: max(1, np.searchsorted(sizes[order].cumsum(), wanted))])
    is_held = is_held[histories.starts][histories.owners]
    rows = np.argsort(torch.randperm(len(histories)).numpy()[histories.owners], kind="stable")
    sides = [rows[flags[rows]] if flags.any() else rows for flags in (~is_held, is_held)]
    training, validation = (real.take(torch.from_numpy(each).to(real.is_drawn.device)) for each in sides)
    return training, validation


def train(
    parameters: Parameters,
    calendar: Calendar,
    sides: tuple[RealRows, RealRows],
    settings: ModelSettings,
    deadline: float,
    on_progress: OnProgress,
) -> tuple[dict[str, Tensor], list[dict[str, float]], bool]:
    """Return the best weights, the validation loss at each validation, and whether the deadline ended the training."""
    (training, validation), device = sides, calendar.weights.device
    rows = len(training.rows)
    lanes = max(1, (settings.batch_size or min(max(rows // 20, 8 * STRIDE), MAX_LANES * STRIDE)) // STRIDE)
    max_steps = math.ceil(settings.epochs * rows / lanes / STRIDE) if settings.epochs else MAX_STEPS
    trained = [each for each in parameters.parameters() if each.requires_grad]
    optimiser = _optimiser(parameters, rows, device)
    average = AveragedModel(parameters).module
    averaged = [
        each for each, own in zip(average.parameters(), parameters.parameters(), strict=True) if own.requires_grad
    ]
    starts, memory = torch.arange(lanes, device=device) * rows // lanes, torch.zeros(lanes, 2 * WIDTH, device=device)
    steps = torch.zeros((), device=device)

    def take_step() -> None:
        optimiser.zero_grad()
        losses, new_memory = training.losses(Network(parameters(), calendar), starts, memory, DROPOUT)
        losses.mean().backward()
        torch.nn.utils.clip_grad_norm_(trained, 2.0, foreach=True)
        optimiser.step()
        with torch.no_grad():
            memory.copy_(new_memory)
            starts.add_(STRIDE)
            for mean, weight in zip(averaged, trained, strict=True):
                mean.lerp_(weight, AVERAGING / (AVERAGING + steps))
            steps.add_(1)

    step, done, log, best = as_cuda_graph(take_step, device), 0, list[dict[str, float]](), dict[str, Tensor]()
    while True:
        with torch.no_grad():
            weights = {name: tensor.detach().clone() for name, tensor in average().items()}
            loss = _mean_loss(validation, Network(weights, calendar))
        best = weights if all(loss < each["validation"] for each in log) else best
        log.append({"step": done, "validation": loss})
        has_ended = done == max_steps or _has_settled(log, 1 + training.is_drawn.shape[1])
        if has_ended or (done and time.monotonic() > deadline):
            on_progress(max(done, 1), max(done, 1), {"validation": loss})
            return best, log, not has_ended
        on_progress(done, max_steps, {"validation": loss})
        for _ in range(min(max(10, done // 8), max_steps - done)):
            step()
            done += 1
            if time.monotonic() > deadline:
                break


def _optimiser(parameters: Parameters, rows: int, device: torch.device) -> torch.optim.Optimizer:
    by_decay: dict[float, list[Tensor]] = defaultdict(list)
    for name, each in parameters.named_parameters():
        if each.requires_grad:
            factor = OWN_DECAY if name.endswith((".own", "own_ticks")) else each.ndim > 1
            by_decay[factor * min(DECAY_ROWS / rows, MAX_DECAY)].append(each)
    groups = [{"params": tensors, "weight_decay": decay} for decay, tensors in by_decay.items()]
    return torch.optim.AdamW(groups, lr=LEARNING_RATE, betas=(0.9, 0.98), fused=True, capturable=device.type == "cuda")


def _mean_loss(real: RealRows, network: Network) -> float:
    rows, device = len(real.rows), real.is_drawn.device
    lanes = min(2 * MAX_LANES, math.ceil(rows / (4 * STRIDE)))
    starts, memory, total = (
        torch.arange(lanes, device=device) * rows // lanes,
        torch.zeros(lanes, 2 * WIDTH, device=device),
        [],
    )
    for first in range(0, math.ceil(rows / lanes), STRIDE):
        losses, memory = real.losses(network, starts + first, memory)
        total.append(losses.mean())
    return float(torch.stack(total).mean())


def _has_settled(log: list[dict[str, float]], outputs: int) -> bool:
    now = log[-1]["step"]
    earlier = [each["validation"] for each in log if now - each["step"] >= max(MIN_PATIENCE, PATIENCE * now)]
    return bool(earlier) and not min(earlier) - min(each["validation"] for each in log) >= MIN_GAIN * outputs


def _chances(values: np.ndarray, tokens: np.ndarray, histories: Sequences) -> np.ndarray:
    """Return each value's share of its token among the rows of other histories."""

    def elsewhere(codes: np.ndarray) -> np.ndarray:
        _, where, own = np.unique(histories.owners * (codes.max() + 1) + codes, return_inverse=True, return_counts=True)
        return np.bincount(codes)[codes] - own[where]

    return np.minimum((elsewhere(values) + 0.1) / (elsewhere(tokens) + 0.1), 1)

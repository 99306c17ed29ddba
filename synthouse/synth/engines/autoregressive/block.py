"""Trains the networks of several columns together, as one *block*.

The columns are neighbours in the drawing order. Their networks share no weight, so each keeps the weights that did best
for its own column. Shapes are named as in `network`, and K is the number of curves (see `Domain.outputs`).
"""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from synthouse.synth.engines.autoregressive.network import Layers
from synthouse.synth.engines.autoregressive.optimiser import Optimiser
from synthouse.synth.engines.autoregressive.recipe import Schedule
from synthouse.synth.engines.autoregressive.sample import TokenSample
from synthouse.synth.engines.autoregressive.tokens import Domain

BLANK_SHARE = 0.05  # of the earlier columns' values, which training hides from the networks
GAIN_RATE = 2.0  # how fast the logarithm of an input's gain moves, in learning rates
AVERAGING = 8  # the moving average spans about the last eighth of the steps so far
NO_TOKEN = -1e4  # the logit that pads a narrower column
# Training ends when the last PATIENCE of the steps, and at least MIN_PATIENCE steps, gained under MIN_GAIN.
PATIENCE = 0.3
MIN_PATIENCE = 50
MIN_GAIN = 0.002  # in nats per column
VALIDATION_BATCH = 512


class Block:
    """The networks of N neighbouring columns, padded to one shape and stacked, with their optimiser."""

    def __init__(self, sample: TokenSample, columns: range, domains: list[Domain], hidden: int, schedule: Schedule):
        self.sample, self.columns, self.domains, self.schedule = sample, columns, domains, schedule
        device = sample.tokens.device

        def padded(arrays: Iterator[np.ndarray], padding: float = 0) -> Tensor:
            tensors = [torch.from_numpy(array).float() for array in arrays]
            return pad_sequence(tensors, batch_first=True, padding_value=padding).to(device)

        self.inputs = sample.inputs_for(columns)
        ends = torch.tensor([sample.ends[column - 1] for column in columns], device=device)
        self.visible = (self.inputs < ends[:, None, None]).float()  # [N, 1, I]: 1 for the features of earlier columns
        self.curves = padded(domain.outputs() for domain in domains)  # [N, T, K]
        self.freedom = padded(domain.freedom()[:, None] for domain in domains)  # [N, T, 1]
        training = sample.tokens[schedule.validation_rows :, columns.start : columns.stop].T.cpu().numpy()
        self.log_shares = padded(map(_log_shares, training, domains), NO_TOKEN)  # [N, T, 1]

        # The last layer starts at zero, so the first guess is the tokens' shares.
        count, tokens, curves = self.curves.shape
        first = torch.randn(count, hidden, len(self.inputs)).to(device) / (2 * self.visible.sum(2, keepdim=True).sqrt())
        second = torch.randn(count, hidden, hidden).to(device) / (2 * hidden**0.5)
        zeros = [(hidden, 1), (tokens, hidden), (curves, hidden), (tokens, 1), (1, len(self.inputs))]
        self.weights = [first, second, *(torch.zeros(count, *shape, device=device) for shape in zeros)]
        self.average = [weight.clone() for weight in self.weights]
        self.best = [weight.clone() for weight in self.weights]
        self.optimiser = Optimiser(self.weights[:2], self.weights[2:], schedule.learning_rate)

        self.steps = torch.zeros((), dtype=torch.int64, device=device)
        self.batch = torch.arange(schedule.batch_size, device=device)
        self.best_losses = torch.full((count,), torch.inf, device=device)
        self.best_steps = torch.zeros_like(self.best_losses, dtype=torch.int64)
        self.history: dict[int, float] = {}  # at each validated step, the sum of the columns' best losses

    def step(self) -> None:
        """Train on one batch, and update the moving average of the weights.

        It has fixed shapes and reads nothing on the host, so that it can be captured as a CUDA graph.
        """
        rows = self.sample.tokens[self.schedule.validation_rows :]
        batch = rows.index_select(0, (self.batch + self.steps * len(self.batch)) % len(rows))
        # A generated row holds values that do not quite fit together. A network that has learned to do without any one
        # of its inputs does not magnify such a misfit and pass it on to the later columns.
        seen = self.sample.blanked(batch, BLANK_SHARE)
        pace = (self.schedule.steady_steps / (self.steps + 1)).clamp(max=1)
        self.optimiser.step(self._losses(self._layers(self.weights), seen, batch).sum() / len(batch), pace)
        # The group lasso's step: an input that a column has no use for is cut off, and cannot serve to memorise rows.
        # The conditioning columns are spared, because users care most about the relations to them.
        first = self.weights[0].detach()[..., self.sample.ends[self.sample.input_columns - 1] :]
        first *= (1 - pace * self.schedule.shrinkage * first.square().mean(1, keepdim=True).rsqrt()).clamp(min=0)
        rate = AVERAGING / (AVERAGING + self.steps)
        for average, weight in zip(self.average, self.weights, strict=True):
            average.lerp_(weight.detach(), rate)
        self.steps += 1

    def validate(self) -> None:
        """Score the averaged weights on the validation rows, and keep them for each column that they improve."""
        rows, layers = self.sample.tokens[: self.schedule.validation_rows], self._layers(self.average)
        losses = torch.stack([self._losses(layers, batch, batch) for batch in rows.split(VALIDATION_BATCH)])
        losses = losses.sum(0) / max(len(rows), 1)
        better = losses < self.best_losses
        self.best = [new.where(better[:, None, None], old) for new, old in zip(self.average, self.best, strict=True)]
        self.best_losses = losses.where(better, self.best_losses)
        self.best_steps = self.steps.where(better, self.best_steps)
        self.history[int(self.steps)] = float(self.best_losses.sum())

    @property
    def loss(self) -> float:
        """The lowest validation loss so far, summed over the columns."""
        return min(self.history.values())

    @property
    def has_settled(self) -> bool:
        """Whether the validation loss has stopped improving, so that training can end."""
        now = max(self.history)
        earlier = [loss for step, loss in self.history.items() if now - step >= max(MIN_PATIENCE, PATIENCE * now)]
        return bool(earlier) and min(earlier) - self.loss < MIN_GAIN * len(self.columns)

    def networks(self) -> Iterator[tuple[Tensor, Layers, int]]:
        """Yield each column's input features, its best layers without the padding, and the step that gave them."""
        together = self._layers(self.best)
        for index, domain in enumerate(self.domains):
            first, second, second_bias, last, last_bias = (layer[index : index + 1] for layer in together)
            inputs, tokens = int(self.visible[index].sum()), len(domain.shares)
            layers = Layers(first[..., :inputs], second, second_bias, last[:, :tokens], last_bias[:, :tokens])
            yield self.inputs[:inputs], layers, int(self.best_steps[index])

    def _layers(self, weights: list[Tensor]) -> Layers:
        """Assemble the layers: scale the inputs, mask those of later columns, and sum the last layer's terms."""
        first, second, second_bias, by_token, by_curve, bias, gains = weights
        # A gain for each input lets the few that matter outgrow the noise in the weights of all the others.
        first = first * (self.visible * (GAIN_RATE * gains).exp())
        last = torch.baddbmm(by_token * self.freedom, self.curves, by_curve)
        return Layers(first, second, second_bias, last, self.log_shares + bias)

    def _losses(self, layers: Layers, seen: Tensor, rows: Tensor) -> Tensor:
        """Return each column's negative log-likelihood, summed over the rows: [B, all columns] -> [N].

        The networks read the earlier columns from `seen`, which is the rows with or without blanks.
        """
        truth = rows.T[self.columns.start : self.columns.stop, None].long()
        return -layers.logits(self.sample.features(seen, self.inputs)).log_softmax(1).gather(1, truth).sum((1, 2))


def _log_shares(tokens: np.ndarray, domain: Domain) -> np.ndarray:
    """Return the logarithm of each token's share among the training rows, as [T, 1].

    The profile's own shares would not do. It has seen the validation rows too, so any step away from its shares would
    look like overfitting.
    """
    counts = np.bincount(tokens, minlength=len(domain.shares)) + domain.shares
    return np.log(counts / counts.sum())[:, None]

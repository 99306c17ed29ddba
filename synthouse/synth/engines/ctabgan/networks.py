"""The generator and the discriminator, each as an MLP and as a CNN. `layout` defines the context and the shapes."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from synthouse.synth.engines.ctabgan.layout import Layout
from synthouse.synth.engines.ctabgan.recipe import Recipe

NOISE = 100  # the length of the generator's random input
DISCRIMINATOR_UNITS = 256
CHANNELS = (1, 64, 128, 256)
LEAK = 0.2  # the negative slope of every leaky ReLU


def image_shape(width: int) -> tuple[int, int]:
    """Return the side of the square image for a row of this width, and how many convolutions halve that side.

    The side is the smallest that fits the row and can be halved evenly.
    """
    side = 4 if width <= 16 else 8 * math.ceil(math.sqrt(width) / 8)
    return side, {4: 1, 8: 2}.get(side, 3)


class Take(nn.Module):
    """A layer that picks these positions from each row, in this order."""

    positions: Tensor

    def __init__(self, positions: Tensor) -> None:
        super().__init__()
        self.register_buffer("positions", positions, persistent=False)

    def forward(self, rows: Tensor) -> Tensor:
        return rows.index_select(1, self.positions)


class Widen(nn.Module):
    """A hidden layer whose output is appended to its input."""

    def __init__(self, inputs: int, units: int) -> None:
        super().__init__()
        self.layer = nn.Sequential(nn.Linear(inputs, units, bias=False), nn.BatchNorm1d(units), nn.ReLU())

    def forward(self, rows: Tensor) -> Tensor:
        return torch.cat([rows, self.layer(rows)], dim=1)

    def as_linear(self) -> nn.Linear:
        """Return the trained linear layer and its batch norm as one linear layer, without the ReLU."""
        linear, norm, _ = self.layer
        assert isinstance(linear, nn.Linear) and isinstance(norm, nn.BatchNorm1d)
        return nn.utils.fuse_linear_bn_eval(linear, norm)


def widest_activation(recipe: Recipe, layout: Layout) -> int:
    """Return how many floats a row takes in the generator's widest layer."""
    if recipe.backbone == "mlp":
        return NOISE + layout.context_width + 2 * recipe.hidden
    return CHANNELS[1] * (image_shape(layout.row_width)[0] // 2) ** 2


def build_generator(recipe: Recipe, layout: Layout) -> nn.Sequential:
    """Build the generator, which maps [B, NOISE + context] to [B, S + A], before the activations."""
    inputs, units = NOISE + layout.context_width, recipe.hidden
    if recipe.backbone == "mlp":
        last = nn.Linear(inputs + 2 * units, layout.row_width)
        return nn.Sequential(Widen(inputs, units), Widen(inputs + units, units), last)
    side, depth = image_shape(layout.row_width)
    smallest = (CHANNELS[depth], side >> depth, side >> depth)
    # A transposed convolution of a single pixel is a linear layer.
    layers: list[nn.Module] = [nn.Linear(inputs, math.prod(smallest), bias=False), nn.Unflatten(1, smallest)]
    for wide, narrow in pairwise(CHANNELS[depth::-1]):
        layers += [nn.BatchNorm2d(wide), nn.ReLU(), nn.ConvTranspose2d(wide, narrow, 4, stride=2, padding=1)]
    return _initialised(nn.Sequential(*layers, nn.Flatten(), Take(layout.column_order().argsort())))


class Discriminator(nn.Module):
    """Tells real rows from generated ones, given their context."""

    def __init__(self, backbone: str, layout: Layout) -> None:
        super().__init__()
        inputs = layout.row_width + layout.context_width
        if backbone == "mlp":
            units = DISCRIMINATOR_UNITS
            self.body = nn.Sequential(
                nn.Linear(inputs, units), nn.LeakyReLU(LEAK), nn.Linear(units, units), nn.LeakyReLU(LEAK)
            )
            self.head = nn.Linear(units, 1)
            return
        side, depth = image_shape(inputs)
        layers: list[nn.Module] = [
            Take(torch.cat([layout.column_order(), torch.arange(layout.row_width, inputs)])),
            nn.ZeroPad1d((0, side**2 - inputs)),
            nn.Unflatten(1, (1, side, side)),
        ]
        for narrow, wide in pairwise(CHANNELS[: depth + 1]):
            convolution = nn.Conv2d(narrow, wide, 4, stride=2, padding=1, bias=False)
            layers += [convolution, nn.BatchNorm2d(wide), nn.LeakyReLU(LEAK)]
        self.body = nn.Sequential(*layers, nn.Flatten())
        self.head = nn.Linear(CHANNELS[depth] * (side >> depth) ** 2, 1, bias=False)
        _initialised(nn.Sequential(self.body, self.head))

    def forward(self, rows: Tensor, context: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logit that each row is real [B, 1], and the last hidden layer's features [B, any]."""
        features = self.body(torch.cat([rows, context], dim=1))
        return self.head(features).float(), features


def _initialised(network: nn.Sequential) -> nn.Sequential:
    """Draw the network's initial weights in place, and return it."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear | nn.Conv2d | nn.ConvTranspose2d):
            nn.init.normal_(layer.weight, 0, 0.02)
        elif isinstance(layer, nn.BatchNorm2d):
            nn.init.normal_(layer.weight, 1, 0.02)
    return network

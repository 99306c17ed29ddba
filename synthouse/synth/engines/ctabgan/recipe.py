"""Every setting of one fit, resolved from the config, the preset, the device and the sample's size."""

import math
from typing import Literal

import torch

from synthouse.synth.settings import Losses, ModelSettings
from synthouse.synth.storage.documents import Record

PAPER_EPOCHS = 150
PAPER_BATCH = 500
MAX_STEPS = 2000  # unless model.epochs is set, or the CNN has a GPU


class Recipe(Record):
    """The hyperparameters of one fit. The model card stores them, so that the generator can be rebuilt."""

    backbone: Literal["cnn", "mlp"]
    steps: int
    batch_size: int
    losses: Losses
    pretrain_classifier: bool
    average_weights: bool  # generate from a moving average of the generator's weights
    learning_rate: float
    adam_epsilon: float
    hidden: int = 256  # units in each layer of the MLP generator

    @staticmethod
    def resolve(settings: ModelSettings, sample_rows: int, device: torch.device) -> "Recipe":
        """Choose the hyperparameters for this sample and device. Those that the config sets are kept."""
        # Not the CNN on a GPU either: the executors that generate seldom have one, and on a CPU it is very slow.
        backbone = settings.backbone or ("cnn" if settings.paper else "mlp")
        as_published = settings.paper or backbone == "cnn"
        batch_size = settings.batch_size or PAPER_BATCH
        # A small table gets few steps on purpose: with more, the generator moves towards its real rows.
        steps = math.ceil((settings.epochs or PAPER_EPOCHS) * sample_rows / batch_size)
        if not (settings.epochs or settings.paper or (device.type == "cuda" and backbone == "cnn")):
            steps = min(steps, MAX_STEPS)
        return Recipe(
            backbone=backbone,
            steps=steps,
            batch_size=batch_size,
            losses=settings.losses,
            pretrain_classifier=settings.uses(settings.speedups.pretrain_classifier),
            # The MLP's distributions swing around the real ones from step to step, so its last weights are a matter of
            # luck. It is averaged even under the paper's preset.
            average_weights=not (settings.paper and backbone == "cnn"),
            learning_rate=2e-4 if as_published else 2e-3,
            adam_epsilon=1e-3 if as_published else 1e-8,
            hidden=256 if as_published else 128,
        )

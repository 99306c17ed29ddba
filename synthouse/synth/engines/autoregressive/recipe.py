"""The settings of one fit, resolved from the config and the sample's size, and the shapes of its networks."""

import math

from synthouse.synth.settings import ModelSettings
from synthouse.synth.storage.documents import Record

MAX_STEPS = 2000  # unless model.epochs is set
MIN_STEADY_STEPS = 500
LEARNING_RATE = 6e-3  # at a batch of 256
SHRINKAGE = 0.4
VALIDATION_ROWS = 3000


class HeadShape(Record):
    """The sizes of one column's network, from which `Head` allocates its tensors."""

    column: str
    tokens: int
    inputs: int
    reads_all: bool  # its inputs are simply the first `inputs` features
    hidden: int
    features: int  # how many features it adds for later columns
    steps: int  # the step at which its validation loss was lowest
    bounded: bool = False  # the output of its first hidden layer is scaled to a bounded length


class Schedule(Record):
    """The hyperparameters of one fit."""

    widest_layer: int
    validation_rows: int
    batch_size: int
    max_steps: int
    learning_rate: float
    shrinkage: float  # how far the group lasso pulls each input's weights towards zero in one step

    @staticmethod
    def resolve(settings: ModelSettings, sample_rows: int, columns: int, fine_columns: int = 0) -> "Schedule":
        """Choose the hyperparameters for a sample of this size. Those that the config sets are kept.

        `fine_columns` is how many of the columns have so many pieces that their tokens join them.
        """
        # A tenth of a small table would give too noisy a validation loss.
        validation_rows = min(max(sample_rows // 10, min(sample_rows // 5, 300)), VALIDATION_ROWS)
        rows = sample_rows - validation_rows
        default_batch_size = min(max(rows // 25, 32), 256) if rows < 100_000 else 512
        batch_size = min(settings.batch_size or default_batch_size, rows)
        learning_rate = LEARNING_RATE * min(batch_size / 256, 1) ** 0.5
        return Schedule(
            # More columns give more to learn, fine ones most of all, and more rows can support it.
            widest_layer=16 * min(max(round(max(columns, 2 * fine_columns) * rows**0.25 / 60), 3), 8),
            validation_rows=validation_rows,
            batch_size=batch_size,
            max_steps=math.ceil(settings.epochs * rows / batch_size) if settings.epochs else MAX_STEPS,
            learning_rate=learning_rate,
            # Adam follows a chance correlation in the sample at about learning_rate * sqrt(batch_size / rows).
            shrinkage=SHRINKAGE * learning_rate * (batch_size / rows) ** 0.5,
        )

    @property
    def steady_steps(self) -> int:
        """The steps at the full learning rate. After them, it falls in inverse proportion to the steps so far."""
        return max(MIN_STEADY_STEPS, self.max_steps // 4)

    def hidden_units(self, tokens: int) -> int:
        """Return the width of the hidden layers for a column with this many tokens."""
        if tokens > 20:
            return self.widest_layer
        return self.widest_layer // (2 if tokens > 4 else 4)


class Recipe(Record):
    """What the model card stores of this engine: enough to rebuild it before its weights are loaded."""

    schedule: Schedule
    conditioning_features: list[int]  # each conditioning column's number of features
    heads: list[HeadShape]  # in the order of drawing

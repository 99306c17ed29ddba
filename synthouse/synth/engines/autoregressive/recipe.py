"""The shape of each column's network, and every setting of one fit, resolved from the table's size."""

import math

from synthouse.synth.settings import ModelSettings
from synthouse.synth.storage.documents import Record

MOST_STEPS = 3000
LEARNING_RATE = 6e-3  # at a batch of 256
SHRINKAGE = 0.4
VALIDATION_ROWS = 3000


class HeadShape(Record):
    column: str
    tokens: int
    inputs: int
    reads_all: bool  # the inputs are the first so many features
    hidden: int
    features: int  # that it adds for later columns
    steps: int  # after which its validation loss was lowest


class Schedule(Record):
    widest_layer: int
    validation_rows: int
    batch_size: int
    most_steps: int
    learning_rate: float
    shrinkage: float  # how far a step pulls each input's weights towards zero

    @staticmethod
    def resolve(settings: ModelSettings, sample_rows: int, columns: int) -> "Schedule":
        # A tenth of a small table would judge too noisily.
        validation_rows = min(max(sample_rows // 10, min(sample_rows // 5, 300)), VALIDATION_ROWS)
        rows = sample_rows - validation_rows
        batch_size = min(settings.batch_size or (min(max(rows // 25, 32), 256) if rows < 100_000 else 512), rows)
        learning_rate = LEARNING_RATE * min(batch_size / 256, 1) ** 0.5
        return Schedule(
            # More columns give more to learn, and more rows can support it.
            widest_layer=16 * min(max(round(columns * rows**0.25 / 60), 3), 8),
            validation_rows=validation_rows,
            batch_size=batch_size,
            most_steps=math.ceil(settings.epochs * rows / batch_size) if settings.epochs else MOST_STEPS,
            learning_rate=learning_rate,
            # Adam follows a chance correlation in the sample at about learning_rate * sqrt(batch_size / rows).
            shrinkage=SHRINKAGE * learning_rate * (batch_size / rows) ** 0.5,
        )

    def hidden_units(self, tokens: int) -> int:
        return self.widest_layer // (1 if tokens > 20 else 2 if tokens > 4 else 4)


class Recipe(Record):
    schedule: Schedule
    given_features: list[int]
    heads: list[HeadShape]  # in the order of drawing

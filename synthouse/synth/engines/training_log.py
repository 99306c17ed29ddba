"""The record of how training went. It is part of the model card, and so must not import torch."""

from synthouse.synth.storage.documents import Record


class TrainingLog(Record):
    """Where an engine was trained, for how long, and how its losses fell."""

    device: str
    sample_rows: int
    steps: int
    out_of_time: bool  # whether model.max_minutes ended the training
    seconds: float
    losses: list[dict[str, float]]  # one entry for each progress report, with its "step"

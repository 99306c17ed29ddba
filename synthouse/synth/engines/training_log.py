"""The record of how training went. It is part of the model card, and so must not import torch."""

from synthouse.synth.storage.documents import Record


class TrainingLog(Record):
    """How a fit went."""

    device: str
    sample_rows: int
    steps: int
    out_of_time: bool  # max_minutes ended it
    seconds: float
    losses: list[dict[str, float]]  # at each report, with its `step`

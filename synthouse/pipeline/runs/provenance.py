"""What a run stores next to the model that it trained."""

import datetime

from synthouse.pipeline.config.table import TableConfig
from synthouse.synth.audit.gate import Outcome
from synthouse.synth.audit.metrics.results import Figure
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import StoragePath

PROVENANCE = "provenance.json"


class Provenance(Document):
    """What a model was trained for, and what the audit of its first batch found."""

    table: str
    date: datetime.date
    seed: int
    settings: TableConfig
    left_out: str | None = None  # as in `RunSpec`
    outcome: Outcome
    privacy: list[Figure]  # later batches inherit these, because the training rows are deleted

    @staticmethod
    def of(model: StoragePath) -> "Provenance | None":
        """Read it from a model's folder. A model of the Python API has none, nor has one of format 1 or 2."""
        return Provenance.read(model / PROVENANCE) if (model / PROVENANCE).exists() else None

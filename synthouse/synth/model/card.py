"""All of a model but its weights. Reading it needs no torch."""

import hashlib
from typing import Any

from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.errors import InputError
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.settings import RebalanceSettings
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.migrations import FIRST_SAFE_FORMAT
from synthouse.synth.storage.paths import StoragePath

CARD, WEIGHTS = "model.json", "weights.safetensors"


class ModelCard(Document):
    kind = "model"

    engine: str
    recipe: dict[str, Any]  # the engine's settings, resolved
    label: str | None
    partition_by: list[str]
    rebalance: RebalanceSettings | None = None
    training: TrainingLog
    strata: Strata
    profile: Profile
    weights_sha256: str | None = None  # None before format 3

    @property
    def may_hold_people(self) -> bool:
        return self.original_format < FIRST_SAFE_FORMAT

    @staticmethod
    def of(folder: StoragePath) -> "ModelCard":
        """Raises unless the weights beside it are the ones that it was saved with."""
        card, weights = ModelCard.read(folder / CARD), folder / WEIGHTS
        if not weights.is_file() or card.weights_sha256 not in (None, checksum(weights.read_bytes())):
            raise damaged_weights(folder)
        return card

    def check_has_no_parents(self) -> None:
        if parents := [link.reference.table for link in self.profile.links if link.reference.role != "listed"]:
            raise InputError(f"This model's rows refer to {parents[0]}, so it generates only in a run of its config.")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def damaged_weights(folder: StoragePath) -> InputError:
    return InputError(f"{folder / WEIGHTS} is missing, is damaged or belongs to another model.")

"""All of a model but its weights. Reading it needs no torch."""

import hashlib
from typing import Any

from pydantic import model_validator

from synthouse.synth.errors import InputError
from synthouse.synth.places import Place
from synthouse.synth.privacy.policy import with_policy_in_profile
from synthouse.synth.profile import Profile
from synthouse.synth.settings import RebalanceSettings
from synthouse.synth.stored import FIRST_SAFE_FORMAT, Document, Record
from synthouse.synth.strata import Strata

CARD, WEIGHTS = "model.json", "weights.safetensors"


class Training(Record):
    """How a fit went."""

    device: str
    sample_rows: int
    steps: int
    out_of_time: bool  # max_minutes ended it
    seconds: float
    losses: list[dict[str, float]]  # at each report, with its `step`


class ModelCard(Document):
    engine: str
    recipe: dict[str, Any]  # the engine's settings, resolved
    label: str | None
    partition_by: list[str]
    rebalance: RebalanceSettings | None = None
    training: Training
    strata: Strata
    profile: Profile
    weights_sha256: str | None = None  # None before format 3

    @model_validator(mode="before")
    @classmethod
    def _migrated(cls, stored: Any) -> Any:
        return with_policy_in_profile(stored) if isinstance(stored, dict) else stored

    @property
    def may_hold_people(self) -> bool:
        return self.format < FIRST_SAFE_FORMAT

    @staticmethod
    def of(folder: Place) -> "ModelCard":
        """Raises unless the weights beside it are the ones that it was saved with."""
        card, weights = ModelCard.read(folder / CARD), folder / WEIGHTS
        if not weights.is_file() or card.weights_sha256 not in (None, checksum(weights.read_bytes())):
            raise damaged_weights(folder)
        return card

    def check_stands_alone(self) -> None:
        if parents := [link.reference.table for link in self.profile.links if link.reference.role != "listed"]:
            raise InputError(f"This model's rows refer to {parents[0]}, so it generates only in a run of its config.")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def damaged_weights(folder: Place) -> InputError:
    return InputError(f"{folder / WEIGHTS} is missing, is damaged or belongs to another model.")

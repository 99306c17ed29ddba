"""The model card: everything about a trained model except its weights. Reading it needs no torch."""

import hashlib
from typing import Any

from synthouse.synth.columns import AnyColumn
from synthouse.synth.conversion.frames import Frame
from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.errors import InputError
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.settings import RebalanceSettings
from synthouse.synth.storage.documents import Document, Record
from synthouse.synth.storage.migrations import FIRST_SAFE_FORMAT
from synthouse.synth.storage.paths import StoragePath

CARD, WEIGHTS = "model.json", "weights.safetensors"  # the files in a model's folder
SEQUENTIAL = "sequential"  # the name of the engine that draws a level's rows in order


class LevelCard(Record):
    """What is stored of one level of a table with histories (see `levels`)."""

    engine: str
    recipe: dict[str, Any] = {}  # noqa: RUF012
    rows_per_table_row: float  # how many rows the level has for each row of the table
    helpers: list[AnyColumn] = []  # the encoders of the number of children and of the time of day  # noqa: RUF012
    shares: dict[str, list[float]] = {}  # by column: its pieces' shares among a hidden parent's rows  # noqa: RUF012
    knows_cousins: bool = False  # a row is drawn knowing the earlier rows under its grandparent
    daily: list[str] = []  # the numbers that move from tick to tick, those that move most first  # noqa: RUF012
    private: list[str] = []  # the made-up columns whose values each belong to one history  # noqa: RUF012


class ModelCard(Document):
    """The contents of a model's `model.json`."""

    kind = "model"

    engine: str
    recipe: dict[str, Any]  # the engine's settings, resolved
    label: str | None
    partition_by: list[str]
    rebalance: RebalanceSettings | None = None
    training: TrainingLog
    strata: Strata
    profile: Profile
    levels: list[LevelCard] = []  # if the profile has a history; `recipe` is then empty  # noqa: RUF012
    frame: Frame | None = None  # set if the model was fitted to a DataFrame
    weights_sha256: str | None = None  # None before format 3

    @property
    def may_hold_people(self) -> bool:
        """Whether the model is from a release that did not look for subjects, and so may reproduce real people."""
        return self.original_format < FIRST_SAFE_FORMAT

    @staticmethod
    def of(folder: StoragePath) -> "ModelCard":
        """Read the card in a model's folder. Raise `InputError` unless the weights there were saved with it."""
        card, weights = ModelCard.read(folder / CARD), folder / WEIGHTS
        if not weights.is_file() or card.weights_sha256 not in (None, checksum(weights.read_bytes())):
            raise damaged_weights(folder)
        return card

    def check_has_no_parents(self) -> None:
        """Raise `InputError` if generating needs the rows of a parent table. A lookup table's are not needed."""
        references = [link.reference for link in self.profile.links]
        if parents := [each.table for each in references if each.role not in ("lookup", "self")]:
            raise InputError(f"This model's rows refer to {parents[0]}, so it generates only in a run of its config.")


def checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def damaged_weights(folder: StoragePath) -> InputError:
    """Return the error to raise when the weights in this folder cannot be used."""
    return InputError(f"{folder / WEIGHTS} is missing, is damaged or belongs to another model.")

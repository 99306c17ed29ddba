"""What produces a run's rows: a model, or for `copy: true` the source itself."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import pyarrow as pa

from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.runs.spec import RunSpec
from synthouse.pipeline.runs.stage_state import StageState
from synthouse.pipeline.stages import GENERATING_STAGES
from synthouse.pipeline.tables.bound_table import BoundTable
from synthouse.synth.model.card import ModelCard
from synthouse.synth.storage.documents import Document
from synthouse.synth.storage.paths import PathField, StoragePath


class ModelChoice(Document):
    """The profile stage's decision to reuse a model or to train one."""

    model: PathField | None  # None to train one
    reason: str
    is_made_up: bool = False  # the table is too small to learn from, so it has no sample


class Lineage(NamedTuple):
    """What a manifest says about where its rows came from. `Manifest` has the same fields."""

    model: StoragePath | None
    trained: bool
    why: str
    model_format: int | None


@dataclass(frozen=True)
class Producer(ABC):
    spec: RunSpec
    stages: StageState

    @abstractmethod
    def needs(self, stage: str) -> bool:
        """Whether this stage has anything to do."""

    @abstractmethod
    def schema(self) -> pa.Schema:
        """Return the columns of the batch."""

    @abstractmethod
    def lineage(self) -> Lineage: ...


class SourceCopy(Producer):
    def needs(self, stage: str) -> bool:
        return stage in GENERATING_STAGES

    def schema(self) -> pa.Schema:
        return BoundTable(self.spec.settings, Dataset.read(self.stages.folder.dataset()), []).output

    def lineage(self) -> Lineage:
        return Lineage(model=None, trained=False, why="it is a copy", model_format=None)


class RunModel(Producer):
    """The model that the profile stage chose: an earlier run's, or the one that this run trains."""

    def choice(self) -> ModelChoice:
        path = self.stages.result("profile") / "choice.json"
        if not path.exists():
            return ModelChoice(model=None, reason="every run did before format 3")
        return ModelChoice.read(path)

    @property
    def is_chosen(self) -> bool:
        return self.stages.is_finished("profile")

    @property
    def is_new(self) -> bool:
        """Whether this run trains the model."""
        return self.choice().model is None

    @property
    def path(self) -> StoragePath:
        return self.choice().model or self.stages.result("train")

    def card(self) -> ModelCard:
        return ModelCard.of(self.path)

    def needs(self, stage: str) -> bool:
        if stage == "sample":
            return not self.choice().is_made_up
        return stage != "train" or self.is_new

    def schema(self) -> pa.Schema:
        return self.card().profile.arrow_schema

    def lineage(self) -> Lineage:
        # After its colon, a reason can quote a figure about the real rows, such as how far a category has drifted.
        why = self.choice().reason.partition(":")[0]
        return Lineage(self.path, self.is_new, why, self.card().original_format)


class GivenModel(RunModel):
    """The model that `synthouse generate` was given. There is no source to profile or to sample."""

    def choice(self) -> ModelChoice:
        return ModelChoice(model=self.spec.model, reason="it was asked for")

    @property
    def is_chosen(self) -> bool:
        return True

    def needs(self, stage: str) -> bool:
        return stage in GENERATING_STAGES

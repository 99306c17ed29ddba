"""The contract of every engine: learn to generate some columns, conditional on others.

An engine never sees a table's values. It generates *codes*, a slot and a rank for each value, which the column's
encoder then decodes. The *conditioning columns*, such as the label or a parent's columns, are inputs that it does not
generate. It receives each as a band, the number of a category or of a range of quantiles. `columns.base` defines slots,
ranks and bands.
"""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self

import torch
from torch import Tensor, nn

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns.base import Codes, Column
from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.errors import InputError
from synthouse.synth.settings import ModelSettings
from synthouse.synth.storage.documents import Record

OnProgress = Callable[[int, int, dict[str, float]], None]  # steps done, steps planned, recent losses


@dataclass(frozen=True)
class EngineTask:
    """Which columns an engine generates, and which it is conditioned on."""

    columns: list[Column]  # the encoders of the columns to generate
    conditioning: dict[str, int]  # each conditioning column's number of bands
    label: str | None
    # Columns that a rule will compute again from others. They are drawn late, so that others do not depend on them.
    late: frozenset[str] = frozenset()


class Budget:
    """The device that one fit runs on, and the time that it may take. The clock starts when this is created."""

    def __init__(self, settings: ModelSettings) -> None:
        self.device = pick_device(settings.device)
        self._started, self._seconds = time.monotonic(), 60 * (settings.max_minutes or math.inf)

    def deadline(self, share: float = 1) -> float:
        """Return the `time.monotonic()` at which this share of the time will be spent."""
        return self._started + share * self._seconds

    def to_log(self, sample_rows: int, losses: list[dict[str, float]], out_of_time: bool) -> TrainingLog:
        """Return the log of a fit that has just ended."""
        return TrainingLog(
            device=self.device.type,
            sample_rows=sample_rows,
            steps=int(losses[-1]["step"]),
            out_of_time=out_of_time,
            seconds=time.monotonic() - self._started,
            losses=losses,
        )


class Engine(nn.Module, ABC):
    """A generative model of one table's codes.

    Its state dict holds what generating needs, and is stored as the model's weights. Its `recipe` holds the resolved
    settings, and is stored in the model card. It calibrates and generates on the device that it was moved to.
    """

    task: EngineTask
    recipe: Record
    _anchor: Tensor  # empty; it moves with the module, and so shows the device

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("_anchor", torch.empty(0), persistent=False)

    @property
    def device(self) -> torch.device:
        return self._anchor.device

    @classmethod
    @abstractmethod
    def fit(
        cls,
        task: EngineTask,
        codes: Codes,
        conditioning: Ints,
        weights: Floats,
        settings: ModelSettings,
        seed: int,
        on_progress: OnProgress,
        subjects: Ints | None = None,
    ) -> tuple[Self, TrainingLog]:
        """Train a new engine on the sample, and return it with the log of its training.

        `codes` is [task's columns, rows], and `conditioning` is [rows, conditioning columns] of bands. `weights` says
        how many of the source's rows each row stands for. `subjects` numbers each row's subject: an engine that stops
        early must validate on subjects that it does not train on.
        """

    @abstractmethod
    def calibrate(self, conditioning: Ints, seed: int) -> None:
        """Adjust the engine so that each generated column has the distribution that the profile records.

        The rows of `conditioning` must be in random order, and have the source's shares of the bands.
        """

    @abstractmethod
    def generate(self, conditioning: Ints, seed: int) -> Codes:
        """Draw one row for each row of `conditioning`, and return their codes as [task's columns, rows]."""

    @classmethod
    @abstractmethod
    def build(cls, task: EngineTask, recipe: dict[str, Any]) -> Self:
        """Return an untrained engine whose tensors have the right shapes for `load` to fill."""

    def tensors(self) -> dict[str, Tensor]:
        """Return the weights to store, by name."""
        return {name: tensor.contiguous() for name, tensor in self.state_dict().items()}

    @classmethod
    def load(cls, task: EngineTask, recipe: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        """Rebuild a trained engine from its stored recipe and weights."""
        with seeded(0, torch.device("cpu")):  # building the layers must not move the caller's random state
            engine = cls.build(task, recipe)
        engine.load_state_dict(tensors)
        return engine.eval()


def pick_device(asked: str) -> torch.device:
    """Return the device for a value of `model.device`: "auto", "cpu" or "cuda"."""
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError("model.device is cuda, but torch finds no GPU. With auto it would train on the CPU.")
    return torch.device("cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    """Make torch use this many CPU threads inside the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed torch's global random generators inside the block, and restore them afterwards.

    A private generator is not enough for training, because dropout and CUDA graphs draw from the global ones.
    """
    with torch.random.fork_rng([torch.cuda.current_device()] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield

"""The contract of every engine: learn to draw the codes of some columns, given the bands of others."""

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
    columns: list[Column]  # to generate
    conditioning: dict[str, int]  # each given column's number of bands
    label: str | None
    late: frozenset[str] = frozenset()  # a rule remakes them from other columns, which should not lean on them


class Budget:
    """The device and the time that one fit has, from now."""

    def __init__(self, settings: ModelSettings) -> None:
        self.device = pick_device(settings.device)
        self._started, self._seconds = time.monotonic(), 60 * (settings.max_minutes or math.inf)

    def deadline(self, share: float = 1) -> float:
        """The `time.monotonic()` at which this share of the time is spent."""
        return self._started + share * self._seconds

    def spent(self, sample_rows: int, losses: list[dict[str, float]], out_of_time: bool) -> TrainingLog:
        return TrainingLog(
            device=self.device.type,
            sample_rows=sample_rows,
            steps=int(losses[-1]["step"]),
            out_of_time=out_of_time,
            seconds=time.monotonic() - self._started,
            losses=losses,
        )


class Engine(nn.Module, ABC):
    """Its state is what generating needs. It calibrates and generates on the device that it was moved to."""

    task: EngineTask
    recipe: Record
    _anchor: Tensor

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
        """`subjects` numbers each row's subject. An engine that stops early must validate on unseen ones."""

    @abstractmethod
    def calibrate(self, conditioning: Ints, seed: int) -> None:
        """Make rows drawn for `conditioning`, which has the source's shares in random order, match the profile."""

    @abstractmethod
    def generate(self, conditioning: Ints, seed: int) -> Codes: ...

    @classmethod
    @abstractmethod
    def build(cls, task: EngineTask, recipe: dict[str, Any]) -> Self:
        """An engine of the right shapes, for `load` to fill."""

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor.contiguous() for name, tensor in self.state_dict().items()}

    @classmethod
    def load(cls, task: EngineTask, recipe: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        with seeded(0, torch.device("cpu")):  # building the layers must not move the caller's random state
            engine = cls.build(task, recipe)
        engine.load_state_dict(tensors)
        return engine.eval()


def pick_device(asked: str) -> torch.device:
    if asked == "cuda" and not torch.cuda.is_available():
        raise InputError("model.device is cuda, but torch finds no GPU. With auto it would train on the CPU.")
    return torch.device("cuda" if asked != "cpu" and torch.cuda.is_available() else "cpu")


@contextmanager
def cpu_threads(count: int) -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Dropout and CUDA graphs draw from torch's global generators: seed those, and restore them afterwards."""
    with torch.random.fork_rng([torch.cuda.current_device()] if device.type == "cuda" else []):
        torch.default_generator.manual_seed(seed)
        if device.type == "cuda":
            torch.cuda.manual_seed(seed)
        yield

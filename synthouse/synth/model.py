"""A trained model, complete in itself: it generates rows without the source, the sample or the config."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.torch import load_file, save

from synthouse.synth.arrays import Ints
from synthouse.synth.columns import Categorical, Key
from synthouse.synth.columns.base import Codes, Span
from synthouse.synth.columns.key import check_room_for_keys
from synthouse.synth.engines import ENGINES
from synthouse.synth.engines.base import Engine, OnProgress, Task, Training, cpu_threads
from synthouse.synth.errors import InputError
from synthouse.synth.plan import Plan
from synthouse.synth.profile import Profile
from synthouse.synth.rules.base import Draft
from synthouse.synth.rules.enforce import draw_valid
from synthouse.synth.sampling import EncodedSample
from synthouse.synth.seeds import derive
from synthouse.synth.settings import TableSettings
from synthouse.synth.stored import Document
from synthouse.synth.strata import Strata

CALIBRATION_ROWS = 200_000
VALUES_PER_BATCH = 2_000_000


class ModelCard(Document):
    """Everything but the weights."""

    engine: str
    recipe: dict[str, Any]  # the engine's settings, resolved
    label: str | None
    partition_by: list[str]
    min_count: int
    subject: str | None = None
    training: Training
    strata: Strata
    profile: Profile


@dataclass(frozen=True)
class Model:
    card: ModelCard
    engine: Engine

    @staticmethod
    def train(
        profile: Profile, sample: EncodedSample, settings: TableSettings, seed: int, on_progress: OnProgress
    ) -> "Model":
        strata = sample.strata
        task = _task(profile, strata, settings.label)
        names = list(profile.drawn)
        codes = Codes.stack([sample.codes.column(names.index(column.name)) for column in task.columns])
        with cpu_threads(settings.model.threads):
            engine, training = ENGINES[settings.model.chosen_engine].fit(
                task, codes, sample.given, sample.weights, settings.model, derive(seed, "fit"), on_progress
            )
            engine.to(training.device)
            if not settings.model.paper:
                plan = Plan.of(strata, CALIBRATION_ROWS, CALIBRATION_ROWS, derive(seed, "calibrate"))
                rng = np.random.default_rng(plan.seed)
                engine.calibrate(strata.given(rng.permutation(plan.strata(0, plan.rows)), rng), plan.seed)
        card = ModelCard(
            engine=settings.model.chosen_engine,
            recipe=engine.recipe.model_dump(),
            label=settings.label,
            partition_by=settings.partitions,
            min_count=settings.min_count,
            subject=settings.privacy.subject,
            training=training,
            strata=strata,
            profile=profile,
        )
        return Model(card, engine.cpu())

    def save(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        (folder / "weights.safetensors").write_bytes(save(self.engine.tensors()))
        self.card.write(folder / "model.json")

    @staticmethod
    def load(folder: Path, device: str = "cpu") -> "Model":
        card = ModelCard.read(folder / "model.json")
        if card.engine not in ENGINES:
            raise InputError(f"The model in {folder} needs the engine {card.engine!r}. Upgrade synthouse.")
        task, weights = _task(card.profile, card.strata, card.label), folder / "weights.safetensors"
        try:
            engine = ENGINES[card.engine].load(task, card.recipe, load_file(weights))
        except (OSError, SafetensorError, RuntimeError, KeyError):
            raise InputError(f"{weights} is missing, is damaged or belongs to another model.") from None
        return Model(card, engine.to(device))

    def plan(self, rows: int, rows_per_file: int, seed: int, day: int = 0) -> Plan:
        for column in self.card.profile.drawn.values():
            if isinstance(column, Key):
                check_room_for_keys(column.field, column.count(rows))
        return Plan.of(self.card.strata, rows, rows_per_file, seed, day)

    def generate(self, plan: Plan, chunk: int) -> Iterator[pa.RecordBatch]:
        """One chunk's rows, in batches of bounded size."""
        first, last = plan.chunk_edges[chunk : chunk + 2]
        size = max(1024, VALUES_PER_BATCH // len(self.card.profile.columns))
        for start in range(first, last, size):
            yield self._batch(plan, start, min(start + size, last), derive(plan.seed, chunk, start))

    def _batch(self, plan: Plan, start: int, stop: int, seed: int) -> pa.RecordBatch:
        profile, strata = self.card.profile, plan.strata(start, stop)

        def draw(rows: Ints, turn: int) -> Draft:
            span = Span(start + rows, plan.rows, plan.seed, plan.day)
            return self._draft(strata[rows], span, derive(seed, turn) if turn else seed)

        return profile.as_stored(draw_valid(profile.rules, stop - start, draw), stop - start)

    def _draft(self, of_rows: Ints, span: Span, seed: int) -> Draft:
        profile, strata, rng = self.card.profile, self.card.strata, np.random.default_rng(seed)
        given = strata.given(of_rows, rng)
        # On one thread, sums are added in one order, so the rows do not depend on the machine's cores.
        with cpu_threads(1):
            drawn = self.engine.generate(given, seed)
        codes = {column.name: drawn.column(index) for index, column in enumerate(self.engine.task.columns)}
        for name in _copied(profile, strata):
            codes[name] = Codes(given[:, strata.columns.index(name)], np.zeros(len(given)))
        return Draft(
            {name: column.decode(codes[name], span) for name, column in profile.drawn.items()}, profile.plans, rng
        )


def _copied(profile: Profile, strata: Strata) -> list[str]:
    """A given category goes to the output as it is. Of a given number only the band is known, so it is generated."""
    return [name for name in strata.columns if isinstance(profile.plans[name], Categorical)]


def _task(profile: Profile, strata: Strata, label: str | None) -> Task:
    copied = _copied(profile, strata)
    generated = [column for name, column in profile.drawn.items() if name not in copied]
    # An engine needs something to generate, even if every column is given.
    return Task(list(generated or profile.drawn.values()), dict(zip(strata.columns, strata.widths, strict=True)), label)

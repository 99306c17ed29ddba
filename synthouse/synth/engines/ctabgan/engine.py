"""CTAB-GAN behind the engines' contract."""

import math
import time
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from synthouse.synth import calibration
from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns.base import Codes
from synthouse.synth.engines.base import Engine, OnProgress, Task, Training, pick_device, seeded
from synthouse.synth.engines.ctabgan.conditions import TrueFrequencies, one_hot
from synthouse.synth.engines.ctabgan.layout import GivenFeatures, Layout
from synthouse.synth.engines.ctabgan.networks import NOISE, build_generator
from synthouse.synth.engines.ctabgan.recipe import Recipe
from synthouse.synth.engines.ctabgan.trainer import Data, Trainer
from synthouse.synth.engines.loop import captured, run_steps
from synthouse.synth.settings import ModelSettings

BLOCK_ROWS = 1024  # a block's activations stay in the CPU's cache
CALIBRATION_LOGITS = 40_000_000
CLASSIFIER_SHARE = 0.1  # of the steps, and at most of the time, when the classifier is trained beforehand


class CtabGan(Engine, nn.Module):
    """Holds what generating needs. The discriminator and the classifier end with the training."""

    recipe: Recipe
    calibrated: Tensor
    offsets: Tensor  # [S]
    quantiles: Tensor  # [slots of the columns that have an alpha, levels]

    def __init__(self, task: Task, recipe: Recipe) -> None:
        nn.Module.__init__(self)
        self.task, self.recipe = task, recipe
        self.layout = layout = Layout(task)
        self.slots = layout.slots()
        self.given_features = GivenFeatures(layout)
        self.conditions = TrueFrequencies(layout.slot_count, sum(layout.given_widths))
        self.generator = build_generator(recipe.backbone, layout)
        self.ranked_widths = [layout.widths[index] for index in layout.with_alpha]
        self.register_buffer("calibrated", torch.tensor(False))
        self.register_buffer("offsets", torch.zeros(layout.slot_count))
        self.register_buffer("quantiles", torch.zeros(sum(self.ranked_widths), len(calibration.LEVELS)))

    @classmethod
    def fit(
        cls,
        task: Task,
        codes: Codes,
        given: Ints,
        weights: Floats,
        settings: ModelSettings,
        seed: int,
        on_progress: OnProgress,
    ) -> tuple[Self, Training]:
        started, device = time.monotonic(), pick_device(settings.device)
        allowed = 60 * (settings.max_minutes or math.inf)
        recipe = Recipe.resolve(settings, len(given), device)
        with seeded(seed, device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            engine = cls(task, recipe)
            data = Data(*engine.layout.tensors(codes), torch.from_numpy(given))
            engine.conditions.fit(data.slots, engine.given_features(data.given), torch.from_numpy(weights).float())
            trainer = Trainer(engine.generator, engine.given_features, engine.layout, recipe, data, device)
            if trainer.classifier and recipe.pretrain_classifier:
                steps, deadline = math.ceil(CLASSIFIER_SHARE * recipe.steps), started + CLASSIFIER_SHARE * allowed
                run_steps(captured(trainer.classifier_step, device), {}, steps, deadline, lambda *_: None)
            step = captured(trainer.step, device)
            losses = run_steps(step, trainer.sums, recipe.steps, started + allowed, on_progress)
            trainer.finish()
        training = Training(
            device=device.type,
            sample_rows=len(given),
            steps=int(losses[-1]["step"]),
            out_of_time=losses[-1]["step"] < recipe.steps,
            seconds=time.monotonic() - started,
            losses=losses,
        )
        return engine.cpu().eval(), training

    @torch.no_grad()
    def calibrate(self, given: Ints, seed: int) -> None:
        rng = torch.Generator().manual_seed(seed)
        blocks = list(self._forward(given[: CALIBRATION_LOGITS // self.slots.size], rng))
        shares = torch.from_numpy(np.concatenate([column.slot_shares for column in self.task.columns])).float()
        self.offsets = calibration.fit_offsets([logits for logits, _ in blocks], shares, self.slots)
        slots, outputs = self._choose(iter(blocks), rng)
        for index, output, quantiles in self._ranked(outputs):
            quantiles[:] = calibration.fit_quantiles(slots[index], _squash(output), len(quantiles))
        self.calibrated.fill_(True)

    @torch.no_grad()
    def generate(self, given: Ints, seed: int) -> Codes:
        rng = torch.Generator().manual_seed(seed)
        slots, outputs = self._choose(self._forward(given, rng), rng)
        ranks = np.zeros(slots.shape)
        for index, output, quantiles in self._ranked(outputs):
            if self.calibrated:
                ranks[index] = calibration.to_ranks(slots[index], _squash(output), quantiles)
            else:
                slots[index], ranks[index] = self.task.columns[index].from_alpha(slots[index], np.tanh(output))
        return Codes(slots, ranks)

    def tensors(self) -> dict[str, Tensor]:
        return {name: tensor.contiguous() for name, tensor in self.state_dict().items()}

    @classmethod
    def load(cls, task: Task, recipe: dict[str, Any], tensors: dict[str, Tensor]) -> Self:
        with seeded(0, torch.device("cpu")):  # building the layers must not move the caller's random state
            engine = cls(task, Recipe.model_validate(recipe))
        engine.load_state_dict(tensors)
        return engine.eval()

    def _forward(self, given: Ints, rng: torch.Generator) -> Iterator[tuple[Tensor, Tensor]]:
        """Block by block, the generator's logits [S, B] and its alphas before the tanh [A, B]."""
        for block in torch.from_numpy(given).split(BLOCK_ROWS):
            features = self.given_features(block)
            conditions = one_hot(self.conditions.draw(features, rng), self.slots.size)
            noise = torch.randn(len(block), NOISE, generator=rng)
            raw = self.generator(torch.cat([noise, conditions, features], dim=1)).T.contiguous()
            yield raw[: self.slots.size], raw[self.slots.size :].clone()

    def _choose(self, blocks: Iterator[tuple[Tensor, Tensor]], rng: torch.Generator) -> tuple[Ints, Floats]:
        """Each column's slots [C, rows], and the alphas before the tanh [A, rows]."""
        slots, outputs = [], []
        for logits, output in blocks:
            slots.append(self.slots.choose(self.slots.softmax(logits + self.offsets[:, None]), rng))
            outputs.append(output)
        return (torch.cat(slots, dim=1) - self.slots.first[:, None]).numpy(), torch.cat(outputs, dim=1).numpy()

    def _ranked(self, outputs: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """For each column that has an alpha: its index, its outputs, and a view of its quantiles."""
        quantiles = (each.numpy() for each in self.quantiles.split(self.ranked_widths))
        return zip(self.layout.with_alpha, outputs, quantiles, strict=True)


def _squash(outputs: Floats) -> Floats:
    """Into (-1, 1), in the same order as tanh but without its ties at the ends."""
    return outputs / (1 + np.abs(outputs))

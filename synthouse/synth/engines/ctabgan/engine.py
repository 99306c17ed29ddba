"""The CTAB-GAN engine. Shapes are named as in `layout`."""

import math
from collections.abc import Iterable, Iterator
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns.base import Codes
from synthouse.synth.engines import calibration
from synthouse.synth.engines.base import Budget, Engine, EngineTask, OnProgress, seeded
from synthouse.synth.engines.ctabgan.conditions import TrueFrequencies, one_hot
from synthouse.synth.engines.ctabgan.folded import FoldedMlp
from synthouse.synth.engines.ctabgan.layout import ConditioningFeatures, Layout
from synthouse.synth.engines.ctabgan.networks import NOISE, build_generator, widest_activation
from synthouse.synth.engines.ctabgan.recipe import Recipe
from synthouse.synth.engines.ctabgan.trainer import Data, Trainer
from synthouse.synth.engines.draws import block_rows, choose, latin_hypercube
from synthouse.synth.engines.loop import as_cuda_graph, run_steps
from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.settings import ModelSettings

CALIBRATION_LOGITS = 40_000_000
# A classifier that is trained beforehand gets this share of the steps, and at most this share of the time.
CLASSIFIER_SHARE = 0.1


class CtabGan(Engine):
    """The generator and its calibration. The discriminator and the classifier are discarded after training."""

    recipe: Recipe
    calibrated: Tensor  # false under the paper's preset
    offsets: Tensor  # [S]: added to the logits
    quantiles: Tensor  # [slots of the columns that have an alpha, levels]: see `calibration.fit_quantiles`

    def __init__(self, task: EngineTask, recipe: Recipe) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        self.layout = layout = Layout(task)
        self.conditioning_features = ConditioningFeatures(layout)
        self.conditions = TrueFrequencies(layout.slot_count, sum(layout.conditioning_widths))
        self.generator = build_generator(recipe, layout)
        self.ranked_widths = [layout.widths[index] for index in layout.with_alpha]
        self.register_buffer("calibrated", torch.tensor(False))
        self.register_buffer("offsets", torch.zeros(layout.slot_count))
        self.register_buffer("quantiles", torch.zeros(sum(self.ranked_widths), len(calibration.LEVELS)))

    @classmethod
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
        budget = Budget(settings)
        device = budget.device
        recipe = Recipe.resolve(settings, len(conditioning), device)
        with seeded(seed, device), torch.backends.cudnn.flags(enabled=True, benchmark=True):
            engine = cls(task, recipe)
            data = Data(*engine.layout.tensors(codes), torch.from_numpy(conditioning))
            engine.conditions.fit(
                data.slots, engine.conditioning_features(data.conditioning), torch.from_numpy(weights).float()
            )
            trainer = Trainer(engine.generator, engine.conditioning_features, engine.layout, recipe, data, device)
            if trainer.classifier and recipe.pretrain_classifier:
                steps, deadline = math.ceil(CLASSIFIER_SHARE * recipe.steps), budget.deadline(CLASSIFIER_SHARE)
                run_steps(as_cuda_graph(trainer.classifier_step, device), {}, steps, deadline, lambda *_: None)
            step = as_cuda_graph(trainer.step, device)
            losses = run_steps(step, trainer.sums, recipe.steps, budget.deadline(), on_progress)
            trainer.finish()
        return engine.eval(), budget.to_log(len(conditioning), losses, out_of_time=losses[-1]["step"] < recipe.steps)

    @torch.no_grad()
    def calibrate(self, conditioning: Ints, seed: int) -> None:
        rng = torch.Generator(self.device).manual_seed(seed)
        raw = torch.cat(list(self._forward(conditioning[: CALIBRATION_LOGITS // self.layout.slot_count], rng)), dim=1)
        for index, column in enumerate(self.task.columns):
            own, shares = self.layout.slots_of(index), torch.from_numpy(column.slot_shares).to(raw)
            self.offsets[own] = calibration.fit_offsets(raw[own], shares)
        slots, outputs = self._choose([raw], rng)
        fitted = [
            calibration.fit_quantiles(slots[index], _squash(output), len(quantiles))
            for index, output, quantiles in self._ranked(outputs)
        ]
        self.quantiles.copy_(torch.from_numpy(np.vstack([np.empty((0, len(calibration.LEVELS))), *fitted])))
        self.calibrated.fill_(True)

    @torch.no_grad()
    def generate(self, conditioning: Ints, seed: int) -> Codes:
        rng = torch.Generator(self.device).manual_seed(seed)
        slots, outputs = self._choose(self._forward(conditioning, rng), rng)
        ranks = np.zeros(slots.shape)
        for index, output, quantiles in self._ranked(outputs):
            if self.calibrated:
                ranks[index] = calibration.to_ranks(slots[index], _squash(output), quantiles)
            else:
                slots[index], ranks[index] = self.task.columns[index].from_alpha(slots[index], np.tanh(output))
        return Codes(slots, ranks)

    @classmethod
    def build(cls, task: EngineTask, recipe: dict[str, Any]) -> Self:
        return cls(task, Recipe.model_validate(recipe))

    def _forward(self, conditioning: Ints, rng: torch.Generator) -> Iterator[Tensor]:
        """Yield the generator's output for each block of rows, as [S + A, B]: logits, then alphas before the tanh."""
        widest, slots = widest_activation(self.recipe, self.layout), self.layout.slot_count

        def as_trained(noise: Tensor, conditions: Tensor, features: Tensor) -> Tensor:
            return self.generator(torch.cat([noise, one_hot(conditions[:, None], slots), features], dim=1))

        generator = FoldedMlp(self.generator, slots) if self.recipe.backbone == "mlp" else as_trained
        for block in torch.from_numpy(conditioning).to(self.device).split(block_rows(self.device, widest)):
            features = self.conditioning_features(block)
            conditions = self.conditions.draw(features, rng).flatten()
            noise = torch.randn(len(block), NOISE, generator=rng, device=self.device)
            yield generator(noise, conditions, features).T.contiguous()

    def _choose(self, blocks: Iterable[Tensor], rng: torch.Generator) -> tuple[Ints, Floats]:
        """Draw each column's slots [C, rows], and return them with the alphas before the tanh [A, rows]."""
        widths = self.layout.widths
        slots, outputs = [], []
        for raw in blocks:
            logits = (raw[: self.layout.slot_count] + self.offsets[:, None]).split(widths)
            slots.append(torch.stack(list(map(choose, logits, latin_hypercube(len(widths), raw.shape[1], rng)))))
            outputs.append(raw[self.layout.slot_count :].clone())
        return torch.cat(slots, dim=1).cpu().numpy(), torch.cat(outputs, dim=1).cpu().numpy()

    def _ranked(self, outputs: Floats) -> Iterator[tuple[int, Floats, Floats]]:
        """Yield the index, the generator's outputs and the calibrated quantiles of each column that has an alpha."""
        quantiles = (each.numpy() for each in self.quantiles.cpu().split(self.ranked_widths))
        return zip(self.layout.with_alpha, outputs, quantiles, strict=True)


def _squash(outputs: Floats) -> Floats:
    """Map outputs into (-1, 1). Unlike tanh, this keeps large outputs apart instead of rounding them to -1 or 1."""
    return outputs / (1 + np.abs(outputs))

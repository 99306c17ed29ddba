"""The autoregressive engine behind the engines' contract. Shapes as in `network`; F features of all columns."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns.base import Codes
from synthouse.synth.engines.autoregressive.head import Head
from synthouse.synth.engines.autoregressive.order import drawing_order
from synthouse.synth.engines.autoregressive.recipe import Recipe, Schedule
from synthouse.synth.engines.autoregressive.sample import TokenSample
from synthouse.synth.engines.autoregressive.tokens import Tokens, band_features
from synthouse.synth.engines.autoregressive.training import build_blocks, train
from synthouse.synth.engines.base import Budget, Engine, EngineTask, OnProgress, seeded
from synthouse.synth.engines.calibration import fit_offsets
from synthouse.synth.engines.draws import block_rows, choose, even_marks
from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.settings import ModelSettings

CALIBRATION_ROWS = 50_000
CALIBRATION_VALUES = 50_000_000
STIFFNESS = 0.02  # keeps calibration from breaking a strict relation to mend a share by a percent


class Autoregressive(Engine):
    """The features of a row are a constant 1, then the given columns', then those of each column drawn so far."""

    recipe: Recipe

    def __init__(self, task: EngineTask, recipe: Recipe, heads: list[Head]) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        shapes = zip(recipe.given_features, task.conditioning.values(), strict=True)
        self.given = nn.ParameterList(nn.Parameter(torch.zeros(shape), requires_grad=False) for shape in shapes)
        self.heads = heads
        self.columns = nn.ModuleList(self.heads)  # makes them part of the state
        places = {column.name: index for index, column in enumerate(task.columns)}
        self.places = [places[head.column] for head in recipe.heads]
        self.feature_count = 1 + sum(recipe.given_features) + sum(head.features for head in recipe.heads)
        self.widest = max([self.feature_count, *(head.tokens for head in recipe.heads)])

    @property
    def block_rows(self) -> int:
        return block_rows(self.device, self.widest)

    @classmethod
    def fit(
        cls,
        task: EngineTask,
        codes: Codes,
        given: Ints,
        weights: Floats,
        settings: ModelSettings,
        seed: int,
        on_progress: OnProgress,
        subjects: Ints | None = None,
    ) -> tuple[Self, TrainingLog]:
        """The weights are not needed: every network is given the stratum, within which the sample is fair."""
        budget = Budget(settings)
        varying = {index: tokens for index, tokens in enumerate(map(Tokens, task.columns)) if len(tokens) > 1}
        schedule = Schedule.resolve(settings, len(given), len(varying))
        columns = [(tokens, tokens.find(codes.column(index))) for index, tokens in varying.items()]
        columns = drawing_order(columns, schedule, task.late)
        given_features = list(map(band_features, given.T, task.conditioning.values()))
        with seeded(seed, budget.device):
            sample = TokenSample(
                [np.zeros(len(given), int), *given.T, *(rows for _, rows in columns)],
                [np.ones((1, 1)), *given_features, *(tokens.features for tokens, _ in columns)],
                1 + len(given_features),
                budget.device,
                _training_order(len(given), subjects, schedule.validation_rows),
            )
            blocks = build_blocks(sample, [tokens.scale for tokens, _ in columns], schedule)
            losses = train(blocks, schedule, budget.deadline(), on_progress)
        networks = (network for block in blocks for network in block.networks())
        heads = [Head.of(tokens, *network) for (tokens, _), network in zip(columns, networks, strict=True)]

        widths = [features.shape[1] for features in given_features]
        recipe = Recipe(schedule=schedule, given_features=widths, heads=[head.shape for head in heads])
        engine = cls(task, recipe, heads)
        for table, features in zip(engine.given, given_features, strict=True):
            table.copy_(torch.from_numpy(features.T))
        out_of_time = losses[-1]["step"] < schedule.most_steps and not all(block.has_settled for block in blocks)
        return engine, budget.spent(len(given), losses, out_of_time)

    def calibrate(self, given: Ints, seed: int) -> None:
        """Column by column, each on rows drawn from the calibrated columns before it."""
        bands = torch.from_numpy(given[: min(CALIBRATION_ROWS, CALIBRATION_VALUES // self.widest)]).to(self.device)
        rng = torch.Generator(self.device).manual_seed(seed)
        features, known = self._begin(bands)
        for head, place in zip(self.heads, self.places, strict=True):
            logits = torch.cat([head.logits(block) for block in features.split(self.block_rows, dim=1)], dim=1)
            shares = torch.from_numpy(self.task.columns[place].slot_shares).to(head.widths)[head.slots] * head.widths
            offsets = fit_offsets(logits, shares.float(), STIFFNESS)[:, None]
            head.last_bias += offsets
            tokens = choose(logits + offsets, even_marks(1, len(bands), rng)[0])
            known = _append(features, known, head.features, tokens)

    @torch.inference_mode()
    def generate(self, given: Ints, seed: int) -> Codes:
        rng = torch.Generator(self.device).manual_seed(seed)
        bands = torch.from_numpy(given).to(self.device)
        marks = even_marks(len(self.heads), len(bands), rng)
        blocks = zip(bands.split(self.block_rows), marks.split(self.block_rows, dim=1), strict=True)
        tokens = torch.cat([self._draw(*block) for block in blocks], dim=1)

        ranks = torch.rand(len(self.task.columns), len(bands), generator=rng, dtype=torch.float64, device=self.device)
        slots = torch.zeros_like(ranks, dtype=torch.int32)
        for head, place, drawn in zip(self.heads, self.places, tokens, strict=True):
            slots[place] = head.slots.index_select(0, drawn)
            ranks[place].mul_(head.widths.index_select(0, drawn)).add_(head.starts.index_select(0, drawn))
        return Codes(slots.cpu().numpy(), ranks.cpu().numpy())

    @classmethod
    def build(cls, task: EngineTask, recipe: dict[str, Any]) -> Self:
        parsed = Recipe.model_validate(recipe)
        return cls(task, parsed, [Head(shape) for shape in parsed.heads])

    def _begin(self, bands: Tensor) -> tuple[Tensor, int]:
        """[B, given columns] -> room for the features [F, B], and how many of them are known."""
        features, known = torch.empty(self.feature_count, len(bands), device=self.device), 1
        features[0] = 1
        for table, column in zip(self.given, bands.T, strict=True):
            known = _append(features, known, table, column)
        return features, known

    def _draw(self, bands: Tensor, marks: Tensor) -> Tensor:
        """[B, given columns], [N, B] -> tokens [N, B]"""
        features, known = self._begin(bands)
        tokens = torch.empty_like(marks, dtype=torch.int64)
        for index, head in enumerate(self.heads):
            tokens[index] = choose(head.logits(features), marks[index])
            known = _append(features, known, head.features, tokens[index])
        return tokens


def _training_order(rows: int, subjects: Ints | None, validation_rows: int) -> Tensor:
    """The rows in random order. The first validate, and belong to subjects of their own.

    Other rows of a known subject would reward memorising that subject.
    """
    order = torch.randperm(rows)
    if subjects is None:
        return order
    turns = torch.randperm(int(subjects.max()) + 1)[torch.from_numpy(subjects)]
    by_subject = turns[order].argsort(stable=True)
    return order[torch.cat([by_subject[:validation_rows], by_subject[validation_rows:].sort().values])]


def _append(features: Tensor, known: int, table: Tensor, tokens: Tensor) -> int:
    stop = known + len(table)
    torch.gather(table, 1, tokens.expand(len(table), -1), out=features[known:stop])
    return stop

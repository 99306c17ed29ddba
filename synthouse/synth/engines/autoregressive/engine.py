"""The autoregressive engine. Shapes are named as in `network`."""

from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns.base import Codes
from synthouse.synth.engines.autoregressive.head import Head
from synthouse.synth.engines.autoregressive.order import drawing_order
from synthouse.synth.engines.autoregressive.predictors import Predictor, cheapest_predictor
from synthouse.synth.engines.autoregressive.recipe import Recipe, Schedule
from synthouse.synth.engines.autoregressive.sample import TokenSample
from synthouse.synth.engines.autoregressive.tokens import MAX_SINGLE_PIECES, Tokens, band_features
from synthouse.synth.engines.autoregressive.training import build_blocks, train
from synthouse.synth.engines.base import Budget, Engine, EngineTask, OnProgress, seeded
from synthouse.synth.engines.calibration import fit_offsets, odds_of
from synthouse.synth.engines.draws import BLOCK_VALUES, block_rows, choose, choose_among, latin_hypercube
from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.settings import ModelSettings

MIN_CALIBRATION_ROWS, CALIBRATION_ROWS = 10_000, 50_000
ROWS_PER_VALIDATION_ROW = 50  # which is about five for each row of the sample
CALIBRATION_VALUES = 50_000_000
MAX_PREFIX_SHARE = 0.7  # with more distinct prefixes for each row than this, finding them costs more than it saves
STIFFNESS = 0.02  # keeps calibration from breaking a strict relation to correct a share by a percent


class Autoregressive(Engine):
    """Draws a row column by column, each by a network that reads the features known so far.

    A row's features are a constant 1, then those of the conditioning columns, then those of each column drawn so far.
    """

    recipe: Recipe

    def __init__(self, task: EngineTask, recipe: Recipe, heads: list[Head]) -> None:
        super().__init__()
        self.task, self.recipe = task, recipe
        shapes = zip(recipe.conditioning_features, task.conditioning.values(), strict=True)
        # For each conditioning column, the features of its bands: [features, bands].
        self.conditioning = nn.ParameterList(nn.Parameter(torch.zeros(shape), requires_grad=False) for shape in shapes)
        self.heads = heads
        self.columns = nn.ModuleList(self.heads)  # registers the heads, so that their tensors are stored
        positions = {column.name: index for index, column in enumerate(task.columns)}
        self.positions = [positions[head.column] for head in recipe.heads]  # each head's column in `task.columns`
        feature_count = 1 + sum(recipe.conditioning_features) + sum(head.features for head in recipe.heads)
        self.widest = max([feature_count, *(head.tokens for head in recipe.heads)])

    @property
    def block_rows(self) -> int:
        return block_rows(self.device, self.widest)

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
        """Train a network for each column that has more than one token.

        `weights` is not needed: every network is conditioned on the stratum, and within a stratum the sample is
        uniform.
        """
        budget = Budget(settings)
        varying = {index: tokens for index, tokens in enumerate(map(Tokens, task.columns)) if len(tokens) > 1}
        fine = sum(len(tokens.column.shares) > max(len(tokens), MAX_SINGLE_PIECES) for tokens in varying.values())
        schedule = Schedule.resolve(settings, len(conditioning), len(varying), fine)
        columns = [(tokens, tokens.find(codes.column(index))) for index, tokens in varying.items()]
        columns = drawing_order(columns, schedule, task.late)
        band_tables = list(map(band_features, conditioning.T, task.conditioning.values()))
        with seeded(seed, budget.device):
            sample = TokenSample(
                [np.zeros(len(conditioning), int), *conditioning.T, *(rows for _, rows in columns)],
                [np.ones((1, 1)), *band_tables, *(tokens.features for tokens, _ in columns)],
                1 + len(band_tables),
                budget.device,
                _training_order(len(conditioning), subjects, schedule.validation_rows),
            )
            blocks = build_blocks(sample, [tokens.domain for tokens, _ in columns], schedule)
            losses = train(blocks, schedule, budget.deadline(), on_progress)
        networks = (network for block in blocks for network in block.networks())
        heads = [Head.of(tokens, *network) for (tokens, _), network in zip(columns, networks, strict=True)]

        widths = [features.shape[1] for features in band_tables]
        recipe = Recipe(schedule=schedule, conditioning_features=widths, heads=[head.shape for head in heads])
        engine = cls(task, recipe, heads)
        for table, features in zip(engine.conditioning, band_tables, strict=True):
            table.copy_(torch.from_numpy(features.T))
        out_of_time = losses[-1]["step"] < schedule.max_steps and not all(block.has_settled for block in blocks)
        return engine, budget.to_log(len(conditioning), losses, out_of_time)

    def calibrate(self, conditioning: Ints, seed: int) -> None:
        """Calibrate the columns in drawing order, each on rows drawn from the calibrated columns before it."""
        # A small table's own shares are so noisy that many more rows than it has would add nothing.
        enough = max(MIN_CALIBRATION_ROWS, ROWS_PER_VALIDATION_ROW * self.recipe.schedule.validation_rows)
        rows = min(enough, CALIBRATION_ROWS, CALIBRATION_VALUES // self.widest)
        bands = torch.from_numpy(conditioning[:rows]).to(self.device)
        rng = torch.Generator(self.device).manual_seed(seed)
        values, predictor = self._blank_values(bands), self._predictor(len(bands))
        blocks = list(map(predictor, values.split(self.block_rows)))
        for index, (head, position) in enumerate(zip(self.heads, self.positions, strict=True)):
            logits = torch.cat([block(index) for block in blocks], dim=1)
            shares = torch.from_numpy(self.task.columns[position].slot_shares).to(head.widths)[head.slots] * head.widths
            offsets = fit_offsets(logits, shares.float(), STIFFNESS)[:, None]
            head.last_bias += offsets
            values[:, self._given + index] = choose(logits + offsets, latin_hypercube(1, len(bands), rng)[0])

    @torch.inference_mode()
    def generate(self, conditioning: Ints, seed: int) -> Codes:
        rng = torch.Generator(self.device).manual_seed(seed)
        bands = torch.from_numpy(conditioning).to(self.device)
        uniforms = latin_hypercube(len(self.heads), len(bands), rng)
        values, predictor, size = self._blank_values(bands), self._predictor(len(bands)), self.block_rows
        shared = self._draw_shared(values, uniforms, predictor)
        for block, own in zip(values.split(size), uniforms.split(size, dim=1), strict=True):
            logits = predictor(block)
            for index in range(shared, len(self.heads)):
                block[:, self._given + index] = choose(logits(index), own[index])
        tokens = values[:, self._given :].T.contiguous()

        # A token fixes the slot and an interval of ranks. The rank is uniform within that interval.
        ranks = torch.rand(len(self.task.columns), len(bands), generator=rng, dtype=torch.float64, device=self.device)
        slots = torch.zeros_like(ranks, dtype=torch.int32)
        for head, position, drawn in zip(self.heads, self.positions, tokens, strict=True):
            slots[position] = head.slots.index_select(0, drawn)
            ranks[position].mul_(head.widths.index_select(0, drawn)).add_(head.starts.index_select(0, drawn))
        return Codes(slots.cpu().numpy(), ranks.cpu().numpy())

    @classmethod
    def build(cls, task: EngineTask, recipe: dict[str, Any]) -> Self:
        parsed = Recipe.model_validate(recipe)
        return cls(task, parsed, [Head(shape) for shape in parsed.heads])

    @property
    def _given(self) -> int:
        """The number of columns that are not drawn: the constant, and the conditioning columns."""
        return 1 + len(self.conditioning)

    def _blank_values(self, bands: Tensor) -> Tensor:
        """Return the values of rows with these bands [B, conditioning columns], as `predictors` describes them."""
        return nn.functional.pad(bands.long(), (1, len(self.heads)))

    def _predictor(self, rows: int) -> Predictor:
        features = [torch.ones(1, 1, device=self.device), *self.conditioning, *(head.features for head in self.heads)]
        return cheapest_predictor(features, self.heads, rows)

    def _draw_shared(self, values: Tensor, uniforms: Tensor, predictor: Predictor) -> int:
        """Draw the first columns into `values`, and return how many. `uniforms` is [N, B].

        At first, many rows agree in all that they have so far. A network then runs once for each such prefix.
        """
        rows, size = torch.arange(len(values), device=self.device), self.block_rows
        prefixes = torch.zeros_like(rows)  # each row's, numbered without gaps
        for column, bands in enumerate(self.task.conditioning.values(), 1):
            prefixes = (prefixes * bands + values[:, column]).unique(return_inverse=True)[1]
        for index, head in enumerate(self.heads):
            count = int(prefixes.max()) + 1 if len(rows) else 0
            if count >= MAX_PREFIX_SHARE * len(rows) or count * head.shape.tokens > BLOCK_VALUES:
                return index
            examples = values.index_select(0, rows.new_empty(count).index_put_((prefixes,), rows))
            cumulative = uniforms.new_empty(count, head.shape.tokens)
            for block, sums in zip(examples.split(size), cumulative.split(size), strict=True):
                torch.cumsum(odds_of(predictor(block)(index)).T, 1, out=sums)
            values[:, self._given + index] = tokens = choose_among(cumulative, prefixes, uniforms[index])
            prefixes = (prefixes * head.shape.tokens + tokens).unique(return_inverse=True)[1]
        return len(self.heads)


def _training_order(rows: int, subjects: Ints | None, validation_rows: int) -> Tensor:
    """Return the rows' positions in random order, with the validation rows first and grouped by subject.

    Validating on other rows of a subject that is trained on would reward memorising that subject.
    """
    order = torch.randperm(rows)
    if subjects is None:
        return order
    subject_order = torch.randperm(int(subjects.max()) + 1)[torch.from_numpy(subjects)]
    by_subject = subject_order[order].argsort(stable=True)
    return order[torch.cat([by_subject[:validation_rows], by_subject[validation_rows:].sort().values])]

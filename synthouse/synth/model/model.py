"""A trained model, complete in itself: it generates rows without the source, the sample or the config."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.torch import load, save

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns import Key
from synthouse.synth.columns.base import RowSpan
from synthouse.synth.columns.key import check_key_capacity
from synthouse.synth.engines.base import Engine, OnProgress, cpu_threads
from synthouse.synth.engines.registry import ENGINES
from synthouse.synth.errors import InputError
from synthouse.synth.history.sequences import take
from synthouse.synth.model.batch_plan import BatchPlan
from synthouse.synth.model.card import CARD, WEIGHTS, ModelCard, checksum, damaged_weights
from synthouse.synth.model.independent import IndependentRows, fit_engine, generate_codes, source_conditioning, task_of
from synthouse.synth.model.levels.children import draw_children, history_start
from synthouse.synth.model.levels.fitting import Fitting
from synthouse.synth.model.levels.hierarchy import Hierarchy
from synthouse.synth.model.levels.population import Population
from synthouse.synth.model.levels.subjects import SubjectBatch
from synthouse.synth.model.linked_rows import LinkedRows
from synthouse.synth.model.training_sample import AnySample, TrainingSample
from synthouse.synth.oversampling.top_up import TopUp
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.parents import Parents
from synthouse.synth.relational.unique_keys import (
    KeyOverflow,
    UniqueKeys,
    is_unique_by_construction,
    overflowing_columns,
)
from synthouse.synth.rules.base import Columns, DraftRows, Rule, row_count
from synthouse.synth.rules.enforce import draw_valid
from synthouse.synth.sampling.rebalancing import StratumShares
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive
from synthouse.synth.settings import RebalanceSettings, TableSettings
from synthouse.synth.storage.migrations import migrate_tensors
from synthouse.synth.storage.paths import StoragePath
from synthouse.synth.window.timeline import REFERENCE_DATE, ValidOnDate

VALUES_PER_BATCH = 2_000_000  # in one Arrow record batch
HISTORY_VALUES_PER_BATCH = 8_000_000  # histories take a step for each position, so more of them are drawn at once
MAX_TOP_UP_ROWS, MAX_TOP_UP_VALUES = 200_000, 10_000_000  # the most generated rows and values that HTTE learns from
MIN_TOP_UP_ROWS = 5000
MIN_SHARED_ROWS = 6000  # a smaller table has smaller batches, and trains on one thread


@dataclass(frozen=True)
class BatchMix:
    """How a batch that is rebalanced, or restricted by conditions, differs from the source."""

    strata: Strata  # with the batch's row counts instead of the source's
    top_up: TopUp | None = None  # only for `rebalance.method: htte`


@dataclass(frozen=True)
class Model:
    """A trained engine with its card. It turns the engine's codes into rows that obey the table's rules.

    Get one from `train` or `load`. Then call `plan` once for a batch, and `generate` for each of the plan's chunks.
    """

    card: ModelCard
    engine: Engine | Hierarchy
    mix: BatchMix | None = None  # set by `with_shares`, and not stored
    founder: "Model | None" = None  # an earlier model of a windowed table, whose subjects this one goes on with

    @staticmethod
    def train(
        profile: Profile, sample: AnySample, settings: TableSettings, seed: int, on_progress: OnProgress
    ) -> "Model":
        """Fit and calibrate the engine that the settings choose. The model that is returned is on the CPU."""
        engine: Engine | Hierarchy
        with cpu_threads(settings.model.threads if _pays_to_share(profile, settings) else 1):
            if isinstance(sample, TrainingSample):
                engine, training = fit_engine(profile, sample, settings, seed, on_progress)
            else:
                fitting = Fitting(profile, sample.strata, sample.rows, settings, seed)
                engine, training = Hierarchy.fit(fitting, on_progress)
        card = ModelCard(
            engine=settings.model.chosen_engine,
            recipe=engine.recipe.model_dump() if isinstance(engine, Engine) else {},
            label=settings.label,
            partition_by=settings.partitions,
            rebalance=settings.rebalance,
            training=training,
            strata=sample.strata,
            profile=profile,
            levels=[] if isinstance(engine, Engine) else engine.cards,
        )
        return Model(card, engine)

    def save(self, folder: StoragePath) -> None:
        """Write the card and the weights into this folder."""
        folder.mkdir(parents=True, exist_ok=True)
        weights = save(self.engine.tensors())
        (folder / WEIGHTS).write_bytes(weights)
        self.card.replace(weights_sha256=checksum(weights)).write(folder / CARD)

    @staticmethod
    def load(folder: StoragePath, device: str = "cpu") -> "Model":
        """Read the model in this folder. Raise `InputError` if it is damaged or needs a later release."""
        card = ModelCard.of(folder)
        if card.engine not in ENGINES:
            raise InputError(f"The model in {folder} needs the engine {card.engine!r}. Upgrade synthouse.")
        engine: Engine | Hierarchy
        try:
            tensors = migrate_tensors(load((folder / WEIGHTS).read_bytes()))
            if card.levels:
                engine = Hierarchy.load(card, tensors)
            else:
                engine = ENGINES[card.engine].load(task_of(card.profile, card.strata, card.label), card.recipe, tensors)
        except (OSError, SafetensorError, RuntimeError, KeyError):
            raise damaged_weights(folder) from None
        return Model(card, engine.to(device))

    def with_shares(self, rows: int, rebalance: RebalanceSettings | None, conditions: Mapping[str, str]) -> "Model":
        """Return the model set up for a batch of this size that is rebalanced, or restricted by `conditions`.

        `conditions` maps columns to the one class that every row has. A condition overrides the rebalancing of its own
        column.
        """
        if not (rebalance or conditions):
            return self
        stratum_shares = StratumShares(self.card.strata, self.card.profile.encoders)
        for column, text in conditions.items():
            stratum_shares.restrict(column, text)
        if rebalance is None or rebalance.column in conditions:
            return replace(self, mix=BatchMix(stratum_shares.rounded(rows)))
        shares = stratum_shares.wanted_shares(rebalance)
        top_up = self._top_up(shares, rebalance) if rebalance.method == "htte" else None
        return replace(self, mix=BatchMix(stratum_shares.rounded(rows, rebalance.column, shares), top_up))

    def plan(
        self, rows: int, rows_per_file: int, seed: int, day: int = 0, unique: Sequence[list[str]] = ()
    ) -> BatchPlan:
        """Plan a batch. Raise `InputError` if a key's type is too narrow for it.

        `day` is the ordinal of its date, and `unique` are the table's keys.
        """
        profile = self.card.profile
        unique = [key for key in unique if not is_unique_by_construction(key, profile.encoders, profile.links)]
        plan = BatchPlan.of(self._strata, rows, rows_per_file, seed, day).replace(unique=unique)
        if self.has_subjects:
            plan = plan.by_subjects(rows_per_file, self._record_rows)
            self._subject_batch(plan).check_key_capacities()
            return plan
        for column in profile.drawn.values():
            if isinstance(column, Key):
                check_key_capacity(column.field, column.count(rows), column.is_windowed)
        if unique and any(link.reference.role == "self" for link in profile.links):
            # A row that repeats the key of another chunk's is dropped afterwards, which would orphan the rows under it.
            return plan.replace(chunk_edges=sorted({0, rows}))
        return plan

    def generate(self, plan: BatchPlan, chunk: int, parents: Parents | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the rows of one chunk, in record batches of bounded size. A child table needs its `parents`.

        A row for which no parent or no free key is found is left out. No history is divided between record batches.
        """
        return (self.card.profile.to_output(columns, row_count(columns)) for columns in self.draw(plan, chunk, parents))

    def draw(self, plan: BatchPlan, chunk: int, parents: Parents | None = None) -> Iterator[Columns]:
        """Yield the rows of `generate` as flat columns in their modelled types."""
        profile, (first, last) = self.card.profile, plan.chunk_edges[chunk : chunk + 2]
        set_late = {name for link in profile.links if link.reference.role == "self" for name in link.reference.sets}
        keys = [key for key in plan.unique if set_late.isdisjoint(key)]
        claims, days = UniqueKeys(keys) if keys else None, plan.day - REFERENCE_DATE.toordinal()
        subjects = self._subject_batch(plan) if self.has_subjects else None
        for start, stop in self._ranges(plan, first, last, parents):
            linked, seed = LinkedRows(profile, parents, start, stop, days), derive(plan.seed, chunk, start)
            rules = self._rules(plan, linked)
            columns = (
                subjects.draw(start, stop, rules, claims) if subjects else self._rows(plan, linked, rules, claims, seed)
            )
            columns = linked.with_late_keys(columns, plan.unique, derive(seed, "forest"))
            yield profile.timeline.moved(columns, days) if profile.timeline else columns

    @property
    def has_subjects(self) -> bool:
        """Whether the table is a flat one that is generated subject by subject."""
        return bool((history := self.card.profile.history) and history.subject)

    @property
    def _strata(self) -> Strata:
        return self.mix.strata if self.mix else self.card.strata

    @property
    def _record_rows(self) -> int:
        profile = self.card.profile
        return max(1024, (HISTORY_VALUES_PER_BATCH if profile.history else VALUES_PER_BATCH) // len(profile.columns))

    def _ranges(self, plan: BatchPlan, first: int, last: int, parents: Parents | None) -> list[tuple[int, int]]:
        """Cut a chunk's rows into the ranges of its record batches."""
        if not self.card.profile.history:
            return list(pairwise([*range(first, last, self._record_rows), last]))
        count = -(-(last - first) // self._record_rows)
        edges = [first + (last - first) * part // count for part in range(count + 1)]
        if self.has_subjects:
            return [
                (a, b) for a, b in pairwise(edges) if (plan.stratum_rows_before(b) > plan.stratum_rows_before(a)).any()
            ]
        assert parents is not None
        return list(pairwise(sorted({row if row == plan.rows else history_start(parents, row) for row in edges})))

    def _rules(self, plan: BatchPlan, linked: LinkedRows) -> list[Rule]:
        """Return the rules that the table's own rows must pass, without those of any hidden parent."""
        profile, history = self.card.profile, self.card.profile.history
        rules: list[Rule] = [
            KeyOverflow(column=name) for name in overflowing_columns(plan.unique, profile.drawn, profile.links)
        ]
        if history and self.has_subjects:
            rules = [rule for rule in profile.rules if history.level_of(rule).key is None]
        else:
            rules += linked.rules()
        return [*rules, ValidOnDate(timeline=profile.timeline, days=linked.days)] if profile.timeline else rules

    def _rows(
        self, plan: BatchPlan, linked: LinkedRows, rules: list[Rule], claims: UniqueKeys | None, seed: int
    ) -> Columns:
        """Generate a range of the batch's rows, each of which has its number and its stratum or parent beforehand."""
        numbers = plan.published_rows + np.arange(linked.start, linked.stop)
        span = RowSpan(numbers, plan.published_rows + plan.rows, plan.seed, plan.day)
        if isinstance(self.engine, Hierarchy):
            return draw_children(self.engine.chain[0], linked, rules, span, claims, seed)
        strata, context = plan.strata(linked.start, linked.stop), linked.context()
        independent = IndependentRows(
            self.engine, self.card.profile, self._strata, self.mix.top_up if self.mix else None
        )

        def draw(rows: Ints, turn: int) -> DraftRows:
            own_span, own_seed = replace(span, rows=numbers[rows]), derive(seed, turn) if turn else seed
            return independent.draft(strata[rows], take(context, rows), own_span, own_seed)

        return draw_valid(rules, len(numbers), draw, claims)

    def _subject_batch(self, plan: BatchPlan) -> SubjectBatch:
        assert isinstance(self.engine, Hierarchy)
        lasting, founder = None, self.founder or self
        if self.card.profile.timeline:
            assert isinstance(founder.engine, Hierarchy)
            lasting = Population.lasting(founder.engine.chain[0])
        return SubjectBatch(
            self.engine, plan, self._strata, bool(self.mix), self.mix.top_up if self.mix else None, lasting
        )

    def _top_up(self, shares: Floats, asked: RebalanceSettings) -> TopUp:
        """Fit HTTE on generated rows, about as many as the source has.

        It never gets real rows, because the rows that it makes lie close to those that it learns from.
        """
        profile, strata = self.card.profile, self.card.strata
        seed, strata_columns = derive("top up"), profile.select(strata.columns)
        rows = min(max(profile.rows, MIN_TOP_UP_ROWS), MAX_TOP_UP_ROWS, MAX_TOP_UP_VALUES // len(profile.drawn))
        if isinstance(self.engine, Hierarchy):
            generated = self._subject_batch(self.plan(rows, rows, seed)).encoded_rows()
            return TopUp.fit(
                list(self.engine.chain[-1].layout.drawn.values()), strata_columns, generated, shares, asked, seed
            )
        conditioning = source_conditioning(strata, rows, seed)
        generated = generate_codes(self.engine, conditioning, seed), conditioning
        return TopUp.fit(self.engine.task.columns, strata_columns, generated, shares, asked, seed)


def _pays_to_share(profile: Profile, settings: TableSettings) -> bool:
    """Whether a training step is large enough for threads to gain more than waking them costs."""
    return settings.model.chosen_engine == "ctabgan" or profile.rows >= MIN_SHARED_ROWS

"""A trained model, complete in itself: it generates rows without the source, the sample or the config."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pyarrow as pa
from safetensors import SafetensorError
from safetensors.torch import load, save

from synthouse.synth.arrays import Floats, Ints
from synthouse.synth.columns import Categorical, Key
from synthouse.synth.columns.base import Codes, RowSpan
from synthouse.synth.columns.key import check_key_capacity
from synthouse.synth.engines.base import Engine, EngineTask, OnProgress, cpu_threads
from synthouse.synth.engines.registry import ENGINES
from synthouse.synth.errors import InputError
from synthouse.synth.model.batch_plan import BatchPlan
from synthouse.synth.model.card import CARD, WEIGHTS, ModelCard, checksum, damaged_weights
from synthouse.synth.model.training_sample import TrainingSample
from synthouse.synth.oversampling.top_up import TopUp
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.keys import as_reference
from synthouse.synth.relational.parents import ParentAssignment, Parents, band_of_each_piece, conditioning_bands
from synthouse.synth.rules.base import Columns, DraftRows, Rule
from synthouse.synth.rules.combinations import Combinations
from synthouse.synth.rules.enforce import draw_valid
from synthouse.synth.rules.orderings import Gap
from synthouse.synth.sampling.rebalancing import StratumShares
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive
from synthouse.synth.settings import RebalanceSettings, TableSettings
from synthouse.synth.storage.paths import StoragePath
from synthouse.synth.window.date_column import shifted
from synthouse.synth.window.timeline import ANCHOR, ValidOnDate

CALIBRATION_ROWS = 200_000
VALUES_PER_BATCH = 2_000_000
TOP_UP_ROWS, TOP_UP_VALUES = 200_000, 10_000_000  # the most that HTTE learns from
FEWEST_TOP_UP_ROWS = 5000


@dataclass(frozen=True)
class BatchMix:
    """What one batch is made of, where it is not to be as the source is."""

    strata: Strata  # with the batch's own counts
    top_up: TopUp | None = None


@dataclass(frozen=True)
class Model:
    card: ModelCard
    engine: Engine
    mix: BatchMix | None = None

    @staticmethod
    def train(
        profile: Profile, sample: TrainingSample, settings: TableSettings, seed: int, on_progress: OnProgress
    ) -> "Model":
        strata = sample.strata
        task = _task(profile, strata, settings.label)
        names = list(profile.drawn)
        codes = Codes.stack([sample.codes.column(names.index(column.name)) for column in task.columns])
        with cpu_threads(settings.model.threads):
            engine, training = ENGINES[settings.model.chosen_engine].fit(
                task,
                codes,
                sample.conditioning,
                sample.weights,
                settings.model,
                derive(seed, "fit"),
                on_progress,
                sample.subjects,
            )
            engine.to(training.device)
            if not settings.model.paper:
                # At the source's shares, so that the offsets pull no rebalanced batch back to them.
                own_seed = derive(seed, "calibrate")
                conditioning = _given_fairly(strata, CALIBRATION_ROWS, own_seed)
                if profile.parent_conditioning:
                    conditioning = np.resize(
                        np.random.default_rng(own_seed).permutation(sample.conditioning),
                        (len(conditioning), len(profile.parent_conditioning)),
                    )
                engine.calibrate(conditioning, own_seed)
        card = ModelCard(
            engine=settings.model.chosen_engine,
            recipe=engine.recipe.model_dump(),
            label=settings.label,
            partition_by=settings.partitions,
            rebalance=settings.rebalance,
            training=training,
            strata=strata,
            profile=profile,
        )
        return Model(card, engine.cpu())

    def save(self, folder: StoragePath) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        weights = save(self.engine.tensors())
        (folder / WEIGHTS).write_bytes(weights)
        self.card.replace(weights_sha256=checksum(weights)).write(folder / CARD)

    @staticmethod
    def load(folder: StoragePath, device: str = "cpu") -> "Model":
        card = ModelCard.of(folder)
        if card.engine not in ENGINES:
            raise InputError(f"The model in {folder} needs the engine {card.engine!r}. Upgrade synthouse.")
        task = _task(card.profile, card.strata, card.label)
        try:
            engine = ENGINES[card.engine].load(task, card.recipe, load((folder / WEIGHTS).read_bytes()))
        except (OSError, SafetensorError, RuntimeError, KeyError):
            raise damaged_weights(folder) from None
        return Model(card, engine.to(device))

    def mixed(self, rows: int, rebalance: RebalanceSettings | None, conditions: Mapping[str, str]) -> "Model":
        """The model for a batch of this size. A condition overrides the rebalancing of its own column."""
        if not (rebalance or conditions):
            return self
        tally = StratumShares(self.card.strata, self.card.profile.plans)
        for column, text in conditions.items():
            tally.restrict(column, text)
        if rebalance is None or rebalance.column in conditions:
            return replace(self, mix=BatchMix(tally.rounded(rows)))
        shares = tally.wanted_shares(rebalance)
        top_up = self._top_up(shares, rebalance) if rebalance.method == "htte" else None
        return replace(self, mix=BatchMix(tally.rounded(rows, rebalance.column, shares), top_up))

    def plan(self, rows: int, rows_per_file: int, seed: int, day: int = 0) -> BatchPlan:
        for column in self.card.profile.drawn.values():
            if isinstance(column, Key):
                check_key_capacity(column.field, column.count(rows), column.is_dated)
        return BatchPlan.of(self._strata, rows, rows_per_file, seed, day)

    def generate(self, plan: BatchPlan, chunk: int, parents: Parents | None = None) -> Iterator[pa.RecordBatch]:
        """One chunk's rows, in batches of bounded size."""
        first, last = plan.chunk_edges[chunk : chunk + 2]
        size = max(1024, VALUES_PER_BATCH // len(self.card.profile.columns))
        for start in range(first, last, size):
            yield self._batch(plan, start, min(start + size, last), derive(plan.seed, chunk, start), parents)

    @property
    def _strata(self) -> Strata:
        return self.mix.strata if self.mix else self.card.strata

    def _top_up(self, shares: Floats, asked: RebalanceSettings) -> TopUp:
        """HTTE's rows lie close to those that it learns from, so it gets generated ones, as many as the source has."""
        profile, strata, seed = self.card.profile, self.card.strata, derive("top up")
        rows = min(max(profile.rows, FEWEST_TOP_UP_ROWS), TOP_UP_ROWS, TOP_UP_VALUES // len(profile.drawn))
        conditioning = _given_fairly(strata, rows, seed)
        generated = self._codes(conditioning, seed), conditioning
        return TopUp.fit(self.engine.task.columns, profile.select(strata.columns), generated, shares, asked, seed)

    def _codes(self, conditioning: Ints, seed: int) -> Codes:
        # On one thread, sums are added in one order, so the rows do not depend on the machine's cores.
        with cpu_threads(1):
            return self.engine.generate(conditioning, seed)

    def _batch(self, plan: BatchPlan, start: int, stop: int, seed: int, parents: Parents | None) -> pa.RecordBatch:
        profile, strata, rules = self.card.profile, plan.strata(start, stop), list[Rule](self.card.profile.rules)
        days = plan.day - ANCHOR.toordinal()
        as_modelled = partial(self._as_modelled, days=days)
        context = as_modelled(parents.context(start, stop)) if parents else {}
        for link in profile.links:
            if parents and link.reference.role == "other":
                seating = ParentAssignment(
                    link=link, hand=partial(parents.other_parent_rows, link, start, stop), as_modelled=as_modelled
                )
                rules.insert(sum(isinstance(rule, Combinations) for rule in rules), seating)
        if profile.timeline:
            rules.append(ValidOnDate(timeline=profile.timeline, days=days))

        def draw(rows: Ints, turn: int) -> DraftRows:
            span = RowSpan(plan.first + start + rows, plan.first + plan.rows, plan.seed, plan.day)
            own = {name: array.take(rows) for name, array in context.items()}
            return self._draft(strata[rows], own, span, derive(seed, turn) if turn else seed)

        columns = draw_valid(rules, stop - start, draw)
        return profile.as_stored(profile.timeline.moved(columns, days) if profile.timeline else columns, stop - start)

    def _as_modelled(self, handed: Columns, days: int) -> Columns:
        """Parents' values in the types in which the child's profile has them, and with their times at the anchor."""
        profile, columns = self.card.profile, {}
        stamps = profile.timeline.stamps if profile.timeline else {}
        for name, array in handed.items():
            field = profile.plans[name].field
            array = shifted(array, -days, stamps[name]) if name in stamps else array
            columns[name] = array.cast(field.type) if name in profile.joined_columns else as_reference(array, field)
        return columns

    def _draft(self, of_rows: Ints, context: Columns, span: RowSpan, seed: int) -> DraftRows:
        profile, strata, rng = self.card.profile, self._strata, np.random.default_rng(seed)
        conditioning = (
            conditioning_bands(context, profile.parent_conditioning) if context else strata.conditioning(of_rows, rng)
        )
        drawn = self._codes(conditioning, seed)
        if self.mix and self.mix.top_up:
            drawn = self.mix.top_up.apply(drawn, conditioning, rng)
        codes = {column.name: drawn.column(index) for index, column in enumerate(self.engine.task.columns)}
        for name in _copied(profile, strata):
            codes[name] = Codes(conditioning[:, strata.columns.index(name)], np.zeros(len(conditioning)))
        decoded = {name: column.decode(codes[name], span) for name, column in profile.drawn.items()}
        return DraftRows(decoded | context, profile.plans, rng)


def _given_fairly(strata: Strata, rows: int, seed: int) -> Ints:
    """Bands at the source's shares, in random order."""
    rng = np.random.default_rng(seed)
    return strata.conditioning(rng.permutation(BatchPlan.of(strata, rows, rows, seed).strata(0, rows)), rng)


def _copied(profile: Profile, strata: Strata) -> list[str]:
    """A given category goes to the output as it is. Of a given number only the band is known, so it is generated."""
    return [name for name in strata.columns if isinstance(profile.plans[name], Categorical)]


def _task(profile: Profile, strata: Strata, label: str | None) -> EngineTask:
    copied = _copied(profile, strata)
    generated = [column for name, column in profile.drawn.items() if name not in copied]
    conditioning = dict(zip(strata.columns, strata.widths, strict=True))
    conditioning |= {plan.name: int(band_of_each_piece(plan).max()) + 1 for plan in profile.parent_conditioning}
    # An engine needs something to generate, even if every column is given.
    return EngineTask(list(generated or profile.drawn.values()), conditioning, label, _following_a_parent(profile))


def _following_a_parent(profile: Profile) -> frozenset[str]:
    """The columns that gaps lead to from a parent's value."""
    known = set(profile.from_parents)
    for rule in profile.rules:
        if isinstance(rule, Gap) and rule.base in known:
            known.add(rule.column)
    return frozenset(known - profile.from_parents)

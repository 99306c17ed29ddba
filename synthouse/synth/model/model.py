"""A trained model, complete in itself: it generates rows without the source, the sample or the config."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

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
from synthouse.synth.model.linked_rows import LinkedRows
from synthouse.synth.model.training_sample import TrainingSample
from synthouse.synth.oversampling.top_up import TopUp
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.parents import Parents, band_of_each_piece, conditioning_bands
from synthouse.synth.relational.unique_keys import (
    KeyOverflow,
    UniqueKeys,
    is_unique_by_construction,
    overflowing_columns,
)
from synthouse.synth.rules.base import Columns, DraftRows, row_count
from synthouse.synth.rules.enforce import draw_valid
from synthouse.synth.rules.orderings import Gap
from synthouse.synth.sampling.rebalancing import StratumShares
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.seeds import derive
from synthouse.synth.settings import RebalanceSettings, TableSettings
from synthouse.synth.storage.migrations import migrate_tensors
from synthouse.synth.storage.paths import StoragePath
from synthouse.synth.window.timeline import REFERENCE_DATE, ValidOnDate

CALIBRATION_ROWS = 200_000
VALUES_PER_BATCH = 2_000_000  # in one Arrow record batch
MAX_TOP_UP_ROWS, MAX_TOP_UP_VALUES = 200_000, 10_000_000  # the most generated rows and values that HTTE learns from
MIN_TOP_UP_ROWS = 5000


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
    engine: Engine
    mix: BatchMix | None = None  # set by `mixed`, and not stored

    @staticmethod
    def train(
        profile: Profile, sample: TrainingSample, settings: TableSettings, seed: int, on_progress: OnProgress
    ) -> "Model":
        """Fit and calibrate the engine that the settings choose. The model that is returned is on the CPU."""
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
                # Calibrate at the source's shares of the strata. At any other shares, the offsets would pull a
                # rebalanced batch back towards the source.
                calibration_seed = derive(seed, "calibrate")
                conditioning = _source_conditioning(strata, CALIBRATION_ROWS, calibration_seed)
                if profile.parent_conditioning:  # a child is conditioned on its main parent, and not on strata
                    conditioning = np.resize(
                        np.random.default_rng(calibration_seed).permutation(sample.conditioning),
                        (len(conditioning), len(profile.parent_conditioning)),
                    )
                engine.calibrate(conditioning, calibration_seed)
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
        task = _task(card.profile, card.strata, card.label)
        try:
            engine = ENGINES[card.engine].load(
                task, card.recipe, migrate_tensors(load((folder / WEIGHTS).read_bytes()))
            )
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
        for column in profile.drawn.values():
            if isinstance(column, Key):
                check_key_capacity(column.field, column.count(rows), column.is_windowed)
        unique = [key for key in unique if not is_unique_by_construction(key, profile.encoders, profile.links)]
        plan = BatchPlan.of(self._strata, rows, rows_per_file, seed, day).replace(unique=unique)
        if unique and any(link.reference.role == "self" for link in profile.links):
            # A row that repeats the key of another chunk's is dropped afterwards, which would orphan the rows under it.
            return plan.replace(chunk_edges=sorted({0, rows}))
        return plan

    def generate(self, plan: BatchPlan, chunk: int, parents: Parents | None = None) -> Iterator[pa.RecordBatch]:
        """Yield the rows of one chunk, in record batches of bounded size. A child table needs its `parents`.

        A row for which no parent or no free key is found is left out.
        """
        profile, (first, last) = self.card.profile, plan.chunk_edges[chunk : chunk + 2]
        size = max(1024, VALUES_PER_BATCH // len(profile.columns))
        set_late = {name for link in profile.links if link.reference.role == "self" for name in link.reference.sets}
        keys = [key for key in plan.unique if set_late.isdisjoint(key)]
        claims, days = UniqueKeys(keys) if keys else None, plan.day - REFERENCE_DATE.toordinal()
        for start in range(first, last, size):
            rows = LinkedRows(profile, parents, start, min(start + size, last), days)
            yield self._batch(plan, rows, claims, derive(plan.seed, chunk, start))

    @property
    def _strata(self) -> Strata:
        return self.mix.strata if self.mix else self.card.strata

    def _top_up(self, shares: Floats, asked: RebalanceSettings) -> TopUp:
        """Fit HTTE on generated rows, about as many as the source has.

        It never gets real rows, because the rows that it makes lie close to those that it learns from.
        """
        profile, strata = self.card.profile, self.card.strata
        seed = derive("top up")
        rows = min(max(profile.rows, MIN_TOP_UP_ROWS), MAX_TOP_UP_ROWS, MAX_TOP_UP_VALUES // len(profile.drawn))
        conditioning = _source_conditioning(strata, rows, seed)
        generated = self._codes(conditioning, seed), conditioning
        return TopUp.fit(self.engine.task.columns, profile.select(strata.columns), generated, shares, asked, seed)

    def _codes(self, conditioning: Ints, seed: int) -> Codes:
        # On one thread, sums are added in one order, so the rows do not depend on the machine's cores.
        with cpu_threads(1):
            return self.engine.generate(conditioning, seed)

    def _batch(self, plan: BatchPlan, linked: LinkedRows, claims: UniqueKeys | None, seed: int) -> pa.RecordBatch:
        """Generate some of the batch's rows, apply the rules, and return the rows as they are written."""
        profile, start, days = self.card.profile, linked.start, linked.days
        strata, context, rules = plan.strata(start, linked.stop), linked.context(), linked.rules()
        rules[:0] = (
            KeyOverflow(column=name) for name in overflowing_columns(plan.unique, profile.drawn, profile.links)
        )
        if profile.timeline:
            rules.append(ValidOnDate(timeline=profile.timeline, days=days))

        def draw(rows: Ints, turn: int) -> DraftRows:
            span = RowSpan(plan.published_rows + start + rows, plan.published_rows + plan.rows, plan.seed, plan.day)
            own = {name: array.take(rows) for name, array in context.items()}
            return self._draft(strata[rows], own, span, derive(seed, turn) if turn else seed)

        columns = draw_valid(rules, linked.stop - start, draw, claims)
        columns = linked.with_late_keys(columns, plan.unique, derive(seed, "forest"))
        return profile.to_output(
            profile.timeline.moved(columns, days) if profile.timeline else columns, row_count(columns)
        )

    def _draft(self, row_strata: Ints, context: Columns, span: RowSpan, seed: int) -> DraftRows:
        """Draw and decode one row for each of `row_strata`, before any rule is applied.

        `context` holds the columns that the rows get from their main parents, if they have any.
        """
        profile, strata = self.card.profile, self._strata
        rng = np.random.default_rng(seed)
        if context:
            conditioning = conditioning_bands(context, profile.parent_conditioning)
        else:
            conditioning = strata.conditioning(row_strata, rng)
        drawn = self._codes(conditioning, seed)
        if self.mix and self.mix.top_up:
            drawn = self.mix.top_up.apply(drawn, conditioning, rng)
        codes = {column.name: drawn.column(index) for index, column in enumerate(self.engine.task.columns)}
        for name in _copied(profile, strata):
            codes[name] = Codes(conditioning[:, strata.columns.index(name)], np.zeros(len(conditioning)))
        decoded = {name: column.decode(codes[name], span) for name, column in profile.drawn.items()}
        return DraftRows(decoded | context, profile.encoders, rng)


def _source_conditioning(strata: Strata, rows: int, seed: int) -> Ints:
    """Return bands [rows, conditioning columns] that have the source's shares of the strata, in random order."""
    rng = np.random.default_rng(seed)
    return strata.conditioning(rng.permutation(BatchPlan.of(strata, rows, rows, seed).strata(0, rows)), rng)


def _copied(profile: Profile, strata: Strata) -> list[str]:
    """Return the strata's columns that go to the output as they are, which are the categorical ones.

    A numeric column is generated all the same, because its stratum fixes only its band.
    """
    return [name for name in strata.columns if isinstance(profile.encoders[name], Categorical)]


def _task(profile: Profile, strata: Strata, label: str | None) -> EngineTask:
    """Return the engine's task. It is derived again on loading, and not stored."""
    copied = _copied(profile, strata)
    generated = [column for name, column in profile.drawn.items() if name not in copied]
    conditioning = dict(zip(strata.columns, strata.widths, strict=True))
    conditioning |= {each.name: int(band_of_each_piece(each).max()) + 1 for each in profile.parent_conditioning}
    # An engine needs something to generate, even if every column is a conditioning column.
    return EngineTask(list(generated or profile.drawn.values()), conditioning, label, _following_a_parent(profile))


def _following_a_parent(profile: Profile) -> frozenset[str]:
    """Return the columns that `Gap` rules compute from a parent's value, directly or through each other."""
    known = set(profile.from_parents)
    for rule in profile.rules:
        if isinstance(rule, Gap) and rule.base in known:
            known.add(rule.column)
    return frozenset(known - profile.from_parents)

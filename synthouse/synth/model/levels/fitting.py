"""Trains the engine of one level on the sample of histories."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa

from synthouse.synth.arrays import Flags, Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.hashing import combine_hashes, hash_column, hash_rows
from synthouse.synth.columns import AnyColumn, MadeUp, Numeric
from synthouse.synth.columns.base import PROTECTED, Codes, Column, RowSpan
from synthouse.synth.columns.categorical import Choice
from synthouse.synth.columns.decide import decide_helper
from synthouse.synth.engines.base import Engine, OnProgress
from synthouse.synth.engines.registry import ENGINES
from synthouse.synth.engines.sequential.calibration import calibrate
from synthouse.synth.engines.sequential.engine import Sequential
from synthouse.synth.engines.sequential.task import Examples
from synthouse.synth.engines.training_log import TrainingLog
from synthouse.synth.history.discovery.hidden_parents import groups_of
from synthouse.synth.history.sampling import cousin_groups, span_numbers
from synthouse.synth.history.sequences import Sequences, sorted_rows, take
from synthouse.synth.history.structure import HISTORY, History, Level
from synthouse.synth.model.card import SEQUENTIAL, LevelCard
from synthouse.synth.model.levels.decoding import Decoder
from synthouse.synth.model.levels.frames import real_frame
from synthouse.synth.model.levels.layout import PAUSE, TIME_OF_DAY, Layout, constant, root_column, size_column
from synthouse.synth.model.levels.level import LevelModel, request_for
from synthouse.synth.privacy.release import ColumnRelease
from synthouse.synth.privacy.sizes import with_pooled_top
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.keys import key_hashes
from synthouse.synth.relational.parents import conditioning_bands
from synthouse.synth.rules.base import Columns, row_count
from synthouse.synth.sampling.strata import Strata, bands_of
from synthouse.synth.seeds import derive, uniform
from synthouse.synth.settings import ModelSettings, TableSettings
from synthouse.synth.summaries.column_summary import ColumnSummary

SUBJECT_ROWS = "[rows of the subject]"
CALIBRATION_ROWS = 50_000
MAX_CALIBRATION_COPIES = 4  # of a small sample's histories
MIN_PRIVATE_SHARE = 0.9  # of a made-up column's values, which must each occur in only one history
MIN_DAILY_SHARE = 0.02  # of a number's variance, for its ticks to matter
MIN_SUBJECTS = 10  # for the sequential engine, which validates on some of them


@dataclass(frozen=True)
class Fitting:
    """The training of all levels of one table. `sample` has the `HISTORY` column."""

    profile: Profile
    strata: Strata
    sample: pa.Table
    settings: TableSettings
    seed: int

    def fit(
        self, level: Level, above: list[Layout], settings: ModelSettings, on_progress: OnProgress
    ) -> tuple[LevelModel, TrainingLog]:
        """Train a level whose rows are given the columns of the levels `above`. Its engine ends on the CPU."""
        rows, siblings, cousins = self._rows_of(level)
        subjects = self._subjects[rows] if level not in self._history.shared else np.arange(len(rows))
        subjects = np.unique(subjects, return_inverse=True)[1]
        is_sequential = level.is_sequential and subjects.max() >= MIN_SUBJECTS
        card = LevelCard(
            engine=SEQUENTIAL if is_sequential else settings.chosen_engine,
            rows_per_table_row=len(rows)
            / len(self.sample)
            * (self._sampled_share if level is self._history.levels[0] and level.key else 1),
            private=self._private_columns(level) if is_sequential else [],
            knows_cousins=is_sequential and len(cousins) < len(siblings),
        )
        layout, columns = Layout(self.profile, self.strata, level, card, above), take(self._columns, rows)
        helpers = self._time_helpers(layout, columns, siblings) if layout.time else {}
        if size_column(level) in columns:
            sizes = columns[size_column(level)].to_numpy()
            helpers[size_column(level)] = pa.array(with_pooled_top(sizes, subjects, self.profile.policy))
        columns |= helpers
        card = card.replace(helpers=[self._helper_encoder(name, array, subjects) for name, array in helpers.items()])
        layout, seed = replace(layout, card=card), derive(self.seed, level.key or "")
        rng = np.random.default_rng(seed)
        drawn = {name: as_drawn(each, columns, rng) for name, each in layout.drawn.items()}
        pieces = {name: _pieces(each, drawn[name]) for name, each in layout.drawn.items()}
        # The profile's shares are those of the table's rows, in which a large parent weighs more.
        if level.key and not layout.is_first:
            shares = {name: _shares(layout.drawn[name], each) for name, each in pieces.items() if name not in helpers}
            layout = replace(layout, card=card.replace(shares=shares))
        if layout.time:
            daily = _daily_numbers(layout.drawn, pieces, layout.time.ticks(columns[layout.time.column]))
            layout = replace(layout, card=layout.card.replace(daily=daily))
        real = _LevelSample(layout, columns, drawn, pieces, siblings, cousins, subjects)
        engine: Engine | Sequential
        if is_sequential:
            engine, log = self._fit_sequential(real, settings, seed, on_progress)
        else:
            engine, log = self._fit_independent(real, settings, seed, on_progress)
        return LevelModel(
            replace(layout, card=layout.card.replace(recipe=engine.recipe.model_dump())), engine.cpu()
        ), log

    @property
    def _history(self) -> History:
        assert self.profile.history is not None
        return self.profile.history

    @cached_property
    def _subjects(self) -> Ints:
        """A hash of each row's subject, or of its history if it has none."""
        subject, histories = self.profile.policy.main_subject, self.sample[HISTORY].to_numpy()
        return subject.hashes(self.sample, histories) if subject else histories

    @cached_property
    def _sampled_share(self) -> float:
        """The share of a sampled history's rows that is in the sample, which is 1 unless histories are very long."""
        if self._history.is_sampled_whole(self.settings.sample.rows):
            return 1
        sizes = np.unique(self.sample[HISTORY].to_numpy(), return_counts=True)[1]
        return min(1, float(sizes @ sizes / sizes.sum()) / self._history.rows_per_history)

    @cached_property
    def _entities(self) -> list[Ints]:
        """For each hidden parent in the chain, a hash of the one that each row belongs to."""
        entities = [self.sample[HISTORY].to_numpy()]
        for level in self._history.levels[1:-1]:
            entities.append(
                combine_hashes([entities[-1], groups_of(self.sample[level.key].combine_chunks()).view(np.uint64)])
            )
        return entities

    @cached_property
    def _columns(self) -> Columns:
        """The sample's columns, with the rules' helper columns and each hidden parent's number of children."""
        columns = {name: self.sample[name].combine_chunks() for name in self.profile.encoders}
        for rule in self.profile.rules:
            columns |= rule.helper_values(columns, self.profile.encoders)
        _, subjects, rows = np.unique(self._entities[0], return_inverse=True, return_counts=True)
        columns[SUBJECT_ROWS] = pa.array(rows[subjects])
        children = [*self._entities[1:], np.arange(len(self.sample))]
        for index, level in enumerate(self._history.levels[:-1]):
            sizes = pd.Series(children[index]).groupby(self._entities[index]).transform("nunique").to_numpy()
            columns[size_column(level)] = pa.array(
                np.rint(sizes / (1 if index else self._sampled_share)).astype(np.int64)
            )
        return columns

    def _rows_of(self, level: Level) -> tuple[Ints, Sequences, Sequences]:
        """Return one of the sample's rows for each row of a level, in order, and how they form siblings and cousins."""
        history, rng = self._history, np.random.default_rng(derive(self.seed, "rows"))
        index = history.levels.index(level) if level in history.levels else 0
        rows = np.arange(len(self.sample))
        if level.key:  # a random row stands for each parent, so that its stratum is that of a random row too
            entities = groups_of(self._columns[level.key]) if level in history.shared else self._entities[index]
            rows = rng.permutation(rows)
            rows = np.sort(rows[np.unique(entities[rows], return_index=True)[1]])
        if level.key and not index:
            alone = Sequences(np.ones(len(rows), np.int64))
            return rows, alone, alone
        groups = combine_hashes([self._entities[max(index - 1, 0)], span_numbers(history, self.sample)])[rows]
        order = sorted_rows(groups, [self._columns[name].take(rows) for name in level.order_by])
        rows, siblings = rows[order], Sequences.of(groups[order])
        if index > 1:
            grandparents, parents_order = self._entities[index - 2], history.levels[index - 1].order_by
        elif history.samples_cousins:
            grandparents = cousin_groups(self.sample, self._entities[0])
            parents_order = [each.name for each in self.profile.parent_conditioning if values.is_date(each.field.type)]
        else:
            return rows, siblings, siblings
        first_rows = rows[siblings.starts]
        order = sorted_rows(grandparents[first_rows], [self._columns[name].take(first_rows) for name in parents_order])
        rows = rows[siblings.rows_of(order)]
        siblings = Sequences(siblings.sizes[order])
        return rows, siblings, Sequences.of(grandparents[rows][siblings.starts][siblings.owners])

    def _private_columns(self, level: Level) -> list[str]:
        """Return the repeating identifiers whose values each belong to one history, as a payee's account may."""
        found = []
        for encoder in self.profile.select(level.columns if level.key is None else []):
            if isinstance(encoder, MadeUp) and encoder.entities and root_column(encoder, level) == encoder.name:
                array = self._columns[encoder.name]
                pairs = pd.DataFrame({"value": hash_column(array), "history": self._entities[-1]})[~values.nulls(array)]
                is_private = pairs.drop_duplicates()["value"].value_counts().eq(1).mean() >= MIN_PRIVATE_SHARE
                # In a small part of a table, values that many subjects share look private too.
                repeats = len(pairs) / max(pairs["value"].nunique(), 1)
                wanted = encoder.entities.levels[-1].mean_size
                found += [encoder.name] if is_private and repeats >= wanted * len(pairs) / len(array) / 2 else []
        tied = (each for each in self.profile.select(level.columns) if isinstance(each, MadeUp))
        coarser = {root_column(x, level) for x in tied if x.entities and x.entities.levels[1:] and x.name not in found}
        return [name for name in found if name not in coarser]

    def _time_helpers(self, layout: Layout, columns: Columns, siblings: Sequences) -> Columns:
        time = layout.time
        if not (time and time.has_time_of_day):
            return {}
        ticks, clocks = time.ticks(columns[time.column]), time.times_of_day(columns[time.column])
        is_same_day = (siblings.positions > 0) & (ticks == np.roll(ticks, 1))
        return {
            TIME_OF_DAY: pa.array(clocks),
            PAUSE: pa.array((clocks - np.roll(clocks, 1)).clip(0), mask=~is_same_day),
        }

    def _helper_encoder(self, name: str, array: pa.Array, subjects: Ints) -> AnyColumn:
        """Fit an encoder under the table's policy. If no value may be stored, the column becomes a constant."""
        policy, present = self.profile.policy, ~values.nulls(array)
        holders = None if policy.is_off else policy.row_subjects_from_hashes(subjects[present].astype(np.uint64))
        summary = ColumnSummary.of(array.filter(present), row_subjects=holders)
        encoder = present.any() and decide_helper(
            ColumnRelease.of(pa.field(name, pa.int64()), summary, policy), self.settings
        )
        return encoder or constant(name, int(name not in (TIME_OF_DAY, PAUSE)))

    def _fit_independent(
        self, real: "_LevelSample", settings: ModelSettings, seed: int, on_progress: OnProgress
    ) -> tuple[Engine, TrainingLog]:
        """Every row is learned twice if there are strata: once given its stratum, and once given "any"."""
        layout, rng, count = real.layout, np.random.default_rng(seed), len(real.subjects)
        strata = self.strata.fill(
            bands_of(pa.record_batch(real.columns), self.profile.select(self.strata.columns)), rng
        )
        context = conditioning_bands(real.columns, layout.context) if layout.context else strata[:, :0]
        free = np.hstack([context, np.broadcast_to(np.array(self.strata.widths, np.int64), strata.shape)])
        bands = np.vstack([free, np.hstack([context, strata])]) if self.strata.columns else free
        rows = np.arange(len(bands)) % count
        slots, ranks = Codes.stack([each.encode(real.drawn[name], rng) for name, each in layout.drawn.items()])
        task, codes = layout.engine_task(self.settings.label), Codes(slots[:, rows], ranks[:, rows])
        engine, log = ENGINES[layout.card.engine].fit(
            task, codes, bands, np.ones(len(rows)), settings, seed, on_progress, real.subjects[rows]
        )
        # The profile's shares are those of the table's rows, so a subject counts as often as it has rows.
        weights = real.columns[SUBJECT_ROWS].to_numpy() if layout.is_first else np.ones(count)
        chosen = np.searchsorted(
            weights.cumsum(), (np.arange(CALIBRATION_ROWS) + 0.5) / CALIBRATION_ROWS * weights.sum()
        )
        engine.to(log.device).calibrate(free[rng.permutation(chosen)], derive(seed, "calibrate"))
        return engine, log.replace(sample_rows=count)

    def _fit_sequential(
        self, real: "_LevelSample", settings: ModelSettings, seed: int, on_progress: OnProgress
    ) -> tuple[Sequential, TrainingLog]:
        layout, time, count = real.layout, real.layout.time, len(real.subjects)
        ticks = time.ticks(real.columns[time.column]) if time else np.zeros(count, np.int64)
        are_parts = self._history.span_length is not None and layout.level.order_by[:1] == self._history.order_by[:1]
        pieces = np.column_stack([real.pieces[name] for name in layout.places])
        examples = Examples(
            frame=real_frame(layout, real.columns, real.siblings, real.cousins, ticks, are_parts),
            pieces=pieces,
            values=np.column_stack(
                [real.value_numbers(each.column, each.is_exact) for each in layout.sequence_task.outputs]
            ),
            ticks=ticks,
            subjects=real.subjects,
            density=time.density(self.profile.encoders[time.column]) if time else np.ones(1),
        )
        engine, log = Sequential.fit(layout.sequence_task, examples, self.profile.policy, settings, seed, on_progress)

        # Calibrate on some of the sample's histories, or on several copies of a small sample.
        order = np.tile(np.random.default_rng(seed).permutation(len(real.cousins)), MAX_CALIBRATION_COPIES)
        chosen = order[: 1 + np.searchsorted(real.cousins.sizes[order].cumsum(), CALIBRATION_ROWS)]
        rows, cousins = real.cousins.rows_of(chosen), Sequences(real.cousins.sizes[chosen])
        siblings = Sequences.of(np.cumsum(real.siblings.positions[rows] == 0))
        known = take(
            {name: x for name, x in real.columns.items() if name not in (*layout.drawn, *layout.level.columns)}, rows
        )
        frame = real_frame(layout, known, siblings, cousins, ticks[rows], are_parts)
        decoder = Decoder(layout, frame, known, RowSpan(np.arange(len(rows)), len(rows), seed), seed)
        chosen_examples = replace(
            examples, frame=frame, pieces=pieces[rows], values=examples.values[rows], ticks=ticks[rows]
        )
        calibrate(engine, lambda: request_for(decoder), chosen_examples, examples, derive(seed, "calibrate"))
        return engine, log


@dataclass(frozen=True)
class _LevelSample:
    """The real rows of one level."""

    layout: Layout
    columns: Columns
    drawn: Columns  # what the engine draws, without the nulls that an encoder lacks
    pieces: dict[str, Ints]
    siblings: Sequences
    cousins: Sequences
    subjects: Ints

    def value_numbers(self, encoder: Column, is_exact: Flags) -> Ints:
        """Number a column's values. The value of a cell is the parent that was chosen from it."""
        links = (
            link for link in self.layout.profile.links if link.has_cell_column and link.cell_column == encoder.name
        )
        link, pieces = next(links, None), self.pieces[encoder.name]
        hashes = key_hashes(self.columns, link.reference.columns) if link else _hashes(self.drawn[encoder.name])
        return pd.factorize(
            combine_hashes([pieces.astype(np.uint64), np.where(is_exact[pieces], np.uint64(0), hashes)])
        )[0]


def as_drawn(encoder: Column, columns: Columns, rng: np.random.Generator) -> pa.Array:
    array = columns.get(encoder.name, pa.nulls(row_count(columns), pa.int64()))
    return array if encoder.has_nulls else values.fill_nulls_randomly(array, rng)


def _hashes(array: pa.Array) -> Ints:
    return hash_rows(array.flatten()) if pa.types.is_struct(array.type) else hash_column(array)


def _pieces(encoder: Column, array: pa.Array) -> Ints:
    """Return each value's piece. A protected value gets another one, the same wherever it occurs."""
    pieces = encoder.find(array).astype(np.int64)
    if isinstance(encoder, Choice) and (is_protected := pieces == PROTECTED).any():
        totals = encoder.replacement_weights.cumsum()
        pieces[is_protected] = np.searchsorted(totals, uniform(_hashes(array)[is_protected], 0) * totals[-1], "right")
    return pieces


def _shares(encoder: Column, pieces: Ints) -> list[float]:
    counts = np.bincount(pieces, minlength=len(encoder.shares)) + np.array(encoder.shares)
    return (counts / counts.sum()).tolist()


def _daily_numbers(encoders: dict[str, Column], pieces: dict[str, Ints], ticks: Ints) -> list[str]:
    """Return the numeric columns whose ranks depend on their tick, the most dependent first."""
    numeric = {name: each.numbers[pieces[name]] for name, each in encoders.items() if isinstance(each, Numeric)}
    ranks = pd.DataFrame(numeric, index=range(len(ticks))).rank()
    by_chance = len(np.unique(ticks)) / len(ticks)
    shares = ranks.groupby(ticks).transform("mean").var() / ranks.var() - by_chance
    return shares[shares > MIN_DAILY_SHARE].sort_values(ascending=False, kind="stable").index.tolist()

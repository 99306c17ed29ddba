"""Which columns one level draws, and which it is given. It follows from the profile and from the level's card."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthouse.synth.columns import AnyColumn, Categorical, Key, MadeUp, Numeric
from synthouse.synth.columns.base import Column
from synthouse.synth.columns.made_up import Entities
from synthouse.synth.engines.base import EngineTask
from synthouse.synth.engines.sequential.task import Output, SequenceTask, When
from synthouse.synth.history.state import RunningTotal
from synthouse.synth.history.structure import History, Level
from synthouse.synth.history.time_axis import TimeAxis
from synthouse.synth.model.card import SEQUENTIAL, LevelCard
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.relational.parents import band_of_each_piece
from synthouse.synth.rules.base import Rule
from synthouse.synth.rules.dates import DateParts
from synthouse.synth.sampling.strata import Strata

TIME_OF_DAY, PAUSE = "[time of day]", "[pause]"  # the helper columns of a timestamp that orders a history
MAX_CONTEXT = 32  # columns of the levels above


def size_column(level: Level) -> str:
    """Return the name of the helper column with a hidden parent's number of children."""
    return f"[children of {level.key}]"


def root_column(encoder: MadeUp, level: Level) -> str:
    """Return the column of this level whose repeats a made-up column follows, which may be that column itself."""
    root = encoder.entities.root_column if encoder.entities else encoder.name
    return root if root in level.columns else encoder.name


def constant(name: str, number: int) -> Categorical:
    return Categorical(
        kind="constant", field=pa.field(name, pa.int64()), categories=[str(number)], shares=[1], slots=[0]
    )


@dataclass(frozen=True)
class Layout:
    profile: Profile
    strata: Strata
    level: Level
    card: LevelCard
    above: list["Layout"]  # the levels whose columns this one is given

    @property
    def history(self) -> History:
        assert self.profile.history is not None
        return self.profile.history

    @property
    def is_last(self) -> bool:
        return self.level.key is None

    @property
    def is_first(self) -> bool:
        """Whether this is the level of a flat table's subjects."""
        return self.level is self.history.levels[0] and not self.is_last

    @cached_property
    def size(self) -> Column | None:
        """The encoder of a hidden parent's number of children. A subject's is drawn first, and not by the engine."""
        return next((each for each in self.card.helpers if each.name == size_column(self.level)), None)

    @cached_property
    def rules(self) -> list[Rule]:
        return [rule for rule in self.profile.rules if self.history.level_of(rule) is self.level]

    @cached_property
    def time(self) -> TimeAxis | None:
        """The level's time axis, if the engine draws it as ticks."""
        time = self.level.time
        return time if time and self.card.engine == SEQUENTIAL and time.column in self.profile.drawn else None

    @cached_property
    def time_parts(self) -> list[DateParts]:
        """The rules that compute the strata's columns from the time, such as a partition's month."""
        rules = (
            rule for rule in self.rules if isinstance(rule, DateParts) and self.time and rule.column == self.time.column
        )
        own = (
            (rule, [name for name in rule.known if name in self.strata.columns and name in self.level.columns])
            for rule in rules
        )
        return [
            rule.replace(parts={name: rule.parts[name] for name in names}, known=[]) for rule, names in own if names
        ]

    @cached_property
    def drawn(self) -> dict[str, Column]:
        """The encoders of the columns that the engine draws, in the order in which a sequential one does."""
        names = {*self.level.columns, *(helper.name for rule in self.rules for helper in rule.helpers)}
        names -= {self.time and self.time.column, *(name for rule in self.time_parts for name in rule.parts)}
        own = [self._adapted(encoder) for name, encoder in self.profile.drawn.items() if name in names]
        totals = [each.column for each in self.totals]
        # What kind of row it is comes before its numbers, and a finer category often determines a coarser one. A bad
        # day can move a delay only if the times that would fix it are not drawn yet.
        own.sort(
            key=lambda x: (
                x.name not in self.strata.columns,
                x.name in totals,
                isinstance(x, Numeric),
                isinstance(x, MadeUp),
                [*self.card.daily, x.name].index(x.name),
            )
        )
        clock = [each for each in self.card.helpers if each.name in (TIME_OF_DAY, PAUSE)]
        columns = [*clock, *own, *([self.size] if self.size and not self.is_first else [])]
        return {each.name: each for each in columns or [constant("[nothing]", 0)]}

    @cached_property
    def context(self) -> list[Column]:
        """The encoders of the parents' columns that the engine is given."""
        if self.history.parent_key:
            return self.profile.parent_conditioning
        names = [name for each in reversed(self.above) for name in each.level.columns]
        given: list[Column] = [each for each in self.profile.select(names) if len(each.shares) > 1][:MAX_CONTEXT]
        sizes = (each.size for each in ([self] if self.is_first else self.above))
        return given + [each for each in sizes if each]

    @cached_property
    def totals(self) -> list[RunningTotal]:
        """The running totals that are computed while a history is drawn, so that its rows can follow them."""
        if not (self.is_last and self.card.engine == SEQUENTIAL):
            return []
        assigned = {name for link in self.profile.links if link.reference.role != "main" for name in link.from_parents}
        assigned |= {name for link in self.profile.links for each in link.repeats for name in each.own}
        return [each for each in self.history.totals if assigned.isdisjoint(self.needed_for(each.inputs)[0])]

    def needed_for(self, names: list[str]) -> tuple[set[str], list[Rule]]:
        """Return the columns, with helpers, and the rules that it takes to compute these columns of a row."""
        needed, rules = set(names), list[Rule]()
        for rule in reversed([*self.time_parts, *self.rules]):
            if not needed.isdisjoint([*rule.makes, *rule.masks]):
                needed.update(rule.reads, (helper.name for helper in rule.helpers))
                rules.insert(0, rule)
        return needed, rules

    @cached_property
    def sequence_task(self) -> SequenceTask:
        """The task of the sequential engine. A constant or a fresh key needs no output, because it has no choices."""
        when = {TIME_OF_DAY: When.NEW_TICK, PAUSE: When.SAME_TICK}
        when |= {each.column: When.RESUMED if each.starts_at_zero else When.FIRST_ROW for each in self.totals}
        outputs = [Output(each, self._is_exact(each), when.get(name, When.ALWAYS)) for name, each in self.drawn.items()]
        needed = [each for each in outputs if len(each.is_exact) > 1 or each.when or self._may_repeat(each)]
        return SequenceTask(needed or outputs[:1], self.context, self.time)

    @cached_property
    def places(self) -> dict[str, int]:
        """The position of each of the sequential engine's outputs, by name."""
        return {each.column.name: index for index, each in enumerate(self.sequence_task.outputs)}

    def engine_task(self, label: str | None) -> EngineTask:
        """Return the task of an engine that draws independent rows.

        It is given the stratum that a row must have. Each of the strata's columns has one more band for "any".
        """
        conditioning = {each.name: int(band_of_each_piece(each).max()) + 1 for each in self.context}
        conditioning |= {
            f"[wanted {name}]": width + 1 for name, width in zip(self.strata.columns, self.strata.widths, strict=True)
        }
        return EngineTask(list(self.drawn.values()), conditioning, label if label in self.drawn else None)

    def _may_repeat(self, output: Output) -> bool:
        """Return whether a column of one piece has different values, to which a history may come back."""
        fitted = self.profile.encoders.get(output.column.name)
        return self.is_last and fitted.entities is not None if isinstance(fitted, MadeUp) else not output.is_exact[0]

    def _is_exact(self, encoder: Column) -> np.ndarray:
        pieces = np.arange(len(encoder.shares))
        if isinstance(encoder, MadeUp):
            return pieces > 0  # only null
        if isinstance(encoder, Numeric):
            return np.r_[np.equal(encoder.lows, encoder.highs), np.ones(len(encoder.specials), bool)]
        if any(link.has_cell_column and link.cell_column == encoder.name for link in self.profile.links):
            return (pieces == pieces[-1]) & encoder.has_nulls  # a cell stands for one of its many parents
        return pieces >= 0

    def _adapted(self, encoder: Column) -> Column:
        """Adapt an encoder that was fitted on the table's rows to the rows of this level."""
        if encoder.name in self.card.shares:
            encoder = encoder.replace(shares=self.card.shares[encoder.name])
        if isinstance(encoder, Key) and encoder.name == self.level.key and math.isfinite(encoder.max_sharing):
            encoder = encoder.replace(max_sharing=1)  # one code would get the attributes of two hidden parents
        if not isinstance(encoder, MadeUp) or encoder.entities is None:
            return encoder
        if self.is_last:
            return encoder.replace(entities=None) if root_column(encoder, self.level) in self.card.private else encoder
        return encoder.replace(entities=self._shared_by_parents(encoder))

    def _shared_by_parents(self, encoder: MadeUp) -> Entities | None:
        """Return how several hidden parents share a value, as the people of a household share an address."""
        assert self.level.key is not None and encoder.entities is not None
        key: AnyColumn = self.profile.encoders[self.level.key]
        own = key.entities.levels if isinstance(key, MadeUp) and key.entities else []
        if encoder.name == self.level.key or encoder.entities.levels[-1:] == own[-1:]:
            return None
        fan_out = encoder.entities.levels[-1]
        sizes = [max(1, size * self.card.rows_per_table_row) for size in fan_out.sizes]
        return Entities(root_column=encoder.name, levels=[fan_out.replace(sizes=sizes)])

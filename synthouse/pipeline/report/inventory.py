"""Says for each column of a twin which real values it holds, why, and which line of the config changes that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa

from synthouse.pipeline.runs.run import Run
from synthouse.synth.arrow import values
from synthouse.synth.audit.metrics.charts import labels_of
from synthouse.synth.columns import Categorical, Fake, MadeUp, Numeric
from synthouse.synth.columns.profile import ColumnProfile
from synthouse.synth.privacy.recognition import is_personal_data
from synthouse.synth.privacy.subjects import SUBJECT
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.selection import as_yaml
from synthouse.synth.settings import LEFT_OUT
from synthouse.synth.storage.documents import Record

Treatment = Literal["copied", "real categories", "modelled", "made up", "left out"]
MAX_EXAMPLES = 8


class ColumnEntry(Record):
    column: str
    treatment: Treatment
    why: str
    config: str = ""  # a line for the table's section of the config; empty if nothing can change the column
    effect: str = ""  # what that line does
    kept: int = 0  # how many real values the model keeps
    examples: list[str] = []  # the commonest of them, if enough subjects have each  # noqa: RUF012
    keeps_rare_values: bool = False
    looks_personal: bool = False  # it keeps real values although they look like identifiers or personal data


def inventory_of(run: Run) -> list[ColumnEntry]:
    """Return an entry for each column of the source. Raises a `SynthouseError` if the run has no model."""
    inventory, settings = _Inventory(run), run.settings
    source = [field.name for field in run.spec.source_fields or ()]
    left_out = [name for name, column in settings.columns.items() if column.kind in LEFT_OUT]
    names = source if settings.is_copied else [name for name in inventory.columns if name not in inventory.joined]
    return [inventory.entry(name) for name in dict.fromkeys([*names, *left_out])]


@dataclass(frozen=True)
class _Inventory:
    run: Run

    @cached_property
    def profile(self) -> Profile:
        return self.run.model.card().profile

    @cached_property
    def columns(self) -> dict[str, ColumnProfile]:
        return {column.encoder.name: column for column in self.profile.columns}

    @property
    def joined(self) -> set[str]:
        return self.profile.joined_columns | {SUBJECT}

    def entry(self, name: str) -> ColumnEntry:
        if (kind := self.run.settings.column(name).kind) in LEFT_OUT:
            why = f"The config gives it kind: {kind}."
            return ColumnEntry(column=name, treatment="left out", why=why, effect="Remove its kind to bring it back.")
        if self.run.settings.is_copied:
            why = "The config gives the table copy: true, so every real row is published."
            change = {"config": "copy: false", "effect": "generates the table instead."}
            return ColumnEntry(column=name, treatment="copied", why=why, keeps_rare_values=True, **change)
        return self._from_parent(name) or self._computed(name) or self._drawn(self.columns[name])

    def _from_parent(self, name: str) -> ColumnEntry | None:
        """A foreign key, or a column that always repeats a parent's, holds what the parent's twin holds."""
        for link in self.profile.links:
            repeated = {each.own[0]: each.theirs[0] for each in link.repeats if each.is_certain}
            table, theirs = link.reference.table, (repeated | link.reference.sets).get(name)
            parent = self.run.find_relative(table)
            if theirs is None or parent is None:
                continue
            above = _Inventory(parent)
            if parent.settings.is_copied or theirs in above.columns:
                entry = above.entry(theirs)
                return ColumnEntry(
                    column=name,
                    treatment="real categories" if entry.treatment == "copied" else entry.treatment,
                    why=f"It takes its values from {theirs} in the twin of {table}, where they are {_as(entry)}.",
                    effect=f"It changes with that column of {table}.",
                )
        return None

    def _computed(self, name: str) -> ColumnEntry | None:
        config, window = self.run.settings.column(name), self.run.settings.window
        if window and name == window.column:
            why = "Its date is that of the batch."
            return ColumnEntry(column=name, treatment="modelled", why=why, effect="A window cannot do without it.")
        if key := "derive" if config.derive else "running_total" if config.running_total else None:
            why = f"It is computed from the twin's own values, as its {key} says."
            return ColumnEntry(column=name, treatment="modelled", why=why, effect=f"Change or remove its {key}.")
        return None

    def _drawn(self, column: ColumnProfile) -> ColumnEntry:
        encoder, policy = column.encoder, self.profile.policy
        if self.profile.is_made_up and encoder.name not in policy.public:
            why = "The source has too few rows or subjects to learn from without revealing them."
            change = {"config": "copy: true", "effect": "publishes the table's real rows, for a public table only."}
            return ColumnEntry(column=encoder.name, treatment="made up", why=why, **change)
        if isinstance(encoder, MadeUp):
            return self._made_up(encoder)
        if isinstance(encoder, Numeric):
            numbers = encoder.numbers[len(encoder.lows) :]
            specials = encoder.from_numbers(numbers[np.isfinite(numbers)])
            why = "It is a quantity, so new values are drawn from its distribution."
            entry = ColumnEntry(column=encoder.name, treatment="modelled", why=why, **self._change(encoder.field))
            return self._with_values(entry, specials) if encoder.name in self.profile.drawn else entry
        if encoder.is_stand_in:
            why = f"None of its values is held by {policy.threshold}."
            return ColumnEntry(column=encoder.name, treatment="made up", why=why, **self._to_public(encoder.name))
        return self._categories(column, encoder)

    def _made_up(self, encoder: MadeUp) -> ColumnEntry:
        name, settings = encoder.name, self.run.settings
        if isinstance(encoder, Fake):
            what = {"text": "free text", "json": "JSON"}.get(encoder.provider, "personal data")
            how = f"Each value is a fake {encoder.provider.replace('_', ' ')}."
        else:
            what, how = "identifiers", "Its values have the source's format, and stand for nobody."
        in_keys = {*settings.primary_key, *(each for key in settings.unique for each in key)}
        if name in in_keys or name == settings.privacy.subject:
            why = f"It is {'in a key' if name in in_keys else 'the subject'} of the table. {how}"
            return ColumnEntry(column=name, treatment="made up", why=why, effect="Only a copied table keeps its keys.")
        if encoder.reason == "declared":
            why, effect = f"The config asks for that. {how}", "Remove its kind or provider to let the profile decide."
            return ColumnEntry(column=name, treatment="made up", why=why, effect=effect)
        why = f"By {encoder.reason}, it seems to hold {what}. {how}"
        return ColumnEntry(column=name, treatment="made up", why=why, **self._to_public(name))

    def _categories(self, column: ColumnProfile, encoder: Categorical) -> ColumnEntry:
        name, policy = encoder.name, self.profile.policy
        why = f"It is a category. A value is kept if {policy.enough_subjects} have it."
        change, looks_personal = self._change(encoder.field), column.exposed
        if name in policy.public:
            looks_personal = is_personal_data(encoder.field, encoder.typed.drop_null())
            why = "It looks like personal data. " * looks_personal
            why += "The config says that it is public, so every real value is kept, however rare."
            change = {"config": self._line(name, "public: false"), "effect": "protects its values."}
        elif policy.is_off:
            why = "Protection is off, so every real value is kept, however rare."
            change = {"config": "privacy: {min_count: 5}", "effect": "leaves out the rare values."}
        elif column.exposed:
            why = f"It looks like identifiers or personal data, but its role in the config needs its real values. {why}"
        entry = ColumnEntry(column=name, treatment="real categories", why=why, looks_personal=looks_personal, **change)
        by_frequency = encoder.typed.take(np.argsort(encoder.shares)[::-1]).drop_null()
        return self._with_values(entry, by_frequency)

    def _with_values(self, entry: ColumnEntry, kept: pa.Array) -> ColumnEntry:
        """A report names no value that could be one person's own, even if the twin holds it."""
        is_rare = self.profile.policy.for_columns(entry.column).is_off and len(kept) > 0
        examples = [] if is_rare or entry.looks_personal else labels_of(kept[:MAX_EXAMPLES])
        return entry.replace(kept=len(kept), examples=examples, keeps_rare_values=is_rare)

    def _change(self, field: pa.Field) -> dict[str, str]:
        """Return the line that takes a column's real values out of the twin."""
        name, settings = field.name, self.run.settings
        if name in settings.keeps_real_values:
            role = "label" if name == settings.label else "rebalance or sample.stratify_by"
            role = "partition_by" if name in settings.partitions else role
            return {"effect": f"Take it out of {role} first. It can then be made up or dropped."}
        if any(name in key for key in settings.unique_keys):
            return {"effect": "Take it out of the table's keys first. It can then be made up or dropped."}
        if values.is_text(field.type) and name not in self.profile.conversions.parts:
            return {"config": self._line(name, "kind: fake"), "effect": "makes up text in its place."}
        return {"config": self._line(name, "kind: drop"), "effect": "leaves it out."}

    def _to_public(self, name: str) -> dict[str, str]:
        return {"config": self._line(name, "public: true"), "effect": "keeps its real values, for public data only."}

    def _line(self, name: str, keys: str) -> str:
        return f"columns: {{{as_yaml(self.profile.conversions.name_in_config(name))}: {{{keys}}}}}"


def _as(entry: ColumnEntry) -> str:
    return "real" if entry.treatment in ("copied", "real categories") else entry.treatment

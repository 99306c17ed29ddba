"""Makes up rows for a table that is too small to learn from, so that other tables have something to refer to.

The *stand-in* rows follow from the columns' names and types and from the config. They are profiled and learned like
real rows, so the table's keys, links and declared rules work as in any other.
"""

import re
import uuid
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa

from synthouse.synth.arrays import Ints
from synthouse.synth.arrow import values
from synthouse.synth.arrow.local_time import from_wall_time
from synthouse.synth.arrow.nesting import leaves
from synthouse.synth.arrow.scan import RowBatch, scan_in_memory
from synthouse.synth.columns.stand_ins import LAST_DAY, stand_in_values
from synthouse.synth.conversion.conversions import AnySpelling, Conversions
from synthouse.synth.conversion.dates import DateSpelling
from synthouse.synth.conversion.numbers import NumberSpelling
from synthouse.synth.privacy.policy import Policy
from synthouse.synth.privacy.recognition import BY_NAME, PATTERNS, words_of
from synthouse.synth.profiling.profile import Profile
from synthouse.synth.profiling.profiler import Profiler
from synthouse.synth.profiling.related import with_links_and_keys
from synthouse.synth.profiling.selection import ColumnSelection
from synthouse.synth.relational.keys import as_reference
from synthouse.synth.relational.link import Link
from synthouse.synth.rules.base import Columns
from synthouse.synth.rules.declared import declared_rules
from synthouse.synth.sampling.strata import Strata
from synthouse.synth.settings import ColumnSettings, Kind, ModelSettings, Provider, TableSettings
from synthouse.synth.window.date_column import ISO, DateColumn
from synthouse.synth.window.discovery import find_timeline
from synthouse.synth.window.timeline import REFERENCE_DATE

ROWS = 600
MAX_PUBLIC_ROWS = 20
NUMBERS, LABELS, LEVELS = 100, 10, 3  # the different values in a column of numbers, of text, and of depths


def stand_in_settings(settings: TableSettings) -> TableSettings:
    """Return the settings without those that only make sense for real rows."""
    return settings.model_copy(
        update={
            "label": None,
            "rebalance": None,
            "model": ModelSettings(epochs=1, device="cpu", threads=settings.model.threads),
            "sample": TableSettings().sample,
            "privacy": TableSettings().privacy,
            "rules": settings.rules.model_copy(update={"find": False}),
        }
    )


@dataclass(frozen=True)
class StandIns:
    source: pa.Schema  # with the joined columns
    settings: TableSettings  # with the links
    links: Sequence[Link]
    keys: list[list[str]]  # the table's unique keys
    public: Columns  # up to MAX_PUBLIC_ROWS real values of the public columns, and keys of the lookup tables
    date_column: DateColumn | None  # for a windowed table

    def profile(self) -> tuple[Profile, Strata, pa.Table]:
        """Return the profile of the stand-in rows, their strata, and the rows themselves."""
        flat, settings = self._selection.flat, self._settings
        rows = pa.record_batch([self._column(field) for field in flat], names=flat.names)
        scan, policy = scan_in_memory(RowBatch(rows, days=np.full(ROWS, LAST_DAY))), Policy.of(settings)
        profiler = Profiler(self._selection, ROWS, settings, policy, finds_histories=False)
        profile = profiler.profile(scan)
        profile = profile.replace(
            rules=[rule.replace(broken=0) for rule in profile.rules],
            timeline=self.date_column and find_timeline(scan, flat, ROWS, self.date_column, settings),
            is_made_up=True,
        )
        profile = with_links_and_keys(profile, self.links, self.keys)
        return profile, profiler.strata(scan, profile), pa.table(rows).cast(profile.flat_schema)

    @cached_property
    def _selection(self) -> ColumnSelection:
        """Only declared spellings are known. Numbers that are stored as text stand in as whole ones."""
        spellings: dict[str, AnySpelling] = {}
        for field in leaves(self.source):
            config = self.settings.column(field.name)
            if config.format:
                spellings[field.name] = DateSpelling.of(field.name, config.format)
            elif config.asks_for_numbers and values.is_text(field.type):
                spellings[field.name] = NumberSpelling(
                    field=pa.field(field.name, pa.int64()), decimals=0, min_decimals=0
                )
        return ColumnSelection.of(self.source, self._settings, Conversions(spellings=spellings))

    @cached_property
    def _settings(self) -> TableSettings:
        """The settings, with a kind for each identifier, because stand-in values would not show what they are."""
        settings = stand_in_settings(self.settings)
        decided = {*settings.from_parents, *settings.joined_columns, *settings.partitions}
        decided |= {name for names in settings.combinations for name in names}
        decided |= {self.date_column.column} if self.date_column else set()
        identifiers = {self.settings.privacy.subject, *(name for key in self.keys for name in key)}
        columns = dict(settings.columns)
        for field in leaves(self.source):
            asked = settings.column(field.name)
            if asked.asks_for_numbers:
                kind: Kind | None = "continuous" if values.is_text(field.type) else None  # so that SQL sees a number
                columns[field.name] = ColumnSettings(kind=kind, format=asked.format, null_when=asked.null_when)
            elif asked == ColumnSettings(sensitive=asked.sensitive) and field.name not in decided:
                is_text = values.is_text(field.type)
                is_key = field.name in identifiers and (is_text or values.max_exact_integer(field.type))
                if is_key or field.type == pa.uuid():
                    columns[field.name] = ColumnSettings(kind="key")
                elif is_text and (provider := _provider_by_name(field.name)):
                    columns[field.name] = ColumnSettings(provider=provider)
        return settings.model_copy(update={"columns": columns})

    def _column(self, field: pa.Field) -> pa.Array:
        name, rng = field.name, np.random.default_rng(self._selection.flat.get_field_index(field.name))
        numbers = rng.permutation(ROWS)
        if self.date_column and name == self.date_column.column:
            return _reference_dates(field, self.date_column)
        if name in self.public:
            real = self.public[name] if len(self.public[name]) else pa.nulls(1, self.public[name].type)
            return as_reference(real.take(np.arange(ROWS) % len(real)), field)
        if link := next((link for link in self.links if link.cell_column == name), None):
            return _cells(link, numbers)
        if any(leaf.name == name and leaf.type == pa.uuid() for leaf in leaves(self.source)):
            return pa.array([str(uuid.UUID(bytes=rng.bytes(16), version=4)) for _ in range(ROWS)])
        if self._settings.column(name).asks_for_made_up or [name] in self.keys:
            return values.from_plain(stand_in_values(field, 1 + numbers), field.type)
        is_label = name in self._settings.partitions or values.is_text(field.type)
        plain = stand_in_values(field, 1 + numbers % (LABELS if is_label else NUMBERS))
        if len(named := self._constants(field)):  # every other row takes one
            positions = np.where(numbers % 2, ROWS + numbers // 2 % len(named), numbers)
            plain = pa.concat_arrays([plain, named]).take(positions)
        return values.from_plain(plain, field.type)

    def _constants(self, field: pa.Field) -> pa.Array:
        """Return the values that a column's constraints name, and their neighbours, so that some rows can pass."""
        found = [pa.array([], values.plain_type(field.type))]
        for rule in declared_rules(self._selection.flat, self._settings):
            for text in rule.expression.constants if rule.kind == "constraint" and field.name in rule.reads else ():
                with suppress(pa.ArrowException):  # the constant belongs to another column
                    plain = values.to_plain(pa.array([text]).cast(values.value_type(field.type)))
                    found.append(plain)
                    for step in (-1, 1) if values.is_number(field.type) else ():
                        nearby = pa.array(values.to_numbers(plain) + step).cast(plain.type, safe=False)
                        found.append(values.to_plain(values.from_plain(nearby, field.type)))
        return pa.concat_arrays(found)


def _cells(link: Link, numbers: Ints) -> pa.Array:
    """Return a link's `cell_column`: a few depths, or one cell that is null as often as the foreign key."""
    if link.reference.role == "self":
        return pa.array(numbers % LEVELS)
    return pa.array(["0"] * ROWS, mask=(numbers < link.null_share * ROWS) & link.reference.may_be_null)


def _provider_by_name(name: str) -> Provider | None:
    patterns = BY_NAME | {provider: by_name for provider, (by_name, _, _) in PATTERNS.items()}
    return next((provider for provider, pattern in patterns.items() if re.search(pattern, words_of(name))), None)


def _reference_dates(field: pa.Field, date_column: DateColumn) -> pa.Array:
    """Return the window's column for rows of the reference date."""
    type = values.value_type(field.type)
    if not values.is_date(type):
        return pa.repeat(REFERENCE_DATE.strftime(date_column.format or ISO), ROWS).cast(type).cast(field.type)
    times = np.arange(ROWS) * (values.units_a_day(type) // ROWS) * pa.types.is_timestamp(type)
    return values.from_plain(from_wall_time(np.full(ROWS, LAST_DAY), times, type, date_column.zone), field.type)

"""What a table's settings select from its source's schema. All that can be refused without a row is refused here."""

import json
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import blank_value, flat_field
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.rules.declared import declared_rules
from synthouse.synth.settings import LEFT_OUT, TableSettings

MAX_COLUMNS = 5000


@dataclass(frozen=True)
class ColumnSelection:
    source: pa.Schema
    output: pa.Schema
    flat: pa.Schema  # the columns that are modelled
    tops: dict[str, str]  # the source's column in which each of them lies

    @staticmethod
    def of(source: pa.Schema, settings: TableSettings) -> "ColumnSelection":
        walk = _Walk(settings)
        output = pa.schema([kept for field in source if (kept := walk.visit(field, field.name))])
        if len(walk.flat) > MAX_COLUMNS:
            raise InputError(f"The source has {len(walk.flat):,} columns, and the limit is {MAX_COLUMNS:,}.")
        for name, count in Counter(walk.kept).items():
            if count > 1:
                raise InputError(f"The source has several columns named {name!r}.")
        flat = pa.schema(walk.flat)
        _check_roles(settings, walk.seen, flat, output)
        if len(output) <= len(settings.partitions) or not len(flat):
            raise InputError("No column is left to write: each is dropped, blank or a partition column.")
        if walk.unmodelled:
            lines = ", ".join(f"{as_yaml(name)}: {{kind: drop}}" for name in walk.unmodelled)
            types = "; ".join(f"column {name!r} has type {type}" for name, type in walk.unmodelled.items())
            raise InputError(
                f"Lists, maps and binary values are not modelled: {types}. Leave each out with columns: {{{lines}}}, "
                "or keep it empty with kind: blank."
            )
        declared_rules(flat, settings)
        return ColumnSelection(source, output, flat, walk.tops)

    def stored(self, names: list[str]) -> pa.Schema:
        """What to read for these flat columns."""
        tops = {self.tops[name] for name in names}
        return pa.schema([field for field in self.source if field.name in tops])


def unmodelled(source: pa.Schema) -> list[str]:
    walk = _Walk(TableSettings())
    for field in source:
        walk.visit(field, field.name)
    return list(walk.unmodelled)


def as_yaml(value: object) -> str:
    """JSON is YAML, and keeps any name on one line and as text."""
    return json.dumps(value, ensure_ascii=False)


class _Walk:
    def __init__(self, settings: TableSettings) -> None:
        self.settings = settings
        self.seen: list[str] = []
        self.kept: list[str] = []
        self.flat: list[pa.Field] = []
        self.tops: dict[str, str] = {}
        self.unmodelled: dict[str, pa.DataType] = {}

    def visit(self, field: pa.Field, top: str, prefix: str = "", in_nullable: bool = False) -> pa.Field | None:
        """The field as it is written, or None if nothing of it is."""
        name = prefix + field.name
        kind = self.settings.column(name).kind
        self.seen.append(name)
        if kind == "drop" or name in self.settings.joined_columns:
            if name in (self.settings.privacy.subject, *self.settings.joined_columns):  # it is read all the same
                self._model(flat_field(name, field, in_nullable), field.type, top)
            return None
        self.kept.append(name)
        # Arrow can neither filter nor take from a string view, and Parquet stores both kinds alike.
        field = field.with_type(pa.string()) if field.type == pa.string_view() else field
        if kind == "blank":
            if blank_value(field) is None:
                raise InputError(f"Column {name!r} can be neither null nor empty, so it cannot be blank. Drop it.")
            return field
        is_struct, flat = pa.types.is_struct(field.type), flat_field(name, field, in_nullable)
        if is_struct:
            children = [kept for child in field.type if (kept := self.visit(child, top, f"{name}.", flat.nullable))]
            if not children:
                return None
            field = field.with_type(pa.struct(children))
        if not values.is_modelled(flat.type):
            self.unmodelled[name] = field.type
        if field.nullable or not is_struct:
            self._model(flat, field.type, top)
        return field

    def _model(self, flat: pa.Field, stored: pa.DataType, top: str) -> None:
        _check_column(flat, stored, self.settings)
        self.flat.append(flat)
        self.tops[flat.name] = top


def _check_roles(settings: TableSettings, seen: list[str], flat: pa.Schema, output: pa.Schema) -> None:
    roles = [
        ("columns", list(settings.columns)),
        ("label", [] if settings.label is None else [settings.label]),
        ("partition_by", settings.partitions),
        ("rebalance.column", [settings.rebalance.column] if settings.rebalance else []),
        ("sample.stratify_by", settings.sample.stratify_by or []),
        ("privacy.subject", [settings.privacy.subject] if settings.privacy.subject else []),
        *(("combinations", names) for names in settings.combinations),
    ]
    for role, names in roles:
        for name in names:
            if name not in seen:
                raise InputError(f"{role}: the source has no column {name!r}. {suggest(name, seen)}")
            if names.count(name) > 1:
                raise InputError(f"{role}: {name!r} is listed twice.")
            if role != "columns" and (reason := _why_unfit(name, role, settings, flat, output)):
                raise InputError(f"{role}: {name!r} cannot serve here, because it {reason}.")


def _why_unfit(name: str, role: str, settings: TableSettings, flat: pa.Schema, output: pa.Schema) -> str | None:
    column = settings.column(name)
    if column.kind in LEFT_OUT and (role, column.kind) != ("privacy.subject", "drop"):
        return f"has kind: {column.kind}"
    if name not in flat.names:
        return "is a struct"
    if role == "partition_by" and (name not in output.names or output.field(name).type != flat.field(name).type):
        return "is a UUID, a struct or part of one"
    if role == "privacy.subject":
        is_kept = (
            column.public or column.asks_for_categories or column.asks_for_numbers or name in settings.keeps_real_values
        )
        return "would keep its real values" if is_kept else None
    if column.asks_for_made_up:
        return f"has kind: {column.kind or 'fake'}"
    if name == settings.privacy.subject:
        return "is privacy.subject"
    return "is set by derive or null_when" if column.derive or column.null_when else None


def _check_column(field: pa.Field, stored: pa.DataType, settings: TableSettings) -> None:
    column, subject = settings.column(field.name), f"Column {field.name!r} has type {stored}"
    is_text = values.is_text(field.type)
    if column.asks_for_numbers and not values.is_number(field.type):
        raise InputError(f"{subject}, so it cannot be continuous or mixed.")
    is_identifier = column.kind in ("key", "surrogate") or field.name == settings.privacy.subject
    if is_identifier and not (is_text or values.largest_whole(field.type)):
        raise InputError(f"{subject}, and an identifier must be a whole number, a string or a UUID.")
    if (column.kind == "fake" or column.provider) and not values.is_text(stored):
        raise InputError(f"{subject}, and only strings can be fake. For a number, use kind: key or surrogate.")
    if column.derive and stored != field.type:
        raise InputError(f"{subject}, which cannot be derived.")
    if column.null_when and not field.nullable:
        raise InputError(f"Column {field.name!r} has null_when, but its schema allows no null.")
    if column.asks_for_numbers and field.name in settings.forced_categorical:
        role = "a partition column" if field.name in settings.partitions else "rebalanced"
        raise InputError(f"Column {field.name!r} is {role}, so it must be categorical.")
    if column.encoding == "uniform" and field.name in settings.strata_columns:
        raise InputError(f"Column {field.name!r} defines partitions or strata, so its encoding cannot be uniform.")
    if column.special_values:
        try:
            pa.array(column.special_values).cast(field.type)
        except pa.ArrowException:
            raise InputError(f"{subject}, and not all of its special_values do.") from None

"""Applies a table's settings to its source's schema, and refuses every mistake that shows without reading a row."""

import json
from collections import Counter
from dataclasses import dataclass

import pyarrow as pa

from synthouse.synth.arrow import values
from synthouse.synth.arrow.nesting import blank_value, flat_field, is_collection
from synthouse.synth.conversion.collections import element_type
from synthouse.synth.conversion.conversions import Conversions
from synthouse.synth.conversion.dates import DateSpelling
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.history.state import declared_totals
from synthouse.synth.rules.declared import declared_rules
from synthouse.synth.settings import LEFT_OUT, TableSettings

MAX_COLUMNS = 5000
NO_CONVERSIONS = Conversions()


@dataclass(frozen=True)
class ColumnSelection:
    """Which of the source's columns are modelled, and which are written."""

    source: pa.Schema
    output: pa.Schema  # what is written: without dropped columns, and with blank ones
    flat: pa.Schema  # what is modelled: a struct's fields are columns of their own, named as in `address.city`
    top_level_names: dict[str, str]  # by flat column: the source's top-level column that contains it
    conversions: Conversions
    collections: list[pa.Field]  # the lists and maps that have no layout yet, and so no columns in `flat`

    @staticmethod
    def of(source: pa.Schema, settings: TableSettings, conversions: Conversions = NO_CONVERSIONS) -> "ColumnSelection":
        """Select the columns, or raise `InputError` if the settings do not fit the schema.

        Without the `conversions`, which only a look at the rows can give, the flat columns have their stored types.
        """
        walk = _SchemaWalk(settings, conversions)
        output = pa.schema([kept for field in source if (kept := walk.visit(field, field.name))])
        if len(walk.flat) > MAX_COLUMNS:
            raise InputError(f"The source has {len(walk.flat):,} columns, and the limit is {MAX_COLUMNS:,}.")
        for name, count in Counter(walk.kept).items():
            if count > 1:
                raise InputError(f"The source has several columns named {name!r}.")
        flat = pa.schema(walk.flat)
        _check_roles(settings, walk.seen, flat, output)
        if len(output) <= len(settings.partitions) or not (len(flat) or walk.collections):
            raise InputError("No column is left to write: each is dropped, blank or a partition column.")
        if walk.unmodelled:
            lines = ", ".join(f"{as_yaml(name)}: {{kind: drop}}" for name in walk.unmodelled)
            types = "; ".join(f"column {name!r} has type {type}" for name, type in walk.unmodelled.items())
            raise InputError(
                f"Some types are not modelled: {types}. Leave each out with columns: {{{lines}}}, "
                "or keep it empty with kind: blank."
            )
        declared_rules(as_declared(flat, settings), settings)
        for name in (name for total in declared_totals(flat, settings) for name in (total.column, *total.inputs)):
            if _declared_type(flat.field(name), settings) != flat.field(name).type:
                raise InputError(
                    f"A running total reads column {name!r} as it is stored, so it takes no format or kind."
                )
        return ColumnSelection(source, output, flat, walk.top_level_names, conversions, walk.collections)

    def source_fields(self, names: list[str]) -> pa.Schema:
        """Return the source's top-level fields that must be read to get these flat columns."""
        top_level_names = {self.top_level_names[name] for name in names}
        return pa.schema([field for field in self.source if field.name in top_level_names])


def as_declared(flat: pa.Schema, settings: TableSettings) -> pa.Schema:
    """Return the flat columns as the config's SQL sees them: parsed if they have a `format` or a numeric `kind`."""
    return pa.schema(field.with_type(_declared_type(field, settings)) for field in flat)


def _declared_type(field: pa.Field, settings: TableSettings) -> pa.DataType:
    config = settings.column(field.name)
    if values.is_time(field.type) or not (config.format or config.asks_for_numbers):
        return field.type
    if config.format:
        return DateSpelling.of(field.name, config.format).field.type
    return pa.float64() if values.is_text(field.type) else field.type


def read_as_stored(flat: pa.Schema, settings: TableSettings) -> set[str]:
    """Return the columns that the config's SQL reads or sets in their stored types, and that must not be parsed."""
    declared = as_declared(flat, settings)
    names = {name for rule in declared_rules(declared, settings) for name in rule.reads}
    names |= {name for total in declared_totals(flat, settings) for name in (total.column, *total.inputs)}
    return {name for name in names if declared.field(name).type == flat.field(name).type}


def with_settings_of_parts(settings: TableSettings, selection: ColumnSelection) -> TableSettings:
    """Return the settings in which the elements of a list or a map have that collection's own, such as `public`."""
    parts = (part for part in selection.conversions.parts if not part.endswith("[length]"))
    outer = {part: selection.conversions.name_in_config(part) for part in parts}
    inherited = {part: settings.columns[name] for part, name in outer.items() if name in settings.columns}
    return settings.model_copy(update={"columns": settings.columns | inherited})


def unmodelled(source: pa.Schema) -> list[str]:
    """Return the names of the columns whose types cannot be modelled, such as binary values."""
    walk = _SchemaWalk(TableSettings(), NO_CONVERSIONS)
    for field in source:
        walk.visit(field, field.name)
    return list(walk.unmodelled)


def as_yaml(value: object) -> str:
    """Format a value for a config file. JSON is valid YAML, and keeps any name a string on one line."""
    return json.dumps(value, ensure_ascii=False)


class _SchemaWalk:
    """Visits a schema's fields, including those inside structs, and records what becomes of each."""

    def __init__(self, settings: TableSettings, conversions: Conversions) -> None:
        self.settings = settings
        self.conversions = conversions
        self.collections: list[pa.Field] = []
        self.seen: list[str] = []  # every name that the settings may refer to
        self.kept: list[str] = []  # the names that are written
        self.flat: list[pa.Field] = []
        self.top_level_names: dict[str, str] = {}
        self.unmodelled: dict[str, pa.DataType] = {}

    def visit(self, field: pa.Field, top_level: str, prefix: str = "", in_nullable: bool = False) -> pa.Field | None:
        """Return the field as it is written, or None if no part of it is.

        `prefix` is the path of the struct that contains it, and `in_nullable` says whether that struct can be null.
        """
        name = prefix + field.name
        kind = self.settings.column(name).kind
        self.seen.append(name)
        if kind == "drop" or name in self.settings.joined_columns:
            if name in (self.settings.privacy.subject, *self.settings.joined_columns):  # modelled, although not written
                self._add_flat(flat_field(name, field, in_nullable), field.type, top_level)
            return None
        self.kept.append(name)
        # Arrow can neither filter nor take from a string view, and Parquet stores both kinds alike.
        field = field.with_type(pa.string()) if field.type == pa.string_view() else field
        if kind == "blank":
            if blank_value(field) is None:
                raise InputError(f"Column {name!r} can be neither null nor empty, so it cannot be blank. Drop it.")
            return field
        is_struct = pa.types.is_struct(field.type)
        flat = flat_field(name, field, in_nullable)
        if is_collection(field.type) and _is_modelled(field.type):
            self._add_collection(flat, top_level)
            return field
        if is_struct:
            children = [
                kept for child in field.type if (kept := self.visit(child, top_level, f"{name}.", flat.nullable))
            ]
            if not children:
                return None
            field = field.with_type(pa.struct(children))
        if not values.is_modelled(flat.type):
            self.unmodelled[name] = field.type
        if field.nullable or not is_struct:  # a nullable struct has a flat column too, which says where it is null
            self._add_flat(flat, field.type, top_level)
        return field

    def _add_flat(self, flat: pa.Field, stored: pa.DataType, top_level: str) -> None:
        _check_column(flat, stored, self.settings)
        spelling = self.conversions.spellings.get(flat.name)
        self.flat.append(spelling.field if spelling else flat)
        self.top_level_names[flat.name] = top_level

    def _add_collection(self, flat: pa.Field, top_level: str) -> None:
        self.top_level_names[flat.name] = top_level
        if layout := self.conversions.collections.get(flat.name):
            for part in layout.parts:
                self.visit(part, top_level)
            return
        self.collections.append(flat)
        config, element = self.settings.column(flat.name), element_type(flat.type)
        if config.derive or config.null_when or config.running_total or config.format or config.references:
            raise InputError(f"Column {flat.name!r} has type {flat.type}, which takes no SQL, format or references.")
        element = flat.type.item_type if pa.types.is_map(flat.type) else element
        _check_column(flat.with_type(element), element, self.settings)


def _is_modelled(type: pa.DataType) -> bool:
    """Return whether all values that a type holds, at any depth, can be modelled."""
    if pa.types.is_struct(type):
        return bool(len(type)) and all(_is_modelled(child.type) for child in type)
    return _is_modelled(element_type(type)) if is_collection(type) else values.is_modelled(type) or type == pa.uuid()


def _check_roles(settings: TableSettings, seen: list[str], flat: pa.Schema, output: pa.Schema) -> None:
    """Raise `InputError` if the settings name a column that is missing, is listed twice or cannot fill its role."""
    roles = [
        ("columns", list(settings.columns)),
        ("label", [] if settings.label is None else [settings.label]),
        ("partition_by", settings.partitions),
        ("order_by", settings.order_by),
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
    """Return why the column cannot fill this role, as words that follow "because it", or None if it can."""
    column = settings.column(name)
    if column.kind in LEFT_OUT and (role, column.kind) != ("privacy.subject", "drop"):
        return f"has kind: {column.kind}"
    if name not in flat.names:
        return "is a struct, a list or a map"
    if role == "order_by":
        return None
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
    """Raise `InputError` if a flat column's settings contradict its role, or its type (`stored` in the source)."""
    column = settings.column(field.name)
    has_type = f"Column {field.name!r} has type {stored}"
    is_text = values.is_text(field.type)
    if column.asks_for_numbers and not (is_text or values.is_number(field.type)):
        raise InputError(f"{has_type}, so it cannot be continuous or mixed.")
    if column.format and not (is_text or values.max_exact_integer(field.type)):
        raise InputError(f"{has_type}, and only text and whole numbers take a format.")
    if column.format and field.name in settings.forced_categorical:
        raise InputError(f"Column {field.name!r} keeps its values as a partition or a class, so it takes no format.")
    is_identifier = column.kind in ("key", "surrogate") or field.name == settings.privacy.subject
    if is_identifier and not (is_text or values.max_exact_integer(field.type) or field.name in settings.parent_keys):
        raise InputError(f"{has_type}, and an identifier must be a whole number, a string or a UUID.")
    if (column.kind == "fake" or column.provider) and not values.is_text(stored):
        raise InputError(f"{has_type}, and only strings can be fake. For a number, use kind: key or surrogate.")
    if column.derive and stored != field.type:
        raise InputError(f"{has_type}, which cannot be derived.")
    if column.null_when and not field.nullable:
        raise InputError(f"Column {field.name!r} has null_when, but its schema allows no null.")
    if column.asks_for_numbers and field.name in settings.forced_categorical:
        role = "a partition column" if field.name in settings.partitions else "rebalanced"
        raise InputError(f"Column {field.name!r} is {role}, so it must be categorical.")
    if column.encoding == "uniform" and field.name in settings.strata_columns:
        raise InputError(f"Column {field.name!r} defines partitions or strata, so its encoding cannot be uniform.")
    if column.special_values and not (is_text or column.format):
        try:
            pa.array(column.special_values).cast(field.type)
        except pa.ArrowException:
            raise InputError(f"{has_type}, and not all of its special_values do.") from None

"""What a user can say about one table's statistics. docs/config.md explains each key."""

from typing import Annotated, Any, Literal, Self

import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError, model_validator

from synthouse.synth import values
from synthouse.synth.errors import InputError, suggest

Encoding = Literal["auto", "onehot", "uniform"]


class Section(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, given: Any) -> Any:
        """A key with no value, such as a heading with only comments under it, has its default."""
        if not isinstance(given, dict):
            return {} if given is None else given
        for key in given:
            if key not in cls.model_fields:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), cls.model_fields)}")
        return {key: value for key, value in given.items() if value is not None}

    @classmethod
    def parse(cls, given: Any, origin: str) -> Self:
        try:
            return cls.model_validate(given)
        except ValidationError as error:
            faults = [
                (".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, "))
                for fault in error.errors()
            ]
            raise InputError("\n".join(": ".join(filter(None, (origin, *fault))) for fault in faults)) from None


class ColumnSettings(Section):
    kind: Literal["categorical", "continuous", "mixed", "constant", "key", "drop"] | None = None
    encoding: Encoding | None = None
    special_values: list[str] | None = None
    long_tail: bool | None = None
    single_peak: bool | None = None

    @property
    def asks_for_numbers(self) -> bool:
        shaped = self.special_values is not None or self.long_tail is not None or self.single_peak is not None
        return shaped or self.kind in ("continuous", "mixed")

    @property
    def asks_for_categories(self) -> bool:
        return self.kind == "categorical" or self.encoding in ("onehot", "uniform")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.asks_for_numbers + self.asks_for_categories + (self.kind in ("constant", "key", "drop")) > 1:
            raise ValueError(
                "these keys ask for different kinds of column: encoding goes with categorical, "
                "and special_values, long_tail and single_peak go with continuous or mixed"
            )
        if self.kind == "continuous" and self.special_values:
            raise ValueError("a column with special_values has kind: mixed")
        return self


class SampleSettings(Section):
    rows: Annotated[int, Field(ge=10, le=10_000_000)] = 200_000
    stratify_by: list[str] | None = None
    floor: Annotated[int, Field(ge=0)] = 200
    holdout_rows: Annotated[int, Field(ge=0, le=10_000_000)] = 50_000


class PrivacySettings(Section):
    min_count: PositiveInt | None = None


class Losses(Section):
    adversarial: bool = True
    information: bool = True
    classification: bool = True
    condition: bool = True

    @model_validator(mode="after")
    def _keep_one(self) -> Self:
        if not (self.adversarial or self.information or self.condition):
            raise ValueError("keep at least one of adversarial, information and condition")
        return self


class Speedups(Section):
    pretrain_classifier: bool | None = None
    min_max_peaks: bool | None = None
    min_max_categories: bool | None = None


class ModelSettings(Section):
    engine: Literal["autoregressive", "ctabgan"] | None = None
    preset: Literal["paper"] | None = None
    backbone: Literal["cnn", "mlp"] | None = None
    epochs: PositiveInt | None = None
    batch_size: Annotated[int, Field(ge=2)] | None = None
    max_minutes: PositiveFloat | None = None
    device: Literal["auto", "cpu", "cuda"] = "auto"
    threads: PositiveInt = 2
    losses: Losses = Losses()
    speedups: Speedups = Speedups()

    @property
    def _ctabgan_keys(self) -> list[str]:
        names = ("preset", "backbone", "losses", "speedups")
        return [name for name in names if getattr(self, name) != ModelSettings.model_fields[name].default]

    @model_validator(mode="after")
    def _fit_the_engine(self) -> Self:
        if self.engine == "autoregressive" and self._ctabgan_keys:
            raise ValueError(f"only engine: ctabgan has {' and '.join(self._ctabgan_keys)}")
        return self

    @property
    def chosen_engine(self) -> str:
        """A key that only CTAB-GAN has chooses it."""
        return self.engine or ("ctabgan" if self._ctabgan_keys else "autoregressive")

    @property
    def paper(self) -> bool:
        return self.preset == "paper"

    def uses(self, speedup: bool | None) -> bool:
        """A speed-up is on unless it is switched off, or left unset under the paper's preset."""
        return not self.paper if speedup is None else speedup


class TableSettings(Section):
    label: str | None = None
    partition_by: list[str] | None = None
    encoding: Encoding = "auto"
    privacy: PrivacySettings = PrivacySettings()
    sample: SampleSettings = SampleSettings()
    model: ModelSettings = ModelSettings()
    columns: dict[str, ColumnSettings] = Field(default_factory=dict)

    @property
    def min_count(self) -> int:
        return self.privacy.min_count or (1 if self.model.paper else 5)

    @property
    def partitions(self) -> list[str]:
        return self.partition_by or []

    @property
    def given(self) -> list[str]:
        """The columns that the engine is told, partition columns first. They define the strata."""
        if self.model.paper:
            return []
        label = [] if self.label is None else [self.label]
        stratify_by = label if self.sample.stratify_by is None else self.sample.stratify_by
        return list(dict.fromkeys(self.partitions + stratify_by))

    @property
    def key(self) -> str | None:
        return next((name for name, column in self.columns.items() if column.kind == "key"), None)

    def column(self, name: str) -> ColumnSettings:
        return self.columns.get(name, ColumnSettings())

    def select(self, source: pa.Schema) -> pa.Schema:
        """The output's schema. Raises if these settings do not fit the source's."""
        roles = {
            "label": [] if self.label is None else [self.label],
            "partition_by": self.partitions,
            "sample.stratify_by": self.sample.stratify_by or [],
            "columns": list(self.columns),
        }
        for role, names in roles.items():
            for name in names:
                if name not in source.names:
                    raise InputError(f"{role}: the source has no column {name!r}. {suggest(name, source.names)}")
                if names.count(name) > 1:
                    raise InputError(f"{role}: {name!r} is listed twice.")
                if role != "columns" and (kind := self.column(name).kind) in ("key", "drop"):
                    raise InputError(f"{role}: {name!r} cannot serve here, because it has kind: {kind}.")
        kept = [field for field in source if self.column(field.name).kind != "drop"]
        for field in kept:
            self._check_column(field, source)
        if len(kept) <= len(self.partitions):
            raise InputError("No column is left to write: each is dropped or is a partition column.")
        # Arrow can neither filter nor take from a string view, and Parquet stores both kinds alike.
        return pa.schema(field.with_type(pa.string()) if field.type == pa.string_view() else field for field in kept)

    def _check_column(self, field: pa.Field, source: pa.Schema) -> None:
        column, subject = self.column(field.name), f"Column {field.name!r} has type {field.type}"
        if source.names.count(field.name) > 1:
            raise InputError(f"The source has several columns named {field.name!r}.")
        if not values.is_modelled(field.type):
            raise InputError(
                f"{subject}, which is not modelled. Leave it out with columns: {{{field.name!r}: {{kind: drop}}}}"
            )
        if column.asks_for_numbers and not values.is_number(field.type):
            raise InputError(f"{subject}, so it cannot be continuous or mixed.")
        if column.kind == "key" and not (values.is_text(field.type) or pa.types.is_integer(field.type)):
            raise InputError(f"{subject}, and a key must be an integer or a string.")
        if column.asks_for_numbers and field.name in self.partitions:
            raise InputError(f"Column {field.name!r} is a partition column, so it must be categorical.")
        if column.encoding == "uniform" and field.name in self.given:
            raise InputError(f"Column {field.name!r} defines partitions or strata, so its encoding cannot be uniform.")
        if column.special_values:
            try:
                pa.array(column.special_values).cast(field.type)
            except pa.ArrowException:
                raise InputError(f"{subject}, and not all of its special_values do.") from None

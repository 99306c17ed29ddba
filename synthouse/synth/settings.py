"""The config keys that decide how one table is modelled. docs/reference/config.md explains each key."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PositiveFloat,
    PositiveInt,
    TypeAdapter,
    ValidationError,
    field_validator,
    model_validator,
)

from synthouse.synth.errors import InputError, suggest

Encoding = Literal["auto", "onehot", "uniform"]
Kind = Literal["categorical", "continuous", "mixed", "constant", "key", "surrogate", "fake", "blank", "drop"]
Provider = Literal[
    "email", "username", "phone", "name", "first_name", "last_name", "card", "address", "ip", "company", "text", "json"
]
Sql = Annotated[str, Field(min_length=1, max_length=100_000)]

MADE_UP = ("key", "surrogate", "fake")  # the kinds whose values are generated from nothing
LEFT_OUT = ("blank", "drop")  # the kinds that get no values
NULL_CLASS = "null"  # the name of the class of null values in `rebalance.shares`
SHARE_TOLERANCE = 1e-6  # the rounding error that is allowed when shares are added up


def _check_locale(locale: str) -> str:
    """Return the locale as Faker writes it (`de_DE`). Raise if Faker does not know it."""
    from faker.config import AVAILABLE_LOCALES  # Faker is slow to import, and most configs name no locale

    if (normalised := locale.replace("-", "_")) not in AVAILABLE_LOCALES:
        raise ValueError(f"unknown locale {locale!r}. {suggest(normalised, AVAILABLE_LOCALES)}")
    return normalised


def _check_date_format(format: str) -> str:
    codes = re.findall("%(-?.?)", re.sub("%[zZ]$", "", format))
    if unknown := [code for code in codes if not re.fullmatch("-?[dmHIMSj]|[YybBaApfgn%]", code)]:
        raise ValueError(f"%{unknown[0]} is not a code of a date or a time. Give one such as %d.%m.%Y")
    fields = {code[-1] for code in codes}
    if not (fields & set("Yy") or (fields & set("HI") and fields.isdisjoint("dmbBj"))):
        raise ValueError("give the format of a date with its year, such as %d.%m.%Y, or of a time, such as %H%M")
    return format


def _check_distinct(names: list[str]) -> list[str]:
    if repeated := [name for name in names if names.count(name) > 1]:
        raise ValueError(f"{repeated[0]!r} is listed twice")
    return names


Locale = Annotated[str, AfterValidator(_check_locale)]
# A list of columns. One column may be given without the brackets.
Names = Annotated[
    list[str],
    BeforeValidator(lambda given: [given] if isinstance(given, str) else given),
    AfterValidator(_check_distinct),
]


class ConfigSection(BaseModel):
    """The base class of every section of a config. A section is immutable, and refuses unknown keys."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", serialize_by_alias=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _check_keys(cls, raw: Any) -> Any:
        """Refuse unknown keys, and drop the keys that have no value so that they get their defaults.

        In YAML, a heading with only comments under it is a key with no value.
        """
        if not isinstance(raw, dict):
            return {} if raw is None else raw
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in raw:
            if key not in known:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
        return {key: value for key, value in raw.items() if value is not None}

    @classmethod
    def parse(cls, raw: Any, origin: str) -> Self:
        """Validate `raw`, or raise an `InputError` with one line for each problem.

        Each line starts with `origin`, which says where the settings came from.
        """
        try:
            return cls.model_validate(raw)
        except ValidationError as error:
            problems = [
                (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
                for problem in error.errors()
            ]
            raise InputError("\n".join(": ".join(filter(None, (origin, *problem))) for problem in problems)) from None


class ColumnSettings(ConfigSection):
    """The keys under `columns.NAME`. They override what profiling would decide for that column."""

    kind: Kind | None = None
    encoding: Encoding | None = None
    special_values: list[str] | None = None
    long_tail: bool | None = None
    single_peak: bool | None = None
    format: Annotated[str, AfterValidator(_check_date_format)] | None = None
    provider: Provider | None = None
    public: bool = False
    sensitive: bool = False
    derive: Sql | None = None
    null_when: Sql | None = None
    running_total: Sql | None = None
    references: str | None = None
    main: bool = False

    @field_validator("references")
    @classmethod
    def _check_reference(cls, reference: str) -> str:
        if not all(reference.split(".", 1)):
            raise ValueError("give a table of this config, or a table and its key, such as customers.id")
        return reference

    @property
    def asks_for_made_up(self) -> bool:
        """Whether these keys request values that are generated from nothing, such as keys or fake names."""
        return self.kind in MADE_UP or self.provider is not None

    @property
    def asks_for_numbers(self) -> bool:
        """Whether these keys request that the column is modelled as a quantity."""
        has_numeric_keys = any(key is not None for key in (self.special_values, self.long_tail, self.single_peak))
        return has_numeric_keys or self.kind in ("continuous", "mixed")

    @property
    def asks_for_categories(self) -> bool:
        """Whether these keys request that the column is modelled as a fixed set of values."""
        return self.kind == "categorical" or self.encoding in ("onehot", "uniform")

    @model_validator(mode="after")
    def _check_keys_agree(self) -> Self:
        if self.main and not self.references:
            raise ValueError("main goes with references")
        fixed = self.kind in ("constant", *LEFT_OUT)
        requests = [self.asks_for_numbers, self.asks_for_categories, self.asks_for_made_up, fixed, bool(self.derive)]
        if sum(requests) > 1 or (self.provider and self.kind not in (None, "fake")):
            raise ValueError(
                "these keys ask for different kinds of column: encoding goes with categorical, special_values, "
                "long_tail and single_peak with continuous or mixed, provider with fake, and derive with no kind"
            )
        if self.format and (
            self.asks_for_made_up or self.asks_for_categories or self.public or self.references or fixed
        ):
            raise ValueError("format goes with dates and times that are modelled, and not with other kinds or public")
        if self.public and self.asks_for_made_up:
            raise ValueError("a public column keeps its real values, so they cannot also be made up")
        if self.public and self.sensitive:
            raise ValueError("a column cannot be both public and sensitive")
        if self.null_when and (self.derive or fixed):
            raise ValueError("null_when goes neither with derive nor with kind: constant, blank or drop")
        if self.running_total and (self.derive or self.null_when or self.references or self.asks_for_made_up or fixed):
            raise ValueError("a running total is computed, so it cannot also be derived, made up, constant or left out")
        if self.kind == "continuous" and self.special_values:
            raise ValueError("a column with special_values has kind: mixed")
        return self


NO_COLUMN_SETTINGS = ColumnSettings()


class SampleSettings(ConfigSection):
    """The keys under `sample`: the sizes of the training sample and the holdout, and how the sample is stratified."""

    rows: Annotated[int, Field(ge=10, le=10_000_000)] = 200_000
    stratify_by: list[str] | None = None
    floor: Annotated[int, Field(ge=0)] = 200
    holdout_rows: Annotated[int, Field(ge=0, le=10_000_000)] = 50_000


class PrivacySettings(ConfigSection):
    """The keys under `privacy`. Code reads them through `privacy.policy.Policy`, which fills in the defaults."""

    min_count: PositiveInt | None = None
    subject: str | Literal[False] | None = None  # False means no subject column; None means search for one

    @field_validator("subject", mode="before")
    @classmethod
    def _parse_false(cls, raw: Any) -> Any:
        """Turn the text "false" into False, because a config file's values arrive as text."""
        if raw is True:
            raise ValueError("give a column's name, or false")
        return False if raw in ("false", "False", "FALSE") else raw


class RuleSettings(ConfigSection):
    """The keys under `rules`: whether to search for rules between columns, and which found rules to switch off."""

    find: bool | None = None
    ignore: list[str] = Field(default_factory=list)


def class_text(value: object) -> str:
    """Return the text by which `rebalance.shares` names the class that has this value."""
    return NULL_CLASS if value is None else str(value)


class RebalanceSettings(ConfigSection):
    """The keys under `rebalance`, which give one column's classes other shares than they have in the source."""

    column: str
    shares: Literal["balanced"] | dict[str, float]
    method: Literal["conditional", "htte"] = "conditional"
    intervals: Annotated[int, Field(gt=0, le=10**6)] | None = None
    split_num: PositiveInt | None = None

    @field_validator("shares", mode="before")
    @classmethod
    def _parse_shares(cls, raw: Any) -> Any:
        if raw == "balanced":
            return raw
        try:
            shares = TypeAdapter(dict[Any, float]).validate_python(raw)
        except ValidationError:
            raise ValueError("give balanced, or classes with their shares, such as {1: 0.3}") from None
        if not all(0 <= share <= 1 for share in shares.values()):
            raise ValueError("each share must be from 0 to 1, such as 0.3 for 30%")
        if sum(shares.values()) > 1 + SHARE_TOLERANCE:
            raise ValueError(f"they add up to {sum(shares.values()):g}, which is over 1")
        return {class_text(name): share for name, share in shares.items()}

    @model_validator(mode="after")
    def _check_method_keys(self) -> Self:
        if self.method != "htte" and (self.intervals or self.split_num):
            raise ValueError("only method: htte has intervals and split_num")
        return self


class Losses(ConfigSection):
    """The keys under `model.losses`, which switch the four losses of CTAB-GAN's generator on or off."""

    adversarial: bool = True
    information: bool = True
    classification: bool = True
    condition: bool = True

    @model_validator(mode="after")
    def _check_one_is_on(self) -> Self:
        if not (self.adversarial or self.information or self.condition):
            raise ValueError("keep at least one of adversarial, information and condition")
        return self


class Speedups(ConfigSection):
    """The keys under `model.speedups`: shortcuts that depart from the CTAB-GAN paper. See `ModelSettings.uses`."""

    pretrain_classifier: bool | None = None
    min_max_peaks: bool | None = None
    min_max_categories: bool | None = None


class ModelSettings(ConfigSection):
    """The keys under `model`: which engine is trained, for how long and on what device."""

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
        """The keys that only CTAB-GAN has and that differ from their defaults."""
        names = ("preset", "backbone", "losses", "speedups")
        return [name for name in names if getattr(self, name) != ModelSettings.model_fields[name].default]

    @model_validator(mode="after")
    def _check_engine_keys(self) -> Self:
        if self.engine == "autoregressive" and self._ctabgan_keys:
            raise ValueError(f"only engine: ctabgan has {' and '.join(self._ctabgan_keys)}")
        return self

    @property
    def chosen_engine(self) -> str:
        """The name of the engine to train. Without `engine`, setting a key that only CTAB-GAN has selects CTAB-GAN."""
        return self.engine or ("ctabgan" if self._ctabgan_keys else "autoregressive")

    @property
    def paper(self) -> bool:
        """Whether the settings of the CTAB-GAN paper apply (`preset: paper`)."""
        return self.preset == "paper"

    def uses(self, speedup: bool | None) -> bool:
        """Return whether a speed-up is on. One that is not set is on, except under `preset: paper`."""
        return not self.paper if speedup is None else speedup


class TableSettings(ConfigSection):
    """All keys that decide how one table is modelled.

    The properties that concern parent tables are empty here. `relational.settings.ChildSettings` overrides them.
    """

    label: str | None = None
    partition_by: list[str] | None = None
    order_by: Names = Field(default_factory=list)
    encoding: Encoding = "auto"
    privacy: PrivacySettings = PrivacySettings()
    sample: SampleSettings = SampleSettings()
    model: ModelSettings = ModelSettings()
    columns: dict[str, ColumnSettings] = Field(default_factory=dict)
    constraints: list[Sql] = Field(default_factory=list)
    combinations: list[Annotated[list[str], Field(min_length=2)]] = Field(default_factory=list)
    rules: RuleSettings = RuleSettings()
    rebalance: RebalanceSettings | None = None
    locale: Locale | None = None

    @model_validator(mode="after")
    def _check_rebalance_is_possible(self) -> Self:
        if self.rebalance and self.model.paper:
            raise ValueError(
                "rebalance does not go with preset: paper, whose generator cannot be conditioned on a class"
            )
        return self

    @property
    def finds_rules(self) -> bool:
        """Whether to search for rules between columns. The default is yes, except under `preset: paper`."""
        return not self.model.paper if self.rules.find is None else self.rules.find

    @property
    def partitions(self) -> list[str]:
        """The partition columns, or an empty list."""
        return self.partition_by or []

    @property
    def forced_categorical(self) -> list[str]:
        """The columns that are categorical whatever they hold: the partition columns, then the rebalanced column."""
        return self.partitions + ([self.rebalance.column] if self.rebalance else [])

    @property
    def strata_columns(self) -> list[str]:
        """The columns that define the strata (see sampling/strata.py), partition columns first.

        They are conditioning columns: the engine receives them as input and does not generate them.
        """
        if self.model.paper:
            return []
        label = [] if self.label is None else [self.label]
        stratify_by = label if self.sample.stratify_by is None else self.sample.stratify_by
        return list(dict.fromkeys(self.forced_categorical + stratify_by))

    @property
    def keeps_real_values(self) -> list[str]:
        """The columns that keep their real values even if they look like identifiers or personal data."""
        return [*self.partitions, *self.strata_columns, *([] if self.label is None else [self.label])]

    @property
    def known_before_rules(self) -> list[str]:
        """The columns that a generated row already has before any rule is applied."""
        return self.keeps_real_values

    @property
    def joined_columns(self) -> list[str]:
        """The columns that a join with the table's parents adds. They are modelled, but not written."""
        return []

    @property
    def from_parents(self) -> list[str]:
        """The columns whose values a generated row gets from its parents."""
        return []

    @property
    def overwritten(self) -> list[str]:
        """The columns that the engine draws, and that then take a parent's value in some rows."""
        return []

    @property
    def parent_keys(self) -> list[str]:
        """The columns that hold the identifiers of a generated parent or ancestor."""
        return []

    @property
    def owners(self) -> dict[str, list[str]]:
        """The columns that show a parent's values, each with the foreign key to that parent.

        Such a value may be stored only if enough different parents have it.
        """
        return {}

    @property
    def main_foreign_key(self) -> list[str]:
        """The columns that refer to the main parent, which is the parent that rows are generated for."""
        return []

    @property
    def unique_keys(self) -> list[list[str]]:
        """The keys that no two rows may share. Only a table of a config has any."""
        return []

    @property
    def key_column(self) -> str | None:
        """The name of the first column that is declared with `kind: key`, if there is one."""
        return next((name for name, column in self.columns.items() if column.kind == "key"), None)

    def is_link_column(self, name: str) -> bool:
        """Return whether the column is a foreign key or counts a row's siblings. Its numbers are not quantities."""
        return self.column(name).references is not None

    def column(self, name: str) -> ColumnSettings:
        """Return the settings of a column, or the defaults if the config does not mention it."""
        return self.columns.get(name, NO_COLUMN_SETTINGS)

"""What a user can say about one table's statistics. docs/config.md explains each key."""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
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

MADE_UP = ("key", "surrogate", "fake")
LEFT_OUT = ("blank", "drop")
NULL_CLASS = "null"
SHARE_TOLERANCE = 1e-6


def _known_locale(locale: str) -> str:
    from faker.config import AVAILABLE_LOCALES  # slow to import, and most configs name no locale

    if (spelled := locale.replace("-", "_")) not in AVAILABLE_LOCALES:
        raise ValueError(f"unknown locale {locale!r}. {suggest(spelled, AVAILABLE_LOCALES)}")
    return spelled


Locale = Annotated[str, AfterValidator(_known_locale)]


class ConfigSection(BaseModel):
    model_config = ConfigDict(
        frozen=True, extra="forbid", serialize_by_alias=True, coerce_numbers_to_str=True, allow_inf_nan=False
    )

    @model_validator(mode="before")
    @classmethod
    def _know_every_key(cls, given: Any) -> Any:
        """A key with no value, such as a heading with only comments under it, has its default."""
        if not isinstance(given, dict):
            return {} if given is None else given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in given:
            if key not in known:
                raise ValueError(f"unknown key {key!r}. {suggest(str(key), known)}")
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


class ColumnSettings(ConfigSection):
    kind: Kind | None = None
    encoding: Encoding | None = None
    special_values: list[str] | None = None
    long_tail: bool | None = None
    single_peak: bool | None = None
    provider: Provider | None = None
    public: bool = False
    sensitive: bool = False
    derive: Sql | None = None
    null_when: Sql | None = None
    references: str | None = None
    main: bool = False

    @field_validator("references")
    @classmethod
    def _names_a_column(cls, named: str) -> str:
        if not all(named.partition(".")):
            raise ValueError("give a table of this config and its key, such as customers.id")
        return named

    @property
    def asks_for_made_up(self) -> bool:
        return self.kind in MADE_UP or self.provider is not None

    @property
    def asks_for_numbers(self) -> bool:
        shaped = self.special_values is not None or self.long_tail is not None or self.single_peak is not None
        return shaped or self.kind in ("continuous", "mixed")

    @property
    def asks_for_categories(self) -> bool:
        return self.kind == "categorical" or self.encoding in ("onehot", "uniform")

    @model_validator(mode="after")
    def _agree(self) -> Self:
        if self.main and not self.references:
            raise ValueError("main goes with references")
        fixed = self.kind in ("constant", *LEFT_OUT)
        asked = self.asks_for_numbers + self.asks_for_categories + self.asks_for_made_up + fixed + bool(self.derive)
        if asked > 1 or (self.provider and self.kind not in (None, "fake")):
            raise ValueError(
                "these keys ask for different kinds of column: encoding goes with categorical, special_values, "
                "long_tail and single_peak with continuous or mixed, provider with fake, and derive with no kind"
            )
        if self.public and self.asks_for_made_up:
            raise ValueError("a public column keeps its real values, so they cannot also be made up")
        if self.public and self.sensitive:
            raise ValueError("a column cannot be both public and sensitive")
        if self.null_when and (self.derive or fixed):
            raise ValueError("null_when goes neither with derive nor with kind: constant, blank or drop")
        if self.kind == "continuous" and self.special_values:
            raise ValueError("a column with special_values has kind: mixed")
        return self


class SampleSettings(ConfigSection):
    rows: Annotated[int, Field(ge=10, le=10_000_000)] = 200_000
    stratify_by: list[str] | None = None
    floor: Annotated[int, Field(ge=0)] = 200
    holdout_rows: Annotated[int, Field(ge=0, le=10_000_000)] = 50_000


class PrivacySettings(ConfigSection):
    min_count: PositiveInt | None = None
    subject: str | Literal[False] | None = None  # false says that there is none; by default it is found

    @field_validator("subject", mode="before")
    @classmethod
    def _may_be_false(cls, given: Any) -> Any:
        """A config's values arrive as text."""
        if given is True:
            raise ValueError("give a column's name, or false")
        return False if given in ("false", "False", "FALSE") else given


class RuleSettings(ConfigSection):
    find: bool | None = None
    ignore: list[str] = Field(default_factory=list)


def class_text(value: object) -> str:
    """A class is named by text, as it is in a config."""
    return NULL_CLASS if value is None else str(value)


class RebalanceSettings(ConfigSection):
    column: str
    shares: Literal["balanced"] | dict[str, float]
    method: Literal["conditional", "htte"] = "conditional"
    intervals: Annotated[int, Field(gt=0, le=10**6)] | None = None
    split_num: PositiveInt | None = None

    @field_validator("shares", mode="before")
    @classmethod
    def _are_shares(cls, given: Any) -> Any:
        if given == "balanced":
            return given
        try:
            shares = TypeAdapter(dict[Any, float]).validate_python(given)
        except ValidationError:
            raise ValueError("give balanced, or classes with their shares, such as {1: 0.3}") from None
        if not all(0 <= share <= 1 for share in shares.values()):
            raise ValueError("each share must be from 0 to 1, such as 0.3 for 30%")
        if sum(shares.values()) > 1 + SHARE_TOLERANCE:
            raise ValueError(f"they add up to {sum(shares.values()):g}, which is over 1")
        return {class_text(name): share for name, share in shares.items()}

    @model_validator(mode="after")
    def _fit_the_method(self) -> Self:
        if self.method != "htte" and (self.intervals or self.split_num):
            raise ValueError("only method: htte has intervals and split_num")
        return self


class Losses(ConfigSection):
    adversarial: bool = True
    information: bool = True
    classification: bool = True
    condition: bool = True

    @model_validator(mode="after")
    def _keep_one(self) -> Self:
        if not (self.adversarial or self.information or self.condition):
            raise ValueError("keep at least one of adversarial, information and condition")
        return self


class Speedups(ConfigSection):
    pretrain_classifier: bool | None = None
    min_max_peaks: bool | None = None
    min_max_categories: bool | None = None


class ModelSettings(ConfigSection):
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


class TableSettings(ConfigSection):
    label: str | None = None
    partition_by: list[str] | None = None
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
    def _can_be_told_the_class(self) -> Self:
        if self.rebalance and self.model.paper:
            raise ValueError("rebalance does not go with preset: paper, whose generator is told no class")
        return self

    @property
    def finds_rules(self) -> bool:
        return not self.model.paper if self.rules.find is None else self.rules.find

    @property
    def partitions(self) -> list[str]:
        return self.partition_by or []

    @property
    def forced_categorical(self) -> list[str]:
        """The columns that are categories whatever they hold, partition columns first."""
        return self.partitions + ([self.rebalance.column] if self.rebalance else [])

    @property
    def strata_columns(self) -> list[str]:
        """The columns that the engine is told, partition columns first. They define the strata."""
        if self.model.paper:
            return []
        label = [] if self.label is None else [self.label]
        stratify_by = label if self.sample.stratify_by is None else self.sample.stratify_by
        return list(dict.fromkeys(self.forced_categorical + stratify_by))

    @property
    def keeps_real_values(self) -> list[str]:
        """The columns that keep their real values, whatever they look like."""
        return [*self.partitions, *self.strata_columns, *([] if self.label is None else [self.label])]

    @property
    def known_before_rules(self) -> list[str]:
        """The columns that a row has before any rule is applied."""
        return self.keeps_real_values

    @property
    def joined_columns(self) -> list[str]:
        """The columns that a join with the table's parents adds. They are modelled, and not written."""
        return []

    @property
    def from_parents(self) -> list[str]:
        """The columns whose values a generated row gets from its parents."""
        return []

    @property
    def main_reference(self) -> str | None:
        """The column that refers to the parent for which the rows are made."""
        return None

    @property
    def key(self) -> str | None:
        return next((name for name, column in self.columns.items() if column.kind == "key"), None)

    def is_join_column(self, name: str) -> bool:
        """Whether the column describes a join, as a foreign key does, so that its numbers are no quantities."""
        return self.column(name).references is not None

    def column(self, name: str) -> ColumnSettings:
        return self.columns.get(name, ColumnSettings())

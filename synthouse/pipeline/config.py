"""The config file. docs/config.md explains each key."""

import datetime
import re
import zoneinfo
from itertools import permutations, product
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from synthouse.pipeline.yaml_file import read_yaml
from synthouse.synth.drift import DriftSettings
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.gate import AuditSettings
from synthouse.synth.settings import LEFT_OUT, Section, TableSettings

Stage = Literal["profile", "sample", "train", "generate", "audit", "publish"]
SparkStage = Literal["profile", "sample", "generate", "audit"]
STAGES: tuple[Stage, ...] = get_args(Stage)
SPARK_STAGES: tuple[SparkStage, ...] = get_args(SparkStage)

CONNECT_SETTINGS = "SYNTHOUSE_SPARK"  # the variable in which a DAG hands a SparkConfig to a stage
MAX_ROWS = 10**15
YEAR_OF_MINUTES = 525_600
Minutes = Annotated[float, Field(gt=0, le=YEAR_OF_MINUTES)]


def _local(path: Any) -> Any:
    if isinstance(path, str) and "://" in path:
        raise ValueError("only local and mounted paths are supported, not URLs")
    if path == "":
        raise ValueError("the path is empty")
    return path


LocalPath = Annotated[Path, BeforeValidator(_local)]


def safe_name(text: str) -> str:
    """A name that can be a folder, a DAG's id and a task group's id."""
    return re.sub(r"[^\w-]+", "_", text)[:100] or "table"


class WindowConfig(Section):
    column: str
    lookback_days: Annotated[int, Field(ge=1, le=36_500)] = 30
    lag_days: Annotated[int, Field(ge=0, le=36_500)] = 1
    timezone: str | None = None
    ready_marker: Annotated[str, Field(min_length=1)] | None = None
    on_empty: Literal["fail", "skip"] = "fail"

    @field_validator("timezone")
    @classmethod
    def _is_known(cls, zone: str) -> str:
        if zone not in (known := zoneinfo.available_timezones()):
            raise ValueError(f"unknown time zone {zone!r}. {suggest(zone, sorted(known))}")
        return zone


class TableConfig(TableSettings):
    source: LocalPath
    target: LocalPath
    rows: Annotated[int, Field(gt=0, le=MAX_ROWS)] | None = None
    scale: PositiveFloat | None = None
    rows_per_file: PositiveInt | None = None
    audit: AuditSettings = AuditSettings()
    window: WindowConfig | None = None
    retrain: Literal["on_drift", "always", "never"] = "on_drift"
    max_model_age_days: Annotated[int, Field(ge=0)] = 30
    drift: DriftSettings = DriftSettings()
    on_schema_change: Literal["fail", "ignore_new", "evolve"] = "fail"

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.rows and self.scale:
            raise ValueError("give rows or scale, not both")
        return self

    @model_validator(mode="after")
    def _keep_the_dates(self) -> Self:
        if self.window:
            name, column = self.window.column, self.column(self.window.column)
            is_set = column.asks_for_made_up or column.derive or column.null_when or name == self.privacy.subject
            if is_set or column.kind in LEFT_OUT:
                raise ValueError(f"{name!r} is window.column, so it cannot be left out, made up or set by SQL")
        return self

    def due(self, today: datetime.date) -> datetime.date:
        """The date of a run that was given none. Today's own rows are still arriving."""
        return today - datetime.timedelta(self.window.lag_days if self.window else 0)

    def with_rows(self, rows: int | None) -> "TableConfig":
        return self.model_copy(update={"rows": rows, "scale": None}) if rows else self

    def with_rebalance(self, keys: dict[str, Any] | None) -> "TableConfig":
        return self.parse(dict(self) | {"rebalance": keys}, "") if keys else self

    def output_rows(self, source_rows: int) -> int:
        return self.rows or max(1, round(source_rows * (self.scale or 1)))


class SparkConfig(Section):
    master: str = "local[*]"
    remote: Annotated[str, Field(pattern="^sc://")] | None = None
    conf: dict[str, str] = Field(default_factory=dict)
    stages: dict[SparkStage, dict[str, str]] = Field(default_factory=dict)

    @field_validator("remote")
    @classmethod
    def _holds_no_secret(cls, remote: str) -> str:
        if "token=" in remote:
            raise ValueError("a token does not belong in a config. Set SPARK_CONNECT_AUTHENTICATE_TOKEN")
        return remote

    def of_stage(self, stage: str) -> "SparkConfig":
        own = next((conf for name, conf in self.stages.items() if name == stage), {})
        return self.model_copy(update={"conf": self.conf | own, "stages": {}})


class AirflowConfig(Section):
    spark_connection: str = "spark_default"
    train_queue: str | None = None
    train_pool: str | None = None
    retries: Annotated[int, Field(ge=0, le=100)] = 2
    retry_minutes: Annotated[float, Field(ge=0, le=YEAR_OF_MINUTES)] = 5
    timeout_minutes: Minutes = 720
    stage_timeout_minutes: dict[Stage, Minutes] = Field(default_factory=dict)
    wait_minutes: Minutes = 360  # for a ready marker
    catch_up_from: datetime.date | None = None


class RetentionConfig(Section):
    days: Annotated[float, Field(gt=0, le=36_500)] = 30
    sample_hours: Annotated[float, Field(gt=0, le=876_000)] = 48
    versions: PositiveInt = 1


class Config(Section):
    name: str
    workdir: LocalPath = Path(".synthouse")
    seed: int = 0
    schedule: str | Annotated[list[str], Field(min_length=1)] | None = None  # a list names assets
    retention: RetentionConfig = RetentionConfig()
    spark: SparkConfig = SparkConfig()
    airflow: AirflowConfig = AirflowConfig()
    tables: Annotated[dict[str, TableConfig], Field(min_length=1)]

    @field_validator("name", "tables")
    @classmethod
    def _names_are_safe(cls, named: str | dict[str, TableConfig]) -> str | dict[str, TableConfig]:
        for name in [named] if isinstance(named, str) else named:
            if name != safe_name(name):
                raise ValueError(f"{name!r} must be up to 100 letters, digits, underscores and hyphens")
        return named

    @classmethod
    def of(cls, given: Any, folder: Path, origin: str = "") -> "Config":
        """Relative paths start at `folder`."""
        config = cls.parse(given, origin)

        def anchored(path: Path) -> Path:
            return (folder / path.expanduser()).resolve()

        tables = {
            name: table.model_copy(update={"source": anchored(table.source), "target": anchored(table.target)})
            for name, table in config.tables.items()
        }
        config = config.model_copy(update={"workdir": anchored(config.workdir), "tables": tables})
        config._check_paths()
        return config

    def select(self, names: list[str] | None) -> list[str]:
        for name in names or ():
            if name not in self.tables:
                raise InputError(f"The config has no table {name!r}. {suggest(name, self.tables)}")
        return [name for name in self.tables if not names or name in names]

    def _check_paths(self) -> None:
        for (name, table), (other_name, other) in product(self.tables.items(), repeat=2):
            if _overlap(table.target, other.source):
                raise InputError(
                    f"The target of {name} ({table.target}) overlaps the source of {other_name} ({other.source})."
                )
        for (name, table), (other_name, other) in permutations(self.tables.items(), 2):
            if _overlap(table.target, other.target):
                raise InputError(f"The targets of {name} and {other_name} overlap: {table.target}, {other.target}.")
        for name, table in self.tables.items():
            if _overlap(table.target, self.workdir):
                raise InputError(f"The target of {name} ({table.target}) overlaps the workdir ({self.workdir}).")
            inside = self.workdir.is_relative_to(table.source)
            if inside and not any(part.startswith(".") for part in self.workdir.relative_to(table.source).parts):
                raise InputError(
                    f"The workdir ({self.workdir}) lies in the source of {name}, and would be read as data."
                )


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def load_config(path: Path) -> Config:
    given = read_yaml(path)
    if not isinstance(given, dict):
        raise InputError(f"{path} is not a config: it must have the key `tables`. `synthouse init` writes one.")
    return Config.of(given | {"name": given.get("name") or safe_name(path.stem)}, path.absolute().parent, str(path))

"""The config file. docs/config.md explains each key."""

import datetime
import re
from itertools import permutations, product
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, PositiveFloat, PositiveInt, field_validator

from synthouse.pipeline.config.keys import families, resolved
from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.config.yaml_file import read_yaml
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.settings import ConfigSection, Locale
from synthouse.synth.storage.paths import StoragePath, StoredPath, is_within

Stage = Literal["profile", "sample", "train", "generate", "audit", "publish"]
SparkStage = Literal["extract", "profile", "sample", "generate", "audit"]
STAGES: tuple[Stage, ...] = get_args(Stage)
SPARK_STAGES: tuple[SparkStage, ...] = get_args(SparkStage)

CONNECT_SETTINGS = "SYNTHOUSE_SPARK"  # the variable in which a DAG hands a SparkConfig to a stage
# Tasks exchange large summaries. In batches of Spark's default size, a big table's take 300 MB outside the heap.
STAGE_DEFAULTS = {"spark.sql.execution.arrow.maxBytesPerBatch": "4m"}
YEAR_OF_MINUTES = 525_600
Minutes = Annotated[float, Field(gt=0, le=YEAR_OF_MINUTES)]


def safe_name(text: str) -> str:
    """A name that can be a folder, a DAG's id and a task group's id."""
    return re.sub(r"[^\w-]+", "_", text)[:100] or "table"


class SparkConfig(ConfigSection):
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
        return self.model_copy(update={"conf": STAGE_DEFAULTS | self.conf | own, "stages": {}})


class AirflowConfig(ConfigSection):
    spark_connection: str = "spark_default"
    aws_connection: str | None = None
    train_queue: str | None = None
    train_pool: str | None = None
    retries: Annotated[int, Field(ge=0, le=100)] = 2
    retry_minutes: Annotated[float, Field(ge=0, le=YEAR_OF_MINUTES)] = 5
    timeout_minutes: Minutes = 720
    stage_timeout_minutes: dict[Stage | SparkStage, Minutes] = Field(default_factory=dict)
    wait_minutes: Minutes = 360  # for a ready marker
    catch_up_from: datetime.date | None = None


class RetentionConfig(ConfigSection):
    days: Annotated[float, Field(gt=0, le=36_500)] = 30
    sample_hours: Annotated[float, Field(gt=0, le=876_000)] = 48
    versions: PositiveInt = 1


class Config(ConfigSection):
    name: str
    workdir: StoredPath = Path(".synthouse")
    seed: int = 0
    scale: PositiveFloat | None = None
    locale: Locale | None = None  # of every table that names none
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

        def anchored(path: StoragePath) -> StoragePath:
            return (folder / path.expanduser()).resolve() if isinstance(path, Path) else path

        workdir, tables = anchored(config.workdir), {}
        for name, table in config.tables.items():
            if table.table and "source" in table.model_fields_set:
                raise InputError(f"tables.{name}: give source or table, not both.")
            source = workdir / name / "snapshots" if table.table else anchored(table.source)
            locale = None if table.is_copied else table.locale or config.locale
            tables[name] = table.model_copy(
                update={"source": source, "target": anchored(table.target), "locale": locale}
            )
        config = config.model_copy(update={"workdir": workdir, "tables": resolved(tables, config.scale)})
        config._check_paths()
        return config

    @property
    def local_folder(self) -> Path:
        """For what only a disk can hold: Spark's log, and Java's launcher."""
        return self.workdir if isinstance(self.workdir, Path) else Path(".synthouse").absolute()

    def families(self, names: list[str] | None = None) -> list[list[str]]:
        """Those of these tables, or all."""
        asked = self.select(names)
        return [family for family in families(self.tables) if not set(family).isdisjoint(asked)]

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
            if not table.target.name:
                raise InputError(
                    f"The target of {name} ({table.target}) needs a folder of its own: one lies beside it."
                )
            if _overlap(table.target, self.workdir):
                raise InputError(f"The target of {name} ({table.target}) overlaps the workdir ({self.workdir}).")
            is_hidden = "/." in str(self.workdir).removeprefix(str(table.source))
            if is_within(self.workdir, table.source) and not is_hidden:
                raise InputError(
                    f"The workdir ({self.workdir}) lies in the source of {name}, and would be read as data."
                )


def _overlap(one: StoragePath, other: StoragePath) -> bool:
    return is_within(one, other) or is_within(other, one)


def load_config(path: Path) -> Config:
    given = read_yaml(path)
    if not isinstance(given, dict):
        raise InputError(f"{path} is not a config: it must have the key `tables`. `synthouse init` writes one.")
    return Config.of(given | {"name": given.get("name") or safe_name(path.stem)}, path.absolute().parent, str(path))

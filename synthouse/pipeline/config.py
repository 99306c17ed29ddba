"""The config file. docs/config.md explains each key."""

import re
from itertools import permutations, product
from pathlib import Path
from typing import Annotated, Any, Self

import yaml
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt, field_validator, model_validator

from synthouse.synth.errors import InputError, suggest
from synthouse.synth.gate import AuditSettings
from synthouse.synth.settings import Section, TableSettings

MAX_ROWS = 10**15
MAX_CONFIG_BYTES = 2**21
MAX_CONFIG_VALUES = 500_000  # with aliases written out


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


class TableConfig(TableSettings):
    source: LocalPath
    target: LocalPath
    rows: Annotated[int, Field(gt=0, le=MAX_ROWS)] | None = None
    scale: PositiveFloat | None = None
    rows_per_file: PositiveInt | None = None
    audit: AuditSettings = AuditSettings()

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.rows and self.scale:
            raise ValueError("give rows or scale, not both")
        return self

    def with_rows(self, rows: int | None) -> "TableConfig":
        return self.model_copy(update={"rows": rows, "scale": None}) if rows else self

    def with_rebalance(self, keys: dict[str, Any] | None) -> "TableConfig":
        return self.parse(dict(self) | {"rebalance": keys}, "") if keys else self

    def output_rows(self, source_rows: int) -> int:
        return self.rows or max(1, round(source_rows * (self.scale or 1)))


class SparkConfig(Section):
    master: str = "local[*]"
    conf: dict[str, str] = Field(default_factory=dict)


class AirflowConfig(Section):
    spark_connection: str = "spark_default"
    train_queue: str | None = None
    train_pool: str | None = None


class Config(Section):
    name: str
    workdir: LocalPath = Path(".synthouse")
    seed: int = 0
    schedule: str | None = None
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


class _TextLoader(yaml.SafeLoader):
    """Leaves scalars as text for pydantic to type, so that a column `NO` or `007` keeps its name."""

    yaml_implicit_resolvers = {  # noqa: RUF012
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.SafeLoader.yaml_implicit_resolvers.items()
    }

    def compose_mapping_node(self, anchor: Any) -> yaml.MappingNode:
        node = super().compose_mapping_node(anchor)
        seen = set()
        for key, _ in node.value:
            if str(key.value) in seen:
                raise yaml.MarkedYAMLError(problem=f"{key.value!r} is given twice", problem_mark=key.start_mark)
            seen.add(str(key.value))
        return node


def _is_huge(given: Any) -> bool:
    pending = [given]
    for _ in range(MAX_CONFIG_VALUES):
        value = pending.pop()
        pending += value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
        if not pending or len(pending) > MAX_CONFIG_VALUES:
            break
    return bool(pending)


def load_config(path: Path) -> Config:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_CONFIG_BYTES + 1)
        if len(content) > MAX_CONFIG_BYTES:
            raise InputError(f"{path} is over {MAX_CONFIG_BYTES // 2**20} MiB, the limit for a config.")
        given = yaml.load(content, _TextLoader)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from None
    except RecursionError:
        raise InputError(f"{path} is nested too deeply to be a config.") from None
    if _is_huge(given):
        raise InputError(f"{path} has over {MAX_CONFIG_VALUES:,} values with its aliases written out.")
    if not isinstance(given, dict):
        raise InputError(f"{path} is not a config: it must have the key `tables`. `synthouse init` writes one.")
    return Config.of(given | {"name": given.get("name") or safe_name(path.stem)}, path.absolute().parent, str(path))

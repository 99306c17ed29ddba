"""A whole config: its tables, and the settings that they share."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from pydantic import BeforeValidator, Field, PositiveFloat, field_validator

from synthouse.pipeline.config.cycles import graph_of
from synthouse.pipeline.config.defaults import with_defaults
from synthouse.pipeline.config.keys import check_references, resolve_keys
from synthouse.pipeline.config.paths import check_paths
from synthouse.pipeline.config.sections import AirflowConfig, QueryConfig, RetentionConfig, SparkConfig
from synthouse.pipeline.config.table import UNPLACED, TableConfig
from synthouse.pipeline.config.yaml_file import read_yaml
from synthouse.pipeline.schema.graph import SchemaGraph, TableGroup
from synthouse.synth.errors import InputError, suggest
from synthouse.synth.settings import ConfigSection, Locale, Sql
from synthouse.synth.storage.paths import PathField, StoragePath

if TYPE_CHECKING:
    from synthouse.pipeline.sql.statement import Statement

# A query may be given as its SQL alone.
Query = Annotated[QueryConfig, BeforeValidator(lambda given: {"sql": given} if isinstance(given, str) else given)]


def safe_name(text: str) -> str:
    """Turn text into a name that is valid for a folder, a DAG and a task group."""
    return re.sub(r"[^\w-]+", "_", text)[:100] or "table"


class Config(ConfigSection):
    """Get one from `load_config` or `Config.of`, after which `tables` lists parents before their children."""

    name: str
    workdir: PathField = Path(".synthouse")
    seed: int = 0
    scale: PositiveFloat | None = None
    locale: Locale | None = None  # the default for every table
    schedule: str | Annotated[list[str], Field(min_length=1)] | None = None  # cron, or a list of assets
    retention: RetentionConfig = RetentionConfig()
    spark: SparkConfig = SparkConfig()
    airflow: AirflowConfig = AirflowConfig()
    defaults: dict[str, Any] = Field(default_factory=dict)  # as it was read; `of` merges it into the tables
    tables: Annotated[dict[str, TableConfig], Field(min_length=1)]
    assertions: dict[str, Sql] = Field(default_factory=dict)
    queries: dict[str, Query] = Field(default_factory=dict)

    @field_validator("name", "tables")
    @classmethod
    def _names_are_safe(cls, named: str | dict[str, TableConfig]) -> str | dict[str, TableConfig]:
        for name in [named] if isinstance(named, str) else named:
            if name != safe_name(name):
                raise ValueError(f"{name!r} must be up to 100 letters, digits, underscores and hyphens")
        return named

    @classmethod
    def of(cls, given: dict[str, Any], folder: Path, origin: str = "") -> "Config":
        """Check a parsed config, make its paths absolute and resolve its keys.

        Relative paths start at `folder`. `origin` names the file in error messages.
        """
        if all(isinstance(given.get(key), dict) for key in ("tables", "defaults")):
            given = given | {"tables": with_defaults(given["tables"], given["defaults"], origin)}
        config = cls.parse(given, origin)
        workdir = _absolute(config.workdir, folder)
        tables = {
            name: _with_paths(name, table, folder, workdir).model_copy(
                update={"locale": None if table.is_copied else table.locale or config.locale}
            )
            for name, table in config.tables.items()
        }
        check_references(tables)
        tables = resolve_keys(tables, config.graph, config.scale)
        check_paths(tables, workdir)
        return config.model_copy(update={"workdir": workdir, "tables": tables})  # the copy keeps the cached graph

    @cached_property
    def graph(self) -> SchemaGraph:
        return graph_of(self.tables, ties=[statement.tables for statement in self.statements.values()])

    @cached_property
    def statements(self) -> dict[str, "Statement"]:
        """The parsed assertions and queries, by their keys in the config."""
        texts = {f"assertions.{name}": text for name, text in self.assertions.items()}
        texts |= {f"queries.{name}": query.sql for name, query in self.queries.items()}
        if not texts:
            return {}
        from synthouse.pipeline.sql.statement import Statement  # sqlglot is slow to import

        return {key: Statement.parse(key, text, self.tables) for key, text in texts.items()}

    def statements_of(self, group: Collection[str]) -> tuple[dict[str, str], dict[str, QueryConfig]]:
        """Return the assertions and the queries over the tables of one group."""
        own = {key for key, statement in self.statements.items() if statement.tables[0] in group}
        assertions = {name: text for name, text in self.assertions.items() if f"assertions.{name}" in own}
        return assertions, {name: query for name, query in self.queries.items() if f"queries.{name}" in own}

    def named_by_statements(self, group: Collection[str]) -> set[str]:
        """Return those of these tables that an assertion or a query names."""
        return {name for statement in self.statements.values() for name in statement.tables}.intersection(group)

    def parts_of(self, group: Sequence[str]) -> list[TableGroup]:
        """Return the parts that a group falls into without its copies. Each can fail on its own."""
        generated = [name for name in group if not self.tables[name].is_copied]
        return self.graph.parts(generated, tie=list(self.named_by_statements(group)))

    @cached_property
    def referenced_by_dates(self) -> set[str]:
        """The tables without a window whose keys the published dates of a windowed table depend on."""
        windowed = [name for name, table in self.tables.items() if table.window]
        return self.graph.referred_by(windowed).difference(windowed)

    @property
    def allows_small_tables(self) -> bool:
        """Whether a table that is too small to learn from is made up. If it is the only table, that is an error."""
        return len(self.tables) > 1

    @property
    def report(self) -> StoragePath:
        """The warehouse's report. Its JSON lies beside it."""
        return self.workdir / "report.html"

    @property
    def local_folder(self) -> Path:
        """A folder on this machine for Spark's log and Java's launcher, even if the workdir is in an object store."""
        return self.workdir if isinstance(self.workdir, Path) else Path(".synthouse").absolute()

    def groups(self, names: list[str] | None = None) -> list[TableGroup]:
        """Return the groups that contain any of these tables. Without names, return all groups."""
        selected = set(self.select(names))
        return [group for group in self.graph.groups if not selected.isdisjoint(group)]

    def select(self, names: list[str] | None) -> list[str]:
        """Return these tables, parents first, or raise for an unknown one. Without names, return all tables."""
        for name in names or ():
            if name not in self.tables:
                raise InputError(f"The config has no table {name!r}. {suggest(name, self.tables)}")
        selected = set(names or self.tables)
        return [name for name in self.tables if name in selected]


def _with_paths(name: str, table: TableConfig, folder: Path, workdir: StoragePath) -> TableConfig:
    """Make a table's paths absolute. In place of a path that it need not give, it gets a folder in the workdir."""
    has_path = "source" in table.model_fields_set
    sources = {"source": has_path, "table": table.table, "iceberg.source": table.iceberg.source}
    if len(given := [key for key, is_given in sources.items() if is_given]) > 1:
        raise InputError(f"tables.{name}: give {given[0]} or {given[1]}, not both.")
    own = workdir / name
    paths = {
        "source": _absolute(table.source, folder) if has_path else own / "snapshots",
        "target": _absolute(table.target, folder) if "target" in table.model_fields_set else own / UNPLACED,
    }
    return table.model_copy(update=paths | ({"target_format": "iceberg"} if table.iceberg.target else {}))


def _absolute(path: StoragePath, folder: Path) -> StoragePath:
    return (folder / path.expanduser()).resolve() if isinstance(path, Path) else path


def load_config(path: Path) -> Config:
    """Read and check a YAML config. Its name defaults to that of the file."""
    given = read_yaml(path)
    if not isinstance(given, dict):
        raise InputError(f"{path} is not a config: it must have the key `tables`. `synthouse init` writes one.")
    return Config.of(given | {"name": given.get("name") or safe_name(path.stem)}, path.absolute().parent, str(path))

"""One table of a config: the statistical settings of `TableSettings`, and where and when the table is refreshed."""

import re
import zoneinfo
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    PositiveFloat,
    PositiveInt,
    field_validator,
    model_validator,
)

from synthouse.synth.audit.drift import DriftSettings
from synthouse.synth.audit.gate import AuditSettings
from synthouse.synth.errors import suggest
from synthouse.synth.settings import LEFT_OUT, ColumnSettings, ConfigSection, Names, Sql, TableSettings
from synthouse.synth.storage.paths import PathField

MAX_ROWS = 10**15
UNPLACED = "[in the catalog]"  # the name in `target` of an Iceberg table whose catalog chooses its folder
SQL_NAME = r"""([\w$]+|"[\w $-]+"|`[\w $-]+`)"""
USER_IN_URL = r"//[^/;?]*:[^;?]*@|^jdbc:oracle:\w+:[^@/]+/[^@]+@"  # with a password
SECRET_OPTION = r"password|pwd|secret|token|key"
# Options such as keyStoreType or private_key_file only say where a secret is, or how it is handled.
HARMLESS_OPTION = (
    r"(ur[li]|path|file|location|store|type|provider|encoding|callback|class|plugin|authentication|(ssl|public)key)$"
)
SWITCHES = ("true", "false", "on", "off")
KEYS_OF_A_COPY = {"source", "table", "jdbc", "iceberg", "target", "target_format", "is_copied", "partition_by"}
KEYS_OF_A_COPY |= {"columns", "primary_key", "foreign_keys", "unique", "order_by", "where", "on_schema_change", "audit"}


class ForeignKey(ConfigSection):
    """One entry of `foreign_keys`. `columns.NAME.references` is a short form of it."""

    columns: Annotated[Names, Field(min_length=1)]
    references: str  # TABLE for its primary key, or TABLE.COLUMN
    main: bool = False

    def __str__(self) -> str:
        return ", ".join(self.columns)

    @property
    def table(self) -> str:
        return self.references.partition(".")[0]

    @property
    def parent_column(self) -> str:
        """The column that it refers to, or "" if it refers to the parent's primary key."""
        return self.references.partition(".")[2]

    @property
    def is_ruled_out_as_main(self) -> bool:
        """Whether the config says `main: false`, as opposed to leaving it open."""
        return "main" in self.model_fields_set and not self.main


class WindowConfig(ConfigSection):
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


class JdbcConfig(ConfigSection):
    url: Annotated[str, Field(pattern="^jdbc:")]
    driver: str | None = None
    split_by: str | None = None
    partitions: Annotated[int, Field(ge=1, le=1024)] = 8
    credentials: Annotated[str, Field(pattern=r"^[A-Z][A-Z0-9_]*$")] = (
        "SYNTHOUSE_JDBC"  # prefix of two environment variables
    )
    connection: str | None = None  # the id of an Airflow connection

    @field_validator("url")
    @classmethod
    def _holds_no_secret(cls, url: str) -> str:
        options = [name for name, value in re.findall(r"(\w+)\s*=(\w*)", url.lower()) if value not in SWITCHES]
        secrets = [name for name in options if re.search(SECRET_OPTION, name) and not re.search(HARMLESS_OPTION, name)]
        if secrets or re.search(USER_IN_URL, url):
            raise ValueError(
                "credentials do not belong in a config. Set SYNTHOUSE_JDBC_USER and SYNTHOUSE_JDBC_PASSWORD"
            )
        return url

    @property
    def variables(self) -> dict[str, str]:
        """The environment variables that hold the credentials, by the name of Spark's JDBC option."""
        return {"user": f"{self.credentials}_USER", "password": f"{self.credentials}_PASSWORD"}


class IcebergConfig(ConfigSection):
    catalog: str | None = None  # its name in pyiceberg's configuration; without one, that configuration's default
    source: str | None = None
    target: str | None = None

    @field_validator("source", "target")
    @classmethod
    def _has_a_namespace(cls, name: str) -> str:
        if not re.fullmatch(r"[^./]+(\.[^./]+)+", name):
            raise ValueError("give a table's name in the catalog, such as shop.customers")
        return name


class TableConfig(TableSettings):
    source: PathField = Path()  # for a table in a database or a catalog, a folder in the workdir for any copies of it
    table: str | None = None
    jdbc: JdbcConfig | None = None
    iceberg: IcebergConfig = IcebergConfig()
    target: PathField = Path()  # with `iceberg.target` alone, a place in the workdir beside which batches are staged
    target_format: Literal["parquet", "delta", "iceberg"] = "parquet"
    is_copied: bool = Field(False, alias="copy")
    primary_key: Names = Field(default_factory=list)
    foreign_keys: list[ForeignKey] = Field(default_factory=list)
    unique: list[Annotated[Names, Field(min_length=1)]] = Field(default_factory=list)
    where: Sql | None = None
    rows: Annotated[int, Field(gt=0, le=MAX_ROWS)] | None = None
    scale: PositiveFloat | None = None
    rows_per_file: PositiveInt | None = None
    audit: AuditSettings = AuditSettings()
    window: WindowConfig | None = None
    retrain: Literal["on_drift", "always", "never"] = "on_drift"
    max_model_age_days: Annotated[int, Field(ge=0)] = 30
    drift: DriftSettings = DriftSettings()
    on_schema_change: Literal["fail", "ignore_new", "evolve"] = "fail"

    @field_validator("table")
    @classmethod
    def _is_a_name(cls, name: str) -> str:
        if not re.fullmatch(rf"{SQL_NAME}(\.{SQL_NAME})*", name):
            raise ValueError("give a table's or a view's name, such as sales.orders")
        return name

    @model_validator(mode="after")
    def _has_a_source(self) -> Self:
        if self.jdbc and not self.table:
            raise ValueError("jdbc needs table")
        if not (self.has_named_source or "source" in self.model_fields_set):
            raise ValueError("source is required, or table, or iceberg.source")
        if self.has_named_source and self.window and self.window.ready_marker:
            named = "table" if self.table else "iceberg.source"
            raise ValueError(f"window.ready_marker is a file in the source, so it does not go with {named}")
        return self

    @model_validator(mode="after")
    def _has_a_target(self) -> Self:
        if not (self.iceberg.target or "target" in self.model_fields_set):
            raise ValueError("target is required, or iceberg.target")
        if self.iceberg.target and self.target_format != "iceberg" and "target_format" in self.model_fields_set:
            raise ValueError(f"iceberg.target does not go with target_format: {self.target_format}")
        return self

    @model_validator(mode="after")
    def _one_size(self) -> Self:
        if self.rows and self.scale:
            raise ValueError("give rows or scale, not both")
        return self

    @model_validator(mode="after")
    def _window_column_is_kept(self) -> Self:
        if self.window:
            name, column = self.window.column, self.column(self.window.column)
            is_set = column.asks_for_made_up or column.derive or column.null_when or name == self.privacy.subject
            if is_set or column.kind in LEFT_OUT:
                raise ValueError(f"{name!r} is window.column, so it cannot be left out, made up or set by SQL")
            if column.references:
                raise ValueError(f"{name!r} is window.column, so it holds the batch's date and takes no references")
        return self

    @model_validator(mode="after")
    def _copy_changes_no_value(self) -> Self:
        """Refuse settings that a copy ignores, or a user might publish values believing that they are made up."""
        if self.is_copied:
            defaults = TableConfig(source=self.source, target=self.target)
            ignored = [key for key, value in self if key not in KEYS_OF_A_COPY and value != getattr(defaults, key)]
            ignored += [
                f"columns.{name}"
                for name, column in self.columns.items()
                if column not in (ColumnSettings(kind="drop"), ColumnSettings(references=column.references))
            ]
            if ignored:
                raise ValueError(
                    f"copy: true passes the real rows through, so {ignored[0]} has no part in it. "
                    "Its columns take only references, or kind: drop"
                )
        return self

    @model_validator(mode="after")
    def _child_has_no_strata(self) -> Self:
        asked = {"rebalance": self.rebalance, "sample.stratify_by": self.sample.stratify_by, "preset": self.model.paper}
        if self.main_key and (key := next(filter(asked.get, asked), None)):
            raise ValueError(
                f"rows are made for each row of {self.main_key.table}, so {key} cannot apply. "
                "Set it on the root table, or give the foreign key main: false"
            )
        return self

    @property
    def origin(self) -> str:
        """The source as the user named it, for messages."""
        return self.table or self.iceberg.source or str(self.source)

    @property
    def destination(self) -> str:
        """The target as the user named it, for messages."""
        return self.iceberg.target or str(self.target)

    @property
    def has_named_source(self) -> bool:
        """Whether the source has a name in a database or a catalog, and not a path."""
        return bool(self.table or self.iceberg.source)

    @property
    def references(self) -> list[ForeignKey]:
        """All foreign keys, in whichever form the config gives them."""
        short = [
            ForeignKey(columns=[name], **column.model_dump(include={"references", "main"}, exclude_unset=True))
            for name, column in self.columns.items()
            if column.references
        ]
        return short + self.foreign_keys

    @property
    def main_key(self) -> ForeignKey | None:
        """The foreign key to the main parent, which is the parent under whose rows this table's are generated."""
        return next((key for key in self.references if key.main), None)

    @property
    def unique_keys(self) -> list[list[str]]:
        """The primary key and the entries of `unique`, without any that contains another and so adds nothing."""
        keys = list({frozenset(key): key for key in (*self.unique, self.primary_key) if key}.values())
        return [key for key in keys if not any(set(other) < set(key) for other in keys)]

    def own_columns(self, key: ForeignKey, referred: Iterable[str]) -> list[str]:
        """Return the columns of a foreign key that can be set last, because no other key depends on them.

        `referred` are the columns of this table that any foreign key refers to.
        """
        shared = {name for other in self.references if other != key for name in other.columns}
        return [name for name in key.columns if name not in {*shared, *self.primary_key, *referred, *self.partitions}]

    def path_of(self, name: str, key: ForeignKey) -> str:
        """Return where the config declares a foreign key of the table `name`, for messages."""
        if key in self.foreign_keys:
            return f"tables.{name}.foreign_keys.{self.foreign_keys.index(key)}"
        return f"tables.{name}.columns.{key}.references"

    @property
    def carries_totals(self) -> bool:
        """Whether each date goes on from the running totals of the dates before it."""
        return self.window is not None and any(column.running_total for column in self.columns.values())

    @property
    def sets_own_size(self) -> bool:
        return bool(self.rows or self.scale)

    def for_extract(self) -> str:
        """Return the settings that the extract stage needs, as JSON that is short enough for a command line."""
        keys: dict[str, Any] = dict.fromkeys(["source", "table", "jdbc", "target", "window"], True)
        keys["columns"] = {self.key_column} - {None}
        keys |= {"foreign_keys": True} if self.main_key in self.foreign_keys else {}
        keys["columns"] |= set(self.main_key.columns if self.main_key else ())
        # YARN removes two closing braces in a row from a command line.
        return self.model_dump_json(include=keys, exclude_none=True, indent=0).replace("\n", " ")

    def with_settings(self, origin: str = "", **keys: Any) -> "TableConfig":
        """Return a copy with these config keys changed, and check it again."""
        own = {field.alias or name: getattr(self, name) for name, field in TableConfig.model_fields.items()}
        return self.parse(own | keys, origin)

    def with_overrides(self, rows: int | None, rebalance: dict[str, Any] | None = None) -> "TableConfig":
        """Apply the options of one run. They do not affect a copy, or a child, which follows its parent's size."""
        if self.is_copied or self.main_key:
            return self
        sized = self.with_settings(rows=rows, scale=None) if rows else self
        return sized.with_settings(rebalance=rebalance) if rebalance else sized

    def output_rows(self, source_rows: int, parent_scale: float = 1) -> int:
        """Return how many rows the twin should have. Without `rows` or `scale`, it is scaled like its main parent."""
        return self.rows or max(min(1, source_rows), round(source_rows * (self.scale or parent_scale)))

"""The SQL in which the databases that `synthouse load` supports differ: types, comments, locks and swapping tables."""

from abc import ABC, abstractmethod
from typing import ClassVar

import pyarrow as pa

from synthouse.pipeline.config.table import JdbcConfig
from synthouse.pipeline.databases.jdbc import is_mysql
from synthouse.synth.errors import InputError

# For the types without parameters, PostgreSQL's name and MySQL's.
TYPE_NAMES = {
    pa.bool_(): ("boolean", "boolean"),
    **dict.fromkeys([pa.int8(), pa.uint8(), pa.int16()], ("smallint", "smallint")),
    **dict.fromkeys([pa.uint16(), pa.int32()], ("integer", "integer")),
    **dict.fromkeys([pa.uint32(), pa.int64()], ("bigint", "bigint")),
    pa.uint64(): ("numeric(20)", "decimal(20)"),
    **dict.fromkeys([pa.float16(), pa.float32()], ("real", "float")),
    pa.float64(): ("double precision", "double"),
    **dict.fromkeys([pa.date32(), pa.date64()], ("date", "date")),
    pa.uuid(): ("uuid", "char(36)"),
}
MAX_KEY_CHARACTERS = 768  # of all columns of an index in MySQL, at four bytes for each


class Dialect(ABC):
    writer_options: ClassVar[dict[str, str]]
    take_lock: ClassVar[str]  # a query that returns 1 if it got the lock that its parameter names
    has_zones_and_nan: ClassVar[bool]
    undoes_ddl: ClassVar[bool]  # whether a transaction that is rolled back also undoes its changes to tables

    @abstractmethod
    def type_name(self, type: pa.DataType, key_width: int) -> str:
        """Return a column's type. `key_width` counts the columns of the widest key that it is in, or is 0."""

    @abstractmethod
    def create(self, table: str, columns: str, comment: str) -> list[str]:
        """Return the statements that create a table. Its comment holds no quote and no backslash."""

    @abstractmethod
    def drop(self, tables: list[str]) -> list[str]:
        """Return the statements that drop tables which may refer to each other."""

    @abstractmethod
    def rename(self, renames: list[tuple[str, str]], schema: str) -> list[str]:
        """Return the statements that rename tables in this order, all or none. All names are quoted."""


class PostgreSql(Dialect):
    # The server then parses text as whatever type its column has.
    writer_options: ClassVar = {"stringtype": "unspecified", "reWriteBatchedInserts": "true"}
    take_lock = "SELECT pg_try_advisory_lock(hashtext(?))::integer"
    has_zones_and_nan = undoes_ddl = True

    def type_name(self, type: pa.DataType, key_width: int) -> str:
        if pa.types.is_timestamp(type):
            return "timestamptz" if type.tz else "timestamp"
        if is_bytes(type):
            return "bytea"
        return TYPE_NAMES[type][0] if type in TYPE_NAMES else _standard_name(type) or "text"

    def create(self, table: str, columns: str, comment: str) -> list[str]:
        return [f"CREATE TABLE {table} ({columns})", f"COMMENT ON TABLE {table} IS '{comment}'"]

    def drop(self, tables: list[str]) -> list[str]:
        return [f"DROP TABLE {', '.join(tables)}"]

    def rename(self, renames: list[tuple[str, str]], schema: str) -> list[str]:
        return [f"ALTER TABLE {schema}.{old} RENAME TO {new}" for old, new in renames]


class MySql(Dialect):
    writer_options: ClassVar = {
        "rewriteBatchedStatements": "true",
        "sessionVariables": "sql_mode=STRICT_ALL_TABLES",  # or a value that does not fit is cut
    }
    take_lock = "SELECT get_lock(md5(?), 0)"
    has_zones_and_nan = undoes_ddl = False

    def type_name(self, type: pa.DataType, key_width: int) -> str:
        if pa.types.is_timestamp(type):
            return "datetime(6)"
        if name := TYPE_NAMES[type][1] if type in TYPE_NAMES else _standard_name(type):
            return name
        if key_width:  # only a column with a length can be in a key
            return f"{'varbinary' if is_bytes(type) else 'varchar'}({min(255, MAX_KEY_CHARACTERS // key_width)})"
        return "longblob" if is_bytes(type) else "longtext"

    def create(self, table: str, columns: str, comment: str) -> list[str]:
        # The default collation would take keys that differ only in case for the same.
        return [f"CREATE TABLE {table} ({columns}) ENGINE InnoDB COLLATE utf8mb4_bin COMMENT '{comment}'"]

    def drop(self, tables: list[str]) -> list[str]:
        return ["SET foreign_key_checks = 0", f"DROP TABLE {', '.join(tables)}", "SET foreign_key_checks = 1"]

    def rename(self, renames: list[tuple[str, str]], schema: str) -> list[str]:
        return ["RENAME TABLE " + ", ".join(f"{schema}.{old} TO {schema}.{new}" for old, new in renames)]


def dialect_of(jdbc: JdbcConfig) -> Dialect:
    if jdbc.url.startswith("jdbc:postgresql:"):
        return PostgreSql()
    if is_mysql(jdbc):
        return MySql()
    raise InputError(f"load writes to PostgreSQL, MariaDB and MySQL, and not to {jdbc.url.split(':')[1]}.")


def is_bytes(type: pa.DataType) -> bool:
    return pa.types.is_binary(type) or pa.types.is_fixed_size_binary(type)


def _standard_name(type: pa.DataType) -> str | None:
    if pa.types.is_decimal(type):
        return f"decimal({type.precision}, {type.scale})"
    if pa.types.is_time(type):
        return "time(6)"
    if pa.types.is_duration(type):
        return "bigint"
    return "json" if pa.types.is_nested(type) else None

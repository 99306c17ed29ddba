"""The DuckDB that evaluates SQL over Arrow columns. It can reach no file or network."""

from functools import cache
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import duckdb

SANDBOX = {
    "enable_external_access": "false",
    "autoinstall_known_extensions": "false",
    "autoload_known_extensions": "false",
    "python_enable_replacements": "false",
    "threads": "1",
}


def cursor() -> "duckdb.DuckDBPyConnection":
    """Return a new cursor of this process's connection, which works in UTC and whose configuration is locked."""
    return _connection().cursor()


@cache
def _connection() -> "duckdb.DuckDBPyConnection":
    import duckdb  # imported here because most tables never need it

    connection = duckdb.connect(config=dict(SANDBOX))
    connection.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true").fetchall()
    return connection

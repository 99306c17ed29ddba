"""One schema of a database, reached through its JDBC driver in the JVM of a Spark session that is not remote."""

from collections import defaultdict
from typing import Any, NamedTuple

from pyspark.sql import SparkSession

from synthouse.pipeline.config.table import JdbcConfig
from synthouse.pipeline.databases.jdbc import jdbc_options
from synthouse.synth.errors import InputError, suggest

Row = tuple[Any, ...]  # of text and None


class TableEntry(NamedTuple):
    kind: str  # JDBC's name for it, such as TABLE or VIEW
    comment: str


class DatabaseForeignKey(NamedTuple):
    columns: tuple[str, ...]
    parent_schema: str
    parent: str
    parent_columns: tuple[str, ...]


class DatabaseSchema:
    def __init__(self, spark: SparkSession, jdbc: JdbcConfig, name: str) -> None:
        """Connect, and raise unless the schema exists. In MySQL and MariaDB, a schema is a database."""
        self.name, self._connection = name, _connect(spark, jdbc)
        self._metadata = self._connection.getMetaData()
        has_schemas = self._metadata.supportsSchemasInTableDefinitions()
        self._place = (self._connection.getCatalog(), name) if has_schemas else (name, None)
        self._label = "SCHEM" if has_schemas else "CAT"  # how JDBC's columns for the schema end
        listing = self._metadata.getSchemas() if has_schemas else self._metadata.getCatalogs()
        if name not in (known := [each for (each,) in _rows(listing, f"TABLE_{self._label}")]):
            self.close()
            raise InputError(f"The database has no schema {name!r}. {suggest(name, known)}")
        self._quote = self._metadata.getIdentifierQuoteString().strip()
        self.product: str = self._metadata.getDatabaseProductName()

    def quoted(self, name: str) -> str:
        return self._quote + name.replace(self._quote, self._quote * 2) + self._quote if self._quote else name

    def qualified(self, table: str) -> str:
        return f"{self.quoted(self.name)}.{self.quoted(table)}"

    def execute(self, *statements: str) -> None:
        """Run statements in one transaction. In MySQL and MariaDB, each that changes a table commits by itself."""
        self._connection.setAutoCommit(False)
        try:
            for sql in statements:
                statement = self._connection.createStatement()
                statement.setEscapeProcessing(False)  # a name may hold braces
                statement.execute(sql)
            self._connection.commit()
        except BaseException:
            self._connection.rollback()
            raise
        finally:
            self._connection.setAutoCommit(True)

    def first_column(self, query: str, *parameters: str) -> list[str]:
        statement = self._connection.prepareStatement(query)
        for position, parameter in enumerate(parameters, 1):
            statement.setString(position, parameter)
        return [value for (value,) in _rows(statement.executeQuery(), 1)]

    def entries(self) -> dict[str, TableEntry]:
        """Return the tables and views, and whatever else shares their names."""
        listing = self._metadata.getTables(*self._place, "%", None)
        rows = _rows(listing, f"TABLE_{self._label}", "TABLE_NAME", "TABLE_TYPE", "REMARKS")
        # JDBC takes the schema's name as a pattern, in which _ matches any character.
        return {name: TableEntry(kind, remarks or "") for schema, name, kind, remarks in rows if schema == self.name}

    def tables(self) -> list[str]:
        """Return the tables that hold rows of their own. A partition's rows are those of its table."""
        kinds, partitions = ("TABLE", "BASE TABLE", "PARTITIONED TABLE"), []
        if self.product == "PostgreSQL":
            partitions = self.first_column(
                "SELECT relname FROM pg_inherits JOIN pg_class ON pg_class.oid = inhrelid "
                "JOIN pg_namespace ON pg_namespace.oid = relnamespace WHERE nspname = ?",
                self.name,
            )
        return sorted(name for name, entry in self.entries().items() if entry.kind in kinds and name not in partitions)

    def primary_key(self, table: str) -> tuple[str, ...]:
        rows = _rows(self._metadata.getPrimaryKeys(*self._place, table), "PK_NAME", "KEY_SEQ", "COLUMN_NAME")
        return next((columns for (columns,) in _by_key(rows).values()), ())

    def unique_keys(self, table: str) -> list[tuple[str, ...]]:
        """Return the columns of each unique index that covers all rows."""
        listing = self._metadata.getIndexInfo(*self._place, table, True, True)
        rows = _rows(listing, "INDEX_NAME", "ORDINAL_POSITION", "COLUMN_NAME", "FILTER_CONDITION")
        keys = _by_key([row for row in rows if row[0]]).values()
        return [columns for columns, conditions in keys if all(columns) and not any(conditions)]

    def foreign_keys(self, table: str) -> list[DatabaseForeignKey]:
        labels = "FK_NAME", "KEY_SEQ", "FKCOLUMN_NAME", f"PKTABLE_{self._label}", "PKTABLE_NAME", "PKCOLUMN_NAME"
        keys = _by_key(_rows(self._metadata.getImportedKeys(*self._place, table), *labels)).values()
        return [DatabaseForeignKey(own, schemas[0], parents[0], theirs) for own, schemas, parents, theirs in keys]

    def referring_tables(self, table: str) -> set[tuple[str, str]]:
        """Return the schema and the name of each table that has a foreign key to this one."""
        return set(_rows(self._metadata.getExportedKeys(*self._place, table), f"FKTABLE_{self._label}", "FKTABLE_NAME"))

    def close(self) -> None:
        self._connection.close()


def _connect(spark: SparkSession, jdbc: JdbcConfig) -> Any:
    jvm: Any = spark._jvm
    options, properties = jdbc_options(jdbc), jvm.java.util.Properties()
    url, driver = options.pop("url"), options.pop("driver")
    for key, value in (options | {"useInformationSchema": "true"}).items():  # or MySQL's driver reads no comments
        properties.setProperty(key, value)
    try:
        # Spark's class loader also finds the classes of `spark.jars`.
        instance = jvm.org.apache.spark.util.Utils.getContextOrSparkClassLoader().loadClass(driver).newInstance()
    except Exception:  # py4j's error
        raise InputError(f"The JDBC driver {driver} was not found. Name its jar in the variable CLASSPATH.") from None
    if (connection := instance.connect(url, properties)) is None:
        raise InputError(f"The JDBC driver {driver} does not take the URL {jdbc.url}.")
    return connection


def _rows(result: Any, *labels: str | int) -> list[Row]:
    rows = []
    while result.next():
        rows.append(tuple(result.getString(label) for label in labels))
    result.close()
    return rows


def _by_key(rows: list[Row]) -> dict[str, list[Row]]:
    """JDBC gives a row for each column of a key: its name, the position, and more. Return the rest column by column."""
    grouped = defaultdict(list)
    for name, _, *rest in sorted(rows, key=lambda row: int(row[1])):
        grouped[name].append(rest)
    return {name: list(zip(*grouped[name], strict=True)) for name in sorted(grouped, key=str)}

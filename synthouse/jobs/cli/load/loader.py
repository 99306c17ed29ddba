"""Fills new tables beside the earlier load, adds their constraints, and then swaps all of them in at once.

A table's comment says that synthouse made it. The comment holds the table's name, so that a table which a user has
copied or renamed no longer counts as synthouse's.
"""

import re
import uuid
from collections.abc import Iterator
from contextlib import closing, suppress

from pyspark.sql import SparkSession

from synthouse.jobs.cli.load.rows import insert_rows
from synthouse.jobs.cli.load.twin import Columns, Constraint, TwinTable, published_twin
from synthouse.jobs.display import Display
from synthouse.pipeline.config.table import SQL_NAME, JdbcConfig
from synthouse.pipeline.config.warehouse import Config
from synthouse.pipeline.databases.connection import DatabaseSchema
from synthouse.pipeline.databases.dialects import dialect_of
from synthouse.pipeline.databases.jdbc import jar_conf, jdbc_options, plain_errors
from synthouse.pipeline.spark.java import require_java
from synthouse.pipeline.spark.session import start_spark
from synthouse.synth.errors import InputError

COMMENT = "synthouse loaded {table} from the config {config}."
TEMPORARY = r"synthouse_(new|old)_[0-9a-f]{12}_\d+"
MAX_NAME_BYTES = 63  # PostgreSQL would cut a longer name


def load_twin(config: Config, jdbc: JdbcConfig, schema_name: str) -> None:
    dialect_of(jdbc)  # raises before Spark starts
    tables = published_twin(config)
    for name in (name for table in tables for name in (table, *tables[table].fields)):
        if len(name.encode()) > MAX_NAME_BYTES:
            raise InputError(f"The name {name!r} is too long for a database, which takes {MAX_NAME_BYTES} bytes.")
    require_java(config.local_folder)
    conf = dict(config.spark.conf)
    for key, jar in jar_conf(jdbc.driver).items():
        conf[key] = ",".join(dict.fromkeys(filter(None, [*conf.get(key, "").split(","), jar])))
    # The statements run in the driver's JVM, which a client of Spark Connect does not have.
    settings = config.spark.model_copy(update={"remote": None, "conf": conf}).for_stage("load")
    spark = start_spark(settings, config.local_folder / "spark.log")
    with plain_errors("Cannot connect", jdbc):
        schema = DatabaseSchema(spark, jdbc, schema_name)
    with closing(schema):
        _Loader(config, tables, spark, jdbc, schema).load()
    for name, table in tables.items():
        print(f"{name}: {table.rows:,} rows in {schema_name}.{name}")


class _Loader:
    def __init__(
        self,
        config: Config,
        tables: dict[str, TwinTable],
        spark: SparkSession,
        jdbc: JdbcConfig,
        schema: DatabaseSchema,
    ) -> None:
        self._config, self._tables, self._spark, self._jdbc, self._schema = config, tables, spark, jdbc, schema
        self._dialect, self._display, self._token = dialect_of(jdbc), Display(), uuid.uuid4().hex[:12]
        self._new = {name: f"synthouse_new_{self._token}_{index}" for index, name in enumerate(tables)}

    def load(self) -> None:
        with plain_errors(f"Nothing was loaded into {self._schema.name}", self._jdbc):
            if self._schema.first_column(self._dialect.take_lock, f"synthouse {self._schema.name}") != ["1"]:
                raise OSError(f"another load into {self._schema.name} is running.")
            self._check_is_no_source()
            self._replaced()
            self._drop_temporary_tables()  # a load that was killed leaves some
            try:
                for name in self._tables:
                    with self._display.step(f"{name}: load"):
                        self._fill(name)
                for name, table in self._tables.items():
                    for index, key in enumerate(table.foreign_keys):
                        self._add_foreign_key(name, key, f"{self._new[name]}_foreign_{index}")
                self._swap()
            except BaseException:
                with suppress(Exception):  # the first error is the one to show
                    self._drop_temporary_tables()
                raise
        with plain_errors("The twin is loaded, but the tables that it replaced could not be dropped", self._jdbc):
            self._drop_temporary_tables()

    def _check_is_no_source(self) -> None:
        """A server has many addresses, so the source's schema is also known by the source's tables in it."""
        entries, own = {name.lower() for name in self._schema.entries()}, {x.lower() for x in self._loaded_tables()}
        for name, table in self._config.tables.items():
            if not (table.table and table.jdbc):
                continue
            *_, schema, source = "", *(part.strip('"`').lower() for part in re.findall(SQL_NAME, table.table))
            is_same_url = table.jdbc.url.partition("?")[0] == self._jdbc.url.partition("?")[0]
            is_there = schema in ("", self._schema.name.lower()) and source in entries
            if is_there and (source not in own or (is_same_url and schema)):
                raise InputError(
                    f"The schema {self._schema.name} holds {table.table}, which is the source of {name}. "
                    "Load the twin into another schema."
                )

    def _loaded_tables(self) -> dict[str, str]:
        """Return the tables that an earlier load made, each with the name of its config."""
        return {name: config for name, meant_for, config in self._commented() if name == meant_for}

    def _commented(self) -> Iterator[tuple[str, str, str]]:
        pattern = COMMENT.format(table=r"([\w-]+)", config=r"([\w-]+)")
        for name, entry in self._schema.entries().items():
            if entry.kind in ("TABLE", "BASE TABLE") and (found := re.fullmatch(pattern, entry.comment)):
                yield name, found[1], found[2]

    def _replaced(self) -> list[str]:
        """Return the tables of the earlier load. Raises if replacing them would touch anything of the user's."""
        loaded, schema = self._loaded_tables(), self._schema
        if foreign := sorted(self._tables.keys() & schema.entries().keys() - loaded.keys()):
            raise InputError(
                f"The schema {schema.name} holds {foreign[0]}, which synthouse did not load. "
                "Choose another schema, or drop that table."
            )
        replaced = [name for name, config in loaded.items() if name in self._tables or config == self._config.name]
        for name in replaced:
            others = {x for x in schema.referring_tables(name) if not re.fullmatch(TEMPORARY, x[1])}
            if others := others - {(schema.name, each) for each in replaced}:
                raise InputError(f"{'.'.join(min(others))} has a foreign key to {name}, so that cannot be replaced.")
        return replaced

    def _fill(self, name: str) -> None:
        table, schema, new = self._tables[name], self._schema, self._schema.qualified(self._new[name])
        columns = ", ".join(
            f"{schema.quoted(column)} {self._dialect.type_name(field.type, table.key_width(column))}"
            + " NOT NULL" * (not field.nullable)
            for column, field in table.fields.items()
        )
        schema.execute(*self._dialect.create(new, columns, COMMENT.format(table=name, config=self._config.name)))
        insert_rows(self._spark, table, self._dialect, jdbc_options(self._jdbc) | {"dbtable": new})
        [rows] = schema.first_column(f"SELECT count(*) FROM {new}")
        if int(rows) != table.rows:  # a task that Spark ran twice may have committed twice
            raise OSError(f"{name} got {int(rows):,} rows in place of {table.rows:,}.")
        keys = [("PRIMARY KEY", table.primary_key), *(("UNIQUE", key) for key in table.unique)]
        schema.execute(*(f"ALTER TABLE {new} ADD {kind} ({self._listed(key)})" for kind, key in keys if key))

    def _add_foreign_key(self, name: str, key: Constraint, label: str) -> None:
        schema, quoted = self._schema, self._schema.quoted
        child, parent = (schema.qualified(self._new[each]) for each in (name, key.parent))
        pairs = [(f"c.{quoted(x)}", f"p.{quoted(y)}") for x, y in zip(key.columns, key.parent_columns, strict=True)]
        [orphans] = schema.first_column(
            f"SELECT count(*) FROM {child} c WHERE {' AND '.join(f'{own} IS NOT NULL' for own, _ in pairs)} "
            f"AND NOT EXISTS (SELECT 1 FROM {parent} p WHERE {' AND '.join(map(' = '.join, pairs))})"
        )
        if int(orphans):  # a twin has them if its source has
            self._display.say(
                f"{name}: warning: {int(orphans):,} rows have no row in {key.parent}, "
                f"so {', '.join(key.columns)} gets no constraint."
            )
            return
        schema.execute(
            f"ALTER TABLE {child} ADD CONSTRAINT {quoted(label)} FOREIGN KEY ({self._listed(key.columns)}) "
            f"REFERENCES {parent} ({self._listed(key.parent_columns)})"
        )

    def _swap(self) -> None:
        schema, replaced = self._schema, self._replaced()
        old = {name: f"synthouse_old_{self._token}_{index}" for index, name in enumerate(replaced)}
        renames = [*old.items(), *((new, name) for name, new in self._new.items())]
        statements = self._dialect.rename(
            [(schema.quoted(x), schema.quoted(y)) for x, y in renames], schema.quoted(schema.name)
        )
        # Where it can be undone, the drop is part of the swap: it fails if one of the user's views needs an old table.
        drops = (
            self._dialect.drop(list(map(schema.qualified, old.values()))) if old and self._dialect.undoes_ddl else []
        )
        schema.execute(*statements, *drops)

    def _drop_temporary_tables(self) -> None:
        if names := [name for name, _, _ in self._commented() if re.fullmatch(TEMPORARY, name)]:
            self._schema.execute(*self._dialect.drop(list(map(self._schema.qualified, names))))

    def _listed(self, columns: Columns) -> str:
        return ", ".join(map(self._schema.quoted, columns))

"""Finds the tables of a database's schema, and reads their keys from its metadata."""

from contextlib import closing
from pathlib import Path

from pyspark.sql import SparkSession

from synthouse.jobs.cli.dates import today
from synthouse.jobs.cli.init.declarations import Declaration, DeclaredTable
from synthouse.jobs.cli.init.matching import Match, Matches
from synthouse.jobs.cli.init.tables import Folder
from synthouse.jobs.passes.key_counts import Key
from synthouse.jobs.passes.snapshotting import copy_table
from synthouse.pipeline.config.table import JdbcConfig, TableConfig
from synthouse.pipeline.config.warehouse import safe_name
from synthouse.pipeline.databases.connection import DatabaseSchema
from synthouse.pipeline.databases.jdbc import plain_errors
from synthouse.synth.errors import InputError


def read_database(spark: SparkSession, jdbc: JdbcConfig, schema_name: str, scratch: Path) -> tuple[Folder, Matches]:
    """Copy each table's rows to `scratch`, as a run's extract stage would, and return them with the declared keys."""
    with plain_errors(f"Cannot read {schema_name}", jdbc), closing(DatabaseSchema(spark, jdbc, schema_name)) as schema:
        tables = schema.tables()
        declarations = [each for table in tables for each in _declarations(schema, table)]
        qualified = {table: schema.qualified(table) for table in tables}
    if not tables:
        raise InputError(f"The schema {schema_name} holds no tables that this user may see.")
    folder, names, errors = Folder(), dict[DeclaredTable, str](), []
    for number, table in enumerate(tables, 1):
        name = safe_name(table)
        name = f"{name[:90]}_{number}" if name.lower() in map(str.lower, folder.sources) else name
        (copy := scratch / str(number)).mkdir()
        try:
            keys = {"table": qualified[table], "jdbc": jdbc, "target": copy}
            copy_table(spark, TableConfig.parse(keys, qualified[table]), today(), copy)
            folder.add(name, copy)
        except InputError as error:
            errors.append(error)
            folder.notes.append(f"{name} is left out. {error}")
        else:
            names[DeclaredTable(table, schema_name)], folder.sql_names[name] = name, qualified[table]
    if not folder.sources:
        raise errors[0]
    return folder, _matches([each for each in declarations if each.table in names], names, folder)


def _declarations(schema: DatabaseSchema, name: str) -> list[Declaration]:
    table, primary_key = DeclaredTable(name, schema.name), schema.primary_key(name)
    found = [Declaration("primary key", table, primary_key)] if primary_key else []
    found += [Declaration("unique key", table, key) for key in schema.unique_keys(name) if key != primary_key]
    return found + [
        Declaration("foreign key", table, key.columns, DeclaredTable(key.parent, key.parent_schema), key.parent_columns)
        for key in schema.foreign_keys(name)
    ]


def _matches(declarations: list[Declaration], names: dict[DeclaredTable, str], folder: Folder) -> Matches:
    """The metadata spells every name as the rows do, so none has to be guessed."""
    matches = Matches()
    for each in declarations:
        name = names[each.table]
        if each.parent and each.parent not in names:
            matches.failed.append((name, each, f"the config has no table {each.parent.schema}.{each.parent.name}"))
        elif not set(each.columns) <= set(folder.sources[name].arrow_schema.names):
            matches.failed.append((name, each, "it is on an expression"))
        else:
            parent = Key(names[each.parent], each.parent_columns) if each.parent else None
            matches.found.append(Match(each, Key(name, each.columns), parent))
    return matches

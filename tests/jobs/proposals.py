"""Writes tables for `synthouse init`, and reads what it prints."""

import re

import pyarrow as pa
import pyarrow.parquet as pq

from synthouse.pipeline.config.warehouse import load_config


def write_tables(folder, tables):
    folder.mkdir(parents=True, exist_ok=True)
    for name, columns in tables.items():
        pq.write_table(pa.table(columns), folder / f"{name}.parquet")
    return folder


def load(printed, folder):
    (folder / "init.yaml").write_text(printed)
    return load_config(folder / "init.yaml")


def references(config):
    return {f"{name} ({key}) {key.table}" for name, table in config.tables.items() for key in table.references}


def section(printed, table):
    """Return the lines of one table, with their comments."""
    return re.search(rf'^  "{table}":\n((    .*\n)*)', printed, re.MULTILINE)[1]

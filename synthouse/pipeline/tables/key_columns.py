"""Settles how the columns of keys are modelled, where that depends on their types or on other tables."""

import re
from collections.abc import Collection, Iterator, Mapping

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.tables.foreign_keys import ForeignKeys
from synthouse.synth.arrow import values
from synthouse.synth.errors import InputError
from synthouse.synth.privacy.recognition import PERSONAL_ID, words_of
from synthouse.synth.relational.reference import Reference
from synthouse.synth.settings import ColumnSettings


def with_natural_keys(table: TableConfig, schema: pa.Schema, referred: Collection[str]) -> TableConfig:
    """Let a key that cannot be made up, such as a calendar's date, be learned like any column and kept unique.

    `referred` are the columns that a foreign key names.
    """
    natural = [
        field.name
        for field in schema
        if table.column(field.name).kind == "key"
        and values.is_modelled(field.type)
        and field.name in (*table.primary_key, *referred)
        if not (values.is_text(field.type) or values.max_exact_integer(field.type))
    ]
    columns = {name: table.column(name).model_copy(update={"kind": None}) for name in natural}
    unique = [[name] for name in natural if [name] not in table.unique_keys]
    return table.model_copy(update={"columns": table.columns | columns, "unique": table.unique + unique})


def with_common_values(keys: ForeignKeys, references: Mapping[str, list[Reference]]) -> dict[str, TableConfig]:
    """Return the tables, with `kind: categorical` on the columns in which two parents must have the same values.

    That is so where two foreign keys overlap in a column, such as a tenant, that no table of the config lists. Each
    parent would otherwise make up values of its own. Raise `InputError` if the values must not be kept.
    """
    tables = dict(keys.tables)
    for where, name, column in _separate_origins(keys, references):
        table, asked = tables[name], tables[name].column(column)
        if table.is_copied or asked.public or asked.asks_for_categories:
            continue
        is_personal = re.search(PERSONAL_ID, words_of(column)) or column == table.privacy.subject
        if is_personal or asked != ColumnSettings(sensitive=asked.sensitive):
            raise InputError(
                f"{where}: it shares a column with another foreign key, and the values of {name}.{column} are not "
                "those of the other parent. Let both parents refer to one table that lists them."
            )
        columns = table.columns | {column: asked.model_copy(update={"kind": "categorical"})}
        tables[name] = table.model_copy(update={"columns": columns})
    return tables


def _separate_origins(keys: ForeignKeys, references: Mapping[str, list[Reference]]) -> Iterator[tuple[str, str, str]]:
    """Yield both origins of each shared column whose two parents do not get it from the same table."""
    for name, own in references.items():
        for edge, reference in zip(keys.edges[name], own, strict=True):
            for match in reference.required:
                for column, theirs in zip(match.own, match.theirs, strict=True):
                    origins = {keys.origin(name, column), keys.origin(edge.parent, theirs)}
                    yield from ((edge.where, *origin) for origin in sorted(origins) if len(origins) > 1)

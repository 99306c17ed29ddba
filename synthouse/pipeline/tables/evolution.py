"""Applies `on_schema_change` when a source no longer has the columns of the last published batch."""

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.schema.changes import differences
from synthouse.synth.errors import InputError


def allowed_fields(before: list[pa.Field] | None, after: list[pa.Field], table: TableConfig) -> list[pa.Field]:
    """Return the source columns that a run may use, or raise if the config does not allow the change.

    `before` are the source's columns at the last published batch, if there is one, and `after` its columns now.
    """
    if before is None or table.on_schema_change == "evolve":
        return after
    if table.on_schema_change == "ignore_new":
        known = {field.name for field in before} | set(table.columns)
        after = [field for field in after if field.name in known]
    # Some writers give a column no type when it happens to hold only nulls.
    untyped = {field.name for field in before + after if field.type == pa.null()}
    untyped &= {field.name for field in before} & {field.name for field in after}

    def compared(fields: list[pa.Field]) -> list[pa.Field]:
        return [field for field in fields if field.name not in untyped and table.column(field.name).kind != "drop"]

    if found := differences(compared(before), compared(after)):
        raise InputError(
            f"The schema of {table.origin} has changed since the last published batch: {'; '.join(found)}. "
            "Set on_schema_change: evolve to follow it, or ignore_new to leave new columns out."
        )
    return after

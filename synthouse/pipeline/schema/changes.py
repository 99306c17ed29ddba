"""What happens when a source's columns are no longer those of the last published batch."""

from collections.abc import Iterable

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.synth.arrow import values
from synthouse.synth.errors import InputError


def differences(before: Iterable[pa.Field], after: Iterable[pa.Field]) -> list[str]:
    """Neither the columns' order counts, nor how Arrow holds a type in memory."""
    old, new = ({field.name: _spelled(field) for field in fields} for fields in (before, after))
    return [
        *(f"{name!r} is new ({type})" for name, type in new.items() if name not in old),
        *(f"{name!r} is gone" for name in old if name not in new),
        *(f"{name!r} was {old[name]} and is {type}" for name, type in new.items() if old.get(name, type) != type),
    ]


def _spelled(field: pa.Field) -> str:
    type = values.value_type(field.type)
    if pa.types.is_struct(type):
        spelled = f"struct<{', '.join(f'{child.name}: {_spelled(child)}' for child in type)}>"
    else:
        spelled = "string" if values.is_text(type) else str(type)
    return spelled + " not null" * (not field.nullable)


def admitted(before: list[pa.Field] | None, after: list[pa.Field], table: TableConfig) -> list[pa.Field]:
    """The columns that a run goes on with. Raises if `on_schema_change` does not allow the change."""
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

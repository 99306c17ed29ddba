"""Describes how the columns of a table differ between two of its versions."""

from collections.abc import Iterable

import pyarrow as pa

from synthouse.synth.arrow import values


def differences(before: Iterable[pa.Field], after: Iterable[pa.Field]) -> list[str]:
    """Return a phrase for each change. It ignores the order of columns, and Arrow's layout of a type in memory."""
    old, new = ({field.name: _describe_type(field) for field in fields} for fields in (before, after))
    return [
        *(f"{name!r} is new ({type})" for name, type in new.items() if name not in old),
        *(f"{name!r} is gone" for name in old if name not in new),
        *(f"{name!r} was {old[name]} and is {type}" for name, type in new.items() if old.get(name, type) != type),
    ]


def _describe_type(field: pa.Field) -> str:
    type = values.value_type(field.type)
    if pa.types.is_struct(type):
        described = f"struct<{', '.join(f'{child.name}: {_describe_type(child)}' for child in type)}>"
    else:
        described = "string" if values.is_text(type) else str(type)
    return described + " not null" * (not field.nullable)

"""Describes how the columns of a table differ between two of its versions."""

from collections.abc import Iterable

import pyarrow as pa

from synthouse.synth.arrow.representation import plainest


def differences(before: Iterable[pa.Field], after: Iterable[pa.Field]) -> list[str]:
    """Return a phrase for each change. It ignores the order of columns, and Arrow's layout of a type in memory."""
    old, new = ({field.name: _describe_type(plainest(field)) for field in fields} for fields in (before, after))
    return [
        *(f"{name!r} is new ({type})" for name, type in new.items() if name not in old),
        *(f"{name!r} is gone" for name in old if name not in new),
        *(f"{name!r} was {old[name]} and is {type}" for name, type in new.items() if old.get(name, type) != type),
    ]


def _describe_type(field: pa.Field) -> str:
    return str(field.type) + " not null" * (not field.nullable)

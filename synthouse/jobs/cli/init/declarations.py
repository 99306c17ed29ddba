"""The keys that a DDL script or a dbt manifest declares, with the names as that file spells them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal, NamedTuple

from synthouse.jobs.cli.init.keys import Columns
from synthouse.synth.errors import InputError

Kind = Literal["primary key", "unique key", "foreign key"]


class DeclaredTable(NamedTuple):
    name: str
    schema: str = ""
    fallback: str = ""  # the name to try if no file has `name`: a dbt model's, or that of a partition's table


@dataclass(frozen=True)
class Declaration:
    kind: Kind
    table: DeclaredTable
    columns: Columns
    parent: DeclaredTable | None = None
    parent_columns: Columns = ()  # none stand for the parent's primary key

    def __str__(self) -> str:
        return f"{self.kind} ({', '.join(self.columns)})" + (f" to {self.parent.name}" if self.parent else "")


def read_text(path: Path) -> str:
    """Read a file in UTF-8 or UTF-16. Other bytes are replaced, as they are likelier in values than in names."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    return content.decode("utf-16" if content[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", "replace")

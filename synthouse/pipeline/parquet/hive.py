"""Hive's partition folders, `column=value`, written and read."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.errors import InputError

LONGEST_NAME = 255  # bytes
NULL = "__HIVE_DEFAULT_PARTITION__"
# Hive leaves all else as it is, and Spark would misread an escaped character beyond ASCII.
ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")


def _escape(text: str) -> str:
    return ESCAPED.sub(lambda match: f"%{ord(match[0]):02X}", text)


def folder_for(partition: dict[str, str | None]) -> PurePosixPath:
    """As in Hive, an empty string shares null's folder: Spark refuses a folder with no value."""
    folders = {name: f"{_escape(name)}={_escape(value or NULL)}" for name, value in partition.items()}
    for name, folder in folders.items():
        if len(folder.encode()) > LONGEST_NAME:
            raise InputError(f"partition_by: a value of {name!r} is too long to name a folder.")
    return PurePosixPath(*folders.values())


def partition_of(file: str) -> dict[str, str | None]:
    pairs = (folder.split("=", 1) for folder in PurePosixPath(file).parts[:-1] if "=" in folder)
    return {unquote(name): None if value == NULL else unquote(value) for name, value in pairs}


def infer_type(spelled: list[str | None]) -> pa.DataType:
    """A type that spells each value as the folder does, so that `007` and `7` stay two strings."""
    text = pa.array(spelled, pa.string())
    for type in pa.int32(), pa.int64(), pa.date32():
        try:
            if pc.all(pc.equal(text.cast(type).cast(pa.string()), text)).as_py():
                return type
        except pa.ArrowInvalid:
            continue
    return pa.string()

"""Writes and parses the names of Hive partition folders, `column=value`."""

import re
from pathlib import PurePosixPath
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc

from synthouse.synth.errors import InputError

MAX_FOLDER_NAME_BYTES = 255
NULL = "__HIVE_DEFAULT_PARTITION__"
# The characters that Hive escapes. Escaping more is unsafe, because Spark misreads escaped characters beyond ASCII.
ESCAPED = re.compile(r"""[\x00-\x1f\x7f"#%'*/:=?\\{\[\]^]""")


def _escape(text: str) -> str:
    return ESCAPED.sub(lambda match: f"%{ord(match[0]):02X}", text)


def folder_for(partition: dict[str, str | None]) -> PurePosixPath:
    """Return a partition's folder. As in Hive, "" shares the folder of null, because Spark refuses an empty value."""
    folders = {name: f"{_escape(name)}={_escape(value or NULL)}" for name, value in partition.items()}
    for name, folder in folders.items():
        if len(folder.encode()) > MAX_FOLDER_NAME_BYTES:
            raise InputError(f"partition_by: a value of {name!r} is too long to name a folder.")
    return PurePosixPath(*folders.values())


def partition_of(file: str) -> dict[str, str | None]:
    """Return the partition values in the folders of a file's relative path."""
    pairs = (folder.split("=", 1) for folder in PurePosixPath(file).parts[:-1] if "=" in folder)
    return {unquote(name): None if value == NULL else unquote(value) for name, value in pairs}


def infer_type(texts: list[str | None]) -> pa.DataType:
    """Choose a type for a partition column that preserves the text of its values, so `007` and `7` stay distinct."""
    text = pa.array(texts, pa.string())
    for type in pa.int32(), pa.int64(), pa.date32():
        try:
            if pc.all(pc.equal(text.cast(type).cast(pa.string()), text)).as_py():
                return type
        except pa.ArrowInvalid:
            continue
    return pa.string()

"""Lists the files of a plain Parquet table, and refuses a folder whose files are not all part of its table.

The folders of Delta Lake, Iceberg and Hudi also hold the rows that were deleted or replaced.
"""

import json
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from typing import Literal

from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import HADOOP_MARKER, StoragePath

TableFormat = Literal["Delta", "Iceberg", "Hudi", "streaming"]
SINK_LOG = "_spark_metadata"
# The folder by which each format is known. A Delta table can have Iceberg's metadata too, which then lags behind.
METADATA_FOLDERS: dict[str, TableFormat] = {
    "_delta_log": "Delta",
    ".hoodie": "Hudi",
    SINK_LOG: "streaming",
    "metadata": "Iceberg",
}


def table_format_of(folder: StoragePath, names: Iterable[str] = METADATA_FOLDERS) -> TableFormat | None:
    """Return the format of the table in a folder, or None for plain files. `names` may list what the folder holds."""
    present = METADATA_FOLDERS.keys() & names
    for name in (name for name in METADATA_FOLDERS if name in present and (folder / name).is_dir()):
        if name != "metadata" or any((folder / name).glob("*.metadata.json")):
            return METADATA_FOLDERS[name]
    return None


def list_files(
    path: StoragePath, is_wanted: Callable[[str], bool] = lambda folder: True
) -> tuple[StoragePath, list[str]]:
    """Return the root folder and the data files relative to it. Only subfolders that are wanted are entered."""
    if not path.exists():
        raise InputError(f"The source {path} does not exist.")
    _check_ancestors(path)
    return (path, sorted(_data_files(path, "", is_wanted))) if path.is_dir() else (path.parent, [path.name])


def is_data_entry(entry: StoragePath) -> bool:
    """Whether Spark would read this file or folder, which it does not for hidden ones and for markers like _SUCCESS."""
    name = entry.name
    return not (name.startswith(".") or (name.startswith("_") and "=" not in name) or name.endswith(HADOOP_MARKER))


def _check_ancestors(path: StoragePath) -> None:
    ancestors: list[StoragePath] = list(path.parents)
    for folder in ancestors:
        if folder.name.startswith("."):  # a workdir may be hidden in a table's folder
            return
        try:
            table_format = table_format_of(folder)
        except OSError as error:
            if isinstance(error, PermissionError) or "ACCESS_DENIED" in str(error):  # the user may read no more
                return
            raise
        if table_format:
            raise InputError(
                f"{path} lies inside the {table_format} table {folder}, and only that table's metadata says which rows "
                f"count. {_advice(table_format)} To take a part of it, use where or window."
            )


def _advice(table_format: TableFormat) -> str:
    if table_format == "Hudi":
        return "Only Spark can read Hudi: name the table in Spark's catalog, and give that name as table."
    return "Give the table's own folder as the source."


def _data_files(folder: StoragePath, prefix: str, is_wanted: Callable[[str], bool]) -> Iterator[str]:
    try:
        entries: list[StoragePath] = list(folder.iterdir())
    except PermissionError as error:
        raise InputError(f"Cannot list {folder}: {error.strerror}.") from None
    table_format = table_format_of(folder, (entry.name for entry in entries))
    if table_format not in (None, "streaming"):
        raise InputError(
            f"The {table_format} table {folder} cannot be read as plain Parquet, because its folder holds deleted rows "
            f"too. {_advice(table_format)}"
        )
    committed = _committed_names(folder / SINK_LOG) if table_format else None
    for entry in filter(is_data_entry, entries):
        if entry.is_dir():
            names = _data_files(entry, f"{prefix}{entry.name}/", is_wanted) if is_wanted(entry.name) else iter(())
        else:
            names = iter([prefix + entry.name])
        yield from (name for name in names if committed is None or name.rpartition("/")[2] in committed)


def _committed_names(log: StoragePath) -> set[str]:
    """Return the names of the files that a streaming sink has committed. Failed batches leave others beside them.

    The log has a file for each batch. One that ends in `.compact` also covers all batches before it.
    """
    batches: dict[int, StoragePath] = {}
    for entry in log.iterdir():
        with suppress(ValueError):
            batches[int(entry.name.removesuffix(".compact"))] = entry
    first = max((number for number, entry in batches.items() if entry.name.endswith(".compact")), default=0)
    lines = (line for number in batches if number >= first for line in batches[number].read_bytes().splitlines()[1:])
    try:
        return {each["path"].rpartition("/")[2] for each in map(json.loads, lines) if each["action"] == "add"}
    except (ValueError, KeyError):
        raise InputError(f"The log of the streaming sink {log.parent} is damaged.") from None

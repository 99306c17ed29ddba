"""Finds the tables at a path, which is one table or a folder of them."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from synthouse.jobs.cli.init.names import GENERIC_KEYS, squash
from synthouse.pipeline.config.warehouse import safe_name
from synthouse.pipeline.parquet.dataset import Dataset
from synthouse.pipeline.parquet.footers import read_footer
from synthouse.pipeline.parquet.listing import is_data_entry, list_files, table_format_of
from synthouse.pipeline.sources.files import pin_table
from synthouse.pipeline.targets.lake import is_lake_twin
from synthouse.pipeline.targets.manifest import MANIFEST
from synthouse.synth.errors import InputError
from synthouse.synth.profiling.selection import ColumnSelection, unmodelled
from synthouse.synth.settings import TableSettings
from synthouse.synth.storage.paths import PARQUET_SUFFIX, StoragePath

SERIAL = r"[0-9a-f-]*\d[0-9a-f-]*"  # what tells the files of one table apart: a number, a date or a UUID


@dataclass
class Folder:
    """The tables that were found, by name."""

    paths: dict[str, StoragePath] = field(default_factory=dict)
    sources: dict[str, Dataset] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)  # sentences about what was left out
    sql_names: dict[str, str] = field(default_factory=dict)  # for copies of a database's tables, their names there

    def add(self, name: str, path: StoragePath) -> None:
        """Pin a table. Raises if no config could run it."""
        source = pin_table(path)
        ColumnSelection.of(source.arrow_schema, preview_settings(source, {}))
        self.paths[name], self.sources[name] = path, source


def find_tables(path: StoragePath) -> Folder:
    """Pin each table. One that no config could run is left out with a note, unless there is no other."""
    folder, errors = Folder(), []
    paths = list(_table_paths(path))
    # A twin that was published into the folder is no source, unless the folder holds nothing else.
    real = [own for own in paths if not _is_twin(own)]
    for name, own in _named(real or paths).items():
        try:
            folder.add(name, own)
        except InputError as error:
            errors.append(error)
            folder.notes.append(f"{name} is left out. {error}")
    if not folder.sources:
        raise errors[0]
    return folder


def preview_settings(source: Dataset, kinds: Mapping[str, str]) -> TableSettings:
    """Return settings that give some columns these kinds, and drop the columns that cannot be modelled."""
    kinds = {**kinds, **dict.fromkeys(unmodelled(source.arrow_schema), "drop")}
    partitions = [name for name in source.partition_by if name not in kinds]
    columns = {name: {"kind": kind} for name, kind in kinds.items()}
    return TableSettings.parse({"partition_by": partitions, "columns": columns}, "")


def name_of(path: StoragePath) -> str:
    return safe_name(stem_of(path))


def stem_of(path: StoragePath) -> str:
    """Return the name of a file or folder without endings such as `.snappy.parquet`."""
    return re.sub(rf"(\.(snappy|gz|gzip|zstd|lz4))?{PARQUET_SUFFIX}", "", path.name)


def _is_twin(path: StoragePath) -> bool:
    """Return whether a run published this folder, or the first folder in it."""
    if is_lake_twin(path):
        return True
    first: list[StoragePath] = list(islice(filter(is_data_entry, path.iterdir()), 1)) if path.is_dir() else []
    return any((path / MANIFEST).exists() or _is_twin(entry) for entry in first)


def _named(paths: list[StoragePath]) -> dict[str, StoragePath]:
    """Name each table after its file. Names that clash get their folder's name in front, and then a number."""
    stems = Counter(name_of(path).lower() for path in paths)
    named: dict[str, StoragePath] = {}
    for number, path in enumerate(paths, 1):
        name = name_of(path) if stems[name_of(path).lower()] == 1 else safe_name(f"{path.parent.name}_{name_of(path)}")
        while name.lower() in map(str.lower, named):
            name = f"{name[:90]}_{number}"
        named[name] = path
    return named


def _table_paths(path: StoragePath) -> Iterator[StoragePath]:
    is_plain_folder = path.is_dir() and not table_format_of(path)
    entries: list[StoragePath] = sorted(filter(is_data_entry, path.iterdir()), key=str) if is_plain_folder else []
    is_partitioned = any("=" in entry.name and entry.is_dir() for entry in entries)
    columns = {} if is_partitioned else {entry: _columns_of(entry) for entry in entries}
    lakes = [entry for entry in columns if _holds_a_lake(entry)]
    tables = [entry for entry in columns if columns[entry] or entry in lakes or re.search(PARQUET_SUFFIX, entry.name)]
    if not lakes and (not tables or _are_parts({entry: columns[entry] for entry in tables})):
        yield path if len(tables) != 1 or len(entries) == 1 else tables[0]  # a README beside it would be read as data
    else:
        yield from (own for entry in tables for own in _table_paths(entry))


def _columns_of(entry: StoragePath) -> frozenset[str]:
    """Return the columns of the first Parquet file at this path, or none if there is no such file."""
    with suppress(InputError):
        root, names = list_files(entry)
        for name in names[:3]:  # a README or two may come first
            with suppress(InputError):
                return frozenset(read_footer(root, name)[1].names)
    return frozenset()


def _holds_a_lake(entry: StoragePath) -> bool:
    """Return whether this folder, or one below it, is a table with metadata of its own, as a Delta table is."""
    if "=" in entry.name or not entry.is_dir():
        return False
    return bool(table_format_of(entry)) or any(map(_holds_a_lake, filter(is_data_entry, entry.iterdir())))


def _are_parts(columns: dict[StoragePath, frozenset[str]]) -> bool:
    """Return whether the entries of a folder, which have these columns, are the parts of one table.

    Numbered files need only share most columns, because a table may gain some. Files with names of their own must have
    the same columns, and no bare `id` among them, since lookup tables often have nothing but an `id` and a `name`.
    """
    entries, readable = list(columns), [own for own in columns.values() if own]
    if len(entries) == 1:
        return not entries[0].is_dir() or len(list(_table_paths(entries[0]))) == 1
    if len({re.sub(SERIAL, "", name_of(entry).lower()) for entry in entries}) == 1:
        names, stems = set(map(squash, frozenset().union(*readable))), {squash(name_of(entry)) for entry in entries}
        refer_to_each_other = any(stem + word in names for stem in stems for word in GENERIC_KEYS)
        return not refer_to_each_other and all(
            2 * len(own & readable[0]) > min(len(own), len(readable[0])) for own in readable
        )
    return len(set(columns.values())) == 1 and all(GENERIC_KEYS.isdisjoint(map(squash, own)) for own in readable)

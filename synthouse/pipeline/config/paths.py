"""Refuses a config in which a run would overwrite a source, or read its own files as data."""

from collections.abc import Mapping

from synthouse.pipeline.config.table import UNPLACED, TableConfig
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath, is_within


def check_paths(tables: Mapping[str, TableConfig], workdir: StoragePath) -> None:
    """Raise `InputError` if a target overlaps a source, another target or the workdir."""
    _check_iceberg_names(tables)
    sources, targets = _PathIndex(), _PathIndex()
    for name, table in tables.items():
        sources.add(table.source, name)
    for name, table in tables.items():
        if other := sources.overlapping(table.target):
            raise InputError(
                f"The target of {name} ({table.target}) overlaps the source of {other} ({tables[other].source})."
            )
    for name, table in tables.items():
        if other := targets.overlapping(table.target):
            raise InputError(f"The targets of {other} and {name} overlap: {tables[other].target}, {table.target}.")
        targets.add(table.target, name)
    for name, table in tables.items():
        if not table.target.name:
            raise InputError(f"The target of {name} ({table.target}) needs a folder of its own: one lies beside it.")
        is_placed = table.target.name != UNPLACED
        if is_placed and (is_within(table.target, workdir) or is_within(workdir, table.target)):
            raise InputError(f"The target of {name} ({table.target}) overlaps the workdir ({workdir}).")
        is_hidden = "/." in str(workdir).removeprefix(str(table.source))  # readers skip hidden folders
        if is_within(workdir, table.source) and not is_hidden:
            raise InputError(f"The workdir ({workdir}) lies in the source of {name}, and would be read as data.")


def _check_iceberg_names(tables: Mapping[str, TableConfig]) -> None:
    taken = {(x.iceberg.catalog, x.iceberg.source): f"source of {name}" for name, x in tables.items()}
    for name, iceberg in ((name, table.iceberg) for name, table in tables.items() if table.iceberg.target):
        if other := taken.get((iceberg.catalog, iceberg.target)):
            raise InputError(f"The target of {name} ({iceberg.target}) is the {other}.")
        taken[iceberg.catalog, iceberg.target] = f"target of {name}"


class _PathIndex:
    """Finds a table whose path contains a given path or lies inside it, without comparing every pair of paths."""

    def __init__(self) -> None:
        self._at: dict[StoragePath, str] = {}
        self._below: dict[StoragePath, str] = {}  # for each folder, a table whose path lies somewhere inside it

    def add(self, path: StoragePath, table: str) -> None:
        self._at.setdefault(path, table)
        for folder in path.parents:
            self._below.setdefault(folder, table)

    def overlapping(self, path: StoragePath) -> str | None:
        containing = (self._at[folder] for folder in (path, *path.parents) if folder in self._at)
        return next(containing, self._below.get(path))

"""Opens Iceberg tables, in a catalog or in a folder. Importing this module imports `pyiceberg`."""

import re
from collections import defaultdict
from functools import cache
from pathlib import Path

from pyiceberg.catalog import Catalog, load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.exceptions import CommitFailedException, NoSuchTableError
from pyiceberg.io.pyarrow import PyArrowFile, PyArrowFileIO
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import CommitTableResponse, Table
from pyiceberg.table.metadata import TableMetadata
from pyiceberg.table.update import TableRequirement, TableUpdate, update_table_metadata

from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath, filesystem_of, parse_path, write_atomically

VERSION_HINT = "version-hint.text"


def path_at(location: str) -> StoragePath:
    """Parse one of Iceberg's locations. Hadoop writes a local one as `file:/PATH`."""
    return parse_path(re.sub(r"^file:/(?!/)", "/", location))


class FolderIO(PyArrowFileIO):
    """Reaches a table's files as synthouse reaches all others, even if the table's folder has been moved."""

    def __init__(self, folder: StoragePath, first_location: str) -> None:
        super().__init__()
        self._folder, self._first_location = folder, first_location.rstrip("/")

    def path_of(self, location: str) -> StoragePath:
        relative = location.removeprefix(f"{self._first_location}/")
        return path_at(location) if relative == location else self._folder / relative.lstrip("/")

    def new_input(self, location: str) -> PyArrowFile:
        system, path = filesystem_of(self.path_of(location))
        return PyArrowFile(location, path, system)

    def new_output(self, location: str) -> PyArrowFile:
        if isinstance(path := self.path_of(location), Path):
            path.parent.mkdir(parents=True, exist_ok=True)
        return self.new_input(location)

    def delete(self, location: object) -> None:
        self.path_of(getattr(location, "location", str(location))).unlink()


class FolderCatalog(NoopCatalog):
    """Keeps one table as Iceberg's Hadoop catalog does: in `metadata/vN.metadata.json`, with a hint at the last N.

    The caller must hold a lock while it commits.
    """

    def __init__(self, folder: StoragePath) -> None:
        super().__init__("folder")
        self._folder = folder

    def load_table(self, identifier: object = None) -> Table:
        versions = self._versions()
        if not versions:
            raise NoSuchTableError(f"{self._folder} holds no Iceberg table")
        current = self._current(versions)
        return self.table_of(self._read(current), str(current))

    def table_of(self, metadata: TableMetadata, location: str = "") -> Table:
        return Table(("folder", self._folder.name), metadata, location, FolderIO(self._folder, metadata.location), self)

    def commit_table(
        self, table: Table, requirements: tuple[TableRequirement, ...], updates: tuple[TableUpdate, ...]
    ) -> CommitTableResponse:
        versions = self._versions()
        if versions and str(self._current(versions)) != table.metadata_location:
            raise CommitFailedException(f"Another writer has changed {self._folder}")
        metadata = update_table_metadata(table.metadata, updates, metadata_location=table.metadata_location or None)
        number = max(versions, default=0) + 1
        path = self._folder / "metadata" / f"v{number}.metadata.json"
        write_atomically(path, metadata.model_dump_json().encode())
        self.write_hint()
        return CommitTableResponse(metadata=metadata, metadata_location=str(path))

    def write_hint(self) -> None:
        write_atomically(self._folder / "metadata" / VERSION_HINT, str(max(self._versions())).encode())

    def _versions(self) -> dict[int, list[StoragePath]]:
        """Return the metadata files by their numbers. Hadoop's are named `v7…`, and any other catalog's `00007-…`."""
        versions = defaultdict(list)
        for path in (self._folder / "metadata").glob("*.metadata.json"):
            number = re.match(r"v?(\d+)[.-]", path.name)
            versions[int(number[1]) if number else 0].append(path)
        return versions

    def _current(self, versions: dict[int, list[StoragePath]]) -> StoragePath:
        """Return the latest metadata file. Raises if a commit that failed, or an earlier table, leaves that open."""
        hint = self._folder / "metadata" / VERSION_HINT
        hinted = hint.read_bytes().decode().strip().removesuffix(".metadata.json") if hint.exists() else None
        paths = [path for each in versions.values() for path in each]
        if named := [path for path in paths if path.name == f"{hinted}.metadata.json"]:
            return named[0]  # a number in the hint may lag behind, so only a whole name decides
        ends = min(versions), max(versions)
        compared = [path for number, each in versions.items() if number in ends or len(each) > 1 for path in each]
        if len(versions[ends[1]]) > 1:
            why = f"it has several metadata files of version {ends[1]}"
        elif len({self._read(path).table_uuid for path in compared}) > 1:
            why = "it holds the metadata of several tables"
        else:
            return versions[ends[1]][0]
        raise InputError(
            f"The current metadata of the Iceberg table {self._folder} is ambiguous, because {why}. Only its catalog "
            "knows, so name the table with iceberg: {catalog: NAME, source: NAMESPACE.TABLE}."
        )

    def _read(self, path: StoragePath) -> TableMetadata:
        return FromInputFile.table_metadata(FolderIO(self._folder, str(self._folder)).new_input(str(path)))


@cache
def open_catalog(name: str | None) -> Catalog:
    """Connect to a catalog that `.pyiceberg.yaml` or the environment configures."""
    return load_catalog(name)

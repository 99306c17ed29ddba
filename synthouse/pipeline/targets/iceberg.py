"""An Iceberg table as a target, in a catalog or in a folder of its own.

The files have no field ids and lack their partition columns, as those of a table that was migrated from Hive do. The
table's name mapping and the files' partition values stand in for them.
"""

from typing import TYPE_CHECKING, Self

import pyarrow as pa

from synthouse.pipeline.config.table import UNPLACED, IcebergConfig
from synthouse.pipeline.lakes.iceberg import between, iceberg_errors, path_of, root_of
from synthouse.pipeline.parquet import hive
from synthouse.pipeline.targets.lake import LakeTarget, Layout, commit_properties, in_lake_types
from synthouse.pipeline.targets.manifest import Manifest
from synthouse.synth.arrow.representation import plainest, with_leaves
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath

if TYPE_CHECKING:
    from pyiceberg.manifest import DataFile
    from pyiceberg.table import Table

PROMOTIONS = {pa.int32(): pa.int64(), pa.float32(): pa.float64()}


def as_iceberg(field: pa.Field) -> pa.Field:
    """Return the field with the type in which Iceberg stores its values. Raises if Iceberg has no such type."""

    def stored(type: pa.DataType) -> pa.DataType:
        if pa.types.is_duration(type) or pa.types.is_decimal256(type):
            raise InputError(f"Column {field.name!r} has type {type}, which Iceberg lacks. Give it kind: drop.")
        if pa.types.is_time(type):
            return pa.time64("us")
        return pa.int32() if type in (pa.int8(), pa.int16()) else type

    return with_leaves(in_lake_types(field), stored)


class IcebergTarget(LakeTarget):
    format_name = "Iceberg"

    def __init__(self, table: StoragePath, date_folder: str | None, names: IcebergConfig) -> None:
        super().__init__(table, date_folder)
        self._names = names

    def __str__(self) -> str:
        return "/".join(filter(None, [self._names.target or str(self.table), self.date_folder]))

    def on_date(self, date_folder: str) -> Self:
        return type(self)(self.table, date_folder, self._names)

    @property
    def root(self) -> StoragePath:
        """A table that exists lies where its catalog says."""
        table = self._open() if self._names.target else None
        data = (root_of(table) if table else self.table) / "data"
        return data / self.date_folder if self.date_folder else data

    def _layout(self) -> Layout | None:
        if (table := self._open()) is None:
            return None
        columns = [(table.schema().find_column_name(x.source_id), str(x.transform)) for x in table.spec().fields]
        partition_by = [str(name) if how == "identity" else f"{how}({name})" for name, how in columns]
        return Layout(list(map(plainest, table.schema().as_arrow())), partition_by)

    def _covering_type(self, earlier: pa.DataType, later: pa.DataType) -> pa.DataType | None:
        if pa.types.is_decimal(earlier) and pa.types.is_decimal(later) and earlier.scale == later.scale:
            return max(earlier, later, key=lambda type: type.precision)
        wide = PROMOTIONS.get(earlier, earlier)
        return wide if wide == PROMOTIONS.get(later, later) else None

    def _active(self) -> set[str]:
        table = self._open()
        return set(self._data_files(table)) if table else set()

    def _data_files(self, table: "Table") -> dict[str, "DataFile"]:
        """Return the files of this table or date by their paths. Those that others wrote need not lie in the root."""
        with iceberg_errors(self):
            date = next((between(name, [(day, day)]) for name, day in self.partition.items()), "true")
            root, tasks = self.root, list(table.scan(date).plan_files())
        return {str(path_of(table, x.file.file_path)).removeprefix(f"{root}/"): x.file for x in tasks}

    def _add_files(self, manifest: Manifest, staged: StoragePath, layout: Layout) -> None:
        if self._names.target and self._open() is None:  # the catalog may choose the table's folder
            with iceberg_errors(self):
                from synthouse.pipeline.lakes.iceberg_writing import create_in_catalog

                location = None if self.table.name == UNPLACED else self.table
                create_in_catalog(self._names.catalog, self._names.target, location, *layout)
        super()._add_files(manifest, staged, layout)

    def _commit(self, manifest: Manifest, layout: Layout) -> None:
        with iceberg_errors(self):
            from synthouse.pipeline.lakes import iceberg_writing as writing

            table = self._open() or writing.new_in_folder(self.table, *layout)
            active, prefix = self._data_files(table), self._prefix
            wanted = {file.path: file for file in manifest.files}
            added = [
                writing.NewFile(f"data/{prefix}{path}", file.rows, file.size, hive.partition_of(prefix + path))
                for path, file in wanted.items()
                if path not in active
            ]
            removed = [file for path, file in active.items() if path not in wanted]
            about = commit_properties(manifest)
            writing.commit(table, layout.fields, added, removed, about, keeps_files=bool(self.date_folder))

    def _open(self) -> "Table | None":
        with iceberg_errors(self):
            from pyiceberg.exceptions import NoSuchNamespaceError, NoSuchTableError

            from synthouse.pipeline.lakes.iceberg_io import FolderCatalog, open_catalog

            try:
                if self._names.target:
                    return open_catalog(self._names.catalog).load_table(self._names.target)
                return FolderCatalog(self.table).load_table()
            except (NoSuchTableError, NoSuchNamespaceError):
                return None

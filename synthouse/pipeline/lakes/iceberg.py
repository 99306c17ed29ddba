"""Lists the files of an Iceberg table's current snapshot."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial, reduce
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synthouse.pipeline.lakes.snapshot import DateRange, LakeSnapshot, LiveFile, as_text
from synthouse.pipeline.parquet.column_mapping import MappedColumn, field_id
from synthouse.pipeline.parquet.dataset import Partition
from synthouse.synth.arrays import Ints
from synthouse.synth.arrow.representation import children_of
from synthouse.synth.errors import InputError, SynthouseError
from synthouse.synth.storage.paths import StoragePath, is_io_error, is_within, read_parquet

if TYPE_CHECKING:
    from pyiceberg.manifest import DataFile
    from pyiceberg.table import Table
    from pyiceberg.table.name_mapping import MappedField

# The names of the errors, of pyiceberg and of its catalogs' clients, after which another try may succeed.
PASSING_FAULTS = (
    r"ServerError|ServiceUnavailable|Commit(Failed|StateUnknown)|OperationalError|Transport|Connect|Timeout"
)


@contextmanager
def iceberg_errors(table: object) -> Iterator[None]:
    """Turn the library's errors into `OSError` if they may pass, and otherwise into `InputError`."""
    if not find_spec("pyiceberg"):
        raise InputError(f"The Iceberg table {table} needs synthouse's `iceberg` extra.")
    try:
        yield
    except SynthouseError:
        raise
    except Exception as error:  # each kind of catalog raises types of its own
        name, is_missing = type(error).__name__, isinstance(error, FileNotFoundError)
        may_pass = re.search(PASSING_FAULTS, name) or (is_io_error(error) and not is_missing)
        cause = re.sub(r"//[^/\s]*:\S*@", "//", " ".join(str(error).split())[:400])  # a URI may hold a password
        raise (OSError if may_pass else InputError)(
            f"pyiceberg failed on the Iceberg table {table}: {name}: {cause}"
        ) from None


def path_of(table: "Table", location: str) -> StoragePath:
    from synthouse.pipeline.lakes.iceberg_io import FolderIO, path_at

    return table.io.path_of(location) if isinstance(table.io, FolderIO) else path_at(location)


def root_of(table: "Table") -> StoragePath:
    return path_of(table, f"{table.location().rstrip('/')}/metadata").parent


class IcebergSnapshot(LakeSnapshot):
    def __init__(self, table: "Table", name: str) -> None:
        self._table, self._name = table, name
        self.root, self.schema = root_of(table), table.schema().as_arrow()
        self._identities = {number: self._identity_fields(number) for number in table.specs()}
        self.partition_by = [field.name for field in self._identities[table.spec().spec_id].values()]
        name_mapping = table.name_mapping()
        names = dict(_stored_names(name_mapping.root if name_mapping else []))
        self.mapping = [_mapped(field, names) for field in self.schema]

    @staticmethod
    def in_folder(folder: StoragePath) -> "IcebergSnapshot":
        with iceberg_errors(folder):
            from synthouse.pipeline.lakes.iceberg_io import FolderCatalog

            return IcebergSnapshot(FolderCatalog(folder).load_table(), str(folder))

    @staticmethod
    def in_catalog(catalog: str | None, name: str) -> "IcebergSnapshot":
        with iceberg_errors(name):
            from synthouse.pipeline.lakes.iceberg_io import open_catalog

            return IcebergSnapshot(open_catalog(catalog).load_table(name), name)

    def live_files(self, dates: DateRange | None) -> Iterator[LiveFile]:
        with iceberg_errors(self._name):
            defaults = self._defaults()
            for task in self._table.scan(between(dates.field.name, dates.bounds()) if dates else "true").plan_files():
                file = task.file
                if file.file_format.name != "PARQUET" or file.key_metadata:
                    kind = "encrypted" if file.key_metadata else file.file_format.name
                    raise InputError(f"The Iceberg table {self._name} has {kind} files, which cannot be read here.")
                identities = self._identities[file.spec_id].items()
                partition = {field.name: as_text(file.partition[at], field.type) for at, field in identities}
                deleted = partial(self._deleted, file.file_path, task.delete_files) if task.delete_files else None
                yield LiveFile(self._relative(file.file_path), defaults | partition, deleted)

    def _identity_fields(self, spec: int) -> dict[int, pa.Field]:
        """Return the columns whose own values partition the files of a spec, by their positions in it."""
        by_id = {field_id(field): field for field in self.schema if _casts_from_text(field.type)}
        fields = enumerate(self._table.specs()[spec].fields)
        return {at: by_id[x.source_id] for at, x in fields if str(x.transform) == "identity" and x.source_id in by_id}

    def _defaults(self) -> Partition:
        """Return the values that columns have in the files that were written before they were added."""
        schema, defaults = self._table.schema(), {}
        for field in (x for x in map(schema.find_field, schema.field_ids) if x.initial_default is not None):
            if field not in schema.fields or not _casts_from_text(type := self.schema.field(field.name).type):
                raise InputError(f"{field.name!r} of {self._name} has an initial default, which cannot be read here.")
            defaults[field.name] = as_text(field.initial_default, type)
        return defaults

    def _relative(self, location: str) -> str:
        path = path_of(self._table, location)
        if is_within(path, self.root):
            return str(path).removeprefix(str(self.root)).lstrip("/")
        return f"file://{path}" if isinstance(path, Path) else str(path)

    def _deleted(self, location: str, delete_files: set["DataFile"]) -> Ints:
        """Read the positions of a file's deleted rows, from position deletes and from deletion vectors."""
        from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
        from pyiceberg.table.puffin import PuffinFile

        found = []
        with iceberg_errors(self._name):
            for file in delete_files:
                path = path_of(self._table, file.file_path)
                if file.file_format.name == "PUFFIN":
                    vectors = deletion_vectors_from_puffin_file(PuffinFile(path.read_bytes()))
                    found += [each.to_vector() for each in vectors if each.referenced_data_file == location]
                elif file.file_format.name == "PARQUET":
                    found.append(read_parquet(path, ["file_path", "pos"]).filter(pc.field("file_path") == location)[1])
                else:
                    raise InputError(f"{self._name} has {file.file_format.name} deletes, which cannot be read here.")
        return np.concatenate([np.zeros(0, np.int64), *(each.to_numpy() for each in found)])


def _casts_from_text(type: pa.DataType) -> bool:
    is_bytes = pa.types.is_large_binary(type) or pa.types.is_binary(type) or pa.types.is_fixed_size_binary(type)
    return not (is_bytes or pa.types.is_nested(type) or pa.types.is_time(type) or type == pa.uuid())


def between(column: str, ranges: Sequence[tuple[object, object]]) -> Any:
    """Return Iceberg's filter for the rows whose value lies in one of these ranges, ends included."""
    build: Any = import_module("pyiceberg.expressions")  # its annotations do not match its constructors
    within = (
        build.And(build.GreaterThanOrEqual(column, low), build.LessThanOrEqual(column, high)) for low, high in ranges
    )
    return reduce(build.Or, within)


def _stored_names(fields: list["MappedField"]) -> Iterator[tuple[int | None, list[str]]]:
    for field in fields:
        yield field.field_id, field.names
        yield from _stored_names(field.fields)


def _mapped(field: pa.Field, names: dict[int | None, list[str]]) -> MappedColumn:
    children = [_mapped(child, names) for child in children_of(field.type)]
    own_id = field_id(field)
    return MappedColumn(name=field.name, id=own_id, stored_names=names.get(own_id, []), children=children)

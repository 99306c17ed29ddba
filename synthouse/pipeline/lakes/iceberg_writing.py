"""Creates Iceberg tables, and commits files that already lie in them. Importing this module imports `pyiceberg`."""

from typing import NamedTuple

import pyarrow as pa
from pyiceberg.catalog import Catalog
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.partitioning import PartitionField, PartitionSpec
from pyiceberg.schema import Schema, assign_fresh_schema_ids
from pyiceberg.table import Table, TableProperties, Transaction
from pyiceberg.table.metadata import new_table_metadata
from pyiceberg.table.sorting import UNSORTED_SORT_ORDER
from pyiceberg.transforms import IdentityTransform
from pyiceberg.typedef import Record

from synthouse.pipeline.lakes.iceberg_io import FolderCatalog, open_catalog
from synthouse.pipeline.parquet.dataset import Partition
from synthouse.synth.arrow.representation import plainest
from synthouse.synth.storage.paths import ObjectPath, StoragePath

FIRST_PARTITION_ID = 1000


class NewFile(NamedTuple):
    path: str  # relative to the table's folder
    rows: int
    size: int
    partition: Partition


def create_in_catalog(
    catalog: str | None, name: str, folder: StoragePath | None, fields: list[pa.Field], partition_by: list[str]
) -> None:
    """Create an empty table, and its namespace. Without a folder, the catalog chooses one."""
    schema, connected = _schema_of(fields), open_catalog(catalog)
    if not connected.namespace_exists(namespace := Catalog.namespace_from(name)):
        connected.create_namespace_if_not_exists(namespace)
    connected.create_table(name, schema, _location_of(folder) if folder else None, _spec_of(schema, partition_by))


def new_in_folder(folder: StoragePath, fields: list[pa.Field], partition_by: list[str]) -> Table:
    """Return an empty table, which its first commit writes to the folder."""
    schema = _schema_of(fields)
    metadata = new_table_metadata(schema, _spec_of(schema, partition_by), UNSORTED_SORT_ORDER, _location_of(folder))
    return FolderCatalog(folder).table_of(metadata)


def commit(
    table: Table,
    fields: list[pa.Field],
    added: list[NewFile],
    removed: list[DataFile],
    about: dict[str, str],
    keeps_files: bool,
) -> None:
    """Change the columns and the files in one commit, with one snapshot. `keeps_files` says that other dates stay."""
    if not (added or removed):  # an interrupted try has committed
        if isinstance(table.catalog, FolderCatalog):
            table.catalog.write_hint()
        return
    with table.transaction() as transaction:
        _change_columns(transaction, fields, keeps_files)
        schema, update = transaction.table_metadata.schema(), transaction.update_snapshot(about)
        transaction.set_properties({TableProperties.DEFAULT_NAME_MAPPING: schema.name_mapping.model_dump_json()})
        columns = pa.schema(fields)
        with update.overwrite() if removed else update.fast_append() as snapshot:
            for old in removed:
                snapshot.delete_data_file(old)
            for new in added:
                snapshot.append_data_file(_data_file(table, columns, new))


def _change_columns(transaction: Transaction, fields: list[pa.Field], keeps_files: bool) -> None:
    """If no file stays, a column may get any other type: it is dropped, and added again under a new id."""
    current = [plainest(field) for field in transaction.table_metadata.schema().as_arrow()]
    if current == fields:
        return
    metadata = transaction.table_metadata
    partitions = {metadata.schema().find_column_name(field.source_id) for field in metadata.spec().fields}
    if not keeps_files:
        with transaction.update_schema() as update:
            for field in (each for each in current if each not in fields and each.name not in partitions):
                update.delete_column((field.name,))
    with transaction.update_schema(allow_incompatible_changes=not keeps_files) as update:
        update.union_by_name(pa.schema(fields))
    with transaction.update_schema() as update:
        for field in reversed(fields):
            update.move_first((field.name,))


def _data_file(table: Table, schema: pa.Schema, file: NewFile) -> DataFile:
    values = (_partition_value(text, schema.field(name).type) for name, text in file.partition.items())
    created = DataFile.from_args(
        content=DataFileContent.DATA,
        file_path=f"{table.location().rstrip('/')}/{file.path}",
        file_format=FileFormat.PARQUET,
        partition=Record(*values),
        record_count=file.rows,
        file_size_in_bytes=file.size,
    )
    created.spec_id = table.spec().spec_id
    return created


def _partition_value(text: str | None, type: pa.DataType) -> object:
    """Iceberg's metadata holds dates and timestamps as their numbers."""
    value = pa.scalar(text, pa.string()).cast(type)
    return value.value if pa.types.is_temporal(type) else value.as_py()


def _schema_of(fields: list[pa.Field]) -> Schema:
    return assign_fresh_schema_ids(Catalog._convert_schema_if_needed(pa.schema(fields)))


def _spec_of(schema: Schema, partition_by: list[str]) -> PartitionSpec:
    numbered = enumerate(partition_by, FIRST_PARTITION_ID)
    return PartitionSpec(
        *(
            PartitionField(schema.find_field(name).field_id, number, IdentityTransform(), name)
            for number, name in numbered
        )
    )


def _location_of(folder: StoragePath) -> str:
    return str(folder) if isinstance(folder, ObjectPath) else f"file://{folder}"

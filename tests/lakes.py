"""Delta and Iceberg tables with a history, written by their own libraries.

Neither library writes deletion vectors or position deletes, so those are written here as the formats specify them.
"""

import json
import struct
import uuid
import zlib
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from deltalake import DeltaTable
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat
from pyiceberg.typedef import Record
from pyiceberg.utils.config import Config
from pyroaring import BitMap64

from synthouse.pipeline.lakes.iceberg_io import open_catalog


def configure_catalog(folder, monkeypatch):
    """Returns a SQLite catalog named lake. pyiceberg reads its configuration once, when it is imported."""
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{folder}/catalog.db")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", f"file://{folder}/warehouse")
    monkeypatch.setattr("pyiceberg.catalog._ENV_CONFIG", Config())
    open_catalog.cache_clear()
    catalog = open_catalog("lake")
    catalog.create_namespace("shop")
    return catalog


def delta_commit(folder, *actions):
    path = folder / f"_delta_log/{DeltaTable(folder).version() + 1:020}.json"
    path.write_text("\n".join(map(json.dumps, actions)))


def delta_actions(folder, kind):
    lines = (line for path in sorted(folder.glob("_delta_log/*.json")) for line in path.read_text().splitlines())
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def deletion_vector(positions):
    """Both formats store a bitmap alike: after its length and a magic number, and before a checksum."""
    bitmap = struct.pack("<i", 1681511377) + BitMap64(positions).serialize()
    return struct.pack(">i", len(bitmap)) + bitmap + struct.pack(">I", zlib.crc32(bitmap))


def add_deletion_vector(folder, positions):
    """Deletes rows of the file that was added last."""
    added, path = delta_actions(folder, "add")[-1], folder / f"deletion_vector_{uuid.uuid4()}.bin"
    size = path.write_bytes(b"\1" + deletion_vector(positions)) - 9  # less the version, the length and the checksum
    vector = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1, "sizeInBytes": size}
    removed = {"path": added["path"], "dataChange": True, "deletionTimestamp": 0}
    delta_commit(
        folder, {"remove": removed}, {"add": added | {"deletionVector": vector | {"cardinality": len(positions)}}}
    )


def rename_delta_columns(folder, names):
    metadata = delta_actions(folder, "metaData")[-1]
    for old, new in names.items():
        metadata["schemaString"] = metadata["schemaString"].replace(f'"name":"{old}"', f'"name":"{new}"')
    delta_commit(folder, {"metaData": metadata})


def add_delete_file(table, positions, content=DataFileContent.POSITION_DELETES, file_format=FileFormat.PARQUET):
    """Deletes rows of an unpartitioned Iceberg table's only file."""
    [task], location = table.scan().plan_files(), f"{table.location()}/data/deletes-{uuid.uuid4()}"
    path = Path(location.removeprefix("file://"))
    if file_format == FileFormat.PUFFIN:
        path.write_bytes(puffin_file(task.file.file_path, positions))
    else:
        pq.write_table(pa.table({"file_path": [task.file.file_path] * len(positions), "pos": positions}), path)
    sizes = {"record_count": len(positions), "file_size_in_bytes": path.stat().st_size}
    file = DataFile.from_args(content=content, file_path=location, file_format=file_format, partition=Record(), **sizes)
    file.spec_id = 0
    with table.transaction() as transaction, transaction.update_snapshot().fast_append() as snapshot:
        snapshot.append_data_file(file)


def puffin_file(data_file, positions):
    blob = deletion_vector(positions)
    about = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1, "offset": 4}
    about |= {"length": len(blob), "properties": {"referenced-data-file": data_file}}
    footer = json.dumps({"blobs": [about]}).encode()
    return b"PFA1" + blob + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1"

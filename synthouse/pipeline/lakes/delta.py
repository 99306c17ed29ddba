"""Opens a Delta table with `deltalake`, and lists the files of its latest version."""

import json
import os
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING
from urllib.parse import unquote

import numpy as np
import pyarrow as pa

from synthouse.pipeline.lakes.snapshot import DateRange, LakeSnapshot, LiveFile
from synthouse.pipeline.parquet.column_mapping import MappedColumn
from synthouse.synth.arrays import Ints
from synthouse.synth.arrow.representation import children_of
from synthouse.synth.errors import InputError
from synthouse.synth.storage.paths import StoragePath

if TYPE_CHECKING:
    from deltalake import DeltaTable

# A table lists the features that a reader must understand. Any other may change what its files mean.
READABLE_FEATURES = {"columnMapping", "deletionVectors", "timestampNtz", "typeWidening", "typeWidening-preview"}
READABLE_FEATURES |= {"v2Checkpoint", "vacuumProtocolCheck", "variantType", "variantType-preview"}
FAILED_REQUEST = r"(?i)object.?store|Generic \w+ error|error performing"


@contextmanager
def delta_errors(folder: StoragePath) -> Iterator[None]:
    """Turn the library's errors into `OSError` if a request to the store failed, and otherwise into `InputError`."""
    try:
        from deltalake.exceptions import DeltaError
    except ImportError:
        raise InputError(f"The Delta table {folder} needs synthouse's `delta` extra.") from None
    try:
        yield
    except DeltaError as error:
        fault = OSError if re.search(FAILED_REQUEST, str(error)) else InputError
        raise fault(f"deltalake failed on the Delta table {folder}: {error}") from None


def storage_options() -> dict[str, str]:
    """pyarrow takes an endpoint without TLS as it is given, and deltalake must be told to."""
    return {"allow_http": "true"} if os.environ.get("AWS_ENDPOINT_URL", "").startswith("http:") else {}


def open_delta(folder: StoragePath) -> "DeltaTable":
    with delta_errors(folder):
        from deltalake import DeltaTable

        return DeltaTable(str(folder), storage_options=storage_options())


class DeltaSnapshot(LakeSnapshot):
    def __init__(self, folder: StoragePath) -> None:
        self.root, self._table = folder, open_delta(folder)
        self._features = set(self._table.protocol().reader_features or ())
        if unknown := sorted(self._features - READABLE_FEATURES):
            raise InputError(f"The Delta table {folder} uses the feature {unknown[0]}, which cannot be read here.")
        for column in json.loads(self._table.schema().to_json())["fields"]:
            if re.search(r'[tT]ype": "variant"', json.dumps(column)):
                raise InputError(f"Column {column['name']!r} of {folder} is a variant, which cannot be read here.")
        metadata = self._table.metadata()
        self.schema, self.partition_by = pa.schema(self._table.schema().to_arrow()), metadata.partition_columns
        mode = metadata.configuration.get("delta.columnMapping.mode", "none")
        self.mapping = [_mapped(field, mode) for field in self.schema]

    def live_files(self, dates: DateRange | None) -> Iterator[LiveFile]:
        with delta_errors(self.root):
            actions, deletions = pa.table(self._table.get_add_actions()), self._deletions()
            # A file's address is escaped in a store and not on a disk, so both spellings of its name are wanted.
            wanted = set(map(_file_name, self._table.file_uris(file_pruning_predicate=_predicate(dates))))
            wanted |= set(map(unquote, wanted))
        texts = {
            name: actions["partition"].combine_chunks().field(name).cast(pa.string()).to_pylist()
            for name in (self.partition_by if len(actions) else ())
        }
        paths = [unquote(path) for path in actions["path"].to_pylist()]
        if unmatched := deletions.keys() - set(paths):
            raise InputError(f"The Delta table {self.root} has a deletion vector for no known file: {min(unmatched)}.")
        for index, path in enumerate(paths):
            if _file_name(path) in wanted:
                constants = {column: each[index] or None for column, each in texts.items()}  # "" stands for null
                deleted = partial(_positions, deletions[path]) if path in deletions else None
                yield LiveFile(re.sub(r"^file:/(?!/)", "file:///", path), constants, deleted)

    def _deletions(self) -> dict[str, bytes]:
        """Return a compressed bitmap of the deleted rows for each file that has a deletion vector."""
        if "deletionVectors" not in self._features:
            return {}
        bitmaps, root = {}, unquote(self._table.table_uri).rstrip("/")
        for batch in pa.RecordBatchReader.from_stream(self._table.deletion_vectors()):
            for uri, is_live in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
                bits = np.packbits(~is_live.values.to_numpy(zero_copy_only=False))
                bitmaps[unquote(uri).removeprefix(f"{root}/")] = zlib.compress(bits.tobytes())
        return bitmaps


def _positions(bitmap: bytes) -> Ints:
    return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(bitmap), np.uint8)))


def _file_name(path: str) -> str:
    return path.rpartition("/")[2]


def _predicate(dates: DateRange | None) -> str | None:
    if dates is None:
        return None
    column = '"' + dates.field.name.replace('"', '""') + '"'
    return " OR ".join(f"({column} >= {low!r} AND {column} <= {high!r})" for low, high in dates.bounds())


def _mapped(field: pa.Field, mode: str) -> MappedColumn:
    metadata = {} if mode == "none" else field.metadata or {}
    own_id = metadata.get(b"delta.columnMapping.id") if mode == "id" else None
    return MappedColumn(
        name=field.name,
        id=own_id and int(own_id),
        stored_names=[metadata.get(b"delta.columnMapping.physicalName", field.name)],
        children=[_mapped(child, mode) for child in children_of(field.type)],
    )

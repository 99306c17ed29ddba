"""Where batches are published. Each kind of target implements the contract in `base`."""

from pathlib import Path

import pyarrow as pa

from synthouse.pipeline.config.table import TableConfig
from synthouse.pipeline.targets.base import Target
from synthouse.pipeline.targets.delta import DeltaTarget, as_delta
from synthouse.pipeline.targets.folder import FolderTarget
from synthouse.pipeline.targets.iceberg import IcebergTarget, as_iceberg
from synthouse.pipeline.targets.store import StoreTarget

__all__ = ["Target", "target_of", "target_schema"]


def target_of(table: TableConfig, date_folder: str | None = None) -> Target:
    """Return the target of a whole table, or of one date of a windowed table."""
    if table.target_format == "delta":
        return DeltaTarget(table.target, date_folder)
    if table.target_format == "iceberg":
        return IcebergTarget(table.target, date_folder, table.iceberg)
    return (FolderTarget if isinstance(table.target, Path) else StoreTarget)(table.target, date_folder)


def target_schema(schema: pa.Schema, table: TableConfig) -> pa.Schema:
    """Return a schema with the types that the target's files have. Raises if the target lacks one."""
    as_stored = {"delta": as_delta, "iceberg": as_iceberg}.get(table.target_format)
    return pa.schema(map(as_stored, schema)) if as_stored else schema
